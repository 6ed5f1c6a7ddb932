"""How outcomes add up by period. The service and the simulators both apply these rules.

The service stores the sums in lists and the simulators in arrays, so each has its own accumulator.
"""

from typing import Any

from policies.core.arrays import Array
from policies.core.periods import EligibleSetStatistics, PeriodSchedule


def get_retained_periods(schedule: PeriodSchedule, seq: int) -> tuple[int, int]:
    """Return the oldest and the newest period index that `schedule` retains at decision `seq`."""
    newest_period = schedule.get_period_index(seq)
    return schedule.get_oldest_retained_period(newest_period), newest_period


def compute_period_increments(
    default: float | None,
    decision_count: Array | int,
    reward_count: Array | int,
    reward_mean: Array | float,
) -> tuple[Any, Any]:
    """Return what new decisions and rewards add to a period's `count` and `excess`.

    There are `decision_count` decisions, and `reward_count` rewards with mean `reward_mean`. With a
    `default`, a decision counts at once and its reward adds the excess over `default`. Without one,
    only rewards count. Negative counts remove a contribution. The arguments are Python numbers or
    arrays, and the results have the same type.
    """
    if default is None:
        return reward_count, reward_count * reward_mean
    return decision_count, reward_count * (reward_mean - default)


def select_compared_sets(count: Array, excess: Array, eligible: Array) -> EligibleSetStatistics:
    """Return the sums of the eligible sets that have at least two arms to compare.

    `count` and `excess` are shaped (..., sets, periods, arms), and `eligible` (sets, arms).
    """
    is_compared = eligible.sum(axis=-1) > 1
    return EligibleSetStatistics(
        count[..., is_compared, :, :], excess[..., is_compared, :, :], eligible[is_compared]
    )
