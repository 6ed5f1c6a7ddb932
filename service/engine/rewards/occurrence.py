"""Determine when a reported outcome occurred, allowing for inaccurate clocks."""

from service.common.errors import build_invalid_request_error
from service.common.timestamps import SECOND, format_timestamp
from service.domain.decision import Decision
from service.domain.state import ExperimentState
from service.engine.unit_of_work import UnitOfWork

MAX_CLOCK_SKEW = 300 * SECOND
"""The largest accepted difference between a caller's clock and the service's."""
MAX_UTC_OFFSET = 14 * 3_600 * SECOND
"""The largest error that a wrong time zone causes in an `occurred_at`."""


def resolve_occurred_at(
    work: UnitOfWork, state: ExperimentState, sent_time: int | None, decision: Decision | None
) -> int:
    """Convert `sent_time` to the clock of `state`; None means now.

    Raises for a future time. `decision` is the one being rewarded, if any; now is never earlier
    than its time.
    """
    decided_at = decision.decided_at if decision else 0
    if sent_time is None:
        return max(min(state.clock, work.now), decided_at)
    latest_time = state.clock + MAX_CLOCK_SKEW
    # The caller may share a jump of the wall clock that the service is ignoring.
    for occurred_at in (sent_time, sent_time - work.clock_offset):
        if decided_at - MAX_CLOCK_SKEW <= occurred_at <= latest_time:
            return occurred_at
    if sent_time > latest_time:
        raise build_invalid_request_error(
            f"occurred_at: is in the future (it is now {format_timestamp(state.clock)}); "
            "check the clock and the UTC offset"
        )
    rollback_to, rollback_from = state.clock_rollback or (0, 0)
    if rollback_to < decided_at <= rollback_from and sent_time >= rollback_to - MAX_CLOCK_SKEW:
        return decided_at
    return sent_time


def precedes_decision(occurred_at: int, decision: Decision) -> bool:
    """Whether `occurred_at` is earlier than `decision` by more than clock skew explains."""
    return occurred_at < decision.decided_at - MAX_CLOCK_SKEW
