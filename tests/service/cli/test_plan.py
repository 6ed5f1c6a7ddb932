"""`armwise plan`."""

import json

import pytest

from service.simulations import planning
from tests.support.process import invoke_local_cli


def run_plan(flags):
    return invoke_local_cli("plan", *flags.split())


@pytest.mark.parametrize(
    ("flags", "invalid_flag", "suggested_value"),
    [
        ("--base-rate 5 --lift 10% --traffic 100", "--base-rate", "5%"),
        ("--base-rate 50% --lift 10 --traffic 100", "--lift", "10%"),
    ],
)
def test_percentage_without_percent_sign_is_rejected(flags, invalid_flag, suggested_value):
    result = run_plan(flags)
    assert result.exit_code == 2
    assert invalid_flag in result.stderr
    assert suggested_value in result.stderr


@pytest.mark.usefixtures("coarse_steps")
def test_plan_compares_sequential_and_fixed_sample_sizes():
    plan = json.loads(run_plan("--base-rate 20% --lift 25% --traffic 100 --json").stdout)
    # The textbook size for 20% against 25%, at 80% power and a two-sided level of 5%.
    assert plan["fixed_size"] == 2 * 1_094
    at_given_lift, _, at_double_lift = plan["track_and_stop"]
    assert at_double_lift["at_power"] < plan["fixed_size"] < at_given_lift["at_power"]


def test_table_converts_sample_size_to_days():
    # The fixed size for 20% against 60% is 2 × 23 visitors.
    assert "23 days" in run_plan("--base-rate 20% --lift 200% --traffic 2").stdout


@pytest.mark.usefixtures("coarse_steps")
def test_revenue_plan_is_within_four_times_the_fixed_sample_size():
    result = run_plan("--base-rate 20% --lift 50% --traffic 100 --orders 80 60 200 --json")
    plan = json.loads(result.stdout)
    assert plan["fixed_size"] < plan["track_and_stop"][0]["at_power"] < 4 * plan["fixed_size"]


@pytest.fixture
def run_small_plan(monkeypatch):
    """Returns a function that plans for 30% against 90%, with few runs."""
    monkeypatch.setattr(planning, "RUN_COUNT", 40)
    return lambda flags: run_plan(f"--base-rate 30% --lift 200% --traffic 100 {flags}")


@pytest.fixture
def experiment_path(tmp_path):
    errors = {"goal": "minimize", "default": 0, "window_seconds": 60, "guardrail": {"margin": 0.1}}
    experiment = {
        "arms": ["new", "old"],
        "control": "old",
        "policy": "track_and_stop",
        "reward": {"window_seconds": 30 * 86_400},
        "metrics": {"errors": errors, "views": "poisson"},
    }
    (path := tmp_path / "experiment.json").write_text(json.dumps(experiment))
    return path


def test_guardrail_with_a_narrow_margin_is_the_bottleneck(run_small_plan):
    plan = json.loads(run_small_plan("--guardrail errors=10%,margin=5% --json").stdout)
    # 2 × 0.1 × 0.9 × (1.645 + 0.842)² / 0.05² for each arm.
    assert plan["fixed_size"] == 2 * 446
    (forecast,) = plan["track_and_stop"]
    assert forecast["bottleneck"] == "metrics.errors"
    assert forecast["at_power"] >= forecast["requirements"]["metrics.errors"]["at_power"]
    assert plan["fixed_size"] < forecast["at_power"] < 5 * plan["fixed_size"]


def test_windows_in_the_file_count_towards_the_bottleneck(run_small_plan, experiment_path):
    table = " ".join(run_small_plan(f"{experiment_path} --guardrail errors=10%").stdout.split())
    assert "Lead on the reward 34 days" in table
    assert "Pass errors" in table
    assert "bottleneck is the reward" in table


@pytest.mark.parametrize(
    ("guardrail", "expected_terms"),
    [
        (None, ["--guardrail", "errors"]),
        ("errors", ["--guardrail", "NAME="]),
        ("errors=x", ["errors", "'x'"]),
        ("errors=5", ["errors", "5", "between 0 and 1"]),
        ("errors=1%,margn=1%", ["'margn'", "margin"]),
        ("errors=1%,margin=-1", ["metrics.errors", "margin"]),
        ("errors=1%,treatment=50%", ["errors", "0.5", "margin"]),
        ("errors=1%,sigma=1", ["errors", "sigma"]),
        ("views=3", ["views", "margin"]),
    ],
)
def test_invalid_guardrail_is_named_in_the_error(
    run_small_plan, experiment_path, guardrail, expected_terms
):
    result = run_small_plan(f"{experiment_path} {f'--guardrail {guardrail}' if guardrail else ''}")
    assert result.exit_code != 0
    assert all(term in result.stderr for term in expected_terms), result.stderr


@pytest.mark.usefixtures("coarse_steps")
def test_short_forecast_recommends_a_minimum_that_the_plan_then_applies(run_small_plan):
    plan = json.loads(run_small_plan("--json").stdout)
    assert plan["track_and_stop"][0]["median_days"] < 1
    assert plan["recommended_min_duration_seconds"] == 604_800

    plan = json.loads(run_small_plan("--min-days 7 --json").stdout)
    assert plan["track_and_stop"][0]["median_days"] == 7
    assert "recommended_min_duration_seconds" not in plan


def test_traffic_share_and_maximum_duration_limit_the_decisions(run_small_plan):
    plans = [
        json.loads(run_small_plan(f"{flags} --json").stdout)["track_and_stop"][0]
        for flags in ("", "--traffic-share 10%", "--traffic-share 10% --max-days 1")
    ]
    assert plans[1]["median"] == pytest.approx(10 * plans[0]["median"], rel=0.3)
    assert plans[2]["median"] is None
    assert plans[2]["success_rate"] < 0.5 < plans[1]["success_rate"]


@pytest.mark.usefixtures("coarse_steps")
def test_flat_test_ends_under_superiority_with_a_tolerance(run_small_plan):
    assert "flat" not in json.loads(run_small_plan("--objective superiority --json").stdout)
    result = run_small_plan("--objective superiority --relative-tolerance 100% --json")
    # A one-sided fixed-size test of 30% against 60% needs about 60 visitors.
    assert 30 < json.loads(result.stdout)["flat"]["median"] < 600


@pytest.mark.usefixtures("coarse_steps", "run_small_plan")
def test_non_inferiority_plan_needs_no_lift_and_no_daily_rate():
    flags = "--base-rate 50% --objective non_inferiority --relative-tolerance 50% --json"
    plan = json.loads(run_plan(flags).stdout)
    # (1 + 0.5²) × 0.25 × (1.645 + 0.842)² / 0.25² for each arm.
    assert plan["fixed_size"] == 2 * 31
    assert [forecast["lift"] for forecast in plan["track_and_stop"]] == [0, 0.25, 0.5]
    assert "median_days" not in plan["track_and_stop"][0]
    assert plan["fixed_size"] < plan["track_and_stop"][0]["at_power"] < 8 * plan["fixed_size"]


@pytest.mark.parametrize(
    ("flags", "invalid_field"),
    [
        ("", "--lift"),
        ("--lift 10% --min-days 7", "--traffic"),
        ("--lift 10% --traffic-share 0", "--traffic-share"),
        ("--lift 10% --objective best", "stopping.objective"),
        ("--lift -10% --objective non_inferiority --relative-tolerance 10%", "--lift"),
    ],
)
def test_invalid_rollout_flag_is_named_in_the_error(flags, invalid_field):
    result = run_plan(f"--base-rate 5% {flags}")
    assert result.exit_code != 0
    assert invalid_field in result.stderr
