"""The allocation that identifies the best arm in the fewest samples (Garivier, Kaufmann 2016)."""

import numpy as np

from policies.core.arrays import (
    EPSILON,
    Array,
    compute_weighted_mean,
    get_argmax_mask,
    get_tied_max_mask,
    max_over_arms,
    normalize_weights,
    sum_over_arms,
)
from policies.inference.score_family import ScoreFamily

NEWTON_STEP_COUNT = 2


def compute_optimal_weights(
    score_family: ScoreFamily,
    score: Array,
    active: Array,
    *,
    dispersion: Array | float = 1.0,
    iteration_count: int = 3,
) -> tuple[Array, Array]:
    """Return the weights w* and the characteristic time T*, which is very large on a tie for best.

    The `active` arms have the means `score`, d is the divergence of `score_family`, and
    `dispersion` multiplies its variance.

    With x the ratio of an arm's weight to the leader's and c their pooled mean, evidence against
    the arm grows at the rate g(x) = d(best, c) + x d(arm, c). At the optimum all g are equal, and
    the sum of d(best, c) / d(arm, c) is 1. For Gaussian arms 1/g = a + b/x exactly. Each of
    `iteration_count` iterations fits a and b at the current x, and solves that simpler problem for
    v = 1/g.
    """
    score = score_family.clip_to_interior(score)
    is_leader = get_argmax_mask(score, active)
    is_challenger = active & ~is_leader
    best_score = max_over_arms(score, active)
    standard_deviation = np.sqrt(score_family.compute_variance(best_score) * dispersion)
    min_gap = 1e-5 * standard_deviation + 1e-13 * np.abs(best_score)
    arm_score = np.minimum(score, best_score - min_gap)
    # With a single active arm the problem is trivial, so the leader is a placeholder for a rival.
    is_rival = is_challenger | (is_leader & (sum_over_arms(is_challenger) == 0))
    x = np.full(score.shape, 0.5)
    for _ in range(iteration_count):
        c = best_score + (arm_score - best_score) * (x / (1 + x))
        best_divergence = np.maximum(score_family.compute_divergence(best_score, c), 1e-150)
        arm_divergence = np.maximum(score_family.compute_divergence(arm_score, c), 1e-150)
        g = best_divergence + x * arm_divergence
        min_rate = -max_over_arms(-g, is_rival)
        normalizer = min_rate / g / g * is_rival
        a, b = best_divergence * normalizer, arm_divergence * x * x * normalizer
        v = _solve_inverse_rate(a, b)
        x = np.clip(b / (v - a), 1e-12, 1e3)
    weights = np.where(is_leader, 1.0, x * is_challenger)
    characteristic_time = sum_over_arms(weights) * v / min_rate * dispersion
    is_tied = get_tied_max_mask(score, active)
    weights = np.where(is_tied, compute_weighted_mean(weights, is_tied), weights)
    return normalize_weights(weights), characteristic_time[..., 0]


def _solve_inverse_rate(a: Array, b: Array) -> Array:
    """Solve sum(a b / (v - a)**2) = 1 for v by Newton's method, starting from below."""
    product = a * b
    v = (a + np.sqrt(product) + 1e-12).max(axis=-1, keepdims=True)
    for _ in range(NEWTON_STEP_COUNT):
        inverse = 1 / (v - a)
        terms = product * inverse * inverse
        term_sum = sum_over_arms(terms)
        slope = sum_over_arms(terms * inverse) + EPSILON
        v = v + term_sum * np.maximum(np.sqrt(term_sum) - 1, 0) / slope
    return np.asarray(v)
