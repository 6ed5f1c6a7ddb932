"""Estimate each arm's delay distribution, and from it the share of rewards already reported."""

import numpy as np
from scipy.special import rel_entr, softmax

from policies.core.arrays import EPSILON, Array, compute_weighted_mean, sum_over_arms

BIN_POSITIONS = 2 ** ((np.arange(8) + 0.5) / 8)
"""Candidate positions of an arm's delays within their bins, as multiples of the lower edge."""
MIN_REPORTED_SHARE = 0.002
MIN_PRIOR_WEIGHT = 0.5
"""The pooled distribution always counts as at least this many rewards of each arm."""
MIN_DEVIANCE_Z_SCORE = 2
"""Arms share one distribution unless the deviance is this many standard deviations above its
mean."""


def estimate_reported_share(
    count: Array,
    excess: Array,
    ages: Array,
    delay_histogram: Array,
    arm_delay_histograms: Array | None,
) -> Array:
    """Return the share of rewards whose delay has elapsed, with shape (..., periods, arms).

    `count`, `excess`, `ages` and `delay_histogram` are the fields of `PeriodStatistics`. If
    `arm_delay_histograms` is None, all arms use the pooled bin rates. A bin's rate is its rewards
    divided by the decisions old enough to have had one, so that recent decisions do not bias delays
    downwards.
    """
    used_bins = np.flatnonzero(delay_histogram.reshape(-1, delay_histogram.shape[-1]).any(axis=0))
    lower_edges = np.where(used_bins, 2.0 ** (used_bins - 1), 0)
    count_by_arm = count.swapaxes(-1, -2)
    exposure = count_by_arm @ (_compute_share_older(ages, lower_edges).T + 0.02)
    rate = (delay_histogram[..., used_bins] / (exposure.sum(axis=-2) + EPSILON))[..., None, :]
    if arm_delay_histograms is not None:
        rate = _estimate_arm_rates(rate, arm_delay_histograms[..., used_bins], exposure)
    rate = rate + 1e-200

    delays = lower_edges[:, None] * BIN_POSITIONS
    # A delay that was observed cannot exceed the age of the oldest decision.
    delays = np.where(delays < ages[0, 0], delays, lower_edges[:, None])
    share_older = _compute_share_older(ages, delays)
    share = (rate / sum_over_arms(rate)) @ share_older.reshape(len(used_bins), -1)
    share = np.maximum(share, MIN_REPORTED_SHARE).reshape(*share.shape[:-1], *share_older.shape[1:])

    excess_size = np.abs(excess.swapaxes(-1, -2))
    excess_share = excess_size / (sum_over_arms(excess_size).sum(axis=-2, keepdims=True) + EPSILON)
    reward_counts = excess_share * sum_over_arms(delay_histogram)[..., None]
    return _average_over_positions(share, count_by_arm, reward_counts).swapaxes(-1, -2)


def _compute_share_older(ages: Array, delays: Array) -> Array:
    """Return the share of each period's decisions that are at least `delays` old.

    The shape is (*delays.shape, periods). Decisions are assumed to be evenly spaced in a period.
    """
    max_age, min_age = ages.T
    duration = np.maximum(max_age - min_age, 1e-9)
    share_younger = (delays[..., None] - np.maximum(min_age, 0)) / duration
    return np.asarray(1 - share_younger.clip(0, 1))


def _average_over_positions(share: Array, count: Array, reward_counts: Array) -> Array:
    """Return the posterior mean of `share`, (..., arms, positions, periods), over `BIN_POSITIONS`.

    A bin spans a factor of 2, which is too coarse for a nearly constant delay. An arm's rewards
    are multinomial over the periods, in proportion to count * share, which identifies the position.
    """
    exposure = (share @ count[..., None])[..., 0]
    log_likelihood = (np.log(share) @ reward_counts[..., None])[..., 0]
    log_likelihood = log_likelihood - sum_over_arms(reward_counts) * np.log(exposure + EPSILON)
    return np.asarray((softmax(log_likelihood, axis=-1)[..., None, :] @ share)[..., 0, :])


def _estimate_arm_rates(pooled_rate: Array, observed: Array, exposure: Array) -> Array:
    """Return each arm's rewards per decision in each bin, up to a factor for the arm.

    `pooled_rate` is (..., 1, bins). `observed` and `exposure` are (..., arms, bins): the rewards,
    and the decisions old enough to have had one. The prior is a Dirichlet around the pooled
    distribution, whose weight is a moment estimate from the deviance between arms.
    """
    pooled_share = pooled_rate * exposure
    pooled_share = pooled_share / (sum_over_arms(pooled_share) + EPSILON) + 1e-12
    reward_count = sum_over_arms(observed)
    expected = reward_count * pooled_share
    deviance = 2 * sum_over_arms(rel_entr(observed, expected)).sum(axis=-2)
    arm_degrees = np.maximum((reward_count > 0).sum(axis=-2) - 1, 1)
    bin_degrees = np.maximum(sum_over_arms(observed.sum(axis=-2) > 0) - 1, 1)
    degrees_of_freedom = arm_degrees * bin_degrees
    excess_deviance = (
        deviance - degrees_of_freedom - MIN_DEVIANCE_Z_SCORE * np.sqrt(2 * degrees_of_freedom)
    )
    if not (excess_deviance > 0).any():
        return pooled_rate
    # E[deviance] = degrees_of_freedom * (1 + typical_count / (prior_weight + 1)), approximately.
    counts = reward_count[..., 0]
    typical_count = (sum_over_arms(counts) - compute_weighted_mean(counts, counts)) / arm_degrees
    prior_weight = degrees_of_freedom * (typical_count + 1) / np.maximum(excess_deviance, 1e-12) - 1
    prior_counts = np.maximum(prior_weight, MIN_PRIOR_WEIGHT)[..., None] * pooled_share
    return np.asarray(pooled_rate * (observed + prior_counts) / (expected + prior_counts))
