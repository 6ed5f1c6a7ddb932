"""The wait and the forecast under durations, ramps and objectives."""

import itertools

import pytest

from tests.support.guardrails import ERRORS
from tests.support.markers import sqlite_only
from tests.support.rollout import (
    DAY,
    WINNING_VALUES,
    edit_experiment,
    get_verdict,
    get_wait,
    serve_new_units,
)

pytestmark = sqlite_only

COMMIT_AT_2_000 = {"type": "explore_then_commit", "pulls": 1_000}
"""A policy whose forecast is exact."""


def make_tied_rewards():
    """Return a function that alternates between 0 and 1 for each arm."""
    outcomes = {arm: itertools.cycle([0, 1]) for arm in "ab"}
    return lambda arm: next(outcomes[arm])


def get_forecast(api):
    """Return the ranges of the samples and of the days left."""
    progress = api.get_status()["progress"]
    days_left = [seconds / DAY for seconds in progress["seconds_left"].values()]
    return [*progress["samples_left"].values(), *days_left]


def get_earned_verdict(api):
    verdict = api.get_status()["progress"]["waiting_for"]["verdict"]
    return verdict and (verdict["reason"], verdict["winner"])


@pytest.mark.parametrize(
    ("stopping", "expected_verdict"),
    [
        ({}, ("best_arm", "b")),
        ({"objective": "superiority", "tolerance": 0.4}, ("no_difference", None)),
        ({"objective": "non_inferiority", "tolerance": 0.4}, ("non_inferior", "b")),
    ],
)
def test_earned_verdict_comes_at_the_announced_time(server, api, stopping, expected_verdict):
    api.create_experiment(policy="uniform", stopping=stopping | {"min_duration_seconds": 4 * DAY})
    serve_new_units(api, 2, 1)
    assert (get_wait(server), get_earned_verdict(api)) == (("min_duration", None, 4 * DAY), None)
    serve_new_units(api, 198, make_tied_rewards() if stopping else WINNING_VALUES)
    server.advance_clock(DAY)

    assert get_earned_verdict(api) == expected_verdict
    assert get_forecast(api) == pytest.approx([600, 600, 3, 3], rel=0.01)
    assert api.get_status()["progress"]["fraction"] == pytest.approx(0.25, abs=0.01)
    api.post_action("pause")
    assert get_wait(server) == ("min_duration", None, 3 * DAY)
    server.advance_clock(3 * DAY)
    assert get_verdict(api) == expected_verdict


def test_wait_includes_the_window_if_only_conversions_are_reported(server, api):
    reward, stopping = {"window_seconds": 100}, {"min_duration_seconds": 1_000}
    api.create_experiment(policy="uniform", reward=reward, stopping=stopping)

    def serve_visitors(seconds):
        api.send_rewards([choice for choice in api.choose_arms(60) if choice["arm"] == "b"], 1)
        server.advance_clock(seconds)

    serve_visitors(950)
    assert get_wait(server) == ("min_duration", None, 160)
    serve_visitors(50)
    serve_visitors(109)
    assert get_wait(server) == ("min_duration", None, 1)
    server.advance_clock(1)
    assert get_verdict(api) == ("best_arm", "b")


def test_winner_with_an_unpassed_guardrail_has_earned_no_verdict(server, api):
    stopping = {"min_duration_seconds": DAY}
    api.create_experiment(policy="uniform", stopping=stopping, metrics={"errors": ERRORS})
    serve_new_units(api, 100, WINNING_VALUES)
    assert (get_wait(server)[0], get_earned_verdict(api)) == ("guardrail", None)


def test_wait_names_the_next_whole_week(server, api):
    api.create_experiment(policy="uniform", stopping={"min_duration_seconds": 7 * DAY})
    for days in (7, 5):
        serve_new_units(api, 3, lambda arm: int(arm == "a"))
        server.advance_clock(days * DAY)
    serve_new_units(api, 200, WINNING_VALUES)
    assert get_wait(server) == ("whole_week", None, 2 * DAY)
    assert get_earned_verdict(api) == ("best_arm", "b")


@pytest.mark.parametrize(
    ("stopping", "sample_count", "day_count"),
    [
        ({}, 1_900, 19),
        ({"min_duration_seconds": 6 * DAY, "max_duration_seconds": 30 * DAY}, 1_900, 19),
        ({"min_duration_seconds": 31 * DAY}, 3_000, 30),
        ({"max_duration_seconds": 6 * DAY}, 500, 5),
        ({"max_duration_seconds": 6 * DAY, "max_samples": 300}, 200, 2),
        ({"min_duration_seconds": 6 * DAY, "max_samples": 300}, 200, 5),
        ({"min_duration_seconds": 6 * DAY, "max_samples": 100}, 0, 5),
    ],
)
def test_forecast_is_within_the_limits(server, api, stopping, sample_count, day_count):
    api.create_experiment(policy=COMMIT_AT_2_000, stopping=stopping)
    serve_new_units(api, 100, 0)
    server.advance_clock(DAY)
    assert get_forecast(api) == pytest.approx([sample_count] * 2 + [day_count] * 2, rel=0.01)


def test_equal_durations_give_a_forecast_without_evidence(server, api):
    stopping = {"min_duration_seconds": 3 * DAY, "max_duration_seconds": 3 * DAY}
    api.create_experiment(policy="uniform", stopping=stopping)
    serve_new_units(api, 10, 0)
    server.advance_clock(DAY)
    assert get_forecast(api) == pytest.approx([20, 20, 2, 2], rel=0.06)
    api.post_action("pause")
    assert get_forecast(api) == [0, 0, 2, 2]


def test_rate_of_decisions_follows_the_traffic_share(server, api):
    api.create_experiment(policy=COMMIT_AT_2_000, traffic=0.1)
    serve_new_units(api, 500, 0)
    server.advance_clock(DAY)
    initial_days = get_forecast(api)[-1]

    edit_experiment(api, traffic=0)
    assert get_wait(server) == ("paused_experiment", None, None)
    assert api.get_status()["progress"]["seconds_left"] is None
    server.advance_clock(5 * DAY)
    edit_experiment(api, traffic=1)

    assert get_forecast(api)[-1] == pytest.approx(initial_days / 10, rel=0.01)


def test_paused_challenger_does_not_delay_the_win_of_another(server, api):
    stopping = {"objective": "superiority", "tolerance": 0.01}
    api.create_experiment(arms="abc", policy="uniform", stopping=stopping)
    api.set_arm_state("c", "paused")
    serve_new_units(api, 10, WINNING_VALUES)
    assert get_verdict(api) is get_wait(server) is None
