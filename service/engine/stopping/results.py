"""Act on the stopping rule: eliminate or reinstate arms, and record the result."""

from typing import Any

from policies.core.arrays import Array
from policies.core.stopping_result import StopReason
from policies.reporting.statement import build_statement
from service.common.timestamps import format_timestamp, to_datetime
from service.domain.experiment import Experiment
from service.domain.log import EvidenceScope
from service.domain.metrics.metric import Metric
from service.domain.state import StoredResult
from service.engine.rollout.durations import (
    apply_duration_hold,
    find_protected_arms,
    is_span_too_short,
    record_whole_week,
)
from service.engine.stopping.evaluation import (
    compute_verdict,
    has_only_control,
    is_result_supported,
)
from service.engine.stopping.holds import find_hold, find_suspected_guardrail
from service.engine.unit_of_work import SERVICE_AUTHOR, UnitOfWork
from service.schemas.enums import (
    ArmState,
    AuditAction,
    ExperimentStatus,
    Guarantee,
    GuardrailState,
    ResultReason,
    WebhookEvent,
)
from service.schemas.requests import Author


def apply_stopping_rule(work: UnitOfWork, experiment: Experiment) -> None:
    """Eliminate the arms that the evidence rules out, and stop at a verdict, unless on hold.

    A winner must also have passed the guardrails that require it.
    """
    is_candidate = experiment.get_candidate_mask()
    verdict = compute_verdict(experiment, is_candidate)
    record_whole_week(experiment, verdict)
    has_verdict = bool(verdict.reason) and can_win(experiment, int(verdict.winner))
    is_kept = verdict.active
    if not has_verdict:
        is_kept = _add_needed_control(experiment, is_kept)
        is_kept = is_kept | (is_candidate & find_protected_arms(experiment))
    if not (has_verdict or (is_kept != is_candidate).any()):
        return
    if apply_duration_hold(experiment, verdict) or find_hold(experiment):
        return
    # A paused arm keeps that state, so that it is not served. Each evaluation rules it out again.
    for arm in (experiment.get_arm_mask(ArmState.ACTIVE) & ~is_kept).nonzero()[0].tolist():
        experiment.state.arms[arm] = ArmState.ELIMINATED
        experiment.invalidate_plans()
        data: dict[str, Any] = {"arm": experiment.arm_names[arm]}
        detail = data | describe_cursor(experiment.reward)
        work.append_audit_entry(experiment, AuditAction.ELIMINATED, detail)
        work.enqueue_webhook_event(experiment, WebhookEvent.ARM_ELIMINATED, data)
    if has_verdict:
        reason = StopReason(int(verdict.reason))
        winner = experiment.arm_names[int(verdict.winner)] if reason.has_winner else None
        record_result(work, experiment, ResultReason(reason.wire_name), winner)


def can_win(experiment: Experiment, arm: int) -> bool:
    """Whether the guardrails allow a verdict for the arm at index `arm` now."""
    is_rejected = experiment.guardrails.rejects_winner(arm)
    return not is_rejected and find_suspected_guardrail(experiment, arm) is None


def reevaluate_stopping(work: UnitOfWork, experiment: Experiment) -> None:
    """After the evidence or the arms change, check the result or the eliminations again."""
    state = experiment.state
    if state.result:
        state.stopping.is_unsupported = not is_result_supported(experiment)
        return
    _exclude_blocked_arms(experiment)
    design = experiment.design
    is_reinstated = experiment.get_arm_mask(ArmState.ELIMINATED)
    if design.has_sequential_stopping:
        verdict = compute_verdict(experiment, ~design.is_retired)
        is_reinstated &= verdict.active
    _reinstate_arms(work, experiment, is_reinstated)
    # An arm that was just reinstated may be the one with an undecided guardrail.
    _reinstate_arms(work, experiment, _add_needed_control(experiment, is_reinstated))
    if design.has_sequential_stopping:
        apply_stopping_rule(work, experiment)
    elif design.stopping_rule and has_only_control(experiment):
        record_result(work, experiment, ResultReason.GUARDRAIL, None)


def apply_later_start(work: UnitOfWork, experiment: Experiment) -> None:
    """After a void has moved the start, undo what the minimum duration would have prevented."""
    if is_span_too_short(experiment):
        if experiment.state.result is None:
            _reinstate_arms(work, experiment, experiment.get_arm_mask(ArmState.ELIMINATED))
        reevaluate_stopping(work, experiment)


def record_result(
    work: UnitOfWork,
    experiment: Experiment,
    reason: ResultReason,
    winner: str | None,
    author: Author = SERVICE_AUTHOR,
) -> None:
    """Stop `experiment`, and store its result with `reason` and the arm named `winner`."""
    state, design, protocol = experiment.state, experiment.design, work.get_protocol(experiment)
    evidence, is_manual = experiment.statistics.evidence.get_scope(), reason is ResultReason.MANUAL
    if (design.has_sequential_stopping and not is_manual) or reason is ResultReason.GUARDRAIL:
        state.stopping.status_before_stop = state.status
    if design.tracks_evidence_after_stop:
        experiment.statistics.evidence.open_scope(EvidenceScope.SETTLED)
    first_seq = min(state.rollout.first_seq, state.seq)
    started_at = experiment.log.get_decision(first_seq).decided_at if first_seq else state.clock
    sample_count, cursor = protocol.count_result_samples(), state.settlement.cursor
    if reason is ResultReason.GUARDRAIL:
        sample_count, cursor = _measure_guardrail_evidence(experiment)
    result = StoredResult(
        reason=reason,
        winner=winner,
        sample_count=sample_count,
        stopped_at=to_datetime(state.clock).isoformat(),
        delta=design.stopping.delta if design.stopping and not is_manual else None,
        guarantee=Guarantee.NONE if is_manual else Guarantee(design.get_guarantee(evidence)),
        statement=_build_result_statement(experiment, reason, winner, started_at, cursor),
        started_at=to_datetime(started_at).isoformat(),
    )
    state.status = ExperimentStatus.STOPPED
    state.stopping.result, state.stopping.withdrawn_result = result, None
    protocol.after_stop(result, author)


def describe_cursor(metric: Metric) -> dict[str, Any]:
    """Return the audit fields that identify the evidence of `metric` at its cursor."""
    settlement = metric.settlement
    return {"cursor": settlement.cursor, "holes": [skipped.seq for skipped in settlement.skipped]}


def _measure_guardrail_evidence(experiment: Experiment) -> tuple[int, int]:
    """The largest settled count of a guardrail that has blocked an arm, and its cursor."""
    metrics = [
        experiment.load_metric(index)
        for index, rule in experiment.guardrails.rules.items()
        if rule.blocks
        and GuardrailState.BREACHED in experiment.metrics.get_state(index).guardrail_states.values()
    ]
    return max(
        (metric.statistics.state.settled_count, metric.settlement.cursor) for metric in metrics
    )


def _build_result_statement(
    experiment: Experiment, reason: ResultReason, winner: str | None, started_at: int, cursor: int
) -> str:
    span, reward = None, experiment.reward
    if cursor >= experiment.state.rollout.first_seq:
        ended_at = reward.log.get_decision(cursor).decided_at
        span = format_timestamp(started_at), format_timestamp(ended_at)
    blocked_arms = experiment.get_arm_mask(ArmState.BLOCKED).nonzero()[0].tolist()
    return build_statement(
        experiment.design,
        reward.statistics.evidence.get_scope(),
        reason.value,
        winner,
        reward.list_skipped_decisions(),
        span=span,
        blocked_arms=[experiment.arm_names[arm] for arm in blocked_arms],
    )


def _reinstate_arms(work: UnitOfWork, experiment: Experiment, mask: Array) -> None:
    """Make the eliminated arms in `mask` active."""
    for arm in (mask & experiment.get_arm_mask(ArmState.ELIMINATED)).nonzero()[0].tolist():
        experiment.state.arms[arm] = ArmState.ACTIVE
        detail = {"arm": experiment.arm_names[arm]}
        work.append_audit_entry(experiment, AuditAction.REINSTATED, detail)
        experiment.invalidate_plans()


def _add_needed_control(experiment: Experiment, is_kept: Array) -> Array:
    """Return the mask `is_kept`, with the control if a guardrail still compares arms with it."""
    if experiment.guardrails.needs_control():
        is_kept = is_kept.copy()
        is_kept[experiment.design.control_index] = True
    return is_kept


def _exclude_blocked_arms(experiment: Experiment) -> None:
    """Make the design treat the blocked arms as retired, so that their bets count for nothing."""
    blocked_arms = experiment.get_arm_mask(ArmState.BLOCKED).nonzero()[0].tolist()
    if blocked_arms != experiment.state.stopping.excluded_arms:
        experiment.state.stopping.excluded_arms = blocked_arms
        experiment.amend_arms(experiment.config.json)
