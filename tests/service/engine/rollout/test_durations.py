"""A minimum duration holds eliminations and verdicts, and a maximum closes enrolment."""

import pytest

from tests.support.client import make_bernoulli_sampler
from tests.support.markers import sqlite_only
from tests.support.rollout import DAY, UNITS, WINNING_VALUES, get_verdict, serve_new_units
from tests.support.shop import ERRORS, PURCHASE, WINDOW, Shop


def create_experiment(api, arms="ab", reward=WINDOW, **stopping):
    api.create_experiment(arms=arms, policy="uniform", reward=reward, stopping=stopping)


def test_timer_gives_the_earned_verdict_when_the_minimum_ends(server):
    create_experiment(server.api, "abc", min_duration_seconds=DAY)
    server.advance_clock(DAY)
    serve_new_units(server.api, 200, lambda arm: int(arm == "b"))
    server.restart()

    server.advance_clock(DAY - 1)
    assert server.api.get_arm_values("state") == ["active"] * 3
    server.advance_clock(1)
    assert get_verdict(server.api) == ("best_arm", "b")


@sqlite_only
def test_minimum_counts_settled_decisions_and_not_the_clock(server, rng):
    create_experiment(server.api, reward=PURCHASE, min_duration_seconds=200)
    shop = Shop(server, rng, purchase={"a": 0.1, "b": 0.9})
    for _ in range(3):
        shop.serve_visitors(150, seconds=80)
    assert server.api.get_arm_values("evidence_against")[0] == 1
    assert get_verdict(server.api) is None

    shop.serve_visitors(150, seconds=111)

    assert get_verdict(server.api) == ("best_arm", "b")


@sqlite_only
def test_void_test_traffic_does_not_start_the_minimum(server, api):
    create_experiment(api, min_duration_seconds=DAY)
    api.choose_arm("tester")
    server.advance_clock(2 * DAY)
    api.post_action("voids", units=["tester"], reason="a test")
    started_at = server.format_time()
    serve_new_units(api, 100, WINNING_VALUES)
    assert get_verdict(api) is None

    server.advance_clock(DAY)

    assert api.get_status()["result"]["started_at"][:19] == started_at[:19]


@sqlite_only
@pytest.mark.parametrize("best_arms", ["b", "ab"])
def test_void_of_test_traffic_undoes_what_the_minimum_would_have_prevented(server, api, best_arms):
    create_experiment(api, "abc", min_duration_seconds=DAY)
    api.choose_arm("tester")
    server.advance_clock(2 * DAY)
    serve_new_units(api, 300, lambda arm: int(arm in best_arms))
    assert api.get_arm_values("state")[2] == "eliminated"

    status = api.post_action("voids", units=["tester"], reason="a test")["after"]

    if best_arms == "b":
        assert not status["result"]["supported"]
    else:
        assert [arm["state"] for arm in status["arms"]] == ["active"] * 3


@sqlite_only
def test_void_of_test_traffic_reopens_enrolment(server, api):
    create_experiment(api, max_duration_seconds=DAY)
    api.choose_arm("tester")
    server.advance_clock(DAY - 10)
    api.choose_arm("first")
    server.advance_clock(20)
    assert api.get_status()["status"] == "closed"

    api.post_action("voids", units=["tester"], reason="a test")

    assert api.choose_arm("second")["reason"] == "assigned"
    server.advance_clock(DAY)
    assert get_verdict(api) == ("max_duration", None)


@sqlite_only
def test_verdict_follows_the_settlement_of_a_void_last_decision(server, api):
    create_experiment(api, min_duration_seconds=50)
    api.send_rewards(api.enrol_units(UNITS[:90])[:88], WINNING_VALUES)
    api.post_action("voids", units=[UNITS[89]], reason="a bot")
    for _ in range(2):
        server.advance_clock(60)
    assert get_verdict(api) == ("best_arm", "b")


@sqlite_only
def test_added_arm_is_not_eliminated_during_its_own_minimum(server, api):
    create_experiment(api, min_duration_seconds=DAY)
    serve_new_units(api, 10, 1)
    server.advance_clock(2 * DAY)
    api.post_action("arms", name="c")
    serve_new_units(api, 300, lambda arm: int(arm != "c"))
    assert api.get_arm_values("state") == ["active"] * 3

    server.advance_clock(DAY)
    serve_new_units(api, 10, lambda arm: int(arm != "c"))

    assert api.get_arm_values("state")[2] == "eliminated"


@sqlite_only
def test_added_arm_cannot_win_during_its_own_minimum(server, api):
    create_experiment(api, min_duration_seconds=DAY)
    serve_new_units(api, 10, 0)
    server.advance_clock(2 * DAY)
    api.post_action("arms", name="c")
    serve_new_units(api, 200, lambda arm: int(arm == "c"))
    assert api.get_arm_values("state") == ["active"] * 3

    server.advance_clock(DAY)

    assert get_verdict(api) == ("best_arm", "c")


@sqlite_only
def test_verdict_against_the_last_whole_week_waits_for_the_next(server, api):
    create_experiment(api, min_duration_seconds=7 * DAY)
    first_unit, *_ = serve_new_units(api, 6, lambda arm: int(arm == "a"))
    server.advance_clock(7 * DAY)
    serve_new_units(api, 2, lambda arm: int(arm == "a"))
    server.advance_clock(5 * DAY)
    serve_new_units(api, 200, WINNING_VALUES)
    api.post_action("voids", units=[first_unit], reason="a bot")
    server.run_timers()
    assert get_verdict(api) is None

    server.advance_clock(2 * DAY)

    assert get_verdict(api) == ("best_arm", "b")


@sqlite_only
def test_guardrail_blocks_during_the_minimum(server, rng):
    metrics, stopping = {"errors": ERRORS | {"guardrail": {}}}, {"min_duration_seconds": DAY}
    server.api.create_experiment(reward=PURCHASE, metrics=metrics, stopping=stopping)
    shop = Shop(server, rng, purchase={"a": 0.3, "b": 0.3}, error={"a": 0.05, "b": 0.8})
    shop.serve_visitors(200)
    assert get_verdict(server.api) == ("guardrail", None)


@sqlite_only
def test_full_experiment_waits_for_the_minimum_and_then_names_its_winner(server, api):
    create_experiment(api, min_duration_seconds=DAY, max_samples=100)
    serve_new_units(api, 100, WINNING_VALUES)
    assert api.get_status()["status"] == "closed"

    server.advance_clock(DAY)

    assert get_verdict(api) == ("best_arm", "b")


def test_maximum_closes_enrolment_and_stops_once_all_has_settled(server, api, rng):
    create_experiment(api, max_duration_seconds=DAY)
    serve_new_units(api, 20, make_bernoulli_sampler(rng, a=0.5, b=0.5))
    server.advance_clock(DAY - 1)
    last_choice = api.choose_arm("last")

    server.now += 1_000_000  # The timer has yet to run.

    assert api.choose_arm("late")["reason"] == "fallback"
    assert api.choose_arm("last") == last_choice | {"reason": "repeat", "status": "closed"}
    api.send_reward(last_choice, 1)
    assert get_verdict(api) == ("max_duration", None)
    assert api.count_audit_entries("closed") == 1


@sqlite_only
def test_idle_paused_experiment_ends_at_its_maximum(server, api):
    create_experiment(api, max_duration_seconds=DAY)
    serve_new_units(api, 5, 1)
    api.post_action("pause")
    server.advance_clock(DAY)
    assert get_verdict(api) == ("max_duration", None)
