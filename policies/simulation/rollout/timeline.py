"""Converts between a simulation's time, the admitted requests and the configured durations.

Time counts all requests. Of those, exactly the traffic share is admitted, evenly spaced, so that
every run reaches each sequence number at the same time.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from policies.core.arrays import Array
from policies.experiment.durations import count_whole_weeks, requires_even_split
from policies.simulation.rollout.schedule import DAYS_PER_WEEK, SECONDS_PER_DAY, DailySchedule
from policies.stopping.rule import Stopping

NEVER = 2**62
"""A time beyond every horizon."""
SHARE_SCALE = 10**6
"""A share is stored as an integer multiple of the reciprocal of this, so that sums are exact."""


class Tick(NamedTuple):
    """The requests from time `start` to `end`.

    An experiment that has not stopped makes the decisions from `start_seq` to `end_seq` in them.
    """

    start: int
    end: int
    start_seq: int
    end_seq: int

    def interpolate_time(self, seq: Array) -> Array:
        """Return the time at which the decision count is `seq`."""
        requests_per_decision = (self.end - self.start) / (self.end_seq - self.start_seq)
        return np.asarray(self.start + (seq - self.start_seq) * requests_per_decision)


class Timeline:
    """The traffic of `schedule`, and the times at which the limits of `stopping` are reached."""

    def __init__(self, schedule: DailySchedule, stopping: Stopping | None) -> None:
        stopping = stopping or Stopping()
        self._schedule, self._min_seconds = schedule, stopping.min_duration_seconds or 0
        self._shares = [round(share * SHARE_SCALE) for share in schedule.traffic_by_day or [1]]
        self._day_starts = [schedule.count_requests(day) for day in range(len(self._shares))]
        day_lengths = (end - start for start, end in pairwise(self._day_starts))
        daily_totals = map(int.__mul__, day_lengths, self._shares)
        self._totals = list(accumulate(daily_totals, initial=0))

        self._started_at = self.find_time(1) - 1
        self.min_duration_end = self._add_duration(self._min_seconds) if self._min_seconds else 0
        full_at = self.find_time(stopping.max_samples) if stopping.max_samples else NEVER
        max_seconds = stopping.max_duration_seconds
        self.closes_at = min(full_at, self._add_duration(max_seconds) if max_seconds else NEVER)
        self.closing_reason = "max_samples" if self.closes_at == full_at else "max_duration"
        self.final_check_at = max(self.closes_at, self.min_duration_end)
        """When the runs that are closed get their verdict, or stop without one."""

    def count_admitted(self, time: int) -> int:
        """Return how many of the first `time` requests are inside the traffic."""
        day = bisect_right(self._day_starts, time) - 1
        total = self._totals[day] + self._shares[day] * (time - self._day_starts[day])
        return total // SHARE_SCALE

    def count_decisions(self, time: int) -> int:
        """Return the decisions that an experiment that has not stopped has made at `time`."""
        return self.count_admitted(min(time, self.closes_at))

    def find_time(self, admitted_count: int) -> int:
        """Return when `admitted_count` requests, at least 1, have been admitted; or `NEVER`."""
        total = admitted_count * SHARE_SCALE
        day = bisect_left(self._totals, total) - 1
        if not self._shares[day]:
            return NEVER
        return self._day_starts[day] - (self._totals[day] - total) // self._shares[day]

    def build_tick(self, start: int, end: int) -> Tick:
        """Return the tick from time `start` to `end`, between which the traffic is constant."""
        return Tick(start, end, self.count_decisions(start), self.count_decisions(end))

    def requires_even_split(self, time: int) -> bool:
        """Return whether the minimum duration requires equal shares for a decision at `time`."""
        days = (time - self._started_at) / (self._schedule.decisions_per_day or 1)
        return requires_even_split(self._min_seconds, days * SECONDS_PER_DAY)

    def count_weeks(self, span_end: int) -> int:
        """Return the weeks of the whole-week rule, from the first decision to time `span_end`."""
        day_count = int(self._schedule.find_day_index(max(span_end - self._started_at, 0)))
        return int(count_whole_weeks(self._min_seconds, day_count * SECONDS_PER_DAY))

    def find_week_end(self, time: int) -> int:
        """Return the first time after `time` at which `count_weeks` grows; or `NEVER`."""
        day_count = (self.count_weeks(time) + 1) * DAYS_PER_WEEK
        week_end = self._add_duration(day_count * SECONDS_PER_DAY)
        return max(week_end, time + 1) if self.count_weeks(week_end) else NEVER

    def _add_duration(self, seconds: float) -> int:
        return self._started_at + self._schedule.count_requests(seconds / SECONDS_PER_DAY)
