"""What is served after a stop: at once, when an admin says so, and with a holdback."""

import pytest

from tests.support.client import assert_problem, make_bernoulli_sampler
from tests.support.markers import sqlite_only
from tests.support.rollout import (
    UNITS,
    WINNING_VALUES,
    edit_experiment,
    find_enrolled,
    get_verdict,
    serve_new_units,
    summarize_choices,
)
from tests.support.shop import WINDOW


def stop_with_winner(api, traffic=1, **stopping):
    """Run experiment "e" until b wins, and return the choices of its units."""
    api.create_experiment(policy="uniform", reward=WINDOW, stopping=stopping, traffic=traffic)
    choices = serve_new_units(api, 200, WINNING_VALUES)
    assert get_verdict(api)[1] == "b"
    return choices


def reward_holdback(api, value):
    api.send_rewards(api.enrol_units(UNITS), value)
    return api.get_status()


@sqlite_only
def test_notify_keeps_arms_and_serves_the_control_until_an_admin_switches(api):
    choices = stop_with_winner(api, action="notify", holdback=0.5)
    arms = {unit: choice["arm"] for unit, choice in choices.items()}

    assert find_enrolled(api, units=list(arms)) == arms
    assert summarize_choices(api.enrol_units(UNITS)) == {("a", "fallback")}
    edit_experiment(api, serve="b")
    assert summarize_choices(api.enrol_units(list(arms))) == {("b", "winner")}
    assert len(find_enrolled(api)) == pytest.approx(300, abs=40)


@sqlite_only
@pytest.mark.parametrize("has_result", [False, True])
def test_manual_stop_with_a_winner_serves_it_under_notify(api, has_result):
    api.create_experiment(stopping={"action": "notify"})
    serve_new_units(api, 200 if has_result else 1, WINNING_VALUES)
    api.post_action("stop", winner="b")
    assert summarize_choices(api.enrol_units(UNITS[:5])) == {("b", "winner")}


def test_holdback_measures_only_units_that_enrol_after_the_stop(server, rng):
    choices = stop_with_winner(server.api, traffic=0.5, holdback=0.5, max_samples=150)
    result = server.api.get_status()["result"]
    arms = find_enrolled(server.api)
    server.restart()
    api = server.api

    status = reward_holdback(api, make_bernoulli_sampler(rng, a=0.3, b=0.5))

    assert find_enrolled(api) == arms
    assert list(arms.values()).count("a") == pytest.approx(150, abs=35)
    enrolled_units = [unit for unit, choice in choices.items() if choice["reason"] == "assigned"]
    assert summarize_choices(api.enrol_units(enrolled_units)) == {("b", "winner")}
    holdback = status["holdback"]
    assert (status["status"], status["result"]) == ("stopped", result)
    assert holdback["decisions"] == len(arms)
    assert holdback["lift"]["low"] < 0.2 < holdback["lift"]["high"] < 0.5
    assert api.get_log_mismatches() == []


@sqlite_only
def test_ending_a_holdback_ships_the_winner_and_freezes_its_lift(server, api, rng):
    stop_with_winner(api, holdback=0.5)
    lift = reward_holdback(api, make_bernoulli_sampler(rng, a=0.3, b=0.5))["holdback"]["lift"]
    pending_choices = api.choose_arms(100)

    edit_experiment(api, holdback=0)

    assert summarize_choices(api.enrol_units(UNITS)) == {("b", "winner")}
    api.send_rewards(pending_choices, 1)
    assert api.get_status()["holdback"]["lift"] == lift
    assert api.get_log_mismatches() == []
    holdback = edit_experiment(api, holdback=0.1)["holdback"]
    assert (holdback["decisions"], holdback["lift"]) == (0, None)


@sqlite_only
def test_worse_winner_is_unsupported_until_the_holdback_is_repaired(api):
    stop_with_winner(api, holdback=0.2)

    status = reward_holdback(api, lambda arm: int(arm == "a"))

    assert (status["status"], status["result"]["supported"]) == ("stopped", False)
    assert api.count_audit_entries("result_contradicted") == 1
    api.post_action("voids", units=UNITS, reason="swapped arms")
    status = api.get_status()
    assert (status["result"]["supported"], status["holdback"]["decisions"]) == (True, 0)
    assert api.get_log_mismatches() == []


@sqlite_only
def test_loss_within_the_tolerance_does_not_contradict_non_inferiority(api, rng):
    stop_with_winner(api, holdback=1, objective="non_inferiority", tolerance=0.5)
    status = reward_holdback(api, make_bernoulli_sampler(rng, a=0.7, b=0.4))
    assert status["holdback"]["lift"]["high"] < 0
    assert status["result"]["supported"]


@sqlite_only
def test_serving_the_control_ends_the_holdback(api):
    stop_with_winner(api, holdback=1)
    find_enrolled(api, units=UNITS[:10])
    edit_experiment(api, serve="a")
    assert summarize_choices(api.enrol_units(UNITS[:20])) == {("a", "fallback")}
    assert api.count_audit_entries("holdback_ended") == 1


@sqlite_only
def test_holdback_needs_a_stopping_rule(api):
    api.create_experiment()
    assert "holdback" in assert_problem(api.patch("/experiments/e", json={"holdback": 0.1}), 422)


@sqlite_only
def test_holdback_needs_a_control_that_can_be_served(api):
    api.create_experiment(arms="abc", policy="uniform")
    api.set_arm_state("a", "retired")
    assert_problem(api.patch("/experiments/e", json={"holdback": 0.1}), 409, "wrong_state")


@sqlite_only
def test_holdback_starts_when_a_paused_winner_is_resumed(server, api):
    api.create_experiment(policy="uniform", stopping={"holdback": 0.5, "min_duration_seconds": 60})
    serve_new_units(api, 100, WINNING_VALUES)
    api.set_arm_state("b", "paused")
    server.advance_clock(60)
    assert api.get_status()["holdback"] is None
    assert api.set_arm_state("b", "active")["holdback"]["active"]


@sqlite_only
def test_worse_arm_that_an_admin_serves_is_announced(api):
    api.create_experiment(stopping={"holdback": 1})
    api.post_action("stop")
    edit_experiment(api, serve="b")

    status = reward_holdback(api, lambda arm: int(arm == "a"))

    assert status["result"]["supported"]
    assert "result_contradicted" in api.get_warnings()
    assert api.count_audit_entries("result_contradicted") == 1
