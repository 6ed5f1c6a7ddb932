"""Optimal weights and regret rates, against published figures and a general-purpose solver."""

import numpy as np
import pytest
from scipy import optimize, special

from policies.simulation.theory import compute_theory
from tests.support.policy_helpers import build_design


@pytest.mark.parametrize(
    ("means", "expected_weights", "expected_time"),
    [
        ([0.5, 0.45, 0.43, 0.4], [0.417, 0.390, 0.136, 0.057], 989.8),
        ([0.3, 0.21, 0.2, 0.19, 0.18], [0.336, 0.251, 0.177, 0.132, 0.104], 326.6),
    ],
)
def test_optimal_weights_match_published_values(means, expected_weights, expected_time):
    theory = compute_theory(build_design(2).reward, np.array(means), 1, 0.1)
    assert theory.optimal_weights == pytest.approx(expected_weights, abs=1e-3)
    assert theory.characteristic_time == pytest.approx(expected_time, abs=0.1)


def test_optimal_weights_match_nelder_mead_at_extreme_means():
    means = np.array([1, 0.9, 0.2, 0])

    def compute_min_elimination_rate(weights):
        pooled = (weights[0] * means[0] + weights * means)[1:] / (weights[0] + weights)[1:]
        best_divergence, rival_divergence = (
            special.rel_entr(mean, pooled) + special.rel_entr(1 - mean, 1 - pooled)
            for mean in (means[0], means[1:])
        )
        return (weights[0] * best_divergence + weights[1:] * rival_divergence).min()

    solution = optimize.minimize(
        lambda logits: -compute_min_elimination_rate(special.softmax(logits)),
        np.zeros(4),
        method="Nelder-Mead",
    )
    theory = compute_theory(build_design(2).reward, means, 1, 0.1)
    assert compute_min_elimination_rate(np.array(theory.optimal_weights)) >= -solution.fun * 0.999


def test_commit_rate_is_twice_the_lai_robbins_rate_for_two_gaussian_arms():
    theory = compute_theory(build_design(2, reward="gaussian").reward, np.array([0.2, 0]), 1, 0.05)
    assert (theory.lai_robbins_rate, theory.commit_rate) == pytest.approx((2 / 0.2, 4 / 0.2))
