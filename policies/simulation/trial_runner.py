"""Simulates a group of trials in parallel, one participant at a time."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policies.core.arrays import Array, draw_arm_indices
from policies.core.evidence import Evidence, OutcomeGroups
from policies.core.plan import Plan
from policies.core.statistics import ArmStatistics
from policies.core.stopping_result import StopReason
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM
from policies.simulation.driver import ProgressCallback, ignore_progress
from policies.simulation.outcomes import OutcomeGenerator
from policies.simulation.scenario import Scenario
from policies.trial.block_allocation import (
    compute_block_allocation,
    is_allocated_in_block,
    remove_slot,
)
from policies.trial.procedure import InterimAnalysis

LookObserver = Callable[[int, InterimAnalysis], None]
"""Receives the outcome count and the analysis of a look, which includes the stopped runs."""


@dataclass(frozen=True)
class TrialResults:
    """The final state of each run. The first axis of every array is the run."""

    reason: Array
    """`StopReason` values."""
    winner: Array
    """An arm index, or `NO_ARM`."""
    max_superiority_statistic: Array
    """The highest probability of being better than the control at any look."""
    enrolled_counts: Array
    """The number of participants of each arm."""
    observed_means: Array
    """Each arm's mean over all of its reported outcomes; NaN if it has none."""
    mean_drift_factor: Array
    """The mean of the drift's factor over the participants."""
    outcome_sum: Array
    """The sum of all participants' outcomes, whether reported or not."""


class _PendingOutcome(NamedTuple):
    """One participant in each run."""

    arm_index: Array
    value: Array
    is_reported: Array
    plan: Plan | None


class TrialRunner:
    """Simulates `run_count` runs of the trial `design`.

    `outcome_generator` replaces the default one, which draws from `scenario` with `rng`. After
    `run_to_completion`, `evidence` holds each run's sums if `design` has a stopping rule.
    """

    def __init__(
        self,
        design: Design,
        scenario: Scenario,
        run_count: int,
        rng: np.random.Generator,
        *,
        outcome_generator: OutcomeGenerator | None = None,
    ) -> None:
        assert design.trial_procedure is not None
        self._design, self._procedure = design, design.trial_procedure
        self._scenario, self._rng = scenario, rng
        self._outcome_generator = outcome_generator or OutcomeGenerator(
            scenario, design.reward, rng, needs_individual_values=True
        )
        self._means = np.array(scenario.means, dtype=float)
        self._runs, shape = np.arange(run_count), (run_count, design.arm_count)
        self._active = np.ones(shape, dtype=bool)
        stratum_count = max(1, len(self._procedure.config.strata))
        self._slots = np.zeros((run_count, stratum_count, design.arm_count))
        self._enrolled_counts, self._reward_counts = np.zeros((2, *shape))
        # Sums of the outcome minus the arm's true mean, which avoids catastrophic cancellation.
        self._residual_sums, self._squared_residual_sums = np.zeros((2, *shape))
        self._max_statistic, self._outcome_sum, self._drift_factor_sum = np.zeros((3, run_count))
        self._reason = np.full(run_count, StopReason.CONTINUE.value)
        self._winner = np.full(run_count, NO_ARM)
        self._pending: deque[_PendingOutcome] = deque()
        layout = design.evidence_layout if design.stopping_rule else {}
        self.evidence = Evidence.create_empty(layout, (run_count,))
        self._allocation = self._compute_allocation(self._build_statistics(), 0)

    def run_to_completion(
        self, progress: ProgressCallback = ignore_progress, observer: LookObserver | None = None
    ) -> TrialResults:
        """Enrol every participant and observe every outcome. `observer` is called at each look.

        `progress` receives the completed fraction of the work.
        """
        max_participants = self._procedure.config.max_participants
        look_outcome_counts = {*self._procedure.look_outcome_counts, max_participants}
        lag = min(self._scenario.lag, max_participants)
        for time in range(max_participants + lag):
            if time < max_participants:
                self._enrol_participant(time)
            if (outcome_count := time + 1 - lag) > 0:
                self._observe_outcome(self._pending.popleft())
                if outcome_count in look_outcome_counts:
                    analysis = self._run_look(outcome_count)
                    if observer:
                        observer(outcome_count, analysis)
            progress(time / (max_participants + lag))
        statistics = self._build_statistics()
        return TrialResults(
            reason=self._reason,
            winner=self._winner,
            max_superiority_statistic=self._max_statistic,
            enrolled_counts=self._enrolled_counts,
            observed_means=np.where(statistics.reward_counts > 0, statistics.mean, np.nan),
            mean_drift_factor=self._drift_factor_sum / self._enrolled_counts.sum(axis=-1),
            outcome_sum=self._outcome_sum,
        )

    @property
    def _is_running(self) -> Array:
        return np.asarray(self._reason == StopReason.CONTINUE.value)

    def _build_statistics(self) -> ArmStatistics:
        counts = self._reward_counts
        mean_residual = self._residual_sums / np.maximum(counts, 1)
        mean = (self._means + mean_residual) * (counts > 0)
        squared_deviations = self._squared_residual_sums - mean_residual * self._residual_sums
        return ArmStatistics(
            self._enrolled_counts, counts, mean, squared_deviations.clip(0), 0 * mean
        )

    def _compute_allocation(self, statistics: ArmStatistics, outcome_count: int) -> Array:
        inputs = self._design.build_policy_inputs(statistics, self._active)
        return self._procedure.compute_allocation(inputs, outcome_count)

    def _draw_arms(self, time: int) -> tuple[Array, Array]:
        """Return each run's next arm index, and the probabilities from which it was drawn."""
        runs, rng = self._runs, self._rng
        if not is_allocated_in_block(self._procedure, time):
            return draw_arm_indices(self._allocation, rng.random(len(runs))), self._allocation
        stratum_index = rng.integers(self._slots.shape[1], size=len(runs))
        slots, probabilities = compute_block_allocation(
            self._procedure, self._slots[runs, stratum_index], self._active, rng.random(len(runs))
        )
        arm_index = draw_arm_indices(probabilities, rng.random(len(runs)))
        self._slots[runs, stratum_index] = remove_slot(slots, arm_index)
        return arm_index, probabilities

    def _enrol_participant(self, time: int) -> None:
        design, scenario = self._design, self._scenario
        arm_index, probabilities = self._draw_arms(time)
        plan = None
        if design.stopping_rule:
            inputs = design.build_policy_inputs(self._build_statistics(), self._active)
            plan = design.build_plan(inputs, probabilities)

        # A stopped run also draws an outcome, which then has weight 0.
        is_reported = is_running = self._is_running
        means = scenario.compute_means_at(design.reward, self._means, np.array(time))
        value = self._outcome_generator.draw_values(means[arm_index], arm_index)
        self._enrolled_counts[self._runs, arm_index] += is_running
        self._outcome_sum += value * is_running
        drift_factor = scenario.drift.compute_factor(np.array(time)) if scenario.drift else 1
        self._drift_factor_sum += is_running * drift_factor
        if scenario.unreported:
            loss_probability = np.array(scenario.unreported)[arm_index]
            is_reported = is_running & (self._rng.random(len(self._runs)) >= loss_probability)
        self._pending.append(_PendingOutcome(arm_index, value, is_reported, plan))

    def _observe_outcome(self, outcome: _PendingOutcome) -> None:
        arm_index, value, is_reported, plan = outcome
        cell_index = self._runs * self._design.arm_count + arm_index
        residual = (value - self._means[arm_index]) * is_reported
        self._reward_counts.ravel()[cell_index] += is_reported
        self._residual_sums.ravel()[cell_index] += residual
        self._squared_residual_sums.ravel()[cell_index] += residual * residual
        if plan:
            self.evidence.missing_counts[self._runs, arm_index] += ~is_reported
            groups = OutcomeGroups(self._active.shape, cell_index, value, is_reported * 1.0)
            self._design.add_outcomes(self.evidence, plan, groups)

    def _run_look(self, outcome_count: int) -> InterimAnalysis:
        was_running, statistics = self._is_running, self._build_statistics()
        analysis = self._design.run_interim_analysis(statistics, self.evidence, self._active)
        statistic = analysis.superiority_statistic.max(axis=-1) * was_running
        self._max_statistic = np.maximum(self._max_statistic, statistic)
        has_winner = was_running & (analysis.reason == StopReason.SUPERIORITY.value)
        self._winner = np.where(has_winner, analysis.winner, self._winner)
        self._reason = np.where(was_running, analysis.reason, self._reason)
        self._active = np.where(self._is_running[:, None], analysis.active, self._active)
        self._allocation = self._compute_allocation(statistics, outcome_count)
        return analysis
