"""Draws the arms and the outcomes of blocks of decisions, and adds their regret."""

import numpy as np

from policies.core.arrays import Array, get_argmax_mask, max_over_arms
from policies.core.plan import Plan
from policies.simulation.bandit.segments import SegmentTable
from policies.simulation.bandit.settlement import DecisionBlock
from policies.simulation.bandit.state import GroupState
from policies.simulation.outcomes import OutcomeGenerator

PROBABILITY_SCALE = 1 - 1e-13
"""Keeps rounding errors from raising a sum of probabilities above 1, which numpy rejects."""


class BlockSampler:
    """Samples for the runs of `state`, whose initial true `means` are shaped (runs, arms).

    It draws the arms with `rng`, and the outcomes with `outcome_generator`.
    """

    def __init__(
        self,
        state: GroupState,
        segment_table: SegmentTable,
        means: Array,
        outcome_generator: OutcomeGenerator,
        rng: np.random.Generator,
    ) -> None:
        self.segment_table, self.outcome_generator = segment_table, outcome_generator
        self._state, self._means, self._rng = state, means, rng
        self._scenario, self._family = segment_table.scenario, segment_table.family

    def compute_means_and_gaps(
        self, runs: Array, segment_index: int, time: Array
    ) -> tuple[Array, Array]:
        """Return the true means of `runs` at `time`, in the segment at `segment_index`.

        Also returns each arm's gap to the best eligible arm. With daily lifts, that is the arm
        with the best long-run mean, so a gap can be negative.
        """
        table, sign = self.segment_table, self._family.sign
        segment, eligible = table.segments[segment_index], table.get_eligible(segment_index)
        means = table.compute_means(segment, self._means[runs], time)
        scores = sign * self.outcome_generator.compute_effective_means(means)
        if self._scenario.has_daily_lifts:
            initial_means = np.broadcast_to(segment.means or self._means[runs], means.shape)
            long_run_scores = sign * self._compute_long_run_means(initial_means, time)
            eligible = get_argmax_mask(long_run_scores, np.broadcast_to(eligible, means.shape))
        return means, max_over_arms(scores, eligible) - scores

    def compute_final_means(self, time: Array) -> Array:
        """Return the long-run means of every run, as they are at its `time`, before any drift."""
        return self._compute_long_run_means(self._means, time)

    def draw_block(
        self,
        runs: Array,
        segment_index: int,
        plan: Plan,
        request_counts: Array,
        means_and_gaps: tuple[Array, Array],
        decided_at: int,
    ) -> DecisionBlock:
        """Enrol `request_counts` requests of `runs` by `plan`, at the time `decided_at`.

        `means_and_gaps` is from `compute_means_and_gaps`, for the segment at `segment_index`.
        """
        generator, (means, gaps) = self.outcome_generator, means_and_gaps
        set_index = self.segment_table.set_indices[segment_index]
        counts = self._rng.multinomial(request_counts, plan.probabilities * PROBABILITY_SCALE)
        self._state.add_decisions(runs, set_index, counts)
        self._state.regret[runs] += (counts * gaps).sum(axis=-1)
        delivered_counts = counts
        if self._scenario.unreported:
            delivered_counts = counts - self._rng.binomial(counts, self._scenario.unreported)
        outcomes = generator.select_reported(generator.draw_groups(delivered_counts, means))
        return DecisionBlock(runs, set_index, plan, decided_at, counts, outcomes)

    def _compute_long_run_means(self, means: Array, time: Array) -> Array:
        weekly_means = self._scenario.compute_long_run_means(self._family, means, time[..., None])
        return np.asarray(self.outcome_generator.compute_effective_means(weekly_means).mean(axis=0))
