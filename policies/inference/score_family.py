"""A reward family's functions on scores, for which larger is always better."""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import Array
from policies.rewards.family import RewardFamily


@dataclass(frozen=True)
class ScoreFamily:
    """Adapts `family` to scores: scaled rewards, negated if the goal is to minimize."""

    family: RewardFamily

    def clip_to_interior(self, score: Array) -> Array:
        """Clip `score` to the range in which the divergence is finite."""
        low, high = sorted(self.family.sign * bound for bound in self.family.interior)
        return np.asarray(np.minimum(np.maximum(score, low), high))

    def compute_variance(self, score: Array) -> Array:
        """Return the variance of one outcome with mean `score`, for a dispersion of 1."""
        return self.family.compute_variance(self._apply_sign(score))

    def compute_divergence(self, score: Array, other_score: Array) -> Array:
        """Return the Kullback-Leibler divergence d(`score`, `other_score`)."""
        return self.family.compute_divergence(
            self._apply_sign(score), self._apply_sign(other_score)
        )

    def compute_upper_bound(self, score: Array, divergence: Array) -> Array:
        """Return the highest score within the given `divergence` of `score`."""
        mean = self._apply_sign(score)
        bound = self.family.compute_confidence_bound(mean, divergence, self.family.sign)
        return self._apply_sign(bound)

    def _apply_sign(self, values: Array) -> Array:
        return values if self.family.goal == "maximize" else -values
