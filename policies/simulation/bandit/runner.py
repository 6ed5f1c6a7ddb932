"""Simulates a group of runs in parallel, in blocks of decisions.

Time advances in ticks that all runs share. At the end of a tick, delayed rewards arrive, and then
the guardrails and the stopping rule are evaluated. Within a tick, each run makes one block of
decisions for each plan.
"""

from collections.abc import Callable, Mapping
from math import inf, log1p

import numpy as np

from policies.core.arrays import Array
from policies.experiment.design import Design
from policies.simulation.bandit.holdback import HoldbackMonitor
from policies.simulation.bandit.metric_set import MetricSet
from policies.simulation.bandit.plan_cache import PlanCache
from policies.simulation.bandit.sampler import BlockSampler
from policies.simulation.bandit.segments import SegmentTable
from policies.simulation.bandit.serving import FallbackServer
from policies.simulation.bandit.settlement import SettlementQueue
from policies.simulation.bandit.state import GroupState
from policies.simulation.bandit.stopping import stop_closed_runs
from policies.simulation.driver import ProgressCallback, ignore_progress
from policies.simulation.outcomes import OutcomeGenerator
from policies.simulation.results import RunResults, compute_checkpoints
from policies.simulation.rollout.timeline import Tick
from policies.simulation.scenario import Scenario
from policies.stopping.betting import BettingRule

StoppingObserver = Callable[[GroupState, Array], None]
"""Receives the state after a stopping check, and the indices of the runs that were running before
it. It must not modify the state."""


class BanditRunner:
    """Simulates one run for each row of the true `means`, shaped (runs, arms).

    `outcome_generator` replaces the default one, which draws from `scenario` with `rng`.
    `metric_generators` does so for the named metrics, by name.
    """

    def __init__(
        self,
        design: Design,
        scenario: Scenario,
        means: Array,
        rng: np.random.Generator,
        *,
        outcome_generator: OutcomeGenerator | None = None,
        metric_generators: Mapping[str, OutcomeGenerator] | None = None,
    ) -> None:
        self._design, self._scenario, self._means, self._rng = design, scenario, means, rng
        generator = outcome_generator or OutcomeGenerator(
            scenario,
            design.reward,
            rng,
            needs_individual_values=isinstance(design.stopping_rule, BettingRule),
        )
        self._segment_table = SegmentTable.from_scenario(scenario, design.reward, design.arm_count)
        self.state = GroupState(design, scenario, len(means), self._segment_table.eligible)
        self._plans = PlanCache(design, self.state, self._segment_table)
        self._settlement = SettlementQueue(design, scenario, self.state, rng)
        self.metrics = MetricSet(design, scenario, self.state, rng, metric_generators or {})
        self._sampler = sampler = BlockSampler(
            self.state, self._segment_table, means, generator, rng
        )
        self._fallback = FallbackServer(design, self.state, sampler)
        self._holdback = HoldbackMonitor(
            design, self.state, sampler, self._settlement, self.metrics
        )

    def run_to_horizon(
        self, progress: ProgressCallback = ignore_progress, observer: StoppingObserver | None = None
    ) -> RunResults:
        """Simulate every request up to the horizon. `observer` is called at each stopping check.

        `progress` receives the completed fraction of the work.
        """
        state, horizon = self.state, self._scenario.horizon
        regret_curve, time, completed_fraction = [], 0, 0.0
        for checkpoint in compute_checkpoints(horizon).tolist():
            while time < checkpoint:
                tick = state.timeline.build_tick(time, self._start_tick(time, checkpoint))
                self._fallback.serve_tick(tick, self._holdback.enrol_requests(tick))
                while len(runs := state.running[state.request_count[state.running] < tick.end_seq]):
                    self._simulate_block(runs, tick)
                    progress(completed_fraction)
                time = tick.end
                self._finish_tick(time, observer)
                # Ticks grow geometrically, so the work done is logarithmic in the time.
                completed_fraction = max(
                    log1p(time / 100) / log1p(horizon / 100),
                    1 - len(state.running) / len(self._means),
                )
                if len(self._holdback.find_active_runs()):
                    progress(completed_fraction)
            regret_curve.append(state.regret.copy())
        return self.metrics.extend_results(self._build_results(np.stack(regret_curve, axis=-1)))

    def _start_tick(self, time: int, checkpoint: int) -> int:
        """Advance the periods to `time`, and return the end of the tick that starts then."""
        design, scenario, state = self._design, self._scenario, self.state
        timeline, hold = state.timeline, state.duration_hold
        admitted_count = timeline.count_admitted(time)
        limits = [checkpoint, self._fallback.serve_due_winners(time)]
        needs_checks = self._settlement.is_delayed or (
            design.has_sequential_stopping and not hold.is_before_minimum
        )
        if (needs_checks and len(state.running)) or self.metrics.needs_checks:
            limits.append(timeline.find_time(design.get_next_check_count(admitted_count)))
        if scenario.drift or len(self._holdback.find_active_runs()):
            limits.append(design.get_next_check_count(time))
        if state.periods:
            limits.append(timeline.find_time(state.periods.advance_time(admitted_count)))
        if len(state.running):
            # A block must end at a boundary, and the check must come when that block settles.
            limits += [hold.find_next_boundary(time - lag) + lag for lag in (0, scenario.lag)]
        events = (
            scenario.change.at if scenario.change else None,
            scenario.find_next_daily_change(time),
            timeline.closes_at,
            timeline.final_check_at,
        )
        return min(limits + [event for event in events if event and event > time])

    def _finish_tick(self, time: int, observer: StoppingObserver | None) -> None:
        design, state, timeline = self._design, self.state, self.state.timeline
        is_final = time == timeline.final_check_at
        # After enrolment closes, the verdict waits for every pending outcome.
        self._settlement.advance_time(inf if is_final else time)
        state.time = max(time, timeline.closes_at + self._scenario.lag) if is_final else time
        is_all_settled = state.cursor >= timeline.count_decisions(time)
        span_end = time if is_all_settled else state.settled_through
        state.duration_hold.advance_span(span_end, is_final=is_final)
        running = state.running
        self._plans.invalidate_plans(self.metrics.finish_tick(time, is_enrolment_closed=is_final))
        if design.has_sequential_stopping and len(running) and state.settled_count.any():
            runs = self._settlement.exclude_held_runs(state.running)
            if len(runs) and state.duration_hold.needs_evaluation:
                self._plans.invalidate_plans(self.metrics.apply_stopping_rule(runs))
            if observer:
                observer(state, running)
        if is_final:
            stop_closed_runs(design, state)
        self._holdback.finish_tick(running)

    def _simulate_block(self, runs: Array, tick: Tick) -> None:
        """Serve one block of admitted requests for each of `runs`, split over the segments."""
        state, table, sampler = self.state, self._segment_table, self._sampler
        block_sizes = self._plans.refresh_plans(runs, tick.end_seq)
        block_sizes = sampler.outcome_generator.limit_block_sizes(block_sizes)
        block_sizes = self.metrics.limit_block_sizes(block_sizes)
        midpoints = tick.interpolate_time(state.request_count[runs] + block_sizes / 2)
        state.request_count[runs] += block_sizes

        for index, request_counts in enumerate(table.split_requests(block_sizes, self._rng)):
            means, gaps = sampler.compute_means_and_gaps(runs, index, midpoints)
            can_enrol = (state.active[runs] & table.get_eligible(index)).any(axis=-1)
            if not can_enrol.all():
                self._fallback.serve_fallback(runs, index, request_counts * ~can_enrol, gaps)
            plan = self._plans.get_plan(runs, table.set_indices[index])
            block = sampler.draw_block(
                runs, index, plan, request_counts * can_enrol, (means, gaps), tick.end
            )
            self._settlement.add_block(block)
            self.metrics.add_decisions(
                runs, plan.probabilities, block.decision_counts, index, midpoints
            )

    def _build_results(self, regret_curve: Array) -> RunResults:
        state = self.state
        # The time at which the last outcome of the verdict's evidence was decided.
        evidence_times = [
            state.timeline.find_time(max(int(count), 1)) for count in state.settled_count
        ]
        return RunResults(
            means=self._sampler.compute_final_means(np.array(evidence_times)),
            shares=(state.decision_counts + state.unenrolled_counts) / self._scenario.horizon,
            regret=regret_curve,
            samples=state.settled_count,
            winner=state.winner,
            reason=state.reason.astype(str),
            stopped_at=state.stopped_at,
            holdback=self._holdback.build_results(),
        )
