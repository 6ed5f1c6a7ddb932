"""Convert between an experiment's decisions and time, in the past and at its recent rate."""

from functools import cached_property
from itertools import pairwise
from math import inf

import numpy as np

from service.common.timestamps import SECOND
from service.domain.metrics.metric import Metric
from service.queries.view import StatusInputs
from service.schemas.enums import AuditAction, ExperimentStatus

RATE_SPAN = 86_400 * SECOND
"""The rate of decisions is measured over at least this time, if the experiment is that old, so that
it does not follow the time of day."""
MIN_RATE_SPAN = SECOND
MIN_EXPIRED_SHARE = 0.05
"""If this share of the decisions has no report, the cursor moves only as windows end."""


def is_in_first_window(metric: Metric) -> bool:
    """Whether most decisions wait for their window of `metric`, and none has reached its end."""
    sums = metric.statistics.state
    decision_count = sum(sums.counts.decisions)
    if any(sums.counts.expired) or 2 * sums.settled_count >= decision_count:
        return False
    if metric.design.sums_rewards or metric.reporting.replaces_defaults:
        return not sums.settled_count
    return 2 * sums.reward_count < decision_count


class DecisionTimeline:
    """When the decisions of the experiment of `inputs` were made, or will be. Times are in µs."""

    def __init__(self, inputs: StatusInputs) -> None:
        experiment = inputs.experiment
        state, schedule = experiment.state, experiment.design.period_schedule
        self._inputs, self._now, self._last_seq = inputs, inputs.now, state.seq
        self._is_enrolling = (
            state.status is ExperimentStatus.RUNNING and experiment.config.traffic > 0
        )
        # Each period has two entries: its first decision and its last.
        self._seqs, self._times = [1, state.seq], [experiment.created_at, inputs.now]
        periods = state.statistics.periods
        if schedule and periods.time_ranges:
            self._seqs, self._times = [], []
            for index, time_range in enumerate(periods.time_ranges, periods.oldest_period):
                first_seq = schedule.get_last_seq(index - 1) + 1 if index else 1
                self._seqs += first_seq, min(schedule.get_last_seq(index), state.seq)
                self._times += time_range

    def estimate_settlement_time(self, metric: Metric, seq: float) -> float:
        """Return when the cursor of `metric` will pass decision `seq`; infinity if unknown."""
        return self._get_time(seq) + self._estimate_delay(metric)

    def estimate_span_time(self, metric: Metric, span_end: int) -> float:
        """Return when `span_end` will have passed, and `metric` has settled up to that time."""
        last_seq = self._inputs.experiment.design.max_samples or inf
        last_decided_at = self._get_time(last_seq if self._is_enrolling else self._last_seq)
        next_seq = metric.settlement.cursor + 1
        # If the next decision to settle came after `span_end`, the span must reach that decision.
        decided_at = max(span_end, self._get_time(next_seq) if next_seq <= self._last_seq else 0)
        settled_at = min(decided_at, last_decided_at) + self._estimate_delay(metric)
        return max(span_end, settled_at, self._now)

    def estimate_last_seq(self, time: int) -> float | None:
        """Return the number of decisions by `time`; None if that needs a rate that is unknown."""
        if time <= self._now:
            return float(np.interp(time, self._times, self._seqs))
        if self._is_enrolling and self._interval == inf:
            return None
        return self._last_seq + (time - self._now) / self._interval

    def _estimate_delay(self, metric: Metric) -> float:
        """The time from a decision until it settles."""
        cursor, sums = metric.settlement.cursor, metric.statistics.state
        max_delay = metric.window + metric.deadlines.grace
        waits_for_windows = (
            metric.design.sums_rewards
            or metric.reporting.replaces_defaults
            or sum(sums.counts.expired) > MIN_EXPIRED_SHARE * cursor
            or is_in_first_window(metric)
        )
        if waits_for_windows:
            return max_delay
        has_backlog = cursor < self._last_seq
        return min(max_delay, self._now - self._get_time(cursor + 1)) if has_backlog else 0

    def _get_time(self, seq: float) -> float:
        if seq > self._last_seq:
            return self._now + (seq - self._last_seq) * self._interval
        return float(np.interp(seq, self._seqs, self._times))

    @cached_property
    def _interval(self) -> float:
        """The expected time between future decisions, at the current traffic share.

        It is measured over the newest periods that hold half of the decisions and `RATE_SPAN`.
        """
        if not self._is_enrolling:
            return inf
        starts = list(zip(self._seqs[::2], self._times[::2], strict=True))
        earlier_starts = (
            (seq, time)
            for seq, time in starts
            if 2 * seq <= self._last_seq and time <= self._now - RATE_SPAN
        )
        start_seq, start_time = max(earlier_starts, default=starts[0])
        durations, shares = self._list_traffic_steps(start_time)
        if np.dot(durations, np.sign(shares)) < MIN_RATE_SPAN:
            return inf
        span_at_current_share = float(np.dot(durations, shares)) / shares[-1]
        return span_at_current_share / (self._last_seq - start_seq + 1)

    def _list_traffic_steps(self, start_time: int) -> tuple[list[int], list[float]]:
        """The duration and the traffic share of each step of the ramp since `start_time`."""
        times, shares = [start_time], []
        for entry in self._inputs.load_audit_details([AuditAction.EDITED]):
            if entry.at > start_time and "traffic" in entry.detail:
                times.append(min(entry.at, self._now))
                shares.append(entry.detail["traffic"]["from"])
        durations = [end - start for start, end in pairwise((*times, self._now))]
        return durations, [*shares, self._inputs.experiment.config.traffic]
