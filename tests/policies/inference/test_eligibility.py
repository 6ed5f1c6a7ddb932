"""The comparison of arms within the sets of arms that requests were restricted to."""

import numpy as np
import pytest

from policies.inference.eligibility import SetRegression
from tests.policies.builders import build_statistics_by_period
from tests.support.policy_helpers import (
    build_design,
    build_policy_inputs,
)


def test_single_eligible_set_leaves_sizes_and_means_unchanged():
    sizes, means = np.array([[5_000.0, 300, 20]]), np.array([[0.1, 0.08, 0.2]])
    regression = SetRegression(sizes, np.ones((1, 3), dtype=bool), np.ones(3, dtype=bool))
    assert regression.compute_effective_sizes() == pytest.approx(sizes[0])
    assert regression.compute_means(means)[1] == pytest.approx(means[0])


def test_disjoint_eligible_sets_are_compared_separately():
    counts = [[[4_000, 4_000, 0, 0]], [[0, 0, 3_000, 2_000]]]
    rates = [[[0.10, 0.08, 0, 0]], [[0, 0, 0.02, 0.03]]]
    statistics = build_statistics_by_period(counts, rates, [[1, 1, 0, 0], [0, 0, 1, 1]])
    inputs = build_policy_inputs(build_design(4), statistics)
    restricted = inputs.restrict_to_arms(np.array([False, False, True, True]))
    assert inputs.pull_counts[2:].max() < 1
    assert restricted.pull_counts[2:] == pytest.approx([3_000, 2_000])
    assert restricted.moments.mean[3] - restricted.moments.mean[2] == pytest.approx(0.01)


def test_regression_on_many_arms_equals_the_dense_solution(monkeypatch):
    rng = np.random.default_rng(1)
    eligible = rng.random((5, 120)) < 0.3
    eligible[0] = True
    sizes = rng.integers(0, 50_000, eligible.shape) * eligible * (rng.random(120) < 0.9)
    means = rng.random(eligible.shape)

    def solve_regression():
        regression = SetRegression(sizes.astype(float), eligible, eligible[1])
        return regression.compute_effective_sizes(), *regression.compute_means(means)

    low_rank_solution = solve_regression()
    monkeypatch.setattr("policies.inference.eligibility.MAX_ARMS_WITH_PERIODS", 120)
    np.testing.assert_allclose(low_rank_solution, solve_regression(), rtol=1e-6)
