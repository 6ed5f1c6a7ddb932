"""Metrics and guardrails in a scenario, and their effect on the runs."""

from copy import copy

import numpy as np
import pytest

from policies.simulation import simulate
from policies.simulation.bandit.runner import BanditRunner
from policies.simulation.metric_scenarios import list_simulated_metrics
from policies.simulation.scenario import Scenario
from tests.support.policy_helpers import build_design, run_simulation

ERRORS = {"goal": "minimize", "default": 0}


def build_options(policy="track_and_stop", **guardrail):
    errors = ERRORS | {"guardrail": {"margin": 0.1} | guardrail}
    return {"policy": policy, "metrics": {"errors": errors}}


def simulate_errors(options, means, errors, horizon=3_000, **scenario):
    return run_simulation(options, means, horizon, 20, metrics={"errors": errors}, **scenario)


@pytest.mark.parametrize(
    ("metrics", "pattern"),
    [
        (None, r"metrics\.errors\.means"),
        ({"errors": [0.1, 0.1], "eror": [0.1, 0.1]}, r"metrics\.eror.*errors"),
        ({"errors": [0.1]}, r"metrics\.errors: means.*1.*2"),
        ({"errors": [0.1, 7]}, r"metrics\.errors: means.*7"),
        ({"errors": {"means": [0.1, 0.1], "sigma": 1}}, r"metrics\.errors: sigma"),
        ({"errors": {"means": [0.1, 0.1], "delay": -1}}, r"metrics\.errors\.delay"),
    ],
)
def test_invalid_metric_raises_an_error_that_names_the_field(metrics, pattern):
    with pytest.raises(ValueError, match=pattern):
        run_simulation(build_options(), [0.1, 0.2], 100, metrics=metrics)


def test_metric_without_a_guardrail_leaves_the_runs_unchanged():
    options = {"policy": "track_and_stop", "metrics": {"errors": ERRORS, "unused": "poisson"}}
    report = simulate_errors(options, [0.2, 0.5], [0.6, 0.05])
    expected = run_simulation({"policy": "track_and_stop"}, [0.2, 0.5], 3_000, 20)
    assert report.model_dump(exclude={"metrics"}) == expected.model_dump()
    assert list(report.metrics) == ["errors"]
    assert report.metrics["errors"].better_rates[1] > 0.8
    assert report.metrics["errors"].worse_rates == [0, 0]


def test_arm_that_lost_only_to_a_blocked_arm_is_reinstated_and_wins(monkeypatch):
    monkeypatch.setattr(simulate, "MAX_CELLS_PER_GROUP", 150)
    errors = {"means": [0.05, 0.05, 0.6], "delay": 200}
    report = simulate_errors(build_options(margin=0.2), [0.05, 0.45, 1], errors)
    guardrails = report.guardrails
    assert [event.rate for event in guardrails.blocked] == [0, 0, 1]
    assert guardrails.blocked[2].decisions.quantiles["p1"] > 200
    assert (guardrails.is_harmless, guardrails.is_harmful) == ([1, 1, 0], [0, 0, 1])
    assert (report.stop_rate, report.wrong_winner_rate, guardrails.harmful_winner_rate) == (1, 0, 0)


def test_run_stops_without_a_winner_when_only_the_control_remains():
    report = simulate_errors(build_options(), [0.1, 0.5], [0.05, 0.6])
    assert (report.stop_rate, report.guardrails.guardrail_stop_rate) == (0, 1)
    assert report.samples.mean == report.guardrails.blocked[1].decisions.mean


def test_control_gets_all_requests_after_a_block_without_a_stopping_rule():
    report = simulate_errors(
        build_options("uniform") | {"stopping": None}, [0.1, 0.5], [0, 0.9], 500
    )
    assert (report.guardrails.guardrail_stop_rate, report.samples.mean) == (0, 500)
    assert report.shares[0].mean > 0.9


def test_winner_is_held_until_it_passes_and_the_control_keeps_its_floor():
    policy = {"type": "thompson", "min_share": 0.01}
    options = build_options(policy) | {"stopping": {}}
    report = simulate_errors(options, [0.1, 0.9], {"means": [0.1, 0.1], "delay": 5_000}, 500)
    assert report.stop_rate == 0
    assert report.shares[0].mean == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    ("guardrail", "expected_block_rate"), [({"action": "warn"}, 0), ({"margin": 0}, 1)]
)
def test_warning_or_zero_margin_does_not_hold_a_winner(guardrail, expected_block_rate):
    errors = {"means": [0, 1], "delay": 1_000}
    report = simulate_errors(build_options(**guardrail), [0.2, 0.5], errors)
    assert report.stop_rate == 1
    assert report.samples.mean < 1_000
    assert report.metrics["errors"].breached[1].rate > 0.9
    # A winner that is blocked after the stop is replaced by the control.
    assert report.guardrails.blocked[1].rate == pytest.approx(expected_block_rate, abs=0.1)
    assert round(report.shares[0].mean) == expected_block_rate


def test_pending_guardrail_outcomes_settle_at_max_samples():
    options = build_options() | {"stopping": {"max_samples": 300}}
    report = simulate_errors(options, [0.1, 0.9], {"means": [0.9, 0.1], "delay": 10_000})
    assert (report.stop_rate, report.samples.mean) == (1, 300)


def test_blocked_arm_is_not_the_fallback_of_a_segment():
    segments = [{"share": 0.5}, {"share": 0.5, "eligible": [1, 2]}]
    report = simulate_errors(build_options(), [0.9, 0.1, 0.5], [0, 0, 1], segments=segments)
    assert report.guardrails.blocked[2].rate > 0.9
    assert report.shares[2].mean < 0.1


@pytest.mark.parametrize(
    ("margin", "drift", "expected_masks"),
    [
        ({"margin": 0.02}, None, ([1, 1, 0], [0, 0, 1])),
        ({"margin": 0.02}, {"type": "cycle"}, ([1, 0, 0], [0, 0, 1])),
        ({"margin": 0.02}, {"type": "ramp", "end": 1, "shift": 0.9}, ([1, 1, 0], [0, 0, 1])),
        ({"relative_margin": 0.2}, {"type": "cycle"}, ([1, 1, 0], [0, 0, 1])),
    ],
)
def test_arm_that_drifts_across_the_margin_is_neither_harmless_nor_harmful(
    margin, drift, expected_masks
):
    design = build_design(3, metrics={"errors": ERRORS | {"guardrail": margin}})
    scenario = Scenario(horizon=50_000, drift=drift, metrics={"errors": [0.1, 0.12, 0.2]})
    (metric,) = list_simulated_metrics(design, scenario)
    np.testing.assert_array_equal(metric.classify_arms(), expected_masks)


@pytest.mark.parametrize(("reward", "tolerance"), [("bernoulli", 0.01), ("poisson", 0)])
def test_batched_arm_amendments_match_one_design_for_each_run(reward, tolerance):
    stopping = {"delta": 1e-12, "tolerance": tolerance}
    design = build_design(3, policy="uniform", reward=reward, stopping=stopping)
    means, is_retired = np.tile([0.2, 0.25, 0.3], (2, 1)), np.eye(3, dtype=bool)[1:]
    runner = BanditRunner(design, Scenario(horizon=2_000), means, np.random.default_rng(0))
    runner.run_to_horizon()

    def compute_deficit(runs):
        rule = copy(design.stopping_rule)
        rule.apply_arm_amendments(is_retired[runs])
        evidence = runner.state.get_evidence(runs)
        return rule.evaluate_evidence(evidence, ~is_retired[runs], ()).evidence_deficit

    np.testing.assert_allclose(compute_deficit([0, 1]), [compute_deficit(0), compute_deficit(1)])
