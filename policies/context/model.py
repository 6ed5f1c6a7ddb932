"""A hierarchical Bayesian linear model of each arm's reward.

Each arm's coefficients are the sum of shared and arm-specific ones. The prior variance of the
arm-specific slopes is estimated from the data, so an irrelevant feature adds little regret. Columns
and rewards are standardised first, so the user does not need to scale them.

A `gram` has shape (..., arms, columns + 1, columns + 1). It holds the sums of products of the
columns, with the intercept first and the reward last.
"""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import Array, has_precision_loss, normalize_weights
from policies.core.outliers import OUTLIER_SAMPLE_SIZE

ARM_VARIANCE_RATIOS = (4.0, 0.5, 0.06, 0.008, 0.001)
"""Candidates for the variance that arm-specific slopes add, relative to the noise variance."""
OUTLIER_STANDARD_DEVIATIONS = 6
INTERCEPT_PRIOR_WEIGHT = 10.0
"""The weight, in outcomes, of the prior on an arm-specific intercept."""


@dataclass(frozen=True)
class LinearModel:
    """A fit of standardised rewards on standardised columns. Leading axes index experiments."""

    used_columns: Array
    """The indices of the intercept and of the columns that are not constant."""
    centre: Array
    """(..., used columns + 1): the mean of each column, with the reward's last."""
    inverse_scale: Array
    """(..., used columns + 1): 1 / standard deviation, with the reward's last; 0 if constant."""
    coefficients: Array
    """(..., arms, used columns)."""
    covariance: Array

    def predict_rewards(self, rows: Array) -> tuple[Array, Array]:
        """Return the posterior mean and standard deviation of each arm's standardised reward.

        `rows` has shape (..., n, all columns), and both results have shape (..., n, arms).
        """
        centred_rows = rows[..., self.used_columns] - self.centre[..., None, :-1]
        standardised_rows = centred_rows * self.inverse_scale[..., None, :-1]
        rows_by_arm = standardised_rows[..., None, :, :]
        variance = ((rows_by_arm @ self.covariance) * rows_by_arm).sum(axis=-1).swapaxes(-1, -2)
        mean = standardised_rows @ self.coefficients.swapaxes(-1, -2)
        return mean, np.sqrt(np.maximum(variance, 1e-18))

    def get_mean_row(self, column_count: int) -> Array:
        """Return the mean context as a row of length `column_count`, for one experiment's model."""
        row = np.zeros(column_count)
        row[self.used_columns] = self.centre[:-1]
        row[0] = 1
        return row

    def get_unscaled_coefficients(self, column_count: int, reward_origin: float) -> Array:
        """Return the coefficients in the user's units, with shape (arms, `column_count`).

        The intercept is the arm's mean reward at the mean context. It includes `reward_origin`,
        which was subtracted from the rewards before the fit.
        """
        coefficients = np.zeros((len(self.coefficients), column_count))
        coefficients[:, self.used_columns] = (
            self.coefficients * self.inverse_scale[:-1] / (self.inverse_scale[-1] or np.inf)
        )
        coefficients[:, 0] += self.centre[-1] + reward_origin
        return coefficients


def fit_linear_model(gram: Array) -> LinearModel:
    """Fit the model to `gram`, which holds each arm's Gram matrix. Constant columns are dropped."""
    pooled_gram = gram.sum(axis=-3)
    count = np.maximum(pooled_gram[..., 0, :1], 1)
    centre = pooled_gram[..., 0, :] / count
    mean_square = np.einsum("...ii->...i", pooled_gram) / count
    variance = mean_square - centre**2
    has_variance = variance > 1e-10 * mean_square + 1e-200
    inverse_scale = has_variance / np.sqrt(np.where(has_variance, variance, 1))
    centre[..., 0], inverse_scale[..., 0] = 0, 1
    is_used = inverse_scale.reshape(-1, inverse_scale.shape[-1]).any(axis=0)
    is_used[-1] = True
    (used_columns,) = is_used.nonzero()
    centre, inverse_scale = centre[..., used_columns], inverse_scale[..., used_columns]

    transform = np.eye(len(used_columns)) * inverse_scale[..., None, :]
    transform[..., 0, :] -= centre * inverse_scale
    transform = transform[..., None, :, :]
    gram = transform.swapaxes(-1, -2) @ gram[..., used_columns[:, None], used_columns] @ transform
    log_likelihoods = np.stack(
        [_solve_posterior(gram, np.array([ratio]), count)[0] for ratio in ARM_VARIANCE_RATIOS],
        axis=-1,
    )
    # The posterior mean, unlike the mode, keeps the policy exploring while the ratio is uncertain.
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=-1, keepdims=True))
    mean_ratio = np.asarray(normalize_weights(likelihoods) @ np.array(ARM_VARIANCE_RATIOS))
    _, coefficients, covariance = _solve_posterior(gram, mean_ratio[..., None], count)
    return LinearModel(used_columns[:-1], centre, inverse_scale, coefficients, covariance)


def _solve_posterior(
    gram: Array, arm_variance_ratio: Array, count: Array
) -> tuple[Array, Array, Array]:
    """Return the log marginal likelihood, each arm's coefficients, and their covariance.

    The covariance is conditional on the shared coefficients.
    """
    column_count = gram.shape[-1] - 1
    identity = np.eye(column_count)
    prior_weight = np.where(
        np.arange(column_count) == 0, INTERCEPT_PRIOR_WEIGHT, column_count / arm_variance_ratio
    )[..., None, :]
    prior_precision = prior_weight[..., None] * identity
    precision, reward_products = gram[..., :-1, :-1] + prior_precision, gram[..., :-1, -1:]
    inverse_precision = np.linalg.inv(precision)
    unpooled_coefficients = inverse_precision @ reward_products
    shrinkage = inverse_precision * prior_weight[..., None, :]
    precision_from_arms = (prior_precision - prior_weight[..., None] * shrinkage).sum(axis=-3)
    shared_precision = column_count * identity + precision_from_arms
    shared_products = (prior_weight[..., None] * unpooled_coefficients).sum(axis=-3)
    shared_coefficients = np.linalg.solve(shared_precision, shared_products)

    explained_by_arms = (unpooled_coefficients * reward_products).sum(axis=(-1, -2, -3))
    explained_sum = explained_by_arms + (shared_coefficients * shared_products).sum(axis=(-1, -2))
    residual_sum = np.maximum(gram[..., -1, -1].sum(axis=-1) - explained_sum, 0)
    noise_variance = (residual_sum + 1) / (count[..., 0] + 1)
    arm_log_determinants = np.linalg.slogdet(precision)[1] - np.log(prior_weight).sum(axis=-1)
    log_determinant = arm_log_determinants.sum(axis=-1) + np.linalg.slogdet(shared_precision)[1]
    log_likelihood = -(log_determinant + (count[..., 0] + 1) * np.log(noise_variance)) / 2
    coefficients = unpooled_coefficients + shrinkage @ shared_coefficients[..., None, :, :]
    covariance = inverse_precision * noise_variance[..., None, None, None]
    return log_likelihood, coefficients[..., 0], covariance


def compute_feature_bounds(
    gram: Array, numeric_column_indices: list[int]
) -> dict[int, tuple[float, float]]:
    """Return the range of non-outlier values of each column in `numeric_column_indices`.

    A column with fewer than `OUTLIER_SAMPLE_SIZE` values in `gram`, or with no variance, is
    omitted.
    """
    pooled_gram, bounds = gram.sum(axis=0), {}
    for index in numeric_column_indices:
        # The next column counts the outcomes for which this feature was missing.
        count = pooled_gram[0, 0] - pooled_gram[0, index + 1]
        if count >= OUTLIER_SAMPLE_SIZE:
            mean, mean_square = pooled_gram[0, index] / count, pooled_gram[index, index] / count
            if (variance := mean_square - mean**2) > 1e-10 * mean_square + 1e-200:
                distance = OUTLIER_STANDARD_DEVIATIONS * variance**0.5
                bounds[index] = float(mean - distance), float(mean + distance)
    return bounds


def has_gram_precision_loss(
    gram_before: Array, gram_after: Array, numeric_column_indices: list[int]
) -> bool:
    """Return whether removing an outlier from `gram_before` left `gram_after` imprecise.

    Either its sums cancelled, or the outlier is the origin of the reward or of a column in
    `numeric_column_indices`.
    """
    indices = [0, *numeric_column_indices, -1]
    squares_before = gram_before.sum(axis=0).diagonal()[indices]
    squares_after = gram_after.sum(axis=0).diagonal()[indices]
    count, sums = squares_after[0], gram_after[:, 0, indices[1:]].sum(axis=0)
    is_far_from_origin = sums**2 > (1 - 1e-6) * count * squares_after[1:]
    return has_precision_loss(squares_before, squares_after) or bool(is_far_from_origin.any())


def get_next_fit_count(event_count: int) -> int:
    """Return the count of decisions plus rewards at which a fit at `event_count` expires."""
    return event_count + max(8, event_count // 50)
