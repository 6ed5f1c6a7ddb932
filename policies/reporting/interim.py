"""Each arm's difference from the control on the outcomes so far, with pending ones at the default.

Arms are compared within each period and eligible set, so the outcomes need not have settled. The
estimates cannot distinguish fewer rewards from later ones, and carry no guarantee.
"""

import numpy as np
from scipy.special import ndtri

from policies.core.arrays import EPSILON, Array
from policies.core.statistics import ArmStatistics, SampleMoments
from policies.experiment.metric_design import MetricDesign
from policies.reporting.lifts import clip_lifts, clip_relative_lifts
from policies.rewards.family import RewardFamily

LOOK_COUNT = 20
"""Intervals are widened as if for this many independent looks: 3 standard errors at delta 0.05."""
MIN_EVENT_COUNT = 10
MIN_PAIR_WEIGHT = 10
"""The minimum sum of the strata's weights, which two arms of 20 outcomes each reach."""


def estimate_interim_lifts(design: MetricDesign, statistics: ArmStatistics) -> tuple[Array, Array]:
    """Return the absolute and the relative lifts in `statistics`, each (..., arms, 3).

    The last axis is (estimate, low, high); NaN where there is no estimate. A stratum with n and m
    outcomes of the two arms has the weight n m / (n + m). The intervals are normal approximations
    whose width follows the delta of `design`.
    """
    family, control_index, periods = design.reward, design.control_index, statistics.periods
    if periods is None or not design.tracks_pairwise_sums:
        unknown_lifts = np.full((*statistics.decision_counts.shape, 3), np.nan)
        return unknown_lifts, unknown_lifts.copy()
    count, excess = periods.get_strata()
    control_count, control_excess = (sums[..., control_index, None] for sums in (count, excess))
    # A stratum's weight is count * control_share, and equally control_count * arm_share.
    pair_count = count + control_count + EPSILON
    arm_share, control_share = count / pair_count, control_count / pair_count
    weight = _sum_strata(count * control_share)

    moments = statistics.compute_moments(family.default)
    pair_moments = moments.merge_with_arm(control_index)
    has_estimate = (weight >= MIN_PAIR_WEIGHT) & (np.arange(design.arm_count) != control_index)
    has_estimate &= _has_enough_events(family, statistics, pair_moments, control_index)
    weight = np.where(has_estimate, weight, np.nan)
    arm_excess = _sum_strata(excess * control_share) / weight
    baseline_excess = _sum_strata(control_excess * arm_share) / weight

    # An arm with few events, or none, underestimates its variance, so the pair's is the minimum.
    variance, pair_variance = _compute_variance(moments), _compute_variance(pair_moments)
    factor = (ndtri(design.delta / (2 * LOOK_COUNT)) / weight) ** 2
    arm_error = factor * np.maximum(variance, pair_variance) * _sum_strata(count * control_share**2)
    control_variance = np.maximum(variance[..., control_index, None], pair_variance)
    control_error = factor * control_variance * _sum_strata(control_count * arm_share**2)

    difference, radius = arm_excess - baseline_excess, np.sqrt(arm_error + control_error)
    lifts = np.stack((difference, difference - radius, difference + radius), axis=-1)
    lifts, default = clip_lifts(family, lifts), family.default or 0
    control_mean = np.where(np.isnan(lifts[..., 0]), np.nan, baseline_excess + default)
    ratios = _bound_ratio(arm_excess + default, arm_error, control_mean, control_error)
    return lifts, clip_relative_lifts(family, ratios - 1)


def _sum_strata(values: Array) -> Array:
    return np.asarray(values.sum(axis=(-3, -2)))


def _compute_variance(moments: SampleMoments) -> Array:
    return np.asarray(moments.sum_squared_deviations / np.maximum(moments.count - 1, 1))


def _has_enough_events(
    family: RewardFamily, statistics: ArmStatistics, pair_moments: SampleMoments, control_index: int
) -> Array:
    """Return whether each arm and the control have enough variation for a normal approximation."""
    reward_counts = statistics.reward_counts + statistics.reward_counts[..., control_index, None]
    outcome_sum, square_sum = pair_moments.compute_power_sums(family.origin)
    has_variation = pair_moments.sum_squared_deviations > 1e-24 * square_sum
    has_enough = has_variation & (reward_counts >= MIN_EVENT_COUNT)
    if np.isfinite(family.value_range[0]):
        # For outcomes of 0 and 1, this ratio is the number of ones.
        has_enough &= outcome_sum**2 / (square_sum + EPSILON) >= MIN_EVENT_COUNT - 0.5
    return np.asarray(has_enough)


def _bound_ratio(mean: Array, error: Array, control_mean: Array, control_error: Array) -> Array:
    """Return (..., 3): `mean` / `control_mean` and Fieller's interval; NaN if that is unbounded.

    `error` and `control_error` are the squared half-widths of the two means' own intervals.
    """
    divisor = control_mean**2 - control_error
    divisor = np.where((divisor > 0) & (control_mean > 0), divisor, np.nan)
    centre = mean * control_mean / divisor
    radius = np.sqrt(divisor * error + mean**2 * control_error) / divisor
    estimate = mean / np.where(np.isnan(divisor), np.nan, control_mean)
    return np.stack((estimate, centre - radius, centre + radius), axis=-1)
