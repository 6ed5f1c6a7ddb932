"""Results that later rewards overturn."""

import pytest

from tests.support.client import (
    assert_state_matches_log,
)
from tests.support.markers import sqlite_only


@sqlite_only
def test_withdrawn_result_remains_visible_as_unsupported(server):
    api = server.api
    api.create_experiment(policy="uniform")
    choices = api.choose_arms(200)
    api.send_rewards(choices, lambda arm: int(arm == "a"))
    result = api.get_status()["result"]
    api.send_rewards([choice for choice in choices if choice["arm"] == "b"], 1)
    status = api.get_status()
    assert (status["status"], status["result"]) == ("running", result | {"supported": False})
    assert [(arm["adjusted_mean"], arm["lift"]) for arm in status["arms"]] == [(1, None)] * 2
    assert {"result_withdrawn", "verdict_held"} <= api.get_warnings().keys()
    assert api.choose_arm()["reason"] == "assigned"
    assert_state_matches_log(server.url)


@sqlite_only
@pytest.mark.parametrize("action", ["serve", "archive", "stop", "voids"])
def test_experiment_does_not_resume_after_admin_acts_on_result(server, action):
    api = server.api
    api.create_experiment(policy="uniform")
    choices = api.choose_arms(200)
    api.send_rewards(choices, lambda arm: int(arm == "a"))
    if action == "serve":
        api.request_json("PATCH", "/experiments/e", {"serve": "a"})
    elif action == "voids":
        time_range = {"from": server.format_time(-1), "to": server.format_time(1)}
        api.post_action(action, reason="a test", **time_range)
    else:
        api.post_action(action, reason="a test")
    expected_status = api.get_status()["status"]
    api.send_rewards([choice for choice in choices if choice["arm"] == "b"], 1)
    status = api.get_status()
    assert (status["status"], status["result"]["supported"]) == (expected_status, False)


@sqlite_only
def test_uncounted_rewards_that_reverse_the_leader_withdraw_the_result(server, api):
    api.create_experiment(policy="uniform", reward={"window_seconds": 100, "grace_seconds": 10})
    choices, occurred_at = api.choose_arms(600), server.format_time()
    b_choices = [choice for choice in choices if choice["arm"] == "b"]
    api.send_rewards(b_choices[::2], 1)
    server.advance_clock(111)
    assert api.get_status()["result"]["winner"] == "b"

    api.send_rewards([choice for choice in choices if choice["arm"] == "a"], 1)
    api.send_reward(b_choices[1], 1, occurred_at=occurred_at)

    assert api.get_status()["status"] == "running"
