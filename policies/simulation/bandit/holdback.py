"""Goes on comparing each shipped winner with the control, on a share of the requests."""

from dataclasses import replace
from math import floor

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.core.stopping_result import StopReason
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM
from policies.reporting.holdback import is_shown_worse
from policies.reporting.lifts import estimate_lifts
from policies.simulation.bandit.metric_set import MetricSet
from policies.simulation.bandit.sampler import BlockSampler
from policies.simulation.bandit.settlement import SettlementQueue
from policies.simulation.bandit.state import GroupState
from policies.simulation.results import HoldbackResults
from policies.simulation.rollout.timeline import Tick

TOLERANT_REASONS = [reason.wire_name for reason in StopReason if reason.allows_tolerance]


class HoldbackMonitor:
    """Runs the holdbacks of `design`, if it has any, for the runs of `state`.

    Their decisions come from `sampler`, and pass through `settlement` and `metrics` as others do.
    """

    def __init__(
        self,
        design: Design,
        state: GroupState,
        sampler: BlockSampler,
        settlement: SettlementQueue,
        metrics: MetricSet,
    ) -> None:
        self._design, self._state, self._sampler = design, state, sampler
        self._settlement, self._metrics = settlement, metrics
        self._share = design.stopping.holdback if design.stopping else 0
        run_count = len(state.winner)
        self._results = HoldbackResults(
            decision_count=np.zeros(run_count, dtype=np.int64),
            lift_at_stop=np.full(run_count, np.nan),
            lift=np.full(run_count, np.nan),
            is_contradicted=np.zeros(run_count, dtype=bool),
        )

    def find_active_runs(self) -> Array:
        """Return the indices of the runs whose holdback is enrolling."""
        state = self._state
        if not self._share:
            return state.running[:0]
        return np.flatnonzero(state.is_shipped & (state.winner != self._design.control_index))

    def enrol_requests(self, tick: Tick) -> Array:
        """Enrol the holdback's share of `tick`, and return the counts, shaped (segments, runs)."""
        table, winner = self._sampler.segment_table, self._state.winner
        counts = np.zeros((len(table.segments), len(winner)), dtype=np.int64)
        if not len(active_runs := self.find_active_runs()):
            return counts
        for index, segment in enumerate(table.segments):
            eligible, share = table.get_eligible(index), self._share * segment.share
            runs = active_runs[eligible[winner[active_runs]] & eligible[self._design.control_index]]
            counts[index, runs] = floor(tick.end * share) - floor(tick.start * share)
            self._enrol_segment(runs, index, counts[index, runs], tick)
        self._results.decision_count[...] += counts.sum(axis=0)
        return counts

    def finish_tick(self, previously_running: Array) -> None:
        """Test each holdback, and record the lift of the `previously_running` runs that now won."""
        state, results = self._state, self._results
        if state.holdback_evidence is None:
            return
        if len(runs := previously_running[state.winner[previously_running] != NO_ARM]):
            results.lift_at_stop[runs] = self._estimate_winner_lifts(runs, state.get_evidence(runs))
        runs = self.find_active_runs()
        runs = self._settlement.exclude_held_runs(runs[~results.is_contradicted[runs]])
        is_tolerant = np.isin(state.reason[runs], TOLERANT_REASONS)
        for allows_tolerance in (False, True):
            if len(subset := runs[is_tolerant == allows_tolerance]):
                results.is_contradicted[subset] = is_shown_worse(
                    self._design,
                    state.holdback_evidence.get_evidence(subset),
                    state.winner[subset],
                    allows_tolerance=allows_tolerance,
                )

    def build_results(self) -> HoldbackResults | None:
        """Return the results at the horizon, or None if no holdback is configured."""
        tracker, results = self._state.holdback_evidence, self._results
        if tracker is None:
            return None
        if len(runs := np.flatnonzero(results.decision_count)):
            results.lift[runs] = self._estimate_winner_lifts(runs, tracker.get_evidence(runs))
        return results

    def _enrol_segment(
        self, runs: Array, segment_index: int, request_counts: Array, tick: Tick
    ) -> None:
        state, sampler = self._state, self._sampler
        midpoints = np.full(len(runs), (tick.start + tick.end) / 2)
        while request_counts.any():
            plan = self._design.build_holdback_plan(state.get_statistics(runs), state.winner[runs])
            block_sizes = sampler.outcome_generator.limit_block_sizes(request_counts)
            block_sizes = self._metrics.limit_block_sizes(block_sizes)
            means_and_gaps = sampler.compute_means_and_gaps(runs, segment_index, midpoints)
            block = sampler.draw_block(
                runs, segment_index, plan, block_sizes, means_and_gaps, tick.end
            )
            self._settlement.add_block(replace(block, is_holdback=True))
            self._metrics.add_decisions(
                runs, plan.probabilities, block.decision_counts, segment_index, midpoints
            )
            request_counts = request_counts - block_sizes

    def _estimate_winner_lifts(self, runs: Array, evidence: Evidence) -> Array:
        lifts = estimate_lifts(self._design, evidence)
        return np.asarray(lifts[np.arange(len(runs)), self._state.winner[runs], 0])
