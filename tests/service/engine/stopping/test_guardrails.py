"""Guardrails block harmful arms, and hold back a winner that has not passed them."""

import pytest

from tests.support.client import assert_problem
from tests.support.markers import sqlite_only
from tests.support.shop import ERRORS, PURCHASE, REVENUE, Shop


def create_shop(server, rng, purchase, error, guardrail, errors=ERRORS, **options):
    metrics = {"revenue": REVENUE, "errors": errors | {"guardrail": guardrail}}
    options = {"policy": "track_and_stop"} | options
    server.api.create_experiment(arms=purchase, reward=PURCHASE, metrics=metrics, **options)
    return Shop(server, rng, purchase=purchase, error=error)


def get_states(status):
    return [arm["state"] for arm in status["arms"]]


def get_result(status):
    return status["result"] and (status["result"]["reason"], status["result"]["winner"])


def get_guardrail_states(status):
    return [arm["metrics"]["errors"]["guardrail"] for arm in status["arms"][1:]]


def send_errors_and_settle(server, arm):
    units = [row["unit"] for row in server.api.export_rows() if row["arm"] == arm]
    server.api.post_batch("/events/batch", [{"unit": unit, "event": "error"} for unit in units])
    server.advance_clock(6_000)


def test_best_converter_is_blocked_and_second_wins_from_events_alone(server, rng):
    purchase, error = {"a": 0.1, "b": 0.5, "c": 0.3}, {"a": 0.05, "b": 0.2, "c": 0.05}
    shop, api = create_shop(server, rng, purchase, error, {"margin": 0.04}), server.api
    first_choices = shop.serve_visitors(30)

    status = shop.run_until(lambda status: status["arms"][1]["state"] == "blocked")

    actions = [(entry["action"], entry["detail"].get("arm")) for entry in api.get_audit_entries()]
    assert actions.index(("eliminated", "c")) < actions.index(("guardrail_breached", "b"))
    assert ("reinstated", "c") in actions
    units = [f"v{index}" for index, choice in enumerate(first_choices) if choice["arm"] == "b"]
    assert "b" not in {choice["arm"] for choice in api.enrol_units(units) + api.choose_arms(50)}
    server.restart()
    status = shop.run_until(get_result)
    assert get_result(status) == ("best_arm", "c")
    assert get_guardrail_states(status) == ["breached", "passed"]
    assert status["result"]["supported"]
    assert server.api.get_log_mismatches() == []


@sqlite_only
def test_winner_waits_for_guardrail_while_control_keeps_traffic(server, rng):
    purchase, error = {"a": 0.1, "b": 0.7}, {"a": 0.2, "b": 0.2}
    policy = {"type": "thompson", "min_share": 0}
    shop = create_shop(server, rng, purchase, error, {"margin": 0.1}, policy=policy, stopping={})

    status = shop.run_until(lambda status: status["arms"][0]["evidence_against"] == 1)

    assert (status["result"], get_states(status)) == (None, ["active", "active"])
    assert status["arms"][0]["allocation"] == pytest.approx(0.1)
    assert get_result(shop.run_until(get_result)) == ("best_arm", "b")


@sqlite_only
def test_experiment_stops_on_control_when_every_other_arm_is_blocked(server, rng):
    shop = create_shop(server, rng, {"a": 0.3, "b": 0.3}, {"a": 0.05, "b": 0.4}, {})
    api = server.api

    status = shop.run_until(get_result)

    assert (get_result(status), status["fallback"]) == (("guardrail", None), "a")
    assert status["result"]["samples"] == status["totals"]["decisions"]
    assert_problem(api.patch("/experiments/e", json={"serve": "b"}), 409)
    clone = api.post_action("clone", key="clone")
    assert get_states(clone) == ["active", "active"]


@sqlite_only
def test_warn_action_reports_breach_and_neither_blocks_nor_holds(server, rng):
    guardrail = {"margin": 0.01, "action": "warn"}
    shop = create_shop(server, rng, {"a": 0.3, "b": 0.45}, {"a": 0.05, "b": 0.5}, guardrail)

    status = shop.run_until(get_result)

    assert (get_result(status), get_guardrail_states(status)) == (("best_arm", "b"), ["breached"])
    assert server.api.count_audit_entries("guardrail_breached") == 1


@sqlite_only
@pytest.mark.parametrize("is_reversed", [False, True])
def test_interim_harm_holds_winner_until_guardrail_settles(server, rng, is_reversed):
    errors = ERRORS | {"window_seconds": 5_000}
    shop = create_shop(server, rng, {"a": 0.1, "b": 0.8}, {"a": 0.0, "b": 0.4}, {}, errors)

    status = shop.run_until(lambda status: status["arms"][0]["evidence_against"] == 1)

    assert (status["result"], status["progress"]["waiting_for"]["metric"]) == (None, "errors")
    if is_reversed:
        shop.rates_by_event["error"] = {"a": 0.4, "b": 0.0}
        shop.serve_visitors(300)
    server.advance_clock(6_000)
    expected = ("best_arm", "b") if is_reversed else ("guardrail", None)
    assert get_result(server.api.get_status()) == expected


@sqlite_only
def test_breach_after_stop_withdraws_result_and_next_arm_wins(server, rng):
    purchase, error = {"a": 0.05, "b": 0.8, "c": 0.4}, dict.fromkeys("abc", 0)
    shop = create_shop(server, rng, purchase, error, {}, ERRORS | {"window_seconds": 5_000})
    assert get_result(shop.run_until(get_result)) == ("best_arm", "b")

    send_errors_and_settle(server, "b")

    status = server.api.get_status()
    assert get_states(status)[1] == "blocked"
    assert server.api.count_audit_entries("result_withdrawn") == 1
    assert get_result(shop.run_until(lambda status: status["status"] == "stopped"))[1] == "c"


@sqlite_only
def test_breach_after_final_stop_serves_control(server, rng):
    errors = ERRORS | {"window_seconds": 5_000}
    shop = create_shop(server, rng, {"a": 0.1, "b": 0.8}, {"a": 0, "b": 0}, {}, errors)
    shop.run_until(get_result)
    server.api.post_action("stop")

    send_errors_and_settle(server, "b")

    result = server.api.get_status()["result"]
    assert (result["winner"], result["supported"]) == ("b", False)
    assert server.api.choose_arm()["arm"] == "a"


@sqlite_only
def test_only_repair_of_its_data_lifts_block(server, rng):
    rates = {"a": 0.3, "b": 0.3, "c": 0.3}
    shop, api = create_shop(server, rng, rates, {"a": 0.0, "b": 0.5, "c": 0.0}, {}), server.api
    shop.run_until(lambda status: "blocked" in get_states(status))
    for name, state in (("b", "active"), ("b", "paused"), ("a", "paused"), ("a", "retired")):
        response = api.patch("/experiments/e/arms", json={"name": name, "state": state})
        assert_problem(response, 409, "wrong_state")
    first_unit = shop.units_by_event["error"][0]
    api.post_action("corrections", unit=first_unit, metric="errors", value=0, reason="a test")
    assert api.get_arm_values("state")[1] == "blocked"

    time_range = {"from": server.format_time(-86_400), "to": server.format_time()}
    for dry_run in (True, False):
        repair = api.post_action("voids", **time_range, reason="a test", dry_run=dry_run)
        assert get_states(repair["after"]) == ["active"] * 3
    assert api.count_audit_entries("guardrail_cleared") == 1
    assert api.get_log_mismatches() == []


@sqlite_only
def test_max_samples_waits_for_guardrail_with_longer_window(server, rng):
    errors, stopping = ERRORS | {"window_seconds": 5_000}, {"max_samples": 600}
    purchase, error = {"a": 0.1, "b": 0.8}, {"a": 0.0, "b": 0.0}
    shop = create_shop(server, rng, purchase, error, {"margin": 0.1}, errors, stopping=stopping)
    shop.serve_visitors(600)
    assert server.api.get_status()["status"] == "closed"

    server.advance_clock(6_000)

    assert get_result(server.api.get_status()) == ("best_arm", "b")


@sqlite_only
def test_maximized_guardrail_does_not_pass_without_any_report(server, rng):
    metric = {"event": "never-sent", "guardrail": {"margin": 0.1}}
    server.api.create_experiment(policy="uniform", reward=PURCHASE, metrics={"errors": metric})
    Shop(server, rng, purchase={"a": 0.1, "b": 0.8}).serve_visitors(900)

    status = server.api.get_status()
    assert (status["result"], get_guardrail_states(status)) == (None, ["undecided"])


@sqlite_only
@pytest.mark.parametrize(("policy", "is_cut"), [("track_and_stop", True), ("uniform", False)])
def test_broken_arm_loses_traffic_before_any_window_closes(server, rng, policy, is_cut):
    reward = {"event": "purchase", "window_seconds": 604_800}
    server.api.create_experiment(policy=policy, reward=reward)
    shop = Shop(server, rng, purchase={"a": 0.05, "b": 0.0})
    for _ in range(5):
        choices = shop.serve_visitors(400)

    assert (sum(choice["arm"] == "b" for choice in choices) < 60) == is_cut
    assert "arm_harmful" in server.api.get_warnings()


@sqlite_only
def test_undated_events_after_window_do_not_lift_block(server, rng):
    rates, error = dict.fromkeys("abc", 0.3), {"a": 0.05, "b": 0.4, "c": 0.05}
    shop, api = create_shop(server, rng, rates, error, {"margin": 0.05}), server.api
    shop.run_until(lambda status: "blocked" in get_states(status))

    units = [row["unit"] for row in api.export_rows()]
    api.post_batch("/events/batch", [{"unit": unit, "event": "error"} for unit in units])

    assert api.get_arm_values("state")[1] == "blocked"


@sqlite_only
def test_result_is_unsupported_once_excluded_arm_is_unblocked(server, rng):
    purchase, error = {"a": 0.05, "b": 0.6, "c": 0.5}, {"a": 0.0, "b": 0.9, "c": 0.0}
    shop, api = create_shop(server, rng, purchase, error, {}), server.api
    assert get_result(shop.run_until(get_result, visitor_count=90)) == ("best_arm", "c")

    for unit in shop.units_by_event["error"]:
        api.post_action("corrections", unit=unit, metric="errors", value=0, reason="a test")

    status = api.get_status()
    assert (get_states(status)[1], status["result"]["supported"]) == ("active", False)


@sqlite_only
def test_error_guardrail_with_no_report_passes_and_warns(server, rng):
    shop = create_shop(server, rng, {"a": 0.3, "b": 0.3}, {"a": 0, "b": 0}, {"margin": 0.1})
    shop.serve_visitors(1_000)

    assert get_guardrail_states(server.api.get_status()) == ["passed"]
    assert "'error'" in server.api.get_warnings()["no_rewards"]


@sqlite_only
def test_control_is_reinstated_with_an_arm_whose_guardrail_is_undecided(server):
    api, errors = server.api, {"goal": "minimize", "default": 0, "guardrail": {"margin": 0.5}}
    api.create_experiment(arms=list("abcd"), policy="uniform", metrics={"errors": errors})
    # Arm c loses only to b and is never compared with the control, which loses to both b and d.
    for eligible in (["b", "c"], ["a", "b", "d"]):
        choices = api.choose_arms(200, eligible=eligible)
        api.send_rewards(choices, 0, metric="errors")
        api.send_rewards(choices, lambda arm: int(arm in "bd"))
    assert api.get_arm_values("state") == ["eliminated", "active", "eliminated", "active"]

    api.set_arm_state("b", "retired")

    assert api.get_arm_values("state") == ["active", "retired", "active", "active"]
