"""Warnings about metrics, guardrails and harmful arms."""

import pytest

from tests.support.guardrails import ERRORS, run_guardrail_breach
from tests.support.markers import sqlite_only


def get_metric_warnings(api, key="e"):
    """Return each warning's detail, by its code and metric."""
    warnings = api.get_status(key)["warnings"]
    return {(warning["code"], warning.get("metric")): warning["detail"] for warning in warnings}


@pytest.mark.parametrize(("policy", "is_cut"), [("track_and_stop", True), ("uniform", False)])
def test_harmful_arm_warning_says_whether_share_was_cut(shared_api, policy, is_cut):
    shared_api.create_experiment(policy, policy=policy)
    for _ in range(2):
        choices = shared_api.choose_arms(300, policy)
        shared_api.send_rewards([choice for choice in choices if choice["arm"] == "a"][::3], 1)
    detail = shared_api.get_warnings(policy)["arm_harmful"]
    assert "'b'" in detail
    assert ("not cut" not in detail) == is_cut
    assert (shared_api.get_arm_values("allocation", policy)[1] < 0.25) == is_cut


def test_breach_warning_names_arm_and_metric_until_arm_is_retired(shared_api):
    run_guardrail_breach(shared_api)
    warnings = get_metric_warnings(shared_api)
    assert warnings.keys() == {("guardrail_breached", "errors")}
    assert "'c'" in warnings["guardrail_breached", "errors"]
    shared_api.set_arm_state("c", "retired")
    assert get_metric_warnings(shared_api) == {}


@sqlite_only
def test_each_metric_has_its_own_data_warnings(server):
    api, amount = server.api, {"type": "bounded", "low": 0, "high": 9, "default": 0}
    metrics = {name: {} for name in ("rejected", "conflicting", "late", "silent", "stopped")}
    metrics |= {"clipped": amount | {"clip": True}, "conflicting": amount}
    api.create_experiment(reward={"window_seconds": 10}, metrics=metrics)
    choices = api.choose_arms(300)
    api.send_rewards(choices, 0)
    api.send_rewards(choices[:50], 1, metric="stopped")
    api.send_rewards(choices[-10:], 20, metric="clipped")
    for name in ("rejected", "conflicting", "late"):
        api.send_rewards(choices[-10:], 1, metric=name)
    assert api.post_reward(choices[0], 7, metric="rejected").status_code == 422
    for choice in choices[-5:]:
        assert api.post_reward(choice, 2, metric="conflicting").status_code == 409
    server.advance_clock(20)
    api.send_rewards(choices[:5], 1, metric="late")
    warnings = get_metric_warnings(api)
    assert warnings.keys() == {
        ("refused_rewards", "rejected"),
        ("conflicting_rewards", "conflicting"),
        ("late_rewards", "late"),
        ("no_rewards", "silent"),
        ("reporting_stopped", "stopped"),
        ("clipped_rewards", "clipped"),
    }
    assert all(repr(name) in detail for (_, name), detail in warnings.items())


@sqlite_only
def test_silent_errors_and_events_after_the_window_are_normal(server):
    api, reward = server.api, {"event": "purchase", "window_seconds": 10}
    metrics = {
        "errors": ERRORS,
        "clicks": {"event": "click"},
        "retained": {"window_seconds": 9_000},
    }
    api.create_experiment(policy="uniform", reward=reward, metrics=metrics)
    api.enrol_units(range(200))
    api.request_json("POST", "/events", {"unit": 199, "event": "click"})
    server.advance_clock(4_000)
    for event in ("click", "purchase"):
        api.post_batch("/events/batch", [{"unit": unit, "event": event} for unit in range(50)])
    warnings = get_metric_warnings(api)
    assert warnings.keys() == {("no_rewards", None)}
    assert "/events" in warnings["no_rewards", None]
    api.post_batch("/events/batch", [{"unit": unit, "event": "purchase"} for unit in range(200)])
    assert get_metric_warnings(api).keys() == {("no_rewards", None), ("late_rewards", None)}
