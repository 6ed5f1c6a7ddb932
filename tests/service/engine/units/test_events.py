"""An event credits every reward and metric that names it, once."""

import pytest

from service.engine.commands import Deferred, UnitCommand
from service.engine.executor import CommandExecutor
from service.engine.rewards import recording
from service.engine.units import fan_out
from service.protocols import create_protocol
from service.schemas.events import Event
from tests.support.client import ApiClient, assert_problem, assert_totals
from tests.support.markers import sqlite_only
from tests.support.shop import ERRORS, PURCHASE, REVENUE, Shop, get_outcomes, send_event

FIRST_ORDER = {"type": "bounded", "low": 0, "high": 300, "clip": False, "event": "purchase"}


def create_shop(api, key="e", **metrics):
    api.create_experiment(key, reward=PURCHASE, metrics=metrics or None)


def test_event_credits_each_enrolment_and_metric_once(api):
    create_shop(api, revenue=REVENUE, errors=ERRORS, first=FIRST_ORDER)
    create_shop(api, "other")
    create_shop(api, "not-enrolled")
    api.create_experiment("no-event")
    for key in ("e", "other", "no-event"):
        api.choose_arm("u", key)
    targets = [("e", None), ("e", "revenue"), ("e", "first"), ("other", None)]

    for expected in ("recorded", "duplicate"):
        assert send_event(api, "u", value=49.9, event_id=1) == dict.fromkeys(targets, expected)
    second_order = send_event(api, "u", value=10, event_id=2)

    assert second_order == dict.fromkeys(targets, "duplicate") | {("e", "revenue"): "recorded"}
    values = [get_outcomes(api, name) for name in (None, "revenue", "first", "errors")]
    assert values == [[1], [59.9], [49.9], [None]]
    assert api.get_log_mismatches() == []


@sqlite_only
def test_event_without_target_has_no_results_and_no_effect(api):
    create_shop(api)
    create_shop(api, "archived")
    api.create_experiment("trial", seed=None, trial={"max_participants": 40})
    for key in ("archived", "trial"):
        api.choose_arm("u", key)
    api.request_json("POST", "/experiments/archived/archive")

    results = api.post_batch("/events/batch", [{"unit": "u", "event": "purchase"}] * 50)

    assert results == [{"results": []}] * 50
    assert_totals(api, unmatched=0, rewards=0)
    assert "unmatched_rewards" not in api.get_warnings()


@sqlite_only
def test_bernoulli_becomes_one_for_any_value_and_replaces_reported_zero(api):
    create_shop(api)
    api.send_reward(api.choose_arm("u"), 0)

    assert send_event(api, "u", value=0) == {("e", None): "recorded"}
    assert get_outcomes(api) == [1]


@sqlite_only
def test_rejecting_target_has_own_error_and_others_record(api):
    create_shop(api, revenue=REVENUE, first=FIRST_ORDER)
    api.choose_arm("u")

    assert send_event(api, "u", value=301) == {
        ("e", None): "recorded",
        ("e", "revenue"): "invalid_request",
        ("e", "first"): "invalid_request",
    }
    assert send_event(api, "u", value=30, event_id=1)["e", "revenue"] == "recorded"
    assert send_event(api, "u", value=31, event_id=1)["e", "revenue"] == "reward_conflict"
    assert get_outcomes(api, "first") == [30]


@sqlite_only
def test_each_metric_applies_own_window(server):
    api = server.api
    create_shop(api, early={"event": "purchase", "window_seconds": 10})
    decided_at = server.format_time()
    api.choose_arm("u")
    server.advance_clock(50)

    assert send_event(api, "u") == {("e", None): "recorded", ("e", "early"): "late"}
    assert send_event(api, "u", occurred_at=decided_at)["e", "early"] == "recorded"
    assert set(send_event(api, "u", occurred_at="2020-01-01T00:00:00Z").values()) == {"ignored"}
    assert api.get_log_mismatches() == []


@sqlite_only
def test_restricted_key_credits_only_its_experiments(server):
    for key in ("e", "other"):
        create_shop(server.api, key)
        server.api.choose_arm("u", key)
    body = {"name": "shop", "role": "serve", "experiments": ["other"]}

    with ApiClient(server.address, server.api.request_json("POST", "/keys", body)["key"]) as api:
        assert send_event(api, "u") == {("other", None): "recorded"}
        assert_problem(api.post("/aliases", json={"unit": "u", "alias": "v"}), 403)
    assert_totals(server.api, rewards=0)


@sqlite_only
@pytest.mark.parametrize(
    "fields", [{"unit": None}, {"event": ""}, {"value": "12,5"}, {"occurred_at": "today"}, {"x": 1}]
)
def test_invalid_event_names_field_and_fails_alone(api, fields):
    create_shop(api)
    api.enrol_units(["u", "v"])
    event = {"unit": "u", "event": "purchase"} | fields

    assert assert_problem(api.post("/events", json=event), 422).startswith(*fields)
    batch = {"requests": [event, {"unit": "v", "event": "purchase"}]}
    assert "error" in api.request_json("POST", "/events/batch", batch)["results"][0]
    assert get_outcomes(api) == [None, 1]
    is_identified = fields.keys().isdisjoint(("unit", "event"))
    assert ("refused_rewards" in api.get_warnings()) == is_identified


def test_batch_over_several_transactions_keeps_order_and_results(api, monkeypatch):
    monkeypatch.setattr(fan_out, "MAX_COST_PER_TRANSACTION", 30)
    monkeypatch.setattr(fan_out, "LOOKUP_CHUNK_SIZE", 2)
    keys = ["e", "f", "g"]
    for key in keys:
        create_shop(api, key, first=FIRST_ORDER)
        api.enrol_units(["u", "v"], key)
    events = [{"unit": unit, "event": "purchase", "value": x} for x in (5, 6) for unit in "uv"]

    receipts = api.post_batch("/events/batch", events)

    outcomes = [[result["outcome"] for result in receipt["results"]] for receipt in receipts]
    assert outcomes == [["recorded"] * 6] * 2 + [["duplicate"] * 6] * 2
    assert [get_outcomes(api, "first", key) for key in keys] == [[5, 5]] * 3


@sqlite_only
def test_undated_events_long_after_stop_leave_result_standing(server, rng):
    api = server.api
    api.create_experiment(policy="uniform", reward=PURCHASE)
    shop = Shop(server, rng, purchase={"a": 0.1, "b": 0.6})
    result = shop.run_until(lambda status: status["result"])["result"]

    control_units = [row["unit"] for row in api.export_rows() if row["arm"] == "a"]
    api.post_batch("/events/batch", [{"unit": unit, "event": "purchase"} for unit in control_units])

    assert api.get_status()["result"] == result


@sqlite_only
def test_event_limit_rejects_only_events_inside_window(server, monkeypatch):
    monkeypatch.setattr(recording, "MAX_EVENTS_PER_DECISION", 2)
    create_shop(server.api, revenue=REVENUE)
    server.api.choose_arm("u")

    outcomes = [send_event(server.api, "u", event_id=order)["e", "revenue"] for order in range(3)]
    server.advance_clock(200)

    assert outcomes == ["recorded", "recorded", "invalid_request"]
    assert send_event(server.api, "u", event_id=4)["e", "revenue"] == "late"


@sqlite_only
def test_single_event_is_not_deferred_behind_large_batch(server, monkeypatch):
    monkeypatch.setattr(fan_out, "MAX_COST_PER_TRANSACTION", 25)
    create_shop(server.api)
    server.api.enrol_units("uv")
    batch = [UnitCommand(Event(unit="u", event="purchase"), batch_id=1)] * 20
    executor = CommandExecutor(server.database, create_protocol)

    results = executor.execute_commands([*batch, UnitCommand(Event(unit="v", event="purchase"))])

    assert [type(result) is Deferred for result in results] == [False] * 4 + [True] * 16 + [False]
