"""Serves the requests that are not enrolled: outside the traffic, or after enrolment has ended."""

import numpy as np

from policies.core.arrays import Array
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM
from policies.simulation.bandit.sampler import BlockSampler
from policies.simulation.bandit.state import GroupState
from policies.simulation.bandit.stopping import select_fallback_arms
from policies.simulation.rollout.timeline import NEVER, Tick


class FallbackServer:
    """Adds the unenrolled requests of the runs of `design`, and their regret, to `state`."""

    def __init__(self, design: Design, state: GroupState, sampler: BlockSampler) -> None:
        self._design, self._state, self._sampler = design, state, sampler
        self._table, scenario = sampler.segment_table, sampler.segment_table.scenario
        self._serve_delay: int | None = None
        if scenario.serve_after_days is not None:
            self._serve_delay = scenario.count_requests(scenario.serve_after_days)

    def serve_due_winners(self, time: int) -> int:
        """Under notify, serve the winners that are due at `time`; return when the next one is."""
        if self._serve_delay is None:
            return NEVER
        state = self._state
        runs = np.flatnonzero((state.winner != NO_ARM) & ~state.is_shipped)
        runs = runs[~state.is_blocked[runs, state.winner[runs]]]
        serve_times = state.stopped_at[runs] + self._serve_delay
        due_runs = runs[serve_times <= time]
        state.final_arm[due_runs] = state.winner[due_runs]
        return int(serve_times[serve_times > time].min(initial=NEVER))

    def serve_tick(self, tick: Tick, holdback_counts: Array) -> None:
        """Serve the requests of `tick` that no run can enrol.

        `holdback_counts`, shaped (segments, runs), are those that a holdback has enrolled.
        """
        state, table, timeline = self._state, self._table, self._state.timeline
        request_count = tick.end - tick.start
        admitted_count = timeline.count_admitted(tick.end) - timeline.count_admitted(tick.start)
        enrolled_counts = (tick.end_seq - tick.start_seq) * (state.final_arm == NO_ARM)
        if not len(runs := np.flatnonzero(enrolled_counts < request_count)):
            return
        control_index, midpoint = self._design.control_index, np.array((tick.start + tick.end) / 2)
        for index, segment in enumerate(table.segments):
            _, gaps = self._sampler.compute_means_and_gaps(runs, index, midpoint)
            # Until a winner is shipped, these get the control even if it is eliminated.
            gets_control = ~state.is_shipped[runs] & table.get_eligible(index)[control_index]
            outside_counts = (request_count - admitted_count) * gets_control
            self._add_requests(runs, control_index, outside_counts * segment.share, gaps)
            other_counts = (request_count - enrolled_counts[runs] - outside_counts) * segment.share
            self.serve_fallback(runs, index, other_counts - holdback_counts[index, runs], gaps)

    def serve_fallback(
        self, runs: Array, segment_index: int, request_counts: Array, gaps: Array
    ) -> None:
        """Serve the fallback arm to `request_counts` requests of `runs`, at the regret `gaps`.

        They are in the segment at `segment_index`.
        """
        eligible = self._table.get_eligible(segment_index)
        arm_indices = select_fallback_arms(self._design, self._state, runs, eligible)
        self._add_requests(runs, arm_indices, request_counts, gaps)

    def _add_requests(
        self, runs: Array, arm_indices: Array | int, request_counts: Array, gaps: Array
    ) -> None:
        self._state.regret[runs] += request_counts * gaps[np.arange(len(runs)), arm_indices]
        self._state.unenrolled_counts[runs, arm_indices] += request_counts
