"""The whole-week rule of a minimum duration. The service and the simulators both apply it.

If an arm is better on weekdays and worse over a whole week, the sums favour it again by the second
Friday. So between whole weeks, a conclusion must agree with the estimates at the last whole week.
"""

from typing import Any

import numpy as np

from policies.core.arrays import Array
from policies.core.stopping_result import StoppingResult, StopReason

WEEK_SECONDS = 7 * 86_400


def count_whole_weeks(min_duration_seconds: float, span_seconds: Array | float) -> Any:
    """Return the whole weeks in `span_seconds`, or 0 if `min_duration_seconds` is under a week."""
    return span_seconds // WEEK_SECONDS * (min_duration_seconds >= WEEK_SECONDS)


def requires_even_split(min_duration_seconds: float, elapsed_seconds: float) -> bool:
    """Return whether a decision made `elapsed_seconds` after the first must have equal shares.

    The evidence weights a decision by the lesser share of a pair, so adaptive shares discount the
    days on which an arm trails. That is ruled out for a `min_duration_seconds` of a week or more.
    """
    return min_duration_seconds >= WEEK_SECONDS and elapsed_seconds < min_duration_seconds


def contradicts_favoured_arms(
    result: StoppingResult, is_candidate: Array, is_favoured: Array
) -> Array:
    """Return whether `result` rules out every arm in `is_favoured`, for each experiment.

    `is_favoured` is the mask from `Design.find_favoured_arms` at the last whole week. It counts
    only within `is_candidate`, the arms that were evaluated. A verdict rules out all but its arm.
    """
    is_favoured = is_favoured & is_candidate
    is_winner = np.arange(is_favoured.shape[-1]) == np.asarray(result.winner)[..., None]
    has_verdict = np.asarray(result.reason != StopReason.CONTINUE.value)[..., None]
    is_kept = np.where(has_verdict, is_winner, result.active)
    return np.asarray(is_favoured.any(axis=-1) & ~(is_favoured & is_kept).any(axis=-1))
