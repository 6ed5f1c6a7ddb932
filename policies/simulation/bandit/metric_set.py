"""All named metrics of a group of runs: the bandit runner's one interface to them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from policies.core.arrays import Array
from policies.experiment.design import Design
from policies.simulation.bandit.guardrails import GuardrailMonitor
from policies.simulation.bandit.metric_series import MetricSeries
from policies.simulation.bandit.state import GroupState
from policies.simulation.bandit.stopping import apply_stopping_rule
from policies.simulation.metric_scenarios import list_simulated_metrics
from policies.simulation.outcomes import OutcomeGenerator
from policies.simulation.results import RunResults
from policies.simulation.scenario import Scenario


class MetricSet:
    """The metrics of `design` that `scenario` describes, if any, for the runs of `state`.

    Each metric draws from a stream spawned from `rng`, which does not advance `rng`, unless it has
    an entry in `outcome_generators` under its name.
    """

    def __init__(
        self,
        design: Design,
        scenario: Scenario,
        state: GroupState,
        rng: np.random.Generator,
        outcome_generators: Mapping[str, OutcomeGenerator],
    ) -> None:
        self._design, self._state = design, state
        self.series: list[MetricSeries] = []
        for metric in list_simulated_metrics(design, scenario):
            generator = outcome_generators.get(metric.name) or OutcomeGenerator(
                metric.scenario, metric.design.reward, rng.spawn(1)[0], needs_individual_values=True
            )
            self.series.append(MetricSeries(metric, len(state.running), generator))
        self.guardrails: GuardrailMonitor | None = None
        if design.has_guardrails:
            self.guardrails = GuardrailMonitor(design, state, self.series)

    @property
    def needs_checks(self) -> bool:
        """Whether a metric's evidence can still change, so that ticks must be short."""
        is_enrolling = bool(len(self._state.running))
        return any(is_enrolling or series.has_pending_outcomes for series in self.series)

    def limit_block_sizes(self, block_sizes: Array) -> Array:
        """Return `block_sizes`, one for each run, reduced so that their outcomes fit in memory."""
        for series in self.series:
            block_sizes = series.outcome_generator.limit_block_sizes(block_sizes)
        return block_sizes

    def add_decisions(
        self, runs: Array, probabilities: Array, counts: Array, segment_index: int, time: Array
    ) -> None:
        """Draw each metric's outcomes of `counts` decisions that `runs` drew from `probabilities`.

        The true means are those of the segment at `segment_index`, at each run's `time`.
        """
        for series in self.series:
            series.add_decisions(runs, probabilities, counts, segment_index, time)

    def finish_tick(self, time: int, *, is_enrolment_closed: bool) -> Array:
        """Settle the outcomes that are due at `time`, or all with `is_enrolment_closed`.

        Then applies the guardrails, and returns the runs whose plans are out of date.
        """
        updated_runs = {
            series: series.settle_outcomes(time, is_enrolment_closed=is_enrolment_closed)
            for series in self.series
        }
        if self.guardrails is None:
            return self._state.running[:0]
        return self.guardrails.apply_guardrails(time, updated_runs)

    def apply_stopping_rule(self, runs: Array) -> Array:
        """Apply the stopping rule to `runs`, subject to any guardrails.

        Returns the runs whose plans are out of date.
        """
        if self.guardrails is None:
            return apply_stopping_rule(self._design, self._state, runs)
        return self.guardrails.apply_stopping_rule(runs)

    def extend_results(self, results: RunResults) -> RunResults:
        """Return `results` with those of the metrics and guardrails."""
        if not self.series:
            return results
        lifts = np.stack([series.estimate_final_lifts() for series in self.series], axis=1)
        guardrail_results = self.guardrails.results if self.guardrails else None
        return replace(results, metric_lifts=lifts, guardrails=guardrail_results)
