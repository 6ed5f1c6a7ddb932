"""Counts, such as pages viewed, items bought or seizures in a month."""

from typing import ClassVar, Literal

import numpy as np
from scipy.special import kl_div

from policies.core.arrays import Array, sum_over_arms
from policies.core.statistics import SampleMoments
from policies.rewards.family import PosteriorFit, RewardFamily
from policies.rewards.posteriors import Gamma
from policies.rewards.ratio import solve_log_ratio

MAX_SHAPE = 1e22
"""A posterior with a larger shape would be narrower than the rounding error of its logarithm."""


class Poisson(RewardFamily):
    """An integer, 0 or more."""

    type: Literal["poisson"] = "poisson"

    interior: ClassVar[tuple[float, float]] = (1e-9, np.inf)

    @property
    def defaults_to_zero(self) -> bool:
        """An unreported count is 0."""
        return True

    def validate_reward(self, value: float) -> float:
        """Return `value`. Raises ValueError unless it is an integer from 0 to `MAX_MAGNITUDE`."""
        if value < 0 or value % 1:
            raise ValueError(f"a poisson reward value must be an integer, 0 or more, not {value:g}")
        return super().validate_reward(abs(value))

    def compute_variance(self, mean: Array) -> Array:
        """Return `mean`, which equals the variance."""
        return mean

    def compute_divergence(self, mean: Array, other_mean: Array) -> Array:
        """Return m log(m / q) - m + q, where m is `mean` and q is `other_mean`."""
        # For large and nearly equal means, kl_div loses precision, so a Taylor series is used.
        relative_gap = (mean - other_mean) / other_mean
        series_value = other_mean * relative_gap * relative_gap * (0.5 - relative_gap / 6)
        exact_value: Array = kl_div(np.maximum(mean, 0), other_mean)
        return np.where(np.abs(relative_gap) < 1e-4, series_value, exact_value)

    def compute_confidence_bound(self, mean: Array, divergence: Array, direction: float) -> Array:
        """Invert the divergence in the log of the ratio of the bound to `mean`.

        The bound is above `mean` for `direction` 1, and below for -1.
        """
        mean = np.maximum(mean, 1e-30)
        return np.asarray(mean * np.exp(solve_log_ratio(divergence / mean, direction)))

    def compute_default_prior(self, moments: SampleMoments) -> tuple[Array, Array]:
        """Return a prior of one event, at the pooled rate of all arms in `moments`."""
        event_count = sum_over_arms(moments.count * moments.mean)
        rate = (event_count + 1) / (sum_over_arms(moments.count) + 1)
        return rate, 1 / rate

    def fit_posterior(
        self, moments: SampleMoments, prior_mean: Array | float, prior_weight: Array | float
    ) -> PosteriorFit:
        """Return the conjugate gamma posterior, with its shape limited to `MAX_SHAPE`.

        It combines `moments` with a prior of `prior_weight` outcomes with mean `prior_mean`.
        """
        weight = moments.count + prior_weight
        event_count = np.round(moments.count * moments.mean, 5) + prior_weight * prior_mean
        divisor = np.maximum(event_count / MAX_SHAPE, 1)
        posterior = Gamma(event_count / divisor, weight / divisor)
        return PosteriorFit(event_count / weight, weight, np.ones_like(weight), posterior)
