"""Act on a guardrail's evidence: record breaches and passes, and block or unblock arms."""

from policies.core.arrays import Array
from policies.inference import pairs
from service.domain.experiment import Experiment
from service.domain.log import EvidenceScope
from service.domain.metrics.metric import Metric
from service.engine.rollout.holdback import update_serving
from service.engine.stopping.evaluation import NO_EVIDENCE_DELTA
from service.engine.stopping.holds import find_reporting_hold
from service.engine.stopping.results import (
    apply_stopping_rule,
    describe_cursor,
    reevaluate_stopping,
)
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import ArmState, AuditAction, GuardrailState, WebhookEvent


def apply_guardrail(
    work: UnitOfWork, experiment: Experiment, metric: Metric, *, is_revised: bool
) -> bool:
    """Update each arm's state on the guardrail of `metric`. True if a decided state changed.

    That includes every breach. New evidence never reverses a breach, and reverses a pass only by a
    breach. Both are tested again if the evidence `is_revised`.
    """
    metric_state = experiment.metrics.get_state(metric.index)
    previous_states = metric_state.guardrail_states
    states = metric_state.guardrail_states = _compute_states(experiment, metric, is_revised)
    has_only_passes = True
    for arm in sorted(states.keys() | previous_states.keys()):
        previous_state, state = previous_states.get(arm), states.get(arm)
        if state is not previous_state:
            has_only_passes &= previous_state is None and state is GuardrailState.PASSED
            _record_change(work, experiment, metric, arm, previous_state, state)
            experiment.invalidate_plans()
    if not has_only_passes:
        _update_blocks(experiment)
        update_serving(work, experiment)
        reevaluate_stopping(work, experiment)
    elif experiment.state.result:
        if states != previous_states:
            reevaluate_stopping(work, experiment)
    elif experiment.design.has_sequential_stopping:
        # Even with no new state, a winner may no longer be suspected.
        apply_stopping_rule(work, experiment)
    return not has_only_passes


def _compute_states(
    experiment: Experiment, metric: Metric, is_revised: bool
) -> dict[int, GuardrailState]:
    """The arms that are not undecided."""
    assert metric.design.guardrail is not None
    evidence = metric.statistics.evidence.get_scope()
    result = metric.design.guardrail.evaluate_evidence(evidence, metric.list_skipped_decisions())
    min_breach_ratio = min_pass_ratio = 0.0
    if is_revised:
        # A state begins at the first crossing of its threshold, so one outcome can take it below.
        min_breach_ratio = metric.design.delta / NO_EVIDENCE_DELTA
        min_pass_ratio = min_breach_ratio if experiment.state.result else 1
    may_breach, may_pass = _find_decidable_arms(experiment, metric)
    is_breached = may_breach & (result.breach_ratio >= 1)
    is_passed = may_pass & (result.pass_ratio >= 1)
    for arm, state in experiment.metrics.get_state(metric.index).guardrail_states.items():
        if state is GuardrailState.BREACHED:
            is_breached[arm] = result.breach_ratio[arm] >= min_breach_ratio
        else:
            is_passed[arm] = result.pass_ratio[arm] >= min_pass_ratio
    return {
        arm: GuardrailState.BREACHED if is_breached[arm] else GuardrailState.PASSED
        for arm in (is_breached | is_passed).nonzero()[0].tolist()
    }


def _find_decidable_arms(experiment: Experiment, metric: Metric) -> tuple[Array, Array]:
    """Masks of the arms that may newly breach, and newly pass. During a hold there are none.

    Uncounted outcomes can far outnumber the counted ones, and dilute them. So they prevent a breach
    only if the arm is no worse with them, and a pass only if it is then beyond the margin.
    """
    rule, statistics = metric.design.guardrail, metric.statistics
    assert rule is not None
    is_decidable = ~experiment.get_arm_mask(ArmState.RETIRED)
    is_decidable &= find_reporting_hold(experiment, metric) is None
    if EvidenceScope.WITH_UNCOUNTED not in statistics.state.extra_scopes:
        return is_decidable, is_decidable
    evidence = statistics.evidence.get_scope(EvidenceScope.WITH_UNCOUNTED)
    pair_sums = pairs.compute_control_pair_sums(evidence, rule.control_index, ())
    is_worse = pair_sums.sums[..., pairs.S1] < 0
    return is_decidable & is_worse, is_decidable & ~rule.evaluate_evidence(evidence).exceeds_margin


def _record_change(
    work: UnitOfWork,
    experiment: Experiment,
    metric: Metric,
    arm: int,
    previous_state: GuardrailState | None,
    state: GuardrailState | None,
) -> None:
    assert metric.design.guardrail is not None
    action = metric.design.guardrail.config.action
    data = {"arm": experiment.arm_names[arm], "metric": metric.name, "action": action}
    detail = data | describe_cursor(metric)
    if state is GuardrailState.BREACHED:
        work.append_audit_entry(experiment, AuditAction.GUARDRAIL_BREACHED, detail)
        work.enqueue_webhook_event(experiment, WebhookEvent.GUARDRAIL_BREACHED, data)
    elif previous_state is GuardrailState.BREACHED:
        work.append_audit_entry(experiment, AuditAction.GUARDRAIL_CLEARED, detail)


def _update_blocks(experiment: Experiment) -> None:
    arms, paused_arms = experiment.state.arms, experiment.state.stopping.paused_blocked_arms
    for arm, arm_state in enumerate(arms):
        must_block = experiment.guardrails.must_block(arm)
        if must_block and arm_state not in (ArmState.BLOCKED, ArmState.RETIRED):
            arms[arm] = ArmState.BLOCKED
            if arm_state is ArmState.PAUSED:
                paused_arms.append(arm)
        elif arm_state is ArmState.BLOCKED and not must_block:
            arms[arm] = ArmState.ACTIVE
            if arm in paused_arms:
                paused_arms.remove(arm)
                arms[arm] = ArmState.PAUSED
    if ArmState.ACTIVE not in arms:
        arms[experiment.design.control_index] = ArmState.ACTIVE
