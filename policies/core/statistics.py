"""Sufficient statistics of each arm's outcomes."""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import EPSILON, Array
from policies.core.periods import PeriodStatistics


@dataclass(frozen=True)
class SampleMoments:
    """The size, mean and sum of squared deviations from the mean. An empty sample has mean 0."""

    count: Array
    mean: Array
    sum_squared_deviations: Array

    def merge_with(self, other: "SampleMoments") -> "SampleMoments":
        """Return the moments of this sample and `other` combined.

        The update of Chan, Golub and LeVeque preserves the variance of values with a large mean.
        """
        count = self.count + other.count
        other_share = other.count / (count + EPSILON)
        mean_difference = other.mean - self.mean
        sum_squared_deviations = (
            self.sum_squared_deviations
            + other.sum_squared_deviations
            + mean_difference * mean_difference * self.count * other_share
        )
        mean = self.mean + mean_difference * other_share
        return SampleMoments(count, mean, sum_squared_deviations)

    def merge_with_arm(self, arm_index: int) -> "SampleMoments":
        """Return the moments of each arm's sample combined with that of arm `arm_index`."""
        index = (..., arm_index, None)
        return self.merge_with(
            SampleMoments(self.count[index], self.mean[index], self.sum_squared_deviations[index])
        )

    def compute_power_sums(self, origin: float) -> tuple[Array, Array]:
        """Return the sum of the values minus `origin`, and the sum of their squares."""
        total = self.count * (self.mean - origin)
        return total, self.sum_squared_deviations + total * (self.mean - origin)

    def remove_subsample(self, subsample: "SampleMoments") -> "SampleMoments":
        """Return the moments without `subsample`. This is the inverse of `merge_with`."""
        count = self.count - subsample.count
        size_ratio = subsample.count / count.clip(1)
        mean_difference = subsample.mean - self.mean
        sum_squared_deviations = (
            self.sum_squared_deviations
            - subsample.sum_squared_deviations
            - mean_difference * mean_difference * self.count * size_ratio
        )
        mean = (self.mean - mean_difference * size_ratio) * (count > 0)
        return SampleMoments(count, mean, sum_squared_deviations.clip(0) * (count > 1))


@dataclass(frozen=True)
class ArmStatistics:
    """Counts by arm, and the moments of the reported rewards in the user's units."""

    decision_counts: Array
    reward_counts: Array
    mean: Array
    sum_squared_deviations: Array
    expired_counts: Array
    periods: PeriodStatistics | None = None

    @property
    def pending_counts(self) -> Array:
        """The number of each arm's decisions that have no reward and have not expired."""
        return np.asarray(self.decision_counts - self.reward_counts - self.expired_counts)

    def compute_moments(self, default: float | None) -> SampleMoments:
        """Return the moments of the outcomes.

        A decision without a reward has the outcome `default`, or is excluded if that is None.
        """
        reported = SampleMoments(self.reward_counts, self.mean, self.sum_squared_deviations)
        if default is None:
            return reported
        zeros = 0.0 * self.mean
        unrewarded_counts = self.decision_counts - self.reward_counts
        return reported.merge_with(SampleMoments(unrewarded_counts, zeros + default, zeros))
