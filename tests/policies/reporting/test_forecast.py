"""The forecast of the samples that remain until a verdict, and the ties that it identifies.

benchmarks/statistics/status_calibration.py has the full-size simulations. Each simulated bound is
about three standard errors from its expected value, so it would fail for under 1% of seeds.
"""

import numpy as np
import pytest

from policies.reporting.report import build_report
from policies.reporting.tie import find_tie
from tests.support.policy_helpers import POLICIES, build_design, build_statistics
from tests.support.snapshots import RecordedRuns

TRACK_AND_STOP = {"policy": "track_and_stop"}
TIE_SCHEDULE = {"first_look": 10_000, "look_ratio": 1.3}


def build_tied_report_arguments(design, values, unpaired_count=0):
    """Both arms observe `values`. Then the first gets `unpaired_count` decisions as the only
    eligible arm."""
    active, evidence = np.ones(2, dtype=bool), design.create_evidence()
    counts = [len(values) + unpaired_count, len(values)]
    statistics = build_statistics(counts, [values.mean()] * 2, values.var())
    plans, arm_indices = [design.compute_plan(statistics, active)], np.repeat([0, 1], len(values))
    plan_indices = np.zeros_like(arm_indices)
    design.add_outcomes_from_plans(evidence, plans, plan_indices, arm_indices, np.tile(values, 2))
    zeros, unpaired_values = np.zeros(unpaired_count, dtype=int), np.resize(values, unpaired_count)
    design.add_outcomes_from_plans(evidence, [None], zeros, zeros, unpaired_values)
    return design, statistics, evidence, active


@pytest.mark.parametrize(
    ("options", "means"),
    [
        (TRACK_AND_STOP, [0.3, 0.35, 0.28]),
        ({"policy": {"type": "thompson", "min_share": 0.125}, "stopping": {}}, [0.2, 0.25]),
        (TRACK_AND_STOP | {"stopping": {"tolerance": 0.03}}, [0.4, 0.41]),
    ],
    ids=["track_and_stop", "thompson", "tolerance"],
)
@pytest.mark.usefixtures("coarse_steps")
def test_forecast_interval_has_about_80_percent_coverage(options, means):
    runs = RecordedRuns(options, 100, first_look=400, look_ratio=3, means=means)
    forecasts = [(look, look.build_report().remaining_samples) for look in runs.looks]
    is_covered = [runs.is_covered(look, forecast) for look, forecast in forecasts if forecast]
    assert len(is_covered) > 0.9 * len(forecasts)
    assert 0.7 < np.mean(is_covered) < 0.95


def test_forecast_scales_inversely_with_the_share_of_paired_decisions():
    design, values = build_design(2, **TRACK_AND_STOP), np.resize([0.0, 1], 500)
    paired = build_report(*build_tied_report_arguments(design, values))
    diluted = build_report(*build_tied_report_arguments(design, values, unpaired_count=9_000))
    ratio = diluted.remaining_samples.median / paired.remaining_samples.median
    assert ratio == pytest.approx(10, rel=0.05)


@pytest.mark.usefixtures("coarse_steps")
def test_ten_percent_lift_is_rarely_reported_as_a_tie():
    runs = RecordedRuns(TRACK_AND_STOP, 40, means=[0.1, 0.11], **TIE_SCHEDULE)
    assert len(runs.find_first_ties()) <= 2


@pytest.mark.usefixtures("coarse_steps")
def test_equal_means_are_reported_as_a_tie():
    runs = RecordedRuns(TRACK_AND_STOP, 40, means=[0.4, 0.4], horizon=100_000, **TIE_SCHEDULE)
    assert len(runs.find_first_ties()) >= 34


@pytest.mark.parametrize("policy_name", ["uniform", "direct"])
@pytest.mark.parametrize(("mean", "expected_lift"), [(0, 0.075), (2, 0.15), (-2, 0.15)])
def test_gaussian_tie_threshold_is_relative_to_a_nonzero_mean(policy_name, mean, expected_lift):
    design = build_design(2, policy=POLICIES[policy_name], reward={"type": "gaussian", "sigma": 1})
    arguments = build_tied_report_arguments(design, np.resize([mean - 1.0, mean + 1], 40_000))
    tie = find_tie(*arguments, (), build_report(*arguments).remaining_samples)
    assert tie.useful_lift == pytest.approx(expected_lift)
