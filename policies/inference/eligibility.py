"""Compare arms within eligible sets, whose requests may have different base rates.

The model is outcome = arm mean + set effect, fitted by weighted least squares. The parameters
`size` and `mean` have shape (..., sets, arms), and `eligible` is a mask of shape (sets, arms).
"""

import numpy as np

from policies.core.arrays import (
    EPSILON,
    Array,
    compute_weighted_mean,
    get_argmax_mask,
    sum_over_arms,
)
from policies.core.periods import MAX_ARMS_WITH_PERIODS
from policies.rewards.family import RewardFamily

SET_EFFECT_RIDGE = 0.1
"""The prior weight, in outcomes, of a set effect of 0. It bounds what an arm's effective size can
gain from a set in which no other arm was served."""
BASE_RATE_PRIOR_WEIGHT = 100
"""The weight, in outcomes, of the overall base rate in the base rate of the covering sets."""


def find_covering_sets(eligible: Array, active: Array) -> Array:
    """Return a mask, (..., sets), of the sets in which every `active` arm is eligible."""
    return np.asarray(active @ ~eligible.T == 0)


def pool_eligible_sets(
    family: RewardFamily, size: Array, mean: Array, eligible: Array, active: Array
) -> tuple[Array, Array]:
    """Return each arm's effective sample size and scaled mean, adjusted for set effects.

    `size` and `mean` are by `eligible` set and arm. The means are at the base rate of all sets or
    at that of the sets that cover the `active` arms, whichever has the larger variance in `family`.
    """
    regression = SetRegression(size, eligible, active)
    effective_size = regression.compute_effective_sizes()
    overall_mean, local_mean = regression.compute_means(mean)
    # The contrasts use outcomes at both base rates, so the larger variance is the conservative one.
    overall_variance = family.compute_variance(compute_weighted_mean(overall_mean, effective_size))
    local_variance = family.compute_variance(compute_weighted_mean(local_mean, effective_size))
    return effective_size, np.where(local_variance > overall_variance, local_mean, overall_mean)


class _DenseCovariance:
    """The inverse of D - S' W^-1 S, for S = `size`, and diagonals `arm_size` and `set_weight`."""

    def __init__(self, size: Array, arm_size: Array, set_weight: Array) -> None:
        self._matrix = _invert_schur_complement(size, arm_size, set_weight)

    def compute_diagonal(self) -> Array:
        return np.diagonal(self._matrix, axis1=-2, axis2=-1)

    def multiply_column(self, column: Array) -> Array:
        return np.asarray(self._matrix @ column)


class _LowRankCovariance:
    """As `_DenseCovariance`, at a cost that is linear in the arms, of which many may be retired.

    By the Woodbury identity the inverse is D^-1 + U' (W - S D^-1 S')^-1 U, with U = S D^-1.
    """

    def __init__(self, size: Array, arm_size: Array, set_weight: Array) -> None:
        self._inverse_size, self._factor = 1 / arm_size, size / arm_size[..., None, :]
        set_covariance = _invert_schur_complement(size.swapaxes(-1, -2), set_weight, arm_size)
        self._solution = set_covariance @ self._factor

    def compute_diagonal(self) -> Array:
        return np.asarray(self._inverse_size + (self._factor * self._solution).sum(axis=-2))

    def multiply_column(self, column: Array) -> Array:
        correction = self._factor.swapaxes(-1, -2) @ (self._solution @ column)
        return np.asarray(self._inverse_size[..., None] * column + correction)


def _invert_schur_complement(size: Array, column_weight: Array, row_weight: Array) -> Array:
    """Return the inverse of diag(`column_weight`) - `size`' diag(`row_weight`)^-1 `size`."""
    precision = -size.swapaxes(-1, -2) @ (size / row_weight[..., None])
    diagonal = np.arange(size.shape[-1])
    precision[..., diagonal, diagonal] += column_weight
    return np.linalg.inv(precision)


class SetRegression:
    """The regression for a request whose candidates are the `active` arms.

    `size`, (..., sets, arms), holds the sample sizes, and `eligible` marks the arms of each set.
    """

    def __init__(self, size: Array, eligible: Array, active: Array) -> None:
        self._size = size
        self._is_covering = find_covering_sets(eligible, active)
        self._arm_size = size.sum(axis=-2)
        self._set_size = sum_over_arms(size)[..., 0]
        # The reference must be the arm most served in the covering sets. Serving any other arm
        # then reduces the variance of its contrast, which index policies rely on.
        served_count = ((self._is_covering + 1e-12)[..., None] * size).sum(axis=-2)
        self._is_reference = get_argmax_mask(served_count, active)
        # The ridge is also relative to the set's size, to bound the matrix's condition number.
        self._set_weight = self._set_size * (1 + 1e-10) + SET_EFFECT_RIDGE
        self._arm_share = size / self._set_weight[..., None]
        self._covariance: _DenseCovariance | _LowRankCovariance
        if size.shape[-1] <= MAX_ARMS_WITH_PERIODS:
            self._covariance = _DenseCovariance(size, self._arm_size + 1e-12, self._set_weight)
        else:
            self._covariance = _LowRankCovariance(size, self._arm_size + 1e-12, self._set_weight)

    def compute_effective_sizes(self) -> Array:
        """Return sizes n with 1/n[arm] + 1/n[reference] equal to the variance of that contrast."""
        is_reference, size = self._is_reference, self._arm_size
        variance = self._covariance.compute_diagonal()
        covariance = self._covariance.multiply_column(is_reference[..., None])[..., 0]
        contrast_variance = variance + sum_over_arms(variance * is_reference) - 2 * covariance
        arm_variance = contrast_variance - 1 / (sum_over_arms(size * is_reference) + 1e-12)
        return np.asarray(np.minimum(size, 1 / np.maximum(arm_variance, EPSILON)))

    def compute_means(self, mean: Array) -> tuple[Array, Array]:
        """Return each arm's mean at the base rate of all sets, and at that of the covering sets."""
        size, set_size = self._size, self._set_size
        total_size = sum_over_arms(set_size)
        grand_mean = sum_over_arms((size * mean).sum(axis=-2)) / (total_size + EPSILON)
        centred_sums = size * (mean - grand_mean[..., None])
        set_sums = sum_over_arms(centred_sums)
        right_hand_side = (centred_sums - self._arm_share * set_sums).sum(axis=-2)
        arm_effect = self._covariance.multiply_column(right_hand_side[..., None])
        set_effect = (set_sums - size @ arm_effect)[..., 0] / self._set_weight
        local_weight = self._is_covering + BASE_RATE_PRIOR_WEIGHT / (total_size + 1e-12)
        arm_mean = grand_mean + arm_effect[..., 0]
        return (
            arm_mean + compute_weighted_mean(set_effect, set_size),
            arm_mean + compute_weighted_mean(set_effect, set_size * local_weight),
        )
