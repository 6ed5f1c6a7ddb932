"""Quasi-likelihood for rewards that vary more than their family implies (Wedderburn 1974)."""

import numpy as np

from policies.core.arrays import Array, sum_over_arms
from policies.core.statistics import SampleMoments
from policies.rewards.family import RewardFamily


def estimate_overdispersion(family: RewardFamily, moments: SampleMoments) -> Array | float:
    """Return the Pearson dispersion of `moments`, pooled over arms and at least 1; (..., 1).

    It is 1 for a `family` whose variance is bounded or already estimated from the sample.
    """
    if family.is_bounded or family.known_dispersion is None:
        return 1.0
    min_mean = family.interior[0]
    variance = family.compute_variance(np.maximum(moments.mean, min_mean)) * family.known_dispersion
    # An arm whose outcomes are all 0 has no information about the dispersion.
    degrees_of_freedom = sum_over_arms(np.maximum(moments.count - 1, 0) * (moments.mean > min_mean))
    chi_square = sum_over_arms(moments.sum_squared_deviations / variance)
    return np.asarray(np.maximum(chi_square / np.maximum(degrees_of_freedom, 1), 1))
