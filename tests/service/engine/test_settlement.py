"""Settlement of decisions whose outcomes are delayed or never reported."""

import pytest

from service.engine.settlement import MAX_DECISIONS_PER_STEP, MAX_SKIPPED_DECISIONS
from tests.support.client import (
    assert_state_matches_log,
    assert_totals,
    get_blocking_seq,
    make_bernoulli_sampler,
)
from tests.support.markers import sqlite_only

HOUR_WINDOW = {"window_seconds": 3_600, "grace_seconds": 360}


def test_unreported_decision_settles_only_after_window_and_grace(server):
    server.api.create_experiment(reward=HOUR_WINDOW)
    server.api.choose_arm()
    server.advance_clock(3_959)
    assert_totals(server.api, pending=1, settled=0)
    server.advance_clock(1)
    assert_totals(server.api, pending=0, settled=1)


def test_reporting_only_conversions_estimates_true_rates(server, rng):
    api = server.api
    api.create_experiment(policy="uniform", stopping=None, reward=HOUR_WINDOW)
    choices = api.choose_arms(MAX_DECISIONS_PER_STEP + 1_000)
    sample_outcome = make_bernoulli_sampler(rng, a=0.1, b=0.2)
    api.send_rewards([choice for choice in choices if sample_outcome(choice["arm"])], 1)
    means_before_settlement = api.get_arm_values("mean")
    assert means_before_settlement == pytest.approx([0.1, 0.2], abs=0.03)
    server.advance_clock(4_000)
    assert api.get_arm_values("mean") == means_before_settlement
    assert_totals(api, pending=0, settled=len(choices))
    lift = api.get_arm_values("lift")[1]
    assert 0 < lift["low"] < 0.1 < lift["high"]
    assert_state_matches_log(server.url)


@pytest.mark.parametrize("uptime_seconds", [0, 3_900])
def test_grace_restarts_after_downtime(server, uptime_seconds):
    server.api.create_experiment(reward=HOUR_WINDOW)
    converted_choice, _unreported_choice = server.api.choose_arms(2)
    server.advance_clock(max(uptime_seconds - 300, 0))
    occurred_at = server.format_time()
    server.advance_clock(min(uptime_seconds, 300))
    server.restart(down_seconds=10_000)
    server.advance_clock(59)
    assert server.api.send_reward(converted_choice, 1, occurred_at=occurred_at) == "recorded"
    server.advance_clock(300)
    assert_totals(server.api, pending=1)
    server.advance_clock(1)
    assert_totals(server.api, pending=0, settled=2)


def test_daily_restarts_do_not_extend_grace_indefinitely(server):
    server.api.create_experiment(reward={"window_seconds": 1, "grace_seconds": 2 * 86_400})
    server.api.choose_arm()
    for _ in range(2):
        server.restart(down_seconds=5)
        server.advance_clock(86_400)
    assert_totals(server.api, pending=0)


@sqlite_only
def test_backward_clock_step_does_not_reorder_decisions(server):
    server.api.create_experiment(reward=HOUR_WINDOW)
    server.api.choose_arm()
    server.advance_clock(-1_000)
    second_choice = server.api.choose_arm()
    server.advance_clock(4_500)
    assert server.api.send_reward(second_choice, 1) == "recorded"


@sqlite_only
def test_null_default_treats_unreported_outcomes_as_missing(server):
    api = server.api
    api.create_experiment(policy="uniform", reward=HOUR_WINDOW | {"default": None})
    api.send_rewards(api.choose_arms(40)[:20], 1)
    server.advance_clock(4_000)
    assert api.get_arm_values("mean") == [1, 1]
    assert_totals(api, pending=0)
    assert_state_matches_log(server.url)


def test_cursor_skips_unreported_decision_and_settles_it_later(server):
    server.api.create_experiment(policy="uniform", reward=HOUR_WINDOW)
    delayed_choice, expiring_choice, *later_choices = server.api.choose_arms(102)
    server.api.send_rewards(later_choices[:99], 0)
    assert_totals(server.api, settled=0)
    server.api.send_reward(later_choices[99], 0)
    assert_totals(server.api, settled=100, pending=2)
    server.restart()

    api = server.api
    assert api.send_reward(delayed_choice, 1) == "recorded"
    assert_totals(api, settled=101)
    server.advance_clock(4_000)
    assert_totals(api, settled=102, pending=0)
    assert api.send_reward(expiring_choice, 1, occurred_at=server.format_time(-3_000)) == "recorded"
    assert_state_matches_log(server.url)


def test_skipped_decisions_are_limited_and_warning_names_blocking_decision(server):
    api = server.api
    api.create_experiment(policy="uniform", reward=HOUR_WINDOW)
    choices = api.choose_arms(1_000)
    api.send_rewards([choice for index, choice in enumerate(choices) if index % 20], 0)
    assert_totals(api, settled=19 * MAX_SKIPPED_DECISIONS)
    assert get_blocking_seq(api) == 20 * MAX_SKIPPED_DECISIONS + 1
    assert "2027-01-01T11:06:00Z" in api.get_warnings()["cursor_held"]
    api.send_reward(choices[0], 0)
    assert_totals(api, settled=19 * MAX_SKIPPED_DECISIONS + 20)
    assert_state_matches_log(server.url)
    server.advance_clock(4_000)
    assert_totals(api, settled=1_000)
    assert api.get_warnings() == {}


@sqlite_only
def test_chernoff_rule_skips_no_decision(api):
    api.create_experiment(policy="uniform", stopping={"type": "chernoff"})
    api.send_rewards(api.choose_arms(300)[1:], 0)
    assert_totals(api, settled=0)
    assert get_blocking_seq(api) == 1


@sqlite_only
def test_higher_delayed_conversion_rate_beats_lower_immediate_rate(server, rng):
    """Arm a converts 10% immediately, and b 15% near the end of the window.

    Fails by chance for under 5% of seeds.
    """
    api = server.api
    api.create_experiment(policy="track_and_stop", reward=HOUR_WINDOW)
    sample_outcome = make_bernoulli_sampler(rng, a=0.10, b=0.15)
    delayed_batches = []
    for _ in range(60):
        conversions = [choice for choice in api.choose_arms(500) if sample_outcome(choice["arm"])]
        api.send_rewards([choice for choice in conversions if choice["arm"] == "a"], 1)
        delayed_batches.append([choice for choice in conversions if choice["arm"] == "b"])
        server.advance_clock(500)
        if len(delayed_batches) == 7:
            api.send_rewards(delayed_batches.pop(0), 1)
        if result := api.get_status()["result"]:
            break
    assert result["winner"] == "b"


def test_grace_extends_to_reporting_lag_until_edited(server):
    api = server.api
    api.create_experiment(reward=HOUR_WINDOW)

    def report_next_day(choices):
        server.advance_clock(86_400)
        receipts = api.send_rewards(choices, 1, occurred_at=server.format_time(-86_000))
        return {receipt["outcome"] for receipt in receipts}

    assert report_next_day(api.choose_arms(5)) == {"recorded"}
    assert_totals(api, rewards=5, late=0, settled=5)
    *converted_choices, _unreported_choice = api.choose_arms(5)
    assert report_next_day(converted_choices) == {"recorded"}
    assert_totals(api, pending=1)
    api.request_json("PATCH", "/experiments/e", {"grace_seconds": HOUR_WINDOW["grace_seconds"]})
    assert_totals(api, pending=0, settled=10)
    assert_state_matches_log(server.url)
