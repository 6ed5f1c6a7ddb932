"""The minimum duration, which holds eliminations and verdicts, and the maximum, which closes."""

from typing import NamedTuple

import numpy as np

from policies.core.arrays import Array
from policies.core.stopping_result import StoppingResult
from policies.experiment.durations import (
    WEEK_SECONDS,
    contradicts_favoured_arms,
    count_whole_weeks,
)
from service.common.timestamps import SECOND
from service.domain.experiment import Experiment
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction, ExperimentStatus, WaitReason

OPEN_STATUSES = (ExperimentStatus.RUNNING, ExperimentStatus.PAUSED)
VOID_SCAN_SIZE = 1_000


class DurationHold(NamedTuple):
    """The `reason` for a hold, which lasts until the settled decisions reach the time `until`."""

    reason: WaitReason
    until: int


def start_durations(experiment: Experiment, started_at: int | None) -> None:
    """Count the durations from `started_at`, which is None if there is no decision."""
    config, state, rollout = experiment.config, experiment.state, experiment.state.rollout
    if config.min_duration or config.max_duration:
        rollout.started_at, rollout.closes_at = started_at, None
        rollout.week_count = min(rollout.week_count, _count_weeks(experiment, state.clock))
        if config.max_duration and started_at is not None:
            rollout.closes_at = started_at + config.max_duration
        schedule_timer(experiment, state.clock if state.settlement.cursor else None)


def skip_void_decisions(work: UnitOfWork, experiment: Experiment) -> bool:
    """After a repair, count from the first decision that is not void. True if that one changed."""
    state, rollout, scan_size = experiment.state, experiment.state.rollout, 1
    previous_seq, first_decision = rollout.first_seq, None
    while first_decision is None and rollout.first_seq <= state.seq:
        rows = experiment.log.scan_decisions(rollout.first_seq - 1, scan_size)
        first_decision = next((row for row in rows if not row.is_void), None)
        rollout.first_seq = first_decision.seq if first_decision else rows[-1].seq + 1
        scan_size = VOID_SCAN_SIZE
    if rollout.first_seq == previous_seq:
        return False
    start_durations(experiment, first_decision.decided_at if first_decision else None)
    is_expired = rollout.closes_at is not None and rollout.closes_at <= state.clock
    if rollout.status_before_close and state.status is ExperimentStatus.CLOSED and not is_expired:
        state.status, rollout.status_before_close = rollout.status_before_close, None
        schedule_timer(experiment, state.clock)
        work.append_audit_entry(experiment, AuditAction.REOPENED, {})
    return True


def record_final_span(experiment: Experiment) -> None:
    """Store where the span ends, because `experiment` is stopping."""
    if experiment.config.min_duration:
        state = experiment.state
        state.rollout.span_end_at_stop = _find_span_end(experiment, state.clock)


def is_span_too_short(experiment: Experiment) -> bool:
    """Whether the span, as of the stop if there was one, is less than the minimum duration."""
    state, rollout, min_duration = (
        experiment.state,
        experiment.state.rollout,
        experiment.config.min_duration,
    )
    if not min_duration:
        return False
    span_end = rollout.span_end_at_stop or _find_span_end(experiment, state.clock)
    return rollout.started_at is None or span_end < rollout.started_at + min_duration


def find_protected_arms(experiment: Experiment) -> Array:
    """Return a mask of the added arms whose own minimum has yet to pass."""
    is_protected = np.zeros(len(experiment.state.arms), dtype=bool)
    if added_at := experiment.state.rollout.added_at:
        limit = _find_span_end(experiment, experiment.state.clock) - experiment.config.min_duration
        is_protected[[arm for arm, time in added_at.items() if time > limit]] = True
    return is_protected


def schedule_timer(experiment: Experiment, check_at: int | None) -> None:
    """Set the timer to the earlier of `check_at`, unless it is None, and the end of enrolment."""
    state = experiment.state
    closes_at = state.rollout.closes_at if state.status in OPEN_STATUSES else None
    state.rollout.due_at = min(filter(None, (check_at, closes_at)), default=None)


def close_if_expired(work: UnitOfWork, experiment: Experiment) -> None:
    """Close enrolment if the maximum duration has passed. The timer then completes the stop."""
    state, closes_at = experiment.state, experiment.state.rollout.closes_at
    if closes_at is not None and closes_at <= state.clock and state.status in OPEN_STATUSES:
        state.rollout.status_before_close, state.status = state.status, ExperimentStatus.CLOSED
        schedule_timer(experiment, closes_at)
        work.append_audit_entry(experiment, AuditAction.CLOSED, {"decisions": state.seq})


def record_whole_week(experiment: Experiment, verdict: StoppingResult) -> None:
    """If the span has reached another whole week, store the arms that the estimates favour.

    They include the arm of `verdict`, the current evaluation, if that is a stop.
    """
    state, rollout = experiment.state, experiment.state.rollout
    if _count_weeks(experiment, state.clock) <= rollout.week_count:
        return
    week_count = _count_weeks(experiment, _find_span_end(experiment, state.clock))
    if week_count > rollout.week_count:
        evidence = experiment.statistics.evidence.get_scope()
        is_favoured = experiment.design.find_favoured_arms(
            evidence, experiment.get_candidate_mask()
        )
        is_favoured[verdict.winner] |= bool(verdict.reason)
        rollout.week_count, rollout.favoured_arms = week_count, is_favoured.nonzero()[0].tolist()


def find_duration_hold(
    experiment: Experiment, verdict: StoppingResult, now: int
) -> DurationHold | None:
    """Return why the minimum duration forbids acting on `verdict` at the time `now`, if it does.

    An arm that was added later has a minimum of its own. A stop waits for that of every candidate,
    and an elimination for that of the leader.
    """
    state, rollout, min_duration = (
        experiment.state,
        experiment.state.rollout,
        experiment.config.min_duration,
    )
    if not min_duration or rollout.started_at is None:
        return None
    is_candidate = experiment.get_candidate_mask()
    awaited_arms = is_candidate.nonzero()[0].tolist() if verdict.reason else [int(verdict.winner)]
    added_at = max(rollout.added_at.get(arm, 0) for arm in awaited_arms)
    until = max(rollout.started_at, added_at) + min_duration
    if now < until or (span_end := _find_span_end(experiment, now)) < until:
        return DurationHold(WaitReason.MIN_DURATION, until)
    is_final = state.status is ExperimentStatus.CLOSED and _is_all_settled(experiment)
    if is_final or _count_weeks(experiment, span_end) > rollout.week_count:
        return None
    is_favoured = np.isin(np.arange(len(state.arms)), rollout.favoured_arms)
    if contradicts_favoured_arms(verdict, is_candidate, is_favoured):
        next_week_at = rollout.started_at + (rollout.week_count + 1) * WEEK_SECONDS * SECOND
        return DurationHold(WaitReason.WHOLE_WEEK, next_week_at)
    return None


def apply_duration_hold(experiment: Experiment, verdict: StoppingResult) -> bool:
    """Whether `verdict` must wait. If so, set the timer, since no outcome need arrive by then."""
    now = experiment.state.clock
    hold = find_duration_hold(experiment, verdict, now)
    if hold and hold.until > now:
        schedule_timer(experiment, hold.until)
    experiment.state.rollout.awaits_settlement = hold is not None and hold.until <= now
    return hold is not None


def _is_all_settled(experiment: Experiment) -> bool:
    settlement = experiment.state.settlement
    return settlement.cursor == experiment.state.seq and not settlement.skipped


def _find_span_end(experiment: Experiment, now: int) -> int:
    """The time of the last settled decision, or `now` if all have settled."""
    if _is_all_settled(experiment):
        return now
    cursor = experiment.state.settlement.cursor
    return experiment.log.get_decision(cursor).decided_at if cursor else 0


def _count_weeks(experiment: Experiment, span_end: int) -> int:
    if (started_at := experiment.state.rollout.started_at) is None:
        return 0
    span_seconds = (span_end - started_at) / SECOND
    return int(count_whole_weeks(experiment.config.min_duration / SECOND, span_seconds))
