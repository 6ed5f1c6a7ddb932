"""Rewards in a known range, such as capped revenue, a rating or a score."""

from typing import Literal

import numpy as np
from pydantic import Field

from policies.core.arrays import Array, sum_over_arms
from policies.core.config_model import MAX_MAGNITUDE, FiniteNumber
from policies.core.statistics import SampleMoments
from policies.rewards.family import PosteriorFit
from policies.rewards.posteriors import Beta
from policies.rewards.unit_interval import UnitInterval


class Bounded(UnitInterval):
    """Any number from `low` to `high`."""

    type: Literal["bounded"] = "bounded"
    low: FiniteNumber
    high: FiniteNumber
    clip: bool = Field(
        True,
        strict=True,
        description="Clip an out-of-range value instead of rejecting it. "
        "Default: true; in a trial, false.",
    )

    def validate_fields(self) -> None:
        """Raise ValueError unless `low` is less than `high`."""
        if self.high - self.low < 1 / MAX_MAGNITUDE:
            raise ValueError(f"low ({self.low:g}) must be less than high ({self.high:g})")

    @property
    def defaults_to_zero(self) -> bool:
        """An unreported outcome is 0 only if the range starts at 0."""
        return self.low == 0

    @property
    def origin(self) -> float:
        """The lower end of the range."""
        return self.low

    @property
    def scale(self) -> float:
        """The width of the range."""
        return self.high - self.low

    def validate_reward(self, value: float) -> float:
        """Return `value` clipped to the range. If `clip` is false, raise ValueError instead."""
        clipped_value = min(max(value, self.low), self.high)
        if clipped_value != value and not self.clip:
            raise ValueError(
                f"a reward value must be from {self.low:g} to {self.high:g}, not {value:g}. "
                'Clip it and send it again, or create the experiment with "clip": true'
            )
        return clipped_value

    def compute_default_prior(self, moments: SampleMoments) -> tuple[Array, float]:
        """Return a prior of two outcomes: one of 0, and a large reward estimated from `moments`."""
        return _estimate_large_reward(moments) / 2, 2.0

    def fit_posterior(
        self, moments: SampleMoments, prior_mean: Array | float, prior_weight: Array | float
    ) -> PosteriorFit:
        """Return the beta with the mean and variance of the Bayesian bootstrap (Rubin 1981).

        `moments` is merged with `prior_weight` outcomes with mean `prior_mean`, which lie at 0 and
        at a large reward. On rewards of 0 and 1 this is exactly the Bernoulli posterior.
        """
        large_reward = np.minimum(np.maximum(_estimate_large_reward(moments), 2 * prior_mean), 1)
        weight = prior_weight + 0 * moments.count
        prior_deviations = weight * prior_mean * (large_reward - prior_mean)
        prior_moments = SampleMoments(weight, prior_mean + 0 * weight, prior_deviations)
        merged = moments.merge_with(prior_moments)
        variance = merged.sum_squared_deviations / merged.count
        dispersion = np.clip(variance / self.compute_variance(merged.mean), 1e-9, 1)
        concentration = np.minimum((merged.count + 1) / dispersion - 1, 1e12)
        posterior = Beta(concentration * merged.mean, concentration * (1 - merged.mean))
        return PosteriorFit(merged.mean, merged.count, dispersion, posterior)


def _estimate_large_reward(moments: SampleMoments) -> Array:
    """Return twice the size-biased mean of all arms. `high` may be far above any real reward."""
    reward_sum = sum_over_arms(moments.count * moments.mean)
    square_sum = sum_over_arms(moments.sum_squared_deviations + moments.count * moments.mean**2)
    large_reward = np.clip(2 * square_sum / np.maximum(reward_sum, 1e-12), 1e-9, 1)
    return np.where(reward_sum > 1e-12, large_reward, 1.0)
