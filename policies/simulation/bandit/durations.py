"""Applies the minimum duration and its whole-week rule to a group of runs."""

from dataclasses import replace

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.core.stopping_result import StoppingResult, StopReason
from policies.experiment.design import Design
from policies.experiment.durations import contradicts_favoured_arms
from policies.simulation.rollout.timeline import NEVER, Timeline

MAX_ALIGNED_WEEK_COUNT = 100
"""Ticks end at this many whole weeks. After them, a week is shorter than a tick."""


class DurationHold:
    """Holds the conclusions of `run_count` runs of `design`, at the times of `timeline`."""

    def __init__(self, design: Design, timeline: Timeline, run_count: int) -> None:
        self._design, self._timeline = design, timeline
        self._span_end, self._is_final = 0, False
        self._week_counts = np.zeros(run_count, dtype=np.int64)
        self._is_favoured = np.zeros((run_count, design.arm_count), dtype=bool)

    @property
    def is_before_minimum(self) -> bool:
        """Whether every elimination and verdict must still wait."""
        return self._span_end < self._timeline.min_duration_end

    @property
    def needs_evaluation(self) -> bool:
        """Whether the stopping rule must be evaluated, to act on it or to record a whole week."""
        week_count = self._timeline.count_weeks(self._span_end)
        return not self.is_before_minimum or week_count > self._week_counts.max()

    def advance_span(self, span_end: int, *, is_final: bool) -> None:
        """End the span at the time `span_end`. With `is_final`, no further outcome will arrive."""
        self._span_end, self._is_final = span_end, is_final

    def find_next_boundary(self, time: int) -> int:
        """Return the first time after `time` at which the minimum or a whole week ends."""
        timeline = self._timeline
        if not timeline.min_duration_end:
            return NEVER
        is_aligned = timeline.count_weeks(time) < MAX_ALIGNED_WEEK_COUNT
        week_end = timeline.find_week_end(time) if is_aligned else NEVER
        return min(
            week_end, timeline.min_duration_end if time < timeline.min_duration_end else NEVER
        )

    def hold_result(
        self, runs: Array, evidence: Evidence, active: Array, result: StoppingResult
    ) -> StoppingResult:
        """Return `result` without the eliminations and verdicts that must wait.

        It is the evaluation of `evidence` for the `active` arms of the run indices `runs`.
        """
        if not self._timeline.min_duration_end:
            return result
        self._record_whole_week(runs, evidence, active, result)
        is_held = np.full(len(runs), self.is_before_minimum)
        if not self._is_final:
            is_held |= contradicts_favoured_arms(result, active, self._is_favoured[runs])
        return replace(
            result,
            active=np.where(is_held[:, None], active, result.active),
            reason=np.where(is_held, StopReason.CONTINUE.value, result.reason),
        )

    def _record_whole_week(
        self, runs: Array, evidence: Evidence, active: Array, result: StoppingResult
    ) -> None:
        week_count = self._timeline.count_weeks(self._span_end)
        if (is_due := self._week_counts[runs] < week_count).any():
            is_favoured = self._design.find_favoured_arms(evidence, active)
            has_verdict = result.reason != StopReason.CONTINUE.value
            is_favoured[np.arange(len(runs)), result.winner] |= has_verdict
            self._is_favoured[runs[is_due]] = is_favoured[is_due]
            self._week_counts[runs] = week_count
