"""Superiority and non-inferiority end with an answer, and keep the control by default."""

import pytest

from tests.support.client import assert_problem, make_bernoulli_sampler
from tests.support.markers import sqlite_only
from tests.support.rollout import get_verdict, summarize_choices
from tests.support.shop import WINDOW

pytestmark = sqlite_only


def create_experiment(api, objective, arms="ab"):
    stopping = {"objective": objective, "relative_tolerance": 0.3}
    api.create_experiment(arms=arms, policy="track_and_stop", reward=WINDOW, stopping=stopping)


@pytest.mark.parametrize(
    ("objective", "rates", "expected_reason", "expected_choice"),
    [
        ("superiority", {"a": 0.5, "b": 0.5, "c": 0.2}, "no_difference", ("a", "fallback")),
        ("superiority", {"a": 0.5, "b": 0.8, "c": 0.5}, "superiority", ("b", "winner")),
        ("non_inferiority", {"a": 0.5, "b": 0.48}, "non_inferior", ("b", "winner")),
        ("non_inferiority", {"a": 0.5, "b": 0.1}, "inferior", ("a", "fallback")),
    ],
)
def test_objective_ends_with_its_answer(
    api, rng, objective, rates, expected_reason, expected_choice
):
    create_experiment(api, objective, rates)

    result = api.run_until_stopped(make_bernoulli_sampler(rng, **rates), batch_size=200)["result"]

    expected_winner = "b" if expected_choice[1] == "winner" else None
    assert get_verdict(api) == (expected_reason, expected_winner)
    assert (result["guarantee"], result["supported"]) == ("exact", True)
    assert summarize_choices(api.choose_arms(3)) == {expected_choice}
    assert api.get_log_mismatches() == []


@pytest.mark.parametrize("objective", ["superiority", "non_inferiority"])
def test_silence_proves_nothing(server, api, objective):
    api.create_experiment(reward=WINDOW, stopping={"objective": objective, "tolerance": 0.2})
    api.choose_arms(500)
    server.advance_clock(111)
    assert get_verdict(api) is None


def test_overdue_rewards_overturn_no_difference(server, api):
    create_experiment(api, "superiority")
    choices, occurred_at = api.choose_arms(600), server.format_time()
    api.send_rewards(choices[::2], 1)
    server.advance_clock(111)
    assert get_verdict(api) == ("no_difference", None)

    overdue_choices = [choice for choice in choices[1::2] if choice["arm"] == "b"]
    api.send_rewards(overdue_choices, 1, occurred_at=occurred_at)

    assert api.count_audit_entries("result_withdrawn") == 1
    server.advance_clock(1_000)
    assert get_verdict(api) == ("superiority", "b")


def test_control_cannot_be_paused(api):
    create_experiment(api, "superiority", "abc")
    assert_problem(api.patch("/experiments/e/arms", json={"name": "a", "state": "paused"}), 409)


def test_winner_stays_supported_when_another_challenger_overtakes_it(server, api, rng):
    stopping = {"objective": "superiority", "min_duration_seconds": 500}
    api.create_experiment(arms="abc", policy="uniform", reward=WINDOW, stopping=stopping, seed=1)
    choices = api.enrol_units([f"u{index}" for index in range(300)])
    b_choices = [choice for choice in choices if choice["arm"] == "b"]
    api.send_rewards(choices, make_bernoulli_sampler(rng, a=0, b=1, c=0.75))
    server.advance_clock(500)
    assert get_verdict(api) == ("superiority", "b")

    for choice in b_choices[:45]:
        api.post_action("corrections", decision_id=choice["decision_id"], value=0, reason="a test")

    assert get_verdict(api) == ("superiority", "b")
    assert api.get_status()["result"]["supported"]
