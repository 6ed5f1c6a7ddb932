"""Relative lifts on settled outcomes, and interim lifts on the period sums."""

from dataclasses import replace

import numpy as np
import pytest

from policies.core.statistics import ArmStatistics
from policies.reporting.interim import estimate_interim_lifts
from policies.reporting.lifts import estimate_lifts, estimate_relative_lifts
from tests.policies.builders import build_evidence, build_pending_statistics
from tests.support.policy_helpers import build_design

EQUAL_SHARES = [0.5, 0.5]


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
@pytest.mark.parametrize("family", [{"type": "bounded", "low": 1, "high": 5}, {"type": "gaussian"}])
def test_relative_lift_is_the_ratio_of_the_means_in_the_users_units(family, goal):
    design = build_design(2, reward=family | {"goal": goal})
    evidence = build_evidence(design, [(EQUAL_SHARES, [(1, [3_000, 2_000]), (5, [1_000, 2_000])])])
    control_row, (estimate, low, high) = estimate_relative_lifts(design, evidence)
    assert np.isnan(control_row).all()
    assert estimate == pytest.approx(3 / 2 - 1)
    _, min_lift, max_lift = estimate_lifts(design, evidence)[1]
    assert 0.35 < low < min_lift / 2
    assert max_lift / 2 < high < 0.65


@pytest.mark.parametrize("control_ones", [0, 3])
def test_relative_lift_is_null_until_the_controls_mean_is_shown_positive(control_ones):
    design, ones = build_design(2), np.array([control_ones, 100])
    evidence = build_evidence(design, [(EQUAL_SHARES, [(1, ones), (0, 1_000 - ones)])])
    assert estimate_lifts(design, evidence)[1, 1] > 0
    assert np.isnan(estimate_relative_lifts(design, evidence)).all()


def test_relative_interval_covers_under_drift_and_unequal_shares():
    """Fewer than 1% of runs miss, so 5% of 500 would be exceeded less than once in a million."""
    design, rng, groups = build_design(2), np.random.default_rng(0), []
    has_missed = np.zeros(500, dtype=bool)
    for base_rate, share in [(0.3, 0.9), (0.05, 0.2), (0.2, 0.5), (0.02, 0.1)] * 2:
        counts = rng.multinomial(3_000, [1 - share, share], 500)
        ones = rng.binomial(counts, [base_rate, 1.5 * base_rate])
        groups.append(([1 - share, share], [(1, ones), (0, counts - ones)]))
        evidence = build_evidence(design, groups, 500)
        estimate, low, high = estimate_relative_lifts(design, evidence)[:, 1].T
        has_missed |= (low > 0.5) | (high < 0.5)
    assert has_missed.mean() <= 0.05
    assert estimate.mean() == pytest.approx(0.5, abs=0.02)
    assert low.mean() > 0.2


def test_interim_lift_of_one_period_is_the_two_sample_interval():
    statistics = build_pending_statistics([[4_000, 1_000]], [[0.1, 0.15]])
    absolute, relative = estimate_interim_lifts(build_design(2), statistics)
    arm_variance, control_variance = 0.15 * 0.85 / 1_000, 0.11 * 0.89 / 4_000
    radius = 3.023 * np.sqrt(arm_variance + control_variance)
    assert absolute[1] == pytest.approx([0.05, 0.05 - radius, 0.05 + radius], abs=1e-4)
    assert relative[1, 0] == pytest.approx(0.5)
    ratios = 1 + relative[1, 1:]
    z_scores = (0.15 - ratios * 0.1) / np.sqrt(arm_variance + ratios**2 * control_variance)
    assert z_scores == pytest.approx([3.023, -3.023], abs=0.01)
    assert np.isnan([absolute[0], relative[0]]).all()


@pytest.mark.parametrize("has_sets", [False, True])
def test_interim_lift_is_not_confounded_by_periods_or_eligible_sets(has_sets):
    counts, rates = np.array([[9_000, 1_000], [1_000, 9_000]]), np.array([[0.3, 0.27], [0.1, 0.09]])
    arguments = (counts[:, None], rates[:, None], [[1, 1]] * 2) if has_sets else (counts, rates)
    absolute, relative = estimate_interim_lifts(
        build_design(2), build_pending_statistics(*arguments)
    )
    assert (absolute[1, 0], relative[1, 0]) == pytest.approx((-0.02, -0.1))


def test_interim_lift_counts_pending_outcomes_at_the_default():
    design = build_design(2, reward={"type": "bounded", "low": 1, "high": 5, "default": 2})
    statistics = build_pending_statistics([[1_000, 1_000]], [[0.2, 0.4]])
    statistics = replace(statistics, mean=3 * statistics.mean)
    assert estimate_interim_lifts(design, statistics)[1][1, 0] == pytest.approx(2.4 / 2.2 - 1)


@pytest.mark.parametrize(
    ("options", "counts", "rates"),
    [
        ({}, [1_000, 1_000], [0, 0]),
        ({}, [1_000, 1_000], [0.004, 0.001]),
        ({}, [1_000, 5], [0.3, 0.4]),
        ({"policy": "kl_ucb"}, [1_000, 1_000], [0.1, 0.2]),
    ],
)
def test_interim_lift_is_null_without_a_randomized_comparison(options, counts, rates):
    statistics = build_pending_statistics([counts], [rates])
    assert np.isnan(estimate_interim_lifts(build_design(2, **options), statistics)).all()


def test_interim_lift_is_null_without_periods():
    assert np.isnan(estimate_interim_lifts(build_design(2), ArmStatistics(*np.ones((5, 2))))).all()
