"""Simulates a group of runs in parallel, in which every request has a context."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from policies.allocation.contextual_policy import ContextualPolicy
from policies.context.features import Features
from policies.context.gram_update import add_to_gram
from policies.context.model import LinearModel, fit_linear_model, get_next_fit_count
from policies.core.arrays import EPSILON, Array, draw_arm_indices
from policies.core.statistics import ArmStatistics
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM
from policies.simulation.driver import ProgressCallback, ignore_progress
from policies.simulation.outcomes import OutcomeGenerator
from policies.simulation.results import RunResults, compute_checkpoints
from policies.simulation.scenario import Scenario, get_mean_bounds

CONTEXT_CHUNK_SIZE = 4_000
"""The maximum number of contexts that are drawn at a time, over all runs."""


@dataclass(frozen=True)
class ContextGenerator:
    """Draws contexts: numeric features are standard normal, and categories equally probable."""

    features: Features
    means: Array
    """(runs, arms): the intercepts of the true linear model."""
    slopes: Array
    """(runs, columns, arms)."""

    @classmethod
    def from_scenario(
        cls, design: Design, scenario: Scenario, means: Array, rng: np.random.Generator
    ) -> Self:
        """Draw with `rng` the true slopes of the features of `design`, for each run of `means`.

        The context effects of `scenario` set their standard deviations.
        """
        encoder = design.feature_encoder
        assert encoder is not None
        shape = (len(means), len(encoder.column_names))
        slopes = rng.normal(0, scenario.context_effect, (*shape, design.arm_count))
        slopes += rng.normal(0, scenario.shared_context_effect, (*shape, 1))
        slopes[:, 0] = 0
        return cls(encoder.features, means, slopes / np.sqrt(len(encoder.features)))

    def draw_contexts(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Draw `count` contexts per run with `rng`.

        Returns their encoded rows, shaped (runs, `count`, columns), and each arm's true mean for
        them.
        """
        shape = (len(self.means), count, 1)
        columns = [np.ones(shape)]
        for kind in self.features.values():
            if isinstance(kind, str):
                columns += [rng.normal(size=shape), np.zeros(shape)]
            else:
                columns.append(1.0 * (rng.integers(len(kind), size=shape) == np.arange(len(kind))))
        rows = np.concatenate(columns, axis=-1)
        return rows, self.means[:, None] + rows @ self.slopes


class ContextRunner:
    """Simulates one run for each row of `contexts.means`. Each reward follows its decision at once.

    `outcome_generator` replaces the default one, which draws from `scenario` with `rng`.
    """

    def __init__(
        self,
        design: Design,
        scenario: Scenario,
        contexts: ContextGenerator,
        rng: np.random.Generator,
        *,
        outcome_generator: OutcomeGenerator | None = None,
    ) -> None:
        self._design, self._scenario, self._contexts, self._rng = design, scenario, contexts, rng
        self._outcome_generator = outcome_generator or OutcomeGenerator(
            scenario, design.reward, rng, needs_individual_values=True
        )
        self._run_count, arm_count = contexts.means.shape
        self._active = np.ones(arm_count, dtype=bool)
        self._model: LinearModel | None = None
        self._regret = np.zeros(self._run_count)
        gram_size = contexts.slopes.shape[1] + 1
        self.gram = np.zeros((self._run_count, arm_count, gram_size, gram_size))
        self.reward_origin = contexts.means.mean(axis=-1, keepdims=True)
        """(runs, 1): the value that is subtracted from every outcome in `gram`."""

    def run_to_horizon(self, progress: ProgressCallback = ignore_progress) -> RunResults:
        """Simulate every decision up to the scenario's horizon.

        `progress` receives the completed fraction of the work.
        """
        horizon, regret_curve = self._scenario.horizon, []
        max_chunk_size = max(1, CONTEXT_CHUNK_SIZE // self._run_count)
        time = next_fit_time = 0
        for checkpoint in compute_checkpoints(horizon).tolist():
            while time < checkpoint:
                if time >= next_fit_time:
                    # The schedule counts both decisions and rewards, which are equally many here.
                    next_fit_time = get_next_fit_count(2 * time) // 2
                    if self._design.is_contextual:
                        self._model = fit_linear_model(self.gram)
                chunk_end = min(next_fit_time, checkpoint, time + max_chunk_size)
                self._simulate_chunk(time, chunk_end - time)
                time = chunk_end
                progress(time / horizon)
            regret_curve.append(self._regret.copy())
        return RunResults(
            means=self._contexts.means,
            shares=self.gram[..., 0, 0] / horizon,
            regret=np.stack(regret_curve, axis=-1),
            samples=np.full(self._run_count, horizon),
            winner=np.full(self._run_count, NO_ARM),
            reason=np.full(self._run_count, ""),
            stopped_at=np.full(self._run_count, np.inf),
        )

    def _simulate_chunk(self, time: int, decision_count: int) -> None:
        family = self._design.reward
        rows, means = self._contexts.draw_contexts(self._rng, decision_count)
        means = means.clip(*get_mean_bounds(family))
        probabilities = self._compute_probabilities(rows, time)
        uniforms = self._rng.random((self._run_count, decision_count))
        arm_indices = draw_arm_indices(probabilities, uniforms)
        drawn_means = np.take_along_axis(means, arm_indices[..., None], -1)[..., 0]
        gaps = (family.sign * means).max(axis=-1) - family.sign * drawn_means
        self._regret += gaps.sum(axis=-1)

        values = self._outcome_generator.draw_values(drawn_means.ravel(), arm_indices.ravel())
        centred_values = values.reshape(arm_indices.shape) - self.reward_origin
        gram_rows = np.concatenate((rows, centred_values[..., None]), axis=-1)
        is_drawn = arm_indices[:, None] == np.arange(len(self._active))[:, None]
        add_to_gram(self.gram, gram_rows[:, None], is_drawn)

    def _compute_probabilities(self, rows: Array, time: int) -> Array:
        design = self._design
        if isinstance(design.policy, ContextualPolicy) and self._model:
            return design.policy.allocate_for_contexts(
                self._model, rows, self._active, design.reward.sign, time
            )
        active = np.tile(self._active, (self._run_count, 1))
        return design.compute_plan(self._build_statistics(), active).probabilities[:, None]

    def _build_statistics(self) -> ArmStatistics:
        """Return the statistics that ignore the contexts, for a policy that is not contextual."""
        counts = self.gram[..., 0, 0]
        centred_mean = self.gram[..., 0, -1] / (counts + EPSILON)
        squared_deviations = (self.gram[..., -1, -1] - counts * centred_mean**2).clip(0)
        mean = (self.reward_origin + centred_mean) * (counts > 0)
        return ArmStatistics(counts, counts, mean, squared_deviations, 0 * counts)
