"""The probability of being best, against published figures, sampling and the normal limit."""

import numpy as np
import pytest
from scipy.special import ndtr

from tests.support.policy_helpers import (
    build_design,
    build_policy_inputs,
    build_statistics,
    compute_allocation,
)


def compute_probability_best(counts, success_counts):
    statistics = build_statistics(counts, np.divide(success_counts, counts))
    return build_policy_inputs(build_design(len(counts)), statistics).compute_probability_best(256)


def test_probability_best_matches_reference_values_at_large_counts():
    probabilities = compute_probability_best([73_737, 88_398, 205_234], [441, 285, 1_068])
    assert probabilities == pytest.approx([0.993, 0, 0.007], abs=5e-4)


@pytest.mark.parametrize("rate", [1e-6, 0.3])
def test_probability_best_matches_the_normal_limit_at_a_billion_outcomes(rate):
    success_count = rate * 1e9
    standard_error = np.sqrt(2 * success_count * (1 - rate))
    success_counts = [success_count, round(success_count + standard_error)]
    probabilities = compute_probability_best([1e9, 1e9], success_counts)
    assert probabilities[1] == pytest.approx(ndtr(1), abs=0.005)


def test_probability_best_matches_sampling_when_posterior_widths_differ():
    counts, success_counts = np.array([2, 40, 100_000, 10]), np.array([0, 14, 30_000, 0])
    rng = np.random.default_rng(0)
    draws = rng.beta(success_counts + 1, counts - success_counts + 1, (400_000, 4))
    expected = np.bincount(draws.argmax(axis=1)) / len(draws)
    assert compute_probability_best(counts, success_counts) == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize("high", [500, 50_000])
def test_loose_upper_bound_does_not_widen_the_posterior(high):
    statistics = build_statistics([5_000, 5_000], [2.0, 2.6], variance=200)
    reward = {"type": "bounded", "low": 0, "high": high}
    expected = ndtr(0.6 / np.sqrt(2 * 200 / 5_000))
    assert compute_allocation(statistics, reward=reward)[1] == pytest.approx(expected, abs=0.01)
