"""The period sums of a group of runs, which all enter each period at the same time."""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import Array
from policies.core.period_sums import (
    compute_period_increments,
    get_retained_periods,
    select_compared_sets,
)
from policies.core.periods import DELAY_BIN_COUNT, PeriodSchedule, PeriodStatistics, get_delay_bin
from policies.core.statistics import SampleMoments


@dataclass(frozen=True)
class RewardBatch:
    """Rewards that arrive together, for decisions of one eligible set and one period."""

    runs: Array
    set_index: int
    period_index: int
    moments: SampleMoments
    non_default_counts: Array
    """The number of rewards in `moments` that differ from the default."""


class PeriodAccumulator:
    """Sums outcomes by run, eligible set, period of `schedule` and arm, for `run_count` runs.

    `default` is the outcome of an unreported decision; None means that it is missing. `eligible`
    holds the masks of the sets, shaped (sets, arms), with all arms in set 0.
    """

    def __init__(
        self, schedule: PeriodSchedule, default: float | None, run_count: int, eligible: Array
    ) -> None:
        self._schedule, self._default, self._eligible = schedule, default, eligible
        set_count, arm_count = eligible.shape
        self._time = self._oldest_period = self.newest_period = 0
        self._count, self._excess = np.zeros((2, run_count, set_count, 1, arm_count))
        self._delay_histogram = np.zeros((run_count, DELAY_BIN_COUNT))
        self._arm_delay_histograms = np.zeros((run_count, arm_count, DELAY_BIN_COUNT))

    def advance_time(self, time: int) -> int:
        """Open the period of decision `time` + 1, and return the number of its last decision."""
        self._time = time
        oldest_period, newest_period = get_retained_periods(self._schedule, time + 1)
        if newest_period > self.newest_period:
            dropped_count = oldest_period - self._oldest_period
            padding = ((0, 0), (0, 0), (0, newest_period - self.newest_period), (0, 0))
            self._count = np.pad(self._count[:, :, dropped_count:], padding)
            self._excess = np.pad(self._excess[:, :, dropped_count:], padding)
            self._oldest_period, self.newest_period = oldest_period, newest_period
        return self._schedule.get_last_seq(newest_period)

    def add_decisions(self, runs: Array, set_index: int, counts: Array) -> None:
        """Add `counts` decisions of each of `runs` and each arm to the newest period.

        `set_index` identifies their eligible set.
        """
        count, _ = compute_period_increments(self._default, counts, 0, 0)
        self._count[runs, set_index, -1] += count

    def add_rewards(self, batch: RewardBatch, delay: int) -> None:
        """Add `batch`, which arrived after `delay` decisions, unless its period was dropped."""
        runs, moments, delay_bin = batch.runs, batch.moments, get_delay_bin(delay)
        self._delay_histogram[runs, delay_bin] += batch.non_default_counts.sum(axis=-1)
        self._arm_delay_histograms[runs, :, delay_bin] += batch.non_default_counts
        if (period_offset := batch.period_index - self._oldest_period) >= 0:
            count, excess = compute_period_increments(self._default, 0, moments.count, moments.mean)
            self._count[runs, batch.set_index, period_offset] += count
            self._excess[runs, batch.set_index, period_offset] += excess

    def build_statistics(self, runs: Array) -> PeriodStatistics:
        """Return the period statistics of the run indices `runs`."""
        boundaries = [
            self._schedule.get_last_seq(period_index) if period_index >= 0 else 0
            for period_index in range(self._oldest_period - 1, self.newest_period + 1)
        ]
        count, excess, eligible_sets = self._count[runs], self._excess[runs], None
        if len(self._eligible) > 1:
            eligible_sets = select_compared_sets(count, excess, self._eligible)
        return PeriodStatistics(
            count=count.sum(axis=-3),
            excess=excess.sum(axis=-3),
            ages=(self._time - np.array((boundaries[:-1], boundaries[1:])).T).clip(0),
            delay_histogram=self._delay_histogram[runs],
            has_decay=bool(self._schedule.half_life),
            arm_delay_histograms=self._arm_delay_histograms[runs],
            eligible_sets=eligible_sets,
        )
