"""Rejected, late and lost rewards must not bias the verdict toward the other arm."""

import pytest

from tests.support.client import (
    assert_problem,
    assert_state_matches_log,
    extract_numbers,
    make_bernoulli_sampler,
)
from tests.support.markers import sqlite_only

WINDOW = {"window_seconds": 100}


def enrol_and_build_conversions(api, unit_count=600):
    """Enrol units and return reward requests by arm, for 20% of a's units and 60% of b's."""
    units = [f"u{index}" for index in range(unit_count)]
    conversions = {"a": [], "b": []}
    for index, choice in enumerate(api.enrol_units(units)):
        if index % 5 < {"a": 1, "b": 3}[choice["arm"]]:
            conversions[choice["arm"]].append({"experiment": "e", "unit": units[index], "value": 1})
    return conversions


def post_reward_batch(api, requests, **fields):
    """Send `requests` with `fields` added to each. The returned results may include errors."""
    body = {"requests": [request | fields for request in requests]}
    return api.request_json("POST", "/reward/batch", body)["results"]


@pytest.mark.parametrize(
    ("invalid_fields", "delay_seconds", "dialect"),
    [
        pytest.param({"value": "1"}, 0, "postgresql", id="quoted_value"),
        pytest.param({"currency": "EUR"}, 0, "sqlite", id="unknown_field"),
        pytest.param({"occurred_at": "2027-01-01T10:00:00"}, 0, "sqlite", id="no_offset"),
        pytest.param({"occurred_at": "2027-01-01T10:00:00+05:00"}, 0, "sqlite", id="wrong_offset"),
        pytest.param({}, 105, "postgresql", id="late_without_occurred_at"),
    ],
)
def test_uncounted_rewards_of_one_arm_hold_verdict_until_resent(
    server, invalid_fields, delay_seconds
):
    api = server.api
    api.create_experiment(policy="uniform", reward=WINDOW)
    conversions, occurred_at = enrol_and_build_conversions(api), server.format_time()
    post_reward_batch(api, conversions["a"])
    server.advance_clock(delay_seconds)
    results = post_reward_batch(api, conversions["b"], **invalid_fields)
    assert "recorded" not in {result.get("outcome") for result in results}
    server.advance_clock(120)
    assert (api.get_totals()["settled"], api.get_status()["result"]) == (600, None)
    assert "occurred_at" in api.get_warnings()["verdict_held"]
    assert_state_matches_log(server.url)
    post_reward_batch(api, conversions["b"], occurred_at=occurred_at)
    server.advance_clock(1_000)
    assert api.get_status()["result"]["winner"] == "b"
    assert_state_matches_log(server.url)


@sqlite_only
def test_invalid_single_reward_request_raises_warning(api):
    api.create_experiment()
    assert_problem(api.post("/reward", json={"decision_id": api.choose_arm()["decision_id"]}), 422)
    assert "refused_rewards" in api.get_warnings()


@sqlite_only
def test_max_samples_waits_for_rejected_rewards_that_could_give_winner(server):
    api = server.api
    api.create_experiment(policy="uniform", reward=WINDOW, stopping={"max_samples": 200})
    conversions, occurred_at = enrol_and_build_conversions(api, 200), server.format_time()
    post_reward_batch(api, conversions["b"], value=2, occurred_at=occurred_at)
    post_reward_batch(api, conversions["a"], occurred_at=occurred_at)
    server.advance_clock(2_000)
    assert api.get_status()["status"] == "closed"
    for conversion in conversions["b"]:
        api.post_action("corrections", unit=conversion["unit"], value=1, reason="sent as 2")
    assert api.get_status()["result"]["winner"] == "b"


def test_max_samples_result_is_replaced_when_overdue_rewards_arrive(server):
    api = server.api
    api.create_experiment(policy="uniform", reward=WINDOW, stopping={"max_samples": 200})
    conversions, occurred_at = enrol_and_build_conversions(api, 200), server.format_time()
    server.advance_clock(200)
    assert api.get_status()["result"]["winner"] is None
    post_reward_batch(api, conversions["a"] + conversions["b"], occurred_at=occurred_at)
    server.advance_clock(2_000)
    assert api.get_status()["result"]["winner"] == "b"


def test_each_rejected_event_of_summed_reward_is_tracked_until_resent(api):
    api.create_experiment(reward={"type": "poisson", "aggregate": "sum"})
    choice = api.choose_arm()
    for value in (100, 50):
        assert_problem(api.post_reward(choice, value), 422)
    for value, expects_warning in ((50, True), (100, False)):
        api.send_reward(choice, value, event_id=value)
        assert ("refused_rewards" in api.get_warnings()) == expects_warning


@sqlite_only
def test_lost_reports_of_better_arm_hold_verdict(server, rng):
    """Fails by chance for under 1% of seeds."""
    api = server.api
    api.create_experiment(policy="uniform", reward=WINDOW)
    choices = api.choose_arms(2_000)
    reported_choices = [choice for choice in choices if choice["arm"] == "a" or rng.random() < 0.4]
    api.send_rewards(reported_choices, make_bernoulli_sampler(rng, a=0.3, b=0.45))
    server.advance_clock(200)
    assert api.get_status()["result"] is None
    assert {"reporting_rates", "verdict_held"} <= api.get_warnings().keys()


@sqlite_only
def test_conflicting_second_rewards_raise_warning(api):
    api.create_experiment(reward={"type": "bounded", "low": 0, "high": 300})
    conversions = enrol_and_build_conversions(api, 50)["b"]
    post_reward_batch(api, conversions, value=50)
    results = post_reward_batch(api, conversions, value=120)
    assert {result["error"]["status"] for result in results} == {409}
    assert "aggregate" in api.get_warnings()["conflicting_rewards"]


def test_overdue_rewards_exceeding_block_limit_span_several_transactions(server, rng, monkeypatch):
    monkeypatch.setattr("service.engine.rewards.revisions.MAX_REVISED_BLOCKS", 2)
    api = server.api
    api.create_experiment(policy="uniform", stopping=None, reward=WINDOW | {"default": None})
    choices, occurred_at = api.choose_arms(1_500), server.format_time()
    api.send_rewards(choices[::2], lambda _arm: rng.randint(0, 1))
    server.advance_clock(200)
    receipts = api.send_rewards(choices[1::50] * 2, 1, occurred_at=occurred_at)
    assert [receipt["outcome"] for receipt in receipts] == ["recorded"] * 30 + ["duplicate"] * 30
    assert_state_matches_log(server.url)


@sqlite_only
def test_rejected_reward_does_not_block_verdict_that_it_cannot_overturn(server, rng):
    api = server.api
    api.create_experiment(policy="uniform")
    choice = api.choose_arm()
    for _ in range(2):
        assert_problem(api.post_reward(choice, 49.9), 422)
    # Both rejections are for the same decision, so they count once.
    assert {1, 2} & set(extract_numbers(api.get_warnings()["refused_rewards"])) == {1}
    status = api.run_until_stopped(make_bernoulli_sampler(rng, a=0.2, b=0.6))
    assert status["result"]["winner"] == "b"
    assert_state_matches_log(server.url)
