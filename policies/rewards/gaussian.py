"""Rewards of any size and sign, with a known or an estimated variance."""

from typing import Literal

import numpy as np
from pydantic import Field

from policies.core.arrays import Array, compute_weighted_mean, sum_over_arms
from policies.core.config_model import PositiveNumber
from policies.core.statistics import SampleMoments
from policies.rewards.family import PosteriorFit, RewardFamily
from policies.rewards.posteriors import Student

POOLED_VARIANCE_WEIGHT = 3
"""The weight, in outcomes, of the pooled variance in the estimate of each arm's variance."""


class Gaussian(RewardFamily):
    """Any number."""

    type: Literal["gaussian"] = "gaussian"
    sigma: PositiveNumber | None = Field(
        None, description="One outcome's standard deviation, if known."
    )

    @property
    def known_dispersion(self) -> float | None:
        """`sigma` squared, or None if `sigma` is not set."""
        return None if self.sigma is None else self.sigma**2

    def compute_variance(self, mean: Array) -> Array:
        """Return ones in the shape of `mean`: the dispersion is the entire variance."""
        return np.ones_like(mean)

    def compute_divergence(self, mean: Array, other_mean: Array) -> Array:
        """Return half the squared difference between `mean` and `other_mean`."""
        return np.asarray((mean - other_mean) ** 2 / 2)

    def compute_confidence_bound(self, mean: Array, divergence: Array, direction: float) -> Array:
        """Return `mean` ± sqrt(2 `divergence`), with the sign of `direction`."""
        return np.asarray(mean + direction * np.sqrt(2 * divergence))

    def compute_default_prior(self, moments: SampleMoments) -> tuple[Array, float]:
        """Return a prior of 0.01 outcomes, at the pooled mean of all arms in `moments`."""
        return compute_weighted_mean(moments.mean, moments.count), 0.01

    def fit_posterior(
        self, moments: SampleMoments, prior_mean: Array | float, prior_weight: Array | float
    ) -> PosteriorFit:
        """Return a Student's t posterior, which is effectively normal if `sigma` is set.

        It combines `moments` with a prior of `prior_weight` outcomes with mean `prior_mean`.
        """
        weight = moments.count + prior_weight
        mean = prior_mean + (moments.mean - prior_mean) * (moments.count / weight)
        if self.sigma is None:
            degrees_of_freedom = np.maximum(moments.count - 1, 0) + POOLED_VARIANCE_WEIGHT
            prior_deviations = POOLED_VARIANCE_WEIGHT * _estimate_pooled_variance(moments, mean)
            variance = (moments.sum_squared_deviations + prior_deviations) / degrees_of_freedom
        else:
            degrees_of_freedom = np.full_like(weight, 1e6)
            variance = np.full_like(weight, self.sigma**2)
        posterior = Student(mean, np.sqrt(variance / weight), degrees_of_freedom)
        return PosteriorFit(mean, weight, variance, posterior)


def _estimate_pooled_variance(moments: SampleMoments, posterior_mean: Array) -> Array:
    """Return the variance of all outcomes; until two of them differ, the largest squared mean."""
    grand_mean = compute_weighted_mean(moments.mean, moments.count)
    between_arm_deviations = moments.count * (moments.mean - grand_mean) ** 2
    total_deviations = sum_over_arms(moments.sum_squared_deviations + between_arm_deviations)
    variance = total_deviations / np.maximum(sum_over_arms(moments.count) - 1, 1)
    max_square = (posterior_mean * posterior_mean).max(axis=-1, keepdims=True)
    fallback_variance = np.where(max_square > 1e-100, max_square, 1)
    return np.where(variance > 1e-28 * max_square + 1e-100, variance, fallback_variance)
