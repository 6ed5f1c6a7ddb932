"""The lifts, metrics and progress in `armwise status`."""

import re

import pytest
from rich.console import Console

from service.cli.rendering.status import render_status
from service.cli.rendering.values import format_duration_range, format_interval
from tests.support.guardrails import run_guardrail_breach
from tests.support.process import invoke_cli
from tests.support.rollout import DAY, WINNING_VALUES, run_contradicted_holdback, serve_new_units
from tests.support.shop import ERRORS, REVENUE


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def test_status_shows_relative_lift_and_guardrail_states(shared_api):
    run_guardrail_breach(shared_api)
    arm = shared_api.get_status()["arms"][2]
    output = invoke_cli(shared_api, "status", "e").stdout
    reward_row, errors_row = (line for line in output.splitlines() if line.startswith("c "))
    assert reward_row.split()[1] == "blocked"
    assert format_interval(arm["lift"]["relative"], as_percent=True) in reward_row
    assert errors_row.split()[1] == "breached"
    assert format_interval(arm["metrics"]["errors"]["lift"]) in output
    assert "*" not in output


def test_status_marks_interim_lift_and_preserves_user_text(shared_api):
    long_name, unit_label = "[/red]" + "ж" * 60, "[bold]€ :smile:"
    metrics = {"revenue": REVENUE | {"unit_label": unit_label}, "errors": ERRORS}
    shared_api.create_experiment(
        "early",
        ["a", long_name],
        reward={"event": "purchase"},
        metrics=metrics,
        policy="uniform",
        stopping={},
    )
    shared_api.enrol_units([f"u{index}" for index in range(600)], "early")
    events = [
        {"unit": f"u{index}", "event": "purchase", "value": 40, "event_id": "order"}
        for index in range(0, 600, 3)
    ]
    shared_api.post_batch("/events/batch", events)
    wait = shared_api.get_status("early")["progress"]["waiting_for"]
    output = invoke_cli(shared_api, "status", "early").stdout
    assert len(re.findall(r"%\)\*", output)) == 2
    assert "* Interim" in output
    assert unit_label in output
    assert (output.count("[/red]"), output.count("ж")) == (3, 3 * 60)
    assert wait["detail"] in " ".join(output.split())


def test_status_shows_time_left_and_prints_a_wait_once(shared_api, capsys):
    status = shared_api.create_experiment("held")
    status["warnings"] = [{"code": "verdict_held", "detail": "[b]cause"}]
    status["progress"] |= {
        "seconds_left": {"low": 173_000, "high": 1_130_000},
        "waiting_for": {"detail": "[b]cause"},
    }
    Console().print(render_status(status))
    output = capsys.readouterr().out
    assert (output.count("2 to 13 days"), output.count("[b]cause")) == (1, 1)


@pytest.mark.parametrize(
    ("key", "stopping"), [("notify", {"action": "notify"}), ("min", {"min_duration_seconds": DAY})]
)
def test_status_shows_traffic_and_what_a_verdict_waits_for(shared_api, capsys, key, stopping):
    shared_api.create_experiment(key, policy="uniform", stopping=stopping, traffic=0.5, layer="top")
    serve_new_units(shared_api, 120, WINNING_VALUES, key)
    status = shared_api.get_status(key)
    Console().print(render_status(status))
    output = " ".join(capsys.readouterr().out.split())
    assert "50% of units, in the layer top" in output
    assert output.count(status["progress"]["waiting_for"]["detail"]) == 1
    assert "Everyone" not in output


def test_status_shows_the_holdback(shared_api):
    run_contradicted_holdback(shared_api, "holdback")
    lift = shared_api.get_status("holdback")["holdback"]["lift"]
    output = invoke_cli(shared_api, "status", "holdback").stdout
    assert format_interval(lift["relative"], as_percent=True) in output
    assert "a (40%) or b (60%)" in output


def test_relative_interval_is_formatted_in_percent():
    interval = {"estimate": 0.052, "low": -0.004, "high": 12.5}
    assert format_interval(interval, as_percent=True) == "+5.2% (-0.4% to +1,250%)"


@pytest.mark.parametrize(
    ("low", "high", "expected_text"),
    [
        (173_000, 1_130_000, "2 to 13 days"),
        (5_400, 200_000, "90 minutes to 2 days"),
        (86_000, 86_400, "about 24 hours"),
        (0, 1, "about 1 second"),
    ],
)
def test_duration_range_uses_the_largest_fitting_unit(low, high, expected_text):
    assert format_duration_range(low, high) == expected_text
