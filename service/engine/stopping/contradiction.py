"""Act on a holdback that shows the served arm to be worse than the control."""

from policies.core.stopping_result import StopReason
from policies.reporting.holdback import is_shown_worse
from service.domain.experiment import Experiment
from service.domain.log import EvidenceScope
from service.engine.stopping.evaluation import NO_EVIDENCE_DELTA
from service.engine.stopping.holds import find_reporting_hold
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction, ResultReason, WebhookEvent

TOLERANT_REASONS = [
    ResultReason(reason.wire_name) for reason in StopReason if reason.allows_tolerance
]
"""A result with one of these reasons allows its winner to trail the control by the tolerance."""


def check_holdback(work: UnitOfWork, experiment: Experiment, *, is_revised: bool) -> None:
    """Announce a served arm that the holdback shows to be worse, and mark a result that it won.

    New evidence never reverses that. It is tested again if the evidence `is_revised`.
    """
    stopping, holdback = experiment.state.stopping, experiment.state.rollout.holdback
    if holdback is None:
        return
    if holdback.is_arm_worse:
        # The mark is set at the first crossing of the threshold, so one outcome can take it below.
        is_worse = not is_revised or _is_arm_worse(experiment, holdback.arm, NO_EVIDENCE_DELTA)
    else:
        is_held = find_reporting_hold(experiment, experiment.reward) is not None
        is_worse = not is_held and _is_arm_worse(experiment, holdback.arm, experiment.design.delta)
    if is_worse == holdback.is_arm_worse:
        return
    holdback.is_arm_worse = is_worse
    if holdback.arm == experiment.serving.winner_index:
        stopping.is_contradicted = is_worse
    detail = {"arm": experiment.arm_names[holdback.arm], "decisions": holdback.decision_count}
    if is_worse:
        work.append_audit_entry(experiment, AuditAction.RESULT_CONTRADICTED, detail)
        work.enqueue_webhook_event(experiment, WebhookEvent.RESULT_CONTRADICTED, detail)
    else:
        work.append_audit_entry(experiment, AuditAction.CONTRADICTION_CLEARED, detail)


def _is_arm_worse(experiment: Experiment, arm: int, delta: float) -> bool:
    result, reward = experiment.state.result, experiment.reward
    return bool(
        is_shown_worse(
            experiment.design,
            reward.statistics.evidence.get_scope(EvidenceScope.HOLDBACK),
            arm,
            reward.list_skipped_decisions(EvidenceScope.HOLDBACK),
            allows_tolerance=result is not None and result.reason in TOLERANT_REASONS,
            delta=delta,
        )
    )
