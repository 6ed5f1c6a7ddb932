"""Rewards of 0 or 1, such as a click, a purchase or a recovery."""

from typing import Literal

import numpy as np

from policies.core.arrays import Array
from policies.core.statistics import SampleMoments
from policies.rewards.family import PosteriorFit
from policies.rewards.posteriors import Beta
from policies.rewards.unit_interval import UnitInterval


class Bernoulli(UnitInterval):
    """0 or 1."""

    type: Literal["bernoulli"] = "bernoulli"

    @property
    def defaults_to_zero(self) -> bool:
        """An unreported event did not occur."""
        return True

    def validate_reward(self, value: float) -> float:
        """Return `value`, with -0.0 normalised to 0.0. Raises ValueError unless it is 0 or 1."""
        if value not in (0, 1):
            raise ValueError(f"a bernoulli reward value must be 0 or 1, not {value:g}")
        return abs(value)

    def compute_default_prior(self, moments: SampleMoments) -> tuple[float, float]:
        """Return the mean and weight of the uniform prior, Beta(1, 1)."""
        return 0.5, 2.0

    def fit_posterior(
        self, moments: SampleMoments, prior_mean: Array | float, prior_weight: Array | float
    ) -> PosteriorFit:
        """Return the conjugate beta posterior, given each arm's `moments`.

        The prior counts as `prior_weight` outcomes with mean `prior_mean`.
        """
        weight = moments.count + prior_weight
        # Rounding makes arms with the same outcomes tie exactly.
        success_count = np.minimum(np.round(moments.count * moments.mean, 5), moments.count)
        alpha = success_count + prior_weight * prior_mean
        posterior = Beta(alpha, weight - alpha)
        return PosteriorFit(alpha / weight, weight, np.ones_like(weight), posterior)
