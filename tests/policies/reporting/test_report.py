"""The per-arm figures in a report.

benchmarks/statistics/status_calibration.py has the full-size simulations. Each simulated bound is
about three standard errors from its expected value, so it would fail for under 1% of seeds.
"""

import numpy as np
import pytest

from policies.core.evidence import Evidence, OutcomeGroups
from policies.reporting.lifts import estimate_lifts
from policies.reporting.report import build_report
from tests.support.policy_helpers import FAMILIES, build_design, build_statistics
from tests.support.snapshots import RecordedRuns


def get_probability_best(counts, means, variance=None, **options):
    design, active = build_design(len(counts), **options), np.ones(len(counts), dtype=bool)
    statistics = build_statistics(counts, means, variance)
    return build_report(design, statistics, design.create_evidence(), active).probability_best


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("failure_count", [0, 8])
def test_probability_best_does_not_rank_a_new_arm_first(rate, failure_count):
    probabilities = get_probability_best([5_000, 5_000, failure_count], [rate, rate * 1.05, 0])
    assert probabilities[2] < 0.4
    assert probabilities.argmax() == 1


@pytest.mark.parametrize("family", FAMILIES)
def test_probability_best_of_an_arm_without_data_is_moderate_in_every_family(family):
    reward, (_, mean, _) = FAMILIES[family]
    means, variance = [mean, mean * 1.05, 0], 0.2 if family == "bernoulli" else abs(mean)
    assert 0.02 < get_probability_best([2_000, 2_000, 0], means, variance, reward=reward)[2] < 0.4


def test_probability_best_follows_strong_evidence_from_few_outcomes():
    assert get_probability_best([5_000, 20], [0.4, 0.05])[1] < 0.01
    assert get_probability_best([5_000, 8], [0.1, 0.75])[1] > 0.99


def test_probability_best_uses_a_configured_prior():
    policy = {"type": "thompson", "priors": {"b": {"mean": 0.5, "weight": 20}}}
    assert get_probability_best([5_000, 0], [0.1, 0], policy=policy)[1] > 0.99


@pytest.mark.usefixtures("coarse_steps")
def test_winner_has_the_highest_adjusted_mean_under_a_falling_base_rate():
    scenario = {"means": [0.2, 0.24, 0.2, 0.16], "drift": {"type": "fade"}}
    runs = RecordedRuns({"policy": "track_and_stop"}, 60, first_look=np.inf, **scenario)
    reports = [stop.build_report() for stop in runs.stops]
    winners = runs.winner[[stop.run_index for stop in runs.stops]]
    raw_leaders = np.argmax([report.mean for report in reports], axis=-1)
    adjusted_leaders = np.argmax([report.adjusted_mean for report in reports], axis=-1)
    assert (raw_leaders != winners).mean() > 0.2
    assert (adjusted_leaders != winners).mean() <= 0.05


def test_lift_interval_covers_the_true_lift_at_every_look():
    design = build_design(2, policy={"type": "uniform", "weights": [4, 1]})
    rng, run_count, means, true_lift = np.random.default_rng(0), 300, np.array([0.2, 0.26]), 0.06
    shape = (run_count, 2)
    statistics = build_statistics(np.full(shape, 100), np.tile(means, (run_count, 1)))
    plan = design.compute_plan(statistics, np.ones(shape, dtype=bool))
    evidence = Evidence.create_empty(design.evidence_layout, (run_count,))
    has_missed = np.zeros(run_count, dtype=bool)
    for _ in range(100):
        arm_indices = (rng.random((run_count, 100)) < 0.2) * 1
        cell_indices = (arm_indices + 2 * np.arange(run_count)[:, None]).ravel()
        values = (rng.random(arm_indices.shape) < means[arm_indices]).ravel() * 1.0
        outcomes = OutcomeGroups(shape, cell_indices, values, np.ones(values.size))
        design.add_outcomes(evidence, plan, outcomes)
        estimate, low, high = estimate_lifts(design, evidence)[:, 1].T
        has_missed |= (low > true_lift) | (high < true_lift)
    assert has_missed.mean() <= 0.05
    assert estimate.mean() == pytest.approx(true_lift, abs=0.003)
    assert (high - low).max() < 0.09
