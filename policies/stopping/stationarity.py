"""Test the chernoff rule's assumption that every arm's mean is constant.

The tests run on tables of shape (..., cells, arms), whose cells are periods or eligible sets.
"""

import numpy as np
from scipy.special import chdtri

from policies.core.arrays import EPSILON, Array
from policies.core.periods import PeriodStatistics
from policies.core.statistics import SampleMoments
from policies.rewards.family import RewardFamily

MIN_INFORMATION = 10

SIGNIFICANCE_LEVEL = 1e-3
MAX_OUTCOMES_AT_FULL_LEVEL = 4_000
"""Above this count, each test's level is inversely proportional to the number of outcomes. At a
fixed level, a random fluctuation in an early period would block the verdict permanently."""


def rejects_constant_means(
    family: RewardFamily,
    periods: PeriodStatistics,
    settled_period_count: int,
    settled_moments: SampleMoments,
) -> Array:
    """Return whether the means of settled outcomes differ between periods or eligible sets.

    The first `settled_period_count` periods have settled in full. `settled_moments` is scaled. The
    tests use the divergence and the variance of `family`.
    """
    count = periods.count[..., :settled_period_count, :]
    excess = periods.excess[..., :settled_period_count, :]
    tables = [(count, excess)]
    if (sets := periods.eligible_sets) is not None:
        set_count = _sum_by_set(sets.count[..., :settled_period_count, :], count)
        set_excess = _sum_by_set(sets.excess[..., :settled_period_count, :], excess)
        tables.append((set_count, set_excess))
    outcome_count = settled_moments.count.sum(axis=-1)
    alpha = SIGNIFICANCE_LEVEL / np.maximum(outcome_count / MAX_OUTCOMES_AT_FULL_LEVEL, 1)
    is_rejected = np.zeros(settled_moments.count.shape[:-1], dtype=bool)
    for count, excess in tables:
        sums = (excess + count * ((family.default or 0) - family.origin)) / family.scale
        count = _append_remainder(count, settled_moments.count)
        sums = _append_remainder(sums, settled_moments.count * settled_moments.mean)
        mean = settled_moments.mean[..., None, :]
        is_rejected |= _has_common_shifts(family, count, sums, mean, alpha)
        is_rejected |= _has_change_point(family, count, sums, mean, alpha)
        is_rejected |= _has_common_change_point(family, count, sums, mean, alpha)
    return is_rejected


def _has_common_shifts(
    family: RewardFamily, count: Array, sums: Array, mean: Array, alpha: Array
) -> Array:
    """Return whether the cells, each pooled over the arms, differ at significance level `alpha`."""
    cell_size = count.sum(axis=-1)
    expected_mean = (count * mean).sum(axis=-1) / (cell_size + EPSILON)
    deviance = _compute_deviance(family, cell_size, sums.sum(axis=-1), expected_mean).sum(axis=-1)
    degrees_of_freedom = np.maximum((cell_size > 0.5).sum(axis=-1) - 1, 1)
    return np.asarray(deviance > chdtri(degrees_of_freedom, alpha))


def _has_change_point(
    family: RewardFamily, count: Array, sums: Array, mean: Array, alpha: Array
) -> Array:
    """Return whether some arm's mean differs before and after some cell (Bonferroni corrected).

    Pooling would dilute a change that is observed only in the arm with most of the traffic.
    """
    count, sums = count.cumsum(axis=-2), sums.cumsum(axis=-2)
    later_count, later_sums = count[..., -1:, :] - count, sums[..., -1:, :] - sums
    deviance = _compute_deviance(family, count, sums, mean)
    deviance += _compute_deviance(family, later_count, later_sums, mean)
    test_count = count.shape[-2] * count.shape[-1]
    return np.asarray(deviance.max(axis=(-1, -2)) > chdtri(1, alpha / test_count))


def _has_common_change_point(
    family: RewardFamily, count: Array, sums: Array, mean: Array, alpha: Array
) -> Array:
    """Return whether all arms shift together after some cell: a score test, stratified by arm."""
    count, sums = count.cumsum(axis=-2), sums.cumsum(axis=-2)
    variance = family.compute_variance(mean) * (family.known_dispersion or 1)
    information = (count * (1 - count / (count[..., -1:, :] + EPSILON)) * variance).sum(axis=-1)
    score = (sums - count * mean).sum(axis=-1)
    # The score is approximately normal only once several outcomes' variance has accumulated.
    is_normal = information > MIN_INFORMATION * (family.known_dispersion or 1)
    statistic = (is_normal * score**2 / (np.abs(information) + EPSILON)).max(axis=-1)
    return np.asarray(statistic > chdtri(1, alpha / count.shape[-2]))


def _compute_deviance(
    family: RewardFamily, count: Array, sums: Array, expected_mean: Array
) -> Array:
    has_outcomes = count > 0.5
    observed_mean, expected_mean = (
        np.where(has_outcomes, mean, 0.5).clip(*family.interior)
        for mean in (sums / np.maximum(count, 0.5), expected_mean)
    )
    dispersion = family.known_dispersion or 1
    divergence = family.compute_divergence(observed_mean, expected_mean) / dispersion
    return np.asarray(2 * count * divergence)


def _sum_by_set(set_sums: Array, period_sums: Array) -> Array:
    """Return (..., sets + 1, arms). The last cell has the decisions with a single eligible arm."""
    return _append_remainder(set_sums.sum(axis=-2), period_sums.sum(axis=-2))


def _append_remainder(cells: Array, total: Array) -> Array:
    remainder = total[..., None, :] - cells.sum(axis=-2, keepdims=True)
    return np.concatenate((cells, remainder), axis=-2)
