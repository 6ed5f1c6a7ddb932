"""Draws simulated outcomes from the distribution that a scenario describes."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from policies.core.arrays import Array
from policies.core.evidence import OutcomeGroups
from policies.rewards.family import RewardFamily
from policies.rewards.gaussian import Gaussian
from policies.simulation.scenario import Scenario

DEFAULT_BETA_CONCENTRATION = 3
"""Gives a bounded reward half the standard deviation of a Bernoulli reward with the same mean."""
MIN_BETA_CONCENTRATION = 0.01
OUTCOME_CHUNK_SIZE = 1_000_000
"""The maximum number of individual outcomes that are drawn at a time, over all runs."""


class OutcomeGenerator:
    """Draws outcomes in the user's units.

    Set `needs_individual_values` if the caller uses more than the count, mean and variance of the
    outcomes. Otherwise Gaussian outcomes are drawn as those sufficient statistics, which is faster.
    """

    def __init__(
        self,
        scenario: Scenario,
        family: RewardFamily,
        rng: np.random.Generator,
        *,
        needs_individual_values: bool,
    ) -> None:
        self._scenario, self._family, self._rng = scenario, family, rng
        self._sigma = scenario.sigma or (family.sigma if isinstance(family, Gaussian) else None)
        draws_moments = family.type == "gaussian" and not (
            needs_individual_values or scenario.skew or scenario.report == "conversions"
        )
        self.draws_individually = family.type != "bernoulli" and not draws_moments
        """Whether the memory that `draw_groups` needs grows with the number of outcomes."""

    def limit_block_sizes(self, block_sizes: Array) -> Array:
        """Return `block_sizes`, one for each run, reduced so that their outcomes fit in memory."""
        if not self.draws_individually:
            return block_sizes
        max_block_size = int(OUTCOME_CHUNK_SIZE / len(block_sizes) / self._scenario.nonzero)
        return np.asarray(np.minimum(block_sizes, max(1, max_block_size)))

    def draw_groups(self, counts: Array, means: Array) -> OutcomeGroups:
        """Draw `counts` outcomes with the true `means`. Both are shaped (runs, arms)."""
        (cell_index,) = counts.ravel().nonzero()
        count, mean = counts.ravel()[cell_index], means.ravel()[cell_index]
        if self._scenario.skew:
            return self._draw_skewed_groups(counts.shape, cell_index, count, mean)
        if self.draws_individually:
            cell_index = cell_index.repeat(count)
            values = self.draw_values(mean.repeat(count), cell_index % counts.shape[-1])
            return OutcomeGroups(counts.shape, cell_index, values, np.ones(len(cell_index)))
        if self._family.type == "bernoulli":
            success_count = self._rng.binomial(count, mean)
            values = np.repeat((0.0, 1.0), len(cell_index))
            group_sizes = np.concatenate((count - success_count, success_count))
        else:
            # Two groups with the sample mean and the squared deviations of `count` normal outcomes.
            sigma = self._sigma or 1
            sample_mean = self._rng.normal(mean, sigma / np.sqrt(count))
            deviation = sigma * np.sqrt(2 * self._rng.standard_gamma((count - 1) / 2) / count)
            values = np.concatenate((sample_mean - deviation, sample_mean + deviation))
            group_sizes = np.concatenate((count, count)) / 2
        cell_index = np.concatenate((cell_index, cell_index))
        return OutcomeGroups(counts.shape, cell_index, values, group_sizes)

    def draw_values(self, means: Array, arm_indices: Array) -> Array:
        """Draw one outcome for each of the true `means`, of the arm in `arm_indices`."""
        family, rng, scenario = self._family, self._rng, self._scenario
        if family.type == "bernoulli":
            return np.asarray(rng.random(len(means)) < means, dtype=float)
        if family.type == "poisson":
            if gamma_scale := scenario.dispersion - 1:
                means = rng.gamma(means / gamma_scale, gamma_scale)
            return np.asarray(rng.poisson(means), dtype=float)
        if scenario.skew:
            values = self._draw_lognormal_values(means, arm_indices)
            return self._clip_to_bounds(values * (rng.random(len(means)) < scenario.nonzero))
        if family.type == "exponential":
            return np.asarray(rng.exponential(means))
        if not family.is_bounded:
            return np.asarray(rng.normal(means, self._sigma or 1))
        return self._draw_beta_values(means)

    def select_reported(self, outcomes: OutcomeGroups) -> OutcomeGroups:
        """Return `outcomes` without those equal to the default, if only conversions are sent."""
        if self._scenario.report == "all":
            return outcomes
        return replace(outcomes, count=outcomes.count * (outcomes.value != self._family.default))

    def compute_effective_means(self, means: Array) -> Array:
        """Return the expected outcomes: below `means` where a bound clips a lognormal's tail."""
        family, scenario = self._family, self._scenario
        if not (scenario.skew and family.is_bounded):
            return means
        skew, cap = np.maximum(scenario.skew, 1e-9), family.origin + family.scale
        nonzero_mean = np.maximum(means / scenario.nonzero, 1e-300)
        cap_z_score = np.log(max(cap, 1e-300) / nonzero_mean) / skew + skew / 2
        clipped_mean = nonzero_mean * ndtr(cap_z_score - skew) + cap * ndtr(-cap_z_score)
        return np.asarray(scenario.nonzero * clipped_mean)

    def _draw_skewed_groups(
        self, shape: tuple[int, ...], cell_index: Array, count: Array, mean: Array
    ) -> OutcomeGroups:
        """Return one group for each nonzero outcome, and one for the zeros of each cell."""
        nonzero_count = self._rng.binomial(count, self._scenario.nonzero)
        nonzero_cells = cell_index.repeat(nonzero_count)
        values = self._draw_lognormal_values(mean.repeat(nonzero_count), nonzero_cells % shape[-1])
        return OutcomeGroups(
            shape,
            np.concatenate((nonzero_cells, cell_index)),
            np.concatenate((values, self._clip_to_bounds(np.zeros(len(cell_index))))),
            np.concatenate((np.ones(len(nonzero_cells)), count - nonzero_count)),
        )

    def _draw_lognormal_values(self, means: Array, arm_indices: Array) -> Array:
        skew = np.array(self._scenario.skew)[arm_indices]
        factors = self._rng.lognormal(-(skew**2) / 2, skew)
        return self._clip_to_bounds(means / self._scenario.nonzero * factors)

    def _draw_beta_values(self, means: Array) -> Array:
        family = self._family
        means = np.clip((means - family.origin) / family.scale, *family.interior)
        concentration: Array | int = DEFAULT_BETA_CONCENTRATION
        if self._sigma:
            concentration = means * (1 - means) / (self._sigma / family.scale) ** 2 - 1
        concentration = np.maximum(concentration, MIN_BETA_CONCENTRATION)
        scaled_values = self._rng.beta(concentration * means, concentration * (1 - means))
        return np.asarray(family.origin + family.scale * scaled_values)

    def _clip_to_bounds(self, values: Array) -> Array:
        low, high = self._family.origin, self._family.origin + self._family.scale
        return values.clip(low, high) if self._family.is_bounded else values
