"""The root finder shared by the Poisson and exponential bounds and the Chernoff threshold."""

import numpy as np

from policies.core.arrays import Array

NEWTON_STEP_COUNT = 4


def solve_log_ratio(target: Array, direction: float) -> Array:
    """Solve exp(u) - 1 - u = `target`: the positive root for `direction` 1, the negative for -1."""
    target = np.maximum(target, 1e-20)
    initial_distance = target + np.sqrt(2 * target)
    u = np.log1p(initial_distance) if direction > 0 else -initial_distance
    for _ in range(NEWTON_STEP_COUNT):
        slope = np.expm1(u)
        u = u - (slope - u - target) / slope
    return np.asarray(u)
