"""Limit the influence of one extreme unbounded reward on allocation.

The evidence and the reported means always use the reward as it was sent.
"""

from typing import NamedTuple

from msgspec import field

from policies.core.outliers import (
    MIN_SAMPLE_SIZE,
    OUTLIER_SAMPLE_SIZE,
    OutlierBounds,
    compute_outlier_bounds,
)
from service.domain.statistics.counts import RewardSums
from service.domain.stored_struct import StoredStruct

WIDENING_PER_OUTLIER = 4
"""Each outlier widens the bounds by this factor, so that recurring values soon count in full."""


class Replacement(NamedTuple):
    """The outlying `reward` of decision `seq`, and the value that allocation uses instead."""

    seq: int
    reward: float
    limited_value: float


class RewardOutliers(StoredStruct):
    """The outliers found so far, and the sample from which their bounds are estimated."""

    sample: list[tuple[int, float]] = field(default_factory=list)
    """The first distinct rewards, each after the sequence number of its first decision."""
    bounds: OutlierBounds | None = None
    replacements: list[Replacement] = field(default_factory=list)
    limited_sums: RewardSums | None = field(default=None, name="sums")
    """The sums of the rewards after replacement. None while there are no replacements."""

    def observe_reward(self, seq: int, value: float, default: float | None) -> list[Replacement]:
        """Observe the reward `value` of decision `seq`, and return the new outliers.

        While the sample grows, they can include earlier rewards. Neither 0 nor `default` is ever an
        outlier.
        """
        candidates = [(seq, value)]
        is_sampling = len(self.sample) < OUTLIER_SAMPLE_SIZE
        if is_sampling and all(value != reward for _, reward in self.sample):
            self.sample.append((seq, value))
            candidates = self.sample
            if len(self.sample) >= MIN_SAMPLE_SIZE:
                self.bounds = compute_outlier_bounds([reward for _, reward in self.sample])
        if self.bounds is None:
            return []
        widening, outliers = WIDENING_PER_OUTLIER ** min(len(self.replacements), 500), []
        for candidate_seq, reward in candidates:
            limited_value = self.bounds.limit_value(reward, widening)
            is_outlier = limited_value != reward and reward not in (0, default)
            if is_outlier and self.get_allocation_value(candidate_seq, reward) == reward:
                outliers.append(Replacement(candidate_seq, reward, limited_value))
        return outliers

    def get_allocation_value(self, seq: int, value: float | None) -> float | None:
        """Return the replacement for `value` as the reward of decision `seq`, or else `value`."""
        for outlier_seq, reward, limited_value in self.replacements:
            if outlier_seq == seq and reward == value:
                return limited_value
        return value
