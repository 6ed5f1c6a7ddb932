"""A scenario's request segments, as arrays for the bandit runner."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from policies.core.arrays import Array
from policies.rewards.family import RewardFamily
from policies.simulation.scenario import Scenario, get_mean_bounds
from policies.simulation.scenario_components import Segment


@dataclass(frozen=True)
class SegmentTable:
    """The segments and their eligible sets. Without `Scenario.segments`, one with every arm."""

    scenario: Scenario
    family: RewardFamily
    segments: list[Segment]
    eligible: Array
    """(sets, arms): the masks of the distinct eligible sets. Set 0 has all arms."""
    set_indices: list[int]
    """Each segment's row in `eligible`."""

    @classmethod
    def from_scenario(cls, scenario: Scenario, family: RewardFamily, arm_count: int) -> Self:
        """Build the table of `scenario` for `arm_count` arms with rewards of `family`."""
        segments = scenario.segments or [Segment(share=1)]
        all_arms = frozenset(range(arm_count))
        segment_sets = [frozenset(segment.eligible or all_arms) for segment in segments]
        distinct_sets = list(dict.fromkeys([all_arms, *segment_sets]))
        eligible = np.array([[arm in arms for arm in range(arm_count)] for arms in distinct_sets])
        set_indices = [distinct_sets.index(arms) for arms in segment_sets]
        return cls(scenario, family, segments, eligible, set_indices)

    def get_eligible(self, segment_index: int) -> Array:
        """Return the mask of the arms that the segment at `segment_index` allows."""
        return np.asarray(self.eligible[self.set_indices[segment_index]])

    def split_requests(self, request_counts: Array, rng: np.random.Generator) -> Array:
        """Draw with `rng` how many of each run's `request_counts` are in each segment.

        The result is shaped (segments, runs).
        """
        if len(self.segments) == 1:
            return request_counts[None]
        shares = np.array([segment.share for segment in self.segments])
        return rng.multinomial(request_counts, shares / shares.sum()).T

    def compute_means(self, segment: Segment, means: Array, time: Array) -> Array:
        """Return the true means in `segment` at `time`, given the initial `means` (runs, arms)."""
        if segment.means:
            means = np.broadcast_to(segment.means, means.shape)
        means = self.scenario.compute_means_at(self.family, means, time[..., None])
        if segment.factor == 1:
            return means
        return np.asarray((means * segment.factor).clip(*get_mean_bounds(self.family)))
