"""A job that reports conversions in batches, and the grace that the service learns from its lag."""

from collections import Counter

import numpy as np

from policies.core.arrays import Array
from policies.core.reporting_lag import compute_grace, get_lag_bin, has_reporting_stopped
from policies.simulation.scenario_components import ReportSchedule


class ReportingJob:
    """The job of `schedule`. All runs share one `grace`, learned from their pooled lags.

    `window` is the reward window, in decisions.
    """

    def __init__(self, schedule: ReportSchedule, window: int, run_count: int) -> None:
        self._schedule, self._window = schedule, window
        self._lag_counts = Counter[int]()
        self._last_reported_seq, self._reward_counts = np.zeros((2, run_count), dtype=np.int64)
        self._provisional_through: int | None = None
        self.grace = schedule.grace

    def get_arrival_time(self, occurred_at: int) -> int:
        """Return the time at which the job reports a conversion from `occurred_at`."""
        schedule = self._schedule
        return -(-occurred_at // schedule.period) * schedule.period + schedule.lag

    def record_report(self, runs: Array, counts: Array, seq: int, lag: int) -> None:
        """Record `counts` conversions of `runs`, by arm, for decisions up to `seq`.

        They were reported `lag` requests after they occurred.
        """
        reward_counts = counts.sum(axis=-1).astype(np.int64)
        self._reward_counts[runs] += reward_counts
        self._last_reported_seq[runs] = np.maximum(
            self._last_reported_seq[runs], seq * (reward_counts > 0)
        )
        if lag > self._schedule.grace:
            self._lag_counts[get_lag_bin(lag)] += int(reward_counts.sum())

    def update_grace(self, settled_through: int) -> None:
        """Recompute `grace`. If it grows, decisions to time `settled_through` are provisional."""
        learned_grace = round(compute_grace(self._lag_counts, self._reward_counts.sum()))
        if learned_grace > self.grace and settled_through:
            self._provisional_through = settled_through
        self.grace = max(self._schedule.grace, learned_grace)

    def find_held_runs(self, runs: Array, time: float, cursor: int) -> Array:
        """Return the mask of the `runs` whose verdict must wait for outstanding reports.

        Reports have been delivered through `time`, and decisions have settled through `cursor`.
        """
        through = self._provisional_through
        is_provisional = through is not None and time < through + self._window + self.grace
        has_stopped = has_reporting_stopped(
            cursor, self._last_reported_seq[runs], self._reward_counts[runs]
        )
        return np.asarray(is_provisional | has_stopped)
