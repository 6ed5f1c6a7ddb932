"""Force exploration until the first reward window has closed.

Until then no delay longer than the experiment's age has been observed, so an arm with delayed
rewards is indistinguishable from an arm with none.
"""

import numpy as np

from policies.core.arrays import Array, sum_over_arms
from policies.inference.policy_inputs import PolicyInputs

PULLS_PER_ROOT_TIME = 2.0
"""After t decisions, each arm's target pull count is this multiple of sqrt(t)."""
MAX_FLOOR_SHARE = 0.2
"""The maximum of the sum of the arms' floors."""


def add_first_window_floor(probabilities: Array, inputs: PolicyInputs) -> Array:
    """Return `probabilities` with a floor for arms with too few pulls, most of them pending.

    The floor applies only if the reward in `inputs` has a default and no decision has expired.
    """
    statistics, active, time_step = inputs.statistics, inputs.active, inputs.time_step
    is_first_window = sum_over_arms(statistics.expired_counts) == 0
    if inputs.family.default is None or not is_first_window.any():
        return probabilities
    target_pull_count = PULLS_PER_ROOT_TIME * np.sqrt(time_step)
    is_mostly_pending = statistics.pending_counts > statistics.decision_counts / 2
    is_below_target = inputs.pull_counts < target_pull_count
    is_underexplored = is_first_window & active & is_mostly_pending & is_below_target
    # This is twice the growth rate of `target_pull_count`, so that the deficit shrinks.
    floor = np.minimum(target_pull_count / time_step, MAX_FLOOR_SHARE / sum_over_arms(active))
    added_shares = np.maximum(floor - probabilities, 0) * is_underexplored
    return np.asarray(probabilities * (1 - sum_over_arms(added_shares)) + added_shares)
