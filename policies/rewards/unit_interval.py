"""The Bernoulli divergence, which gives valid confidence bounds for any reward in [0, 1].

See Garivier and Cappé (2011).
"""

from typing import ClassVar

import numpy as np
from scipy.special import entr, rel_entr

from policies.core.arrays import Array
from policies.rewards.family import RewardFamily

NEWTON_STEP_COUNT = 4


class UnitInterval(RewardFamily):
    """The base class of families whose scaled rewards lie in [0, 1]."""

    is_bounded: ClassVar[bool] = True
    interior: ClassVar[tuple[float, float]] = (1e-9, 1 - 1e-9)

    def compute_variance(self, mean: Array) -> Array:
        """Return the Bernoulli variance, which is the largest possible for this `mean`."""
        return np.asarray(mean * (1 - mean))

    def compute_divergence(self, mean: Array, other_mean: Array) -> Array:
        """Return the Bernoulli divergence d(`mean`, `other_mean`); `mean` is clipped to [0, 1]."""
        mean = np.minimum(np.maximum(mean, 0), 1)
        return np.asarray(rel_entr(mean, other_mean) + rel_entr(1 - mean, 1 - other_mean))

    def compute_confidence_bound(self, mean: Array, divergence: Array, direction: float) -> Array:
        """Invert the divergence numerically: above `mean` for `direction` 1, and below for -1.

        The lower bound follows from the upper by symmetry.
        """
        if direction > 0:
            return _solve_upper_bound(mean, divergence)
        return 1 - _solve_upper_bound(1 - mean, divergence)


def _solve_upper_bound(mean: Array, divergence: Array) -> Array:
    """Solve d(`mean`, q) = `divergence` for q above `mean`.

    Newton's method runs on y = -log(1 - q), in which the divergence is convex, starting from above.
    """
    mean = np.minimum(np.maximum(mean, 0), 1 - 1e-12)
    divergence = np.maximum(divergence, 1e-13)
    complement = 1 - mean
    target = divergence + entr(mean) + entr(complement)
    root_term = np.sqrt(divergence * (divergence + 2 * mean / complement))
    initial_q = mean + complement * (divergence + root_term)
    y = np.where(initial_q < 1, -np.log1p(-np.minimum(initial_q, 1 - 1e-16)), np.inf)
    y = np.minimum(y, target / complement)
    for _ in range(NEWTON_STEP_COUNT):
        q = -np.expm1(-y)
        y = y - (complement * y - mean * np.log(q) - target) * q / np.maximum(q - mean, 1e-15)
    return np.asarray(-np.expm1(-y))
