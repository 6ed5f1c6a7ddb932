"""Recording rewards: idempotency, summed events and lateness."""

from tests.support.client import (
    assert_problem,
    assert_state_matches_log,
    assert_totals,
    extract_numbers,
)
from tests.support.markers import sqlite_only

SUMMED_REVENUE = {
    "type": "bounded",
    "low": 0,
    "high": 100,
    "aggregate": "sum",
    "window_seconds": 60,
}
HOUR_WINDOW = {"window_seconds": 3_600, "grace_seconds": 360}


def test_summed_events_are_idempotent_and_settle_when_window_closes(server):
    api = server.api
    api.create_experiment(policy="uniform", reward=SUMMED_REVENUE | {"clip": False})
    choice = api.choose_arm("u", eligible=["a"])
    events = [(10, "one"), (25.5, 2), (10, "one"), (-5, "refund")]
    outcomes = [api.send_reward(choice, value, event_id=event_id) for value, event_id in events]
    assert outcomes == ["recorded", "recorded", "duplicate", "recorded"]
    assert_problem(api.post_reward(choice, 90, event_id="one"), 409)
    assert_problem(api.post_reward(choice, 90, event_id="exceeds_bound"), 422)
    assert_problem(api.post_reward(choice, 90), 422)
    assert_totals(api, pending=1, settled=0)

    server.advance_clock(61)
    assert api.send_reward(choice, 4, event_id="delayed") == "late"
    occurred_at = server.format_time(-30)
    assert api.send_reward(choice, 4, event_id="delayed", occurred_at=occurred_at) == "recorded"
    server.advance_clock(50)
    assert api.send_reward(choice, 1, event_id="after_window") == "late"
    arm_a = api.get_status()["arms"][0]
    assert (arm_a["reward_sum"], arm_a["rewards"]) == (34.5, 1)
    assert_totals(api, pending=0, settled=1)
    assert_state_matches_log(server.url)


def test_clipping_applies_to_sum_of_events(api):
    api.create_experiment(reward=SUMMED_REVENUE | {"clip": True})
    choice = api.choose_arm(eligible=["a"])
    for event_id, (value, expected_sum) in enumerate([(80, 80), (80, 100), (-70, 90)]):
        api.send_reward(choice, value, event_id=event_id)
        assert api.get_arm_values("reward_sum")[0] == expected_sum


@sqlite_only
def test_reward_replaces_reported_default(server):
    api = server.api
    api.create_experiment(policy="uniform")
    converted_choice, unconverted_choice = api.choose_arms(2)
    outcomes = [api.send_reward(converted_choice, value) for value in (0, 0, 1, 0, 1)]
    assert outcomes == ["recorded", "duplicate", "recorded", "duplicate", "duplicate"]
    assert api.send_reward(unconverted_choice, 0) == "recorded"
    assert_totals(api, rewards=2, settled=1)
    server.advance_clock(2 * 86_400)
    assert_totals(api, settled=2)
    assert api.send_reward(unconverted_choice, 1) == "late"
    assert sum(api.get_arm_values("reward_sum")) == 1
    assert_state_matches_log(server.url)


def test_late_reward_is_stored_and_changes_no_statistic(server):
    api = server.api
    api.create_experiment(reward=HOUR_WINDOW)
    choices = api.choose_arms(10)
    server.advance_clock(3_601)
    expected_arms = api.get_status()["arms"]
    assert [api.send_reward(choice, 1) for choice in choices] == ["late"] * 10
    assert api.send_reward(choices[0], 1) == "duplicate"
    assert api.get_status()["arms"] == expected_arms
    assert_totals(api, late=10, rewards=0)
    # The warning gives the late count and the total count.
    assert extract_numbers(api.get_warnings()["late_rewards"]).count(10) == 2
    assert_state_matches_log(server.url)


def test_occurred_at_determines_whether_reward_is_late(server):
    api = server.api
    api.create_experiment(reward=HOUR_WINDOW)
    choices = api.choose_arms(3)
    server.advance_clock(3_700)
    assert api.send_reward(choices[0], 1, occurred_at="2027-01-01T13:00:00+02:00") == "recorded"
    assert api.send_reward(choices[1], 1, occurred_at="2027-01-01T11:00:01Z") == "late"
    assert api.send_reward(choices[1], 1, occurred_at="2027-01-01T11:00:00Z") == "recorded"
    server.advance_clock(300)
    assert api.send_reward(choices[2], 1, occurred_at="2027-01-01T10:30:00Z") == "recorded"
    assert api.send_reward(choices[0], 1) == "duplicate"
    assert_state_matches_log(server.url)


@sqlite_only
def test_occurred_at_before_decision_is_rejected_beyond_clock_skew(server):
    api = server.api
    api.create_experiment()
    choice = api.choose_arm()
    response = api.post_reward(choice, 1, occurred_at=server.format_time(-3_600))
    assert "occurred_at" in assert_problem(response, 422)
    assert api.send_reward(choice, 1, occurred_at=server.format_time(-2)) == "recorded"


@sqlite_only
def test_repeat_choice_does_not_extend_window(server):
    server.api.create_experiment(reward=HOUR_WINDOW)
    server.api.choose_arm("u")
    server.advance_clock(3_599)
    repeated_choice = server.api.choose_arm("u")
    server.advance_clock(2)
    assert server.api.send_reward(repeated_choice, 1) == "late"
