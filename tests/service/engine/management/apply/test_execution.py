"""POST /apply is atomic, idempotent and safe to run concurrently."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from service.common import limits
from service.engine.management.apply import execution
from service.operations import apply
from service.store import experiments
from service.store.database import Database
from tests.support.apply import (
    apply_definitions,
    build_definition,
    list_actions,
    list_error_fields,
    post_definitions,
)
from tests.support.client import ApiClient, assert_problem, extract_numbers
from tests.support.markers import postgresql_only, sqlite_only
from tests.support.server import InProcessServer


def build_layer(**shares):
    return [build_definition(key, layer="x", traffic=share) for key, share in shares.items()]


def get_shares(api):
    summaries = api.request_json("GET", "/experiments")["experiments"]
    keys = [summary["key"] for summary in summaries]
    return {key: api.get_status(key)["config"].get("traffic", 1) for key in keys}


def test_changes_are_served_and_audited_once(api, server, caplog, monkeypatch):
    apply_definitions(api, build_definition(metrics={"m": {}}))
    api.send_rewards(api.choose_arms(20), 1)
    arms = [{"name": "a", "payload": 1}, "b", "c", "d"]
    definition = build_definition(arms=arms, metrics={"m": {}}, reward={"grace_seconds": 1})
    reports = apply_definitions(api, definition, build_definition("f"), reason="release 7")
    assert list_actions(reports) == ["update", "create"]
    assert api.choose_arm(force="a")["payload"] == 1
    assert api.choose_arm(force="d")["arm"] == "d"
    assert api.get_log_mismatches() == []

    caplog.set_level(logging.INFO, "service")
    caplog.clear()
    monkeypatch.setattr(server.service.runtime, "write_unit_of_work", None)
    assert list_actions(apply_definitions(api, definition)) == ["none"]
    assert "Changed" not in caplog.messages
    entries = [(item["action"], item["actor"], item["reason"]) for item in api.get_audit_entries()]
    assert entries == [
        ("created", "admin", "Applied from 0.json"),
        *((action, "admin", "release 7") for action in ("edited", "arm_added", "arm_added")),
    ]


def test_shares_are_lowered_first_and_a_full_layer_rolls_back(api):
    apply_definitions(api, *build_layer(e=0.2, z=0.8))
    api.choose_arm("u")
    for is_dry_run in (True, False):
        response = post_definitions(api, *build_layer(a=0.5, e=0.5, z=0.1), dry_run=is_dry_run)
        assert_problem(response, 409, "layer_full")
        assert [error["experiment"] for error in response.json()["errors"]] == ["a"]
    definitions = build_layer(a=0.4, e=0.5, z=0.1)
    planned_reports = apply_definitions(api, *definitions, dry_run=True)
    assert get_shares(api) == {"e": 0.2, "z": 0.8}
    assert len(api.get_audit_entries()) == 1
    assert apply_definitions(api, *definitions) == planned_reports
    assert get_shares(api) == {"a": 0.4, "e": 0.5, "z": 0.1}


@sqlite_only
def test_all_errors_name_their_file_experiment_field_and_values(api):
    apply_definitions(api, build_definition(stopping={"delta": 0.01}), build_definition("f"))
    response = post_definitions(
        api,
        build_definition(stopping={"delta": 0.02, "max_samples": 9}),
        build_definition("f", layer="x"),
        build_definition("g"),
        build_definition("g"),
        build_definition("h", trafic=1, policy=3),
        {"key": 5, "arms": ["a", "b"]},
    )
    assert_problem(response, 422, "invalid_request")
    errors = response.json()["errors"]
    assert [(error["file"], error["experiment"], error["field"]) for error in errors] == [
        ("3.json", "g", "key"),
        ("4.json", "h", "policy"),
        ("4.json", "h", "trafic"),
        ("5.json", None, "key"),
        ("0.json", "e", "stopping.delta"),
        ("0.json", "e", "stopping.max_samples"),
        ("1.json", "f", "layer"),
    ]
    assert "2.json" in errors[0]["detail"]
    assert extract_numbers(errors[4]["detail"]) == [0.02, 0.01]
    assert list(get_shares(api)) == ["e", "f"]


@sqlite_only
@pytest.mark.parametrize("action", ["stop", "archive"])
def test_ended_experiment_accepts_its_file_but_no_new_arm(api, action):
    fields = {"traffic": 0.5, "layer": "x", "stopping": {"holdback": 0.1}}
    apply_definitions(api, build_definition(**fields))
    api.post_action("stop", winner="b")
    api.post_action(action)
    assert list_actions(apply_definitions(api, build_definition(**fields))) == ["none"]
    response = post_definitions(api, build_definition(arms="abc", description="new", **fields))
    assert_problem(response, 409, "wrong_state")
    assert api.get_status()["config"]["description"] == ""


@sqlite_only
def test_holdback_that_was_ended_is_not_restarted(api):
    definition = build_definition(stopping={"holdback": 0.1})
    apply_definitions(api, definition)
    api.post_action("stop", winner="b")
    api.request_json("PATCH", "/experiments/e", {"holdback": 0})
    assert list_actions(apply_definitions(api, definition)) == ["none"]


@sqlite_only
def test_trial_is_not_created_and_keeps_its_design(api):
    trial = build_definition(trial={"max_participants": 10})
    assert list_error_fields(post_definitions(api, trial), 422, "invalid_request") == ["trial"]
    api.request_json("POST", "/experiments", trial)
    assert list_actions(apply_definitions(api, trial)) == ["none"]
    assert list_actions(apply_definitions(api, trial | {"description": "new"})) == ["update"]
    assert api.get_log_mismatches() == []
    assert_problem(post_definitions(api, trial | {"arms": list("abc")}), 409)
    assert "trial" in list_error_fields(post_definitions(api, build_definition()))


@sqlite_only
def test_restricted_key_applies_only_its_experiments(api):
    api.create_experiment("other", policy="uniform")
    body = {"name": "deploy", "role": "admin", "experiments": ["e"]}
    with ApiClient(api.base_url, api.request_json("POST", "/keys", body)["key"]) as client:
        response = post_definitions(client, build_definition(), build_definition("other"))
        assert list_error_fields(response, 403, "forbidden") == ["key"]
        assert response.json()["errors"][0]["file"] == "1.json"
        assert list_actions(apply_definitions(client, build_definition())) == ["create"]
    assert api.get_audit_entries()[0]["actor"] == "deploy"


@sqlite_only
@pytest.mark.parametrize(
    ("module", "name", "value"),
    [(limits, "MAX_APPLIED_OPERATIONS", 1), (execution, "MAX_TRANSACTION_SECONDS", -1)],
    ids=["count", "duration"],
)
def test_transaction_is_bounded(api, monkeypatch, module, name, value):
    monkeypatch.setattr(module, name, value)
    assert_problem(post_definitions(api, *build_layer(e=0.1, f=0.1)), 422, "too_many_changes")
    assert get_shares(api) == {}


@sqlite_only
def test_change_after_the_comparison_repeats_it(api, server, monkeypatch):
    apply_definitions(api, *build_layer(e=0.1, f=0.1))
    runtime = server.service.runtime
    write_unit_of_work = runtime.write_unit_of_work

    async def edit_then_write(callback):
        monkeypatch.undo()
        await asyncio.to_thread(api.patch, "/experiments/f", json={"traffic": 0.3})
        return await write_unit_of_work(callback)

    monkeypatch.setattr(runtime, "write_unit_of_work", edit_then_write)
    assert list_actions(apply_definitions(api, *build_layer(e=0.2, f=0.1))) == ["update", "update"]
    assert get_shares(api) == {"e": 0.2, "f": 0.1}


@postgresql_only
def test_concurrent_requests_on_two_replicas_are_serialized(server):
    with InProcessServer(server.url) as replica, ThreadPoolExecutor(2) as threads:

        def apply_concurrently(*requests):
            pairs = zip((server.api, replica.api), requests, strict=True)
            futures = [threads.submit(apply_definitions, api, *files) for api, files in pairs]
            return sorted(list_actions(future.result()) for future in futures)

        layer = build_layer(e=0.3, f=0.3)
        assert apply_concurrently(layer, layer[::-1]) == [["create"] * 2, ["none"] * 2]
        assert len(server.api.get_audit_entries()) == 1
        apply_concurrently(build_layer(e=0.3, f=0.7), build_layer(e=0.7, f=0.3))
        assert sorted(get_shares(replica.api).values()) == [0.3, 0.7]


@postgresql_only
def test_experiment_that_stays_locked_gives_503(server, api, monkeypatch):
    apply_definitions(api, *build_layer(e=0.1))
    monkeypatch.setattr(apply, "RETRY_TIMEOUT_SECONDS", 0)
    with closing(Database(server.url)) as database, database.begin_write() as (connection, _):
        experiment_ids = experiments.load_ids(connection, ["e"]).values()
        assert experiments.lock_states(connection, experiment_ids)[0]
        assert_problem(post_definitions(api, *build_layer(e=0.2)), 503)
    assert list_actions(apply_definitions(api, *build_layer(e=0.2))) == ["update"]
