"""Operations on arrays of shape (..., arms). Leading axes index independent experiments.

Reductions keep the last axis with length 1, so that their results broadcast against the input.
"""

from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

EPSILON = 1e-300
"""Added to a denominator that may be 0, so that 0 / 0 evaluates to 0."""


def sum_over_arms(values: Array) -> Array:
    """Sum `values` over the last axis, as floats.

    On a short axis a matrix product is much faster than `sum`.
    """
    return np.asarray(values @ _get_ones_column(values.shape[-1]))


@cache
def _get_ones_column(row_count: int) -> Array:
    return np.ones((row_count, 1))


def max_over_arms(values: Array, mask: Array) -> Array:
    """Return the maximum of `values` over the arms in `mask`, or -inf if `mask` is empty."""
    return np.asarray(np.maximum.reduce(values, -1, keepdims=True, where=mask, initial=-np.inf))


def normalize_weights(weights: Array) -> Array:
    """Scale `weights` so that they sum to 1 over the last axis."""
    return np.asarray(weights / sum_over_arms(weights))


def compute_weighted_mean(values: Array, weights: Array) -> Array:
    """Return the weighted mean of `values` over the last axis; 0 where all `weights` are 0."""
    return np.asarray(sum_over_arms(values * weights) / np.maximum(sum_over_arms(weights), EPSILON))


def get_tied_max_mask(scores: Array, mask: Array) -> Array:
    """Return a mask of every arm that has the highest of `scores` among the arms in `mask`."""
    return np.asarray(mask & (scores >= max_over_arms(scores, mask)))


def get_argmax_mask(scores: Array, mask: Array) -> Array:
    """Return a one-hot mask of the highest of `scores` within `mask`; the first on a tie."""
    best_index = np.where(mask, scores, -np.inf).argmax(axis=-1, keepdims=True)
    return np.asarray(np.arange(scores.shape[-1]) == best_index)


def has_precision_loss(before: Array, after: Array) -> bool:
    """Return whether a subtraction left less than 0.1% of some positive sum in `before`.

    The remainder in `after` is then subject to catastrophic cancellation.
    """
    return bool(((after < 1e-3 * before) & (before > 0)).any())


def draw_arm_indices(probabilities: Array, uniform: Array) -> Array:
    """Map each value of `uniform`, in [0, 1), to an arm index by inverse transform sampling.

    `probabilities` has shape (..., arms). An arm with probability 0 is never drawn.
    """
    cumulative_probabilities = list(accumulate(np.moveaxis(probabilities, -1, 0)))
    point = uniform * cumulative_probabilities[-1]
    return np.asarray(sum(edge <= point for edge in cumulative_probabilities))
