"""Wall clock jumps and process pauses."""

import pytest

from service.common import clock
from service.common.timestamps import SECOND
from tests.support.client import assert_state_matches_log

DAY_SECONDS = 86_400
SHORT_WINDOW = {"window_seconds": 60, "grace_seconds": 20}


def advance_with_heartbeats(server, seconds):
    """Advance the clock by `seconds`, with one heartbeat per second as in production."""
    for _ in range(seconds):
        server.now += SECOND
        server.run_timers()


@pytest.mark.parametrize("jump_seconds", [DAY_SECONDS, -DAY_SECONDS])
def test_transient_clock_jump_loses_no_reward_and_is_logged(server, caplog, jump_seconds):
    api = server.api
    api.create_experiment(reward=SHORT_WINDOW)
    choices_before = api.choose_arms(4)
    server.clock_error = jump_seconds * SECOND
    advance_with_heartbeats(server, 3)
    choices_during = api.choose_arms(2)
    api.create_experiment("new", reward=SHORT_WINDOW)
    api.choose_arm(key="new")
    true_time, jumped_time = server.format_time(), server.format_time(jump_seconds)
    assert api.send_reward(choices_before[0], 1) == "recorded"
    assert api.send_reward(choices_before[1], 1, occurred_at=true_time) == "recorded"
    assert api.send_reward(choices_before[2], 1, occurred_at=jumped_time) == "recorded"

    server.clock_error = 0
    advance_with_heartbeats(server, 1)
    for choice in (choices_before[3], choices_during[0], api.choose_arm()):
        assert api.send_reward(choice, 1, occurred_at=server.format_time()) == "recorded"
    server.advance_clock(80)
    assert [api.get_totals(key)["pending"] for key in ("e", "new")] == [0, 0]
    jump_message, recovery_message = (
        record.message for record in caplog.records if record.name == clock.__name__
    )
    assert jump_message != recovery_message
    assert "armwise_clock_jumps_total 1.0" in api.get("/metrics").text
    assert_state_matches_log(server.url)


@pytest.mark.parametrize("error_duration_seconds", [3, 900])
def test_correcting_clock_that_was_ahead_at_startup_loses_no_reward(server, error_duration_seconds):
    server.api.create_experiment("earlier", reward={"window_seconds": 3_600})
    earlier_choice = server.api.choose_arm(key="earlier")
    server.clock_error = DAY_SECONDS * SECOND
    server.restart()
    api = server.api
    api.create_experiment(reward={"window_seconds": 3_600})
    server.now += error_duration_seconds * SECOND
    server.run_timers()
    first_choice, second_choice = api.choose_arms(2)

    server.clock_error = 0
    server.run_timers()
    assert api.send_reward(first_choice, 1, occurred_at=server.format_time()) == "recorded"
    fields = {} if error_duration_seconds == 3 else {"occurred_at": server.format_time()}
    assert api.send_reward(earlier_choice, 1, **fields) == "recorded"

    server.now += clock.JUMP_ADOPTION_DELAY
    server.run_timers()
    for choice in (second_choice, api.choose_arm()):
        assert api.send_reward(choice, 1, occurred_at=server.format_time()) == "recorded"
    api.create_experiment("new", reward=SHORT_WINDOW)
    api.choose_arm(key="new")
    server.advance_clock(80)
    assert api.get_totals("new")["settled"] == 1


def test_windows_close_despite_frequent_process_pauses(server, caplog):
    server.api.create_experiment(reward=SHORT_WINDOW)
    server.api.choose_arm()
    for _ in range(8):
        advance_with_heartbeats(server, 12)
        server.now += 3 * SECOND
        server.run_timers()
    assert server.api.get_totals()["settled"] == 1
    logged_fields = [getattr(record, "fields", None) for record in caplog.records]
    assert logged_fields.count({"seconds": 3}) == 8
    assert "armwise_outage_seconds_sum 24.0" in server.api.get("/metrics").text
