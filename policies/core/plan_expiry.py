"""When a plan must be replaced. The service and the simulators both apply these rules.

Every count is a Python integer for one experiment, or an array with one entry for each run. The
results have the type of the arguments, so the service's per-decision path never calls numpy.
"""

from typing import Any

from policies.core.arrays import Array
from policies.core.plan import Plan


def compute_plan_expiry(
    plan: Plan, decision_count: Array | int, outcome_count: Array | int
) -> tuple[Any, Any]:
    """Return the decision count and the outcome count at which `plan` expires.

    `decision_count` and `outcome_count` are the totals at the time that `plan` was computed.
    """
    return decision_count + plan.max_decision_count, outcome_count + plan.max_outcome_count


def is_plan_expired(
    decision_count: Array | int,
    outcome_count: Array | int,
    expiry_decision_count: Array | int,
    expiry_outcome_count: Array | int,
) -> Any:
    """Return whether `decision_count` or `outcome_count` has reached its limit.

    The limits, `expiry_decision_count` and `expiry_outcome_count`, are from `compute_plan_expiry`.
    """
    return (decision_count >= expiry_decision_count) | (outcome_count >= expiry_outcome_count)


def count_observed_expiries(default: float | None, expired_count: Array | int) -> Any:
    """Return how many of `expired_count` decisions without a reward count as observed outcomes.

    With a `default`, allocation has used that value since the decision, so an expiry adds nothing.
    """
    return expired_count if default is None else 0
