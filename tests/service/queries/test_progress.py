"""`seconds_left` and `waiting_for`. Each seeded test fails by chance for under 5% of seeds."""

import pytest

from tests.support.backend import DAY, HOUR
from tests.support.client import make_bernoulli_sampler
from tests.support.guardrails import ERRORS
from tests.support.markers import sqlite_only
from tests.support.rollout import get_wait

pytestmark = sqlite_only


@pytest.mark.parametrize(("reports_zeros", "delay"), [(True, 0), (False, 2.2 * HOUR)])
def test_seconds_left_follows_decision_rate_and_window(server, reports_zeros, delay):
    api, policy = server.api, {"type": "explore_then_commit", "pulls": 1_000}
    api.create_experiment(policy=policy, reward={"window_seconds": 2 * HOUR})
    for step in range(5):
        choices = api.choose_arms(100)
        api.send_rewards(choices[::4], 1)
        if reports_zeros:
            api.send_rewards([choice for choice in choices if choice not in choices[::4]], 0)
        if step == 0:
            assert api.get_status()["progress"]["seconds_left"] is None
        server.advance_clock(HOUR)
    expected_seconds = pytest.approx(15 * HOUR + delay, abs=1)
    progress = api.get_status()["progress"]
    assert progress["seconds_left"] == {"low": expected_seconds, "high": expected_seconds}
    assert progress["waiting_for"] is None
    assert api.post_action("pause")["progress"]["seconds_left"] is None
    assert get_wait(server) == ("paused_experiment", None, None)


def test_seconds_left_uses_the_recent_rate(server):
    api = server.api
    api.create_experiment(policy={"type": "explore_then_commit", "pulls": 1_000})
    api.send_rewards(api.choose_arms(100), 0)
    server.advance_clock(30 * DAY)
    for _ in range(18):
        api.send_rewards(api.choose_arms(50), 0)
        server.advance_clock(4 * HOUR)
    seconds_left = api.get_status()["progress"]["seconds_left"]["high"]
    assert seconds_left == pytest.approx(80 * HOUR, rel=0.15)


def test_wait_names_first_window_then_missing_reports(server):
    api = server.api
    api.create_experiment(policy="uniform", reward={"window_seconds": 100})
    assert get_wait(server) is None
    choices = api.choose_arms(200)
    assert get_wait(server) == ("first_window", None, 110)
    server.advance_clock(500)
    assert get_wait(server) == ("reporting_stopped", None, None)
    api.send_rewards(choices[::5], 1, occurred_at=server.format_time(-490))
    reason, _, seconds = get_wait(server)
    assert (reason, seconds > 0) == ("reports_outstanding", True)


def test_wait_names_pending_decision_and_paused_arm(server, rng):
    api = server.api
    api.create_experiment(policy="uniform", reward={"type": "gaussian", "window_seconds": 100})
    first_choice, *choices = api.choose_arms(200)
    api.send_rewards(choices, lambda _arm: rng.random())
    assert get_wait(server) == ("pending_decision", None, 110)
    api.send_reward(first_choice, 0.5)
    assert get_wait(server) is None
    api.set_arm_state("b", "paused")
    assert get_wait(server) == ("paused_arm", None, None)


def test_forecast_waits_for_the_leaders_guardrail(server, rng):
    api = server.api
    api.create_experiment(policy="uniform", metrics={"errors": ERRORS | {"window_seconds": 100}})
    choices = api.choose_arms(2_000)
    api.send_rewards(choices, make_bernoulli_sampler(rng, a=0.1, b=0.9))
    status = api.get_status()
    assert (status["result"], status["arms"][0]["evidence_against"]) == (None, 1)
    assert (status["progress"]["samples_left"], status["progress"]["fraction"]) == (None, 0)
    assert get_wait(server) == ("guardrail", "errors", 110)

    for arm in "ab":
        arm_choices = [choice for choice in choices if choice["arm"] == arm]
        api.send_rewards(arm_choices[::3], 1, metric="errors")
    server.advance_clock(200)
    assert get_wait(server) == ("guardrail", "errors", None)
    progress = api.get_status()["progress"]
    assert 100 < progress["samples_left"]["low"] < 2_000 < progress["samples_left"]["high"]
    assert progress["seconds_left"]["low"] > 110


def test_closed_experiment_waits_for_last_guardrail_window(server, rng):
    api, metrics = server.api, {"errors": ERRORS | {"window_seconds": 100}}
    api.create_experiment(policy="uniform", stopping={"max_samples": 50}, metrics=metrics)
    api.send_rewards(api.choose_arms(50), make_bernoulli_sampler(rng, a=0.5, b=0.5))
    assert get_wait(server) == ("guardrail", "errors", 110)
