"""The wrong-winner rate of the `betting` rule is at most delta.

In benchmarks/statistics, error_rates.py and violated_assumptions.py have the full-size simulations.
The near ties use the production schedule of plans and evaluations.
"""

import numpy as np
import pytest

from tests.support.policy_helpers import FAMILIES, build_design, build_statistics, run_simulation

TRACK_AND_STOP = {"policy": "track_and_stop"}
CLOSE_MEANS = [0.11, 0.10, 0.10, 0.09]
DELTA = 0.05


@pytest.mark.parametrize("means", [[0.3, 0.299], [0.3, 0.299, 0.299, 0.299]], ids=len)
def test_error_rate_holds_for_near_ties(means):
    assert run_simulation(TRACK_AND_STOP, means, 30_000).wrong_winner_rate <= DELTA


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.usefixtures("coarse_steps")
def test_stop_rate_is_within_delta_for_identical_arms(family):
    reward, means = FAMILIES[family]
    result = run_simulation(TRACK_AND_STOP | {"reward": reward}, [means[1]] * 2, 10_000, runs=400)
    assert result.stop_rate <= DELTA


@pytest.mark.parametrize("skew", [[1.5, 1.5], [1.5, 0.3], [0.3, 1.5]], ids=str)
@pytest.mark.usefixtures("coarse_steps")
def test_stop_rate_is_within_delta_for_skewed_rewards_at_an_unequal_split(skew):
    options = {"policy": {"type": "uniform", "weights": [9, 1]}, "reward": "gaussian"}
    result = run_simulation(options, [5, 5], 10_000, runs=300, skew=skew, nonzero=0.2)
    assert result.stop_rate <= DELTA


@pytest.mark.usefixtures("coarse_steps")
def test_tolerance_stops_a_tie_and_excludes_worse_arms():
    options = TRACK_AND_STOP | {"stopping": {"tolerance": 0.04}}
    result = run_simulation(options, [0.5, 0.5, 0.459], 200_000, runs=100)
    assert result.stop_rate == 1
    assert result.wrong_winner_rate <= DELTA


@pytest.mark.parametrize("drift", ["cycle", "fade", "jump"])
@pytest.mark.parametrize(
    "policy",
    ["track_and_stop", {"type": "thompson", "min_share": 0.05}],
    ids=["track_and_stop", "thompson"],
)
@pytest.mark.usefixtures("coarse_steps")
def test_error_rate_holds_under_base_rate_drift(drift, policy):
    options = {"policy": policy, "stopping": {}}
    result = run_simulation(options, CLOSE_MEANS, 500_000, runs=100, drift={"type": drift})
    assert result.wrong_winner_rate <= DELTA
    assert result.stop_rate > 0.05


@pytest.mark.parametrize(
    ("policy", "means", "horizon", "run_count", "jump"),
    [
        ("track_and_stop", CLOSE_MEANS, 20_000, 100, {"before": 0.3, "after": 2}),
        ("thompson", [0.10, 0.08], 20_000, 200, {"before": 1, "after": 0.5, "at": 1_000}),
        ("kl_ucb", [0.22, 0.2, 0.2, 0.18], 15_000, 100, {"at": 1_000}),
    ],
    ids=["track_and_stop", "thompson", "kl_ucb"],
)
@pytest.mark.usefixtures("coarse_steps")
def test_error_rate_holds_after_a_base_rate_jump(policy, means, horizon, run_count, jump):
    options, drift = {"policy": policy, "stopping": {}}, {"type": "jump"} | jump
    result = run_simulation(options, means, horizon, runs=run_count, drift=drift)
    assert result.wrong_winner_rate <= DELTA


@pytest.mark.usefixtures("coarse_steps")
def test_error_rate_holds_with_unequal_reporting_rates_under_drift():
    options = TRACK_AND_STOP | {"reward": {"default": None}}
    scenario = {"unreported": [0.1, 0.4], "drift": {"type": "fade"}}
    assert run_simulation(options, [0.105, 0.10], 100_000, **scenario).wrong_winner_rate <= DELTA


@pytest.mark.usefixtures("coarse_steps")
def test_shorter_conversion_delay_does_not_bias_the_verdict():
    scenario = {"report": "conversions", "delays": [0, 3_000]}
    result = run_simulation(TRACK_AND_STOP, [0.10, 0.15], 30_000, **scenario)
    assert (result.stop_rate, result.wrong_winner_rate) == (1, 0)


@pytest.mark.parametrize("period", [1_000, 7_000])
@pytest.mark.usefixtures("coarse_steps")
def test_periodic_reporting_job_does_not_bias_the_verdict(period):
    options = TRACK_AND_STOP | {"stopping": {"tolerance": 0.01}}
    scenario = {"delays": [0, 600], "window": 1_000, "report": "conversions"}
    scenario["report_schedule"] = {"period": period, "lag": 100, "grace": 100}
    result = run_simulation(options, [0.1, 0.15], 60_000, runs=50, **scenario)
    assert result.stop_rate == 1
    assert result.wrong_winner_rate <= DELTA


def test_skipped_decisions_count_as_worst_case_outcomes():
    design, active = build_design(2, policy="uniform"), np.ones(2, dtype=bool)
    plan = design.compute_plan(build_statistics([0, 0], [0, 0]), active)
    evidence = design.create_evidence()
    arm_indices, values = np.repeat([0, 1], 16), np.repeat([1.0, 0], 16)
    design.add_outcomes_from_plans(evidence, [plan], np.zeros(32, dtype=int), arm_indices, values)
    assert design.evaluate_stopping(evidence, active).reason
    assert not design.evaluate_stopping(evidence, active, [(plan, 0), (plan, 1)] * 8).reason
