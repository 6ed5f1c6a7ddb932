"""Durations, such as time on a page, time to recovery or latency."""

from typing import ClassVar, Literal

import numpy as np

from policies.core.arrays import Array, compute_weighted_mean
from policies.core.statistics import SampleMoments
from policies.rewards.family import PosteriorFit, RewardFamily
from policies.rewards.posteriors import Gamma, Reciprocal
from policies.rewards.ratio import solve_log_ratio


class Exponential(RewardFamily):
    """Any number, 0 or more."""

    type: Literal["exponential"] = "exponential"

    interior: ClassVar[tuple[float, float]] = (1e-60, np.inf)

    def validate_reward(self, value: float) -> float:
        """Return `value`. Raises ValueError if it is negative or above `MAX_MAGNITUDE`."""
        if value < 0:
            raise ValueError(f"an exponential reward value must be 0 or more, not {value:g}")
        return super().validate_reward(abs(value))

    def compute_variance(self, mean: Array) -> Array:
        """Return `mean` squared."""
        return np.asarray(mean * mean)

    def compute_divergence(self, mean: Array, other_mean: Array) -> Array:
        """Return r - 1 - log r, where r = `mean` / `other_mean`."""
        ratio = np.maximum(mean, self.interior[0]) / other_mean
        return np.asarray(ratio - 1 - np.log(ratio))

    def compute_confidence_bound(self, mean: Array, divergence: Array, direction: float) -> Array:
        """Invert the divergence in log r: above `mean` for `direction` 1, and below for -1.

        The bound is at most exp(200) times `mean`.
        """
        return np.asarray(mean * np.exp(np.minimum(-solve_log_ratio(divergence, -direction), 200)))

    def compute_default_prior(self, moments: SampleMoments) -> tuple[Array, float]:
        """Return a prior of one outcome, at the pooled mean of all arms in `moments`."""
        return np.maximum(compute_weighted_mean(moments.mean, moments.count), self.interior[0]), 1.0

    def fit_posterior(
        self, moments: SampleMoments, prior_mean: Array | float, prior_weight: Array | float
    ) -> PosteriorFit:
        """Return the conjugate inverse gamma posterior, given each arm's `moments`.

        The prior counts as `prior_weight` outcomes with mean `prior_mean`.
        """
        weight = moments.count + prior_weight
        total_duration = moments.count * moments.mean + prior_weight * prior_mean
        posterior = Reciprocal(Gamma(weight, total_duration))
        return PosteriorFit(total_duration / weight, weight, np.ones_like(weight), posterior)
