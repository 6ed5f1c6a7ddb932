"""The indices of the index policies, against their defining equations and published tables."""

import numpy as np
import pytest
from scipy import special, stats

from policies.allocation.gittins import compute_exact_index
from tests.support.policy_helpers import (
    FAMILIES,
    build_design,
    build_policy_inputs,
    build_statistics,
    compute_allocation,
)

DIVERGENCES = {
    "bernoulli": lambda x, y: special.rel_entr(x, y) + special.rel_entr(1 - x, 1 - y),
    "gaussian_known": lambda x, y: (x - y) ** 2 / 8,
    "poisson": special.kl_div,
    "exponential": lambda x, y: x / y - 1 - np.log(x / y),
}
"""The Kullback-Leibler divergence from mean `x` to mean `y`, by key of `FAMILIES`."""


def compute_indices(policy, counts, means, **options):
    design = build_design(len(counts), policy=policy, **options)
    return design.policy.compute_index(build_policy_inputs(design, build_statistics(counts, means)))


@pytest.mark.parametrize("policy", ["kl_ucb", "bayes_ucb"])
def test_indices_are_finite_at_means_of_zero_and_one(policy):
    indices = compute_indices(policy, [10, 10, 10], [0, 0.5, 1])
    assert 0 < indices[0] < indices[1] < indices[2] <= 1
    assert indices[1] > 0.5


@pytest.mark.parametrize("policy", ["kl_ucb", "bayes_ucb"])
def test_index_increases_while_another_arm_is_pulled(policy):
    earlier = compute_indices(policy, [20, 20], [0.5, 0.3])
    later = compute_indices(policy, [2_000, 20], [0.5, 0.3])
    assert later[1] > earlier[1]


@pytest.mark.parametrize("family", DIVERGENCES)
@pytest.mark.parametrize("variant", ["plain", "plus"])
def test_kl_ucb_index_solves_its_defining_equation(family, variant):
    counts, means = np.array([10, 100, 1e6]), np.array([0.2, 0.5, 0.001])
    policy = {"type": "kl_ucb", "variant": variant}
    indices = compute_indices(policy, counts, means, reward=FAMILIES[family][0])
    expected = np.log((counts.sum() + 1) / (counts if variant == "plus" else 1))
    assert (indices > means).all()
    assert counts * DIVERGENCES[family](means, indices) == pytest.approx(expected, rel=1e-3)


def test_bayes_ucb_index_is_a_posterior_quantile_below_the_kl_ucb_index():
    counts, success_counts = np.array([3, 50, 2_000]), np.array([0, 20, 1_999])
    indices = compute_indices("bayes_ucb", counts, success_counts / counts)
    expected = stats.beta.ppf(1 - 1 / 2_054, success_counts + 1, counts - success_counts + 1)
    assert indices == pytest.approx(expected)
    assert (indices <= compute_indices("kl_ucb", counts, success_counts / counts)).all()


@pytest.mark.parametrize(
    ("remaining_pulls", "expected"),
    [
        (40, [0.8107, 0.8698, 0.8969, 0.6199, 0.7239]),
        (80, [0.8558, 0.9002, 0.9204, 0.6803, 0.7689]),
    ],
)
def test_exact_gittins_indices_match_published_values(remaining_pulls, expected):
    alpha, beta = np.array([[1.0, 2, 3, 1, 2], [1, 1, 1, 2, 2]])
    indices = compute_exact_index(alpha, alpha + beta, remaining_pulls)
    assert indices == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("leader_count", "expected_arm"), [(995, 0), (996, 1)])
def test_gittins_resumes_exploration_after_its_horizon(leader_count, expected_arm):
    statistics = build_statistics([leader_count, 4], [0.6, 0.5])
    probabilities = compute_allocation(statistics, policy={"type": "gittins", "horizon": 1_000})
    assert probabilities.argmax() == expected_arm
