"""Verdicts, through the API. Each seeded run names a wrong winner for under 5% of seeds."""

import pytest

from tests.support.client import (
    assert_state_matches_log,
    assert_totals,
    get_blocking_seq,
    make_bernoulli_sampler,
)
from tests.support.markers import sqlite_only

DIRECT_TRACKING = {"type": "track_and_stop", "tracking": "direct"}


@pytest.mark.parametrize(
    ("policy", "guarantee", "dialect"),
    [
        ("track_and_stop", "exact", "postgresql"),
        ("uniform", "exact", "sqlite"),
        (DIRECT_TRACKING, "stationary", "sqlite"),
    ],
)
def test_best_arm_is_identified_and_served_after_restart(server, rng, policy, guarantee):
    server.api.create_experiment(arms="abc", policy=policy)
    server.api.send_reward(server.api.choose_arm("enrolled"), 0)
    status = server.api.run_until_stopped(make_bernoulli_sampler(rng, a=0.3, b=0.5, c=0.1))
    result = status["result"]
    assert (result["winner"], result["reason"]) == ("b", "best_arm")
    assert (result["guarantee"], result["delta"]) == (guarantee, 0.05)
    assert result["samples"] == status["totals"]["settled"]
    assert status["progress"] == {
        "fraction": 1,
        "estimated_samples_left": 0,
        "samples_left": {"low": 0, "high": 0},
        "seconds_left": {"low": 0, "high": 0},
        "waiting_for": None,
    }
    assert [arm["allocation"] for arm in status["arms"]] == [0, 1, 0]

    server.restart()
    for unit in ("enrolled", "new", None):
        choice = server.api.choose_arm(unit)
        assert (choice["arm"], choice["reason"], choice["status"]) == ("b", "winner", "stopped")
        assert server.api.send_reward(choice, 1) == "ignored"
    assert server.api.get_status() == status
    assert server.api.count_audit_entries("stopped") == 1
    assert_state_matches_log(server.url)


@sqlite_only
def test_eliminated_arm_receives_no_new_units(api, rng):
    api.create_experiment(arms="abc", policy="uniform")
    sample_outcome = make_bernoulli_sampler(rng, a=0.0, b=0.5, c=0.5)
    status = api.run_until_stopped(sample_outcome, max_decisions=600)
    assert [arm["state"] for arm in status["arms"]] == ["eliminated", "active", "active"]
    assert {choice["arm"] for choice in api.choose_arms(100)} == {"b", "c"}
    assert 0 < status["progress"]["fraction"] < 1


@sqlite_only
def test_batched_and_single_rewards_stop_at_same_sample_size(api, rng):
    sample_outcome = make_bernoulli_sampler(rng, a=0.35, b=0.55)
    api.create_experiment("batched", policy="uniform")
    api.create_experiment("single", policy="uniform")
    choices = api.choose_arms(1_000, "batched")
    values = [sample_outcome(choice["arm"]) for choice in choices]
    api.send_reward_values(choices, values)
    for choice, value in zip(api.choose_arms(1_000, "single"), values, strict=True):
        if api.post_reward(choice, value).json()["status"] == "stopped":
            break
    batched_sample_size = api.get_status("batched")["result"]["samples"]
    single_sample_size = api.get_status("single")["result"]["samples"]
    assert single_sample_size <= batched_sample_size <= single_sample_size * 1.01 + 1


def test_rewards_after_stop_are_recorded_and_do_not_change_result(server, rng):
    api = server.api
    api.create_experiment(policy="uniform")
    skipped_choice, *choices = api.choose_arms(1_000)
    api.send_rewards(choices[:700], make_bernoulli_sampler(rng, a=0.1, b=0.7))
    status_at_stop = api.get_status()
    assert status_at_stop["result"]["winner"] == "b"
    assert api.send_reward(skipped_choice, 1) == "recorded"
    api.send_rewards(choices[700:900], make_bernoulli_sampler(rng, a=1, b=0))
    server.advance_clock(100_000)
    final_status = api.get_status()
    assert final_status["result"] == status_at_stop["result"]
    assert final_status["arms"][1]["lift"]["high"] < status_at_stop["arms"][1]["lift"]["low"]
    assert_totals(api, rewards=901, pending=0)
    assert_state_matches_log(server.url)


def test_max_samples_closes_enrolment_and_verdict_waits_for_pending_decisions(api):
    api.create_experiment(policy="uniform", control="b", stopping={"max_samples": 10})
    pending_choice = api.choose_arm("u")
    *enrolled_choices, excess_choice = api.choose_arms(10)
    assert {"reason": "fallback", "arm": "b", "status": "closed"}.items() <= excess_choice.items()
    assert api.choose_arm("u")["reason"] == "repeat"
    api.send_rewards(enrolled_choices, 1)
    assert api.get_status()["status"] == "closed"
    assert get_blocking_seq(api) == 1
    assert api.post_reward(pending_choice, 1).json()["status"] == "stopped"
    result = api.get_status()["result"]
    assert (result["reason"], result["winner"], result["samples"]) == ("max_samples", None, 10)
    assert api.choose_arm("u")["reason"] == "fallback"


def test_timer_stops_closed_experiment_without_rewards(server):
    server.api.create_experiment(policy="uniform", stopping={"max_samples": 10})
    server.api.choose_arms(10)
    server.advance_clock(100_000)
    assert server.api.get_status()["result"]["reason"] == "max_samples"


@sqlite_only
def test_tolerance_stops_experiment_with_equal_arms(api, rng):
    api.create_experiment(policy="track_and_stop", stopping={"tolerance": 0.1})
    status = api.run_until_stopped(make_bernoulli_sampler(rng, a=0.5, b=0.5))
    assert status["result"]["reason"] == "within_tolerance"


@sqlite_only
def test_minimize_goal_selects_lowest_bounded_mean(server, rng):
    reward = {"type": "bounded", "low": 100, "high": 900, "goal": "minimize", "default": 900}
    server.api.create_experiment(policy="track_and_stop", reward=reward)
    means = {"a": 500, "b": 400}
    status = server.api.run_until_stopped(lambda arm: rng.uniform(-150, 150) + means[arm])
    assert status["result"]["winner"] == "b"
    lift = status["arms"][1]["lift"]
    assert lift["low"] < -100 < lift["high"]
    assert_state_matches_log(server.url)


@sqlite_only
@pytest.mark.usefixtures("coarse_steps")
def test_halving_both_rates_does_not_select_worse_arm(api, rng):
    api.create_experiment(policy="thompson", stopping={})
    sample_before_shift = make_bernoulli_sampler(rng, a=0.10, b=0.08)
    sample_after_shift = make_bernoulli_sampler(rng, a=0.05, b=0.04)
    api.run_until_stopped(sample_before_shift, batch_size=250, max_decisions=3_000)
    status = api.run_until_stopped(sample_after_shift, batch_size=250, max_decisions=10_000)
    assert status["result"] is None or status["result"]["winner"] == "a"


@sqlite_only
def test_chernoff_verdict_is_held_after_base_rate_shift(api, rng):
    api.create_experiment(policy="uniform", stopping="chernoff")
    sample_before_shift = make_bernoulli_sampler(rng, a=0.1, b=0.1)
    sample_after_shift = make_bernoulli_sampler(rng, a=0.3, b=0.7)
    api.run_until_stopped(sample_before_shift, batch_size=250, max_decisions=1_000)
    assert api.get_warnings() == {}
    status = api.run_until_stopped(sample_after_shift, batch_size=250, max_decisions=2_000)
    assert status["result"] is None
    assert "chernoff" in api.get_warnings()["verdict_held"]


@sqlite_only
def test_lift_includes_decisions_that_settle_after_stop(server, rng):
    server.api.create_experiment(policy="uniform")
    choices = server.api.choose_arms(3_000)
    sample_outcome = make_bernoulli_sampler(rng, a=0.2, b=0.5)
    server.api.send_rewards(choices[:500], sample_outcome)
    status_at_stop = server.api.get_status()
    server.restart()
    server.api.send_rewards(choices[500:], sample_outcome)
    final_status = server.api.get_status()
    lift_at_stop, final_lift = status_at_stop["arms"][1]["lift"], final_status["arms"][1]["lift"]
    assert final_lift["high"] - final_lift["low"] < (lift_at_stop["high"] - lift_at_stop["low"]) / 2
    assert final_lift["estimate"] == pytest.approx(0.3, abs=0.05)
    assert final_status["result"] == status_at_stop["result"]
    assert_state_matches_log(server.url)
