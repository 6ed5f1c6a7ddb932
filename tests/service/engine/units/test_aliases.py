"""Aliases join the names of one person."""

from sqlalchemy import select

from service.common.limits import MAX_NAMES_PER_UNIT
from service.store.tables import aliases
from tests.support.client import assert_problem, assert_totals
from tests.support.markers import sqlite_only
from tests.support.shop import PURCHASE, get_outcomes, send_alias, send_event


def count_alias_rows(server):
    with server.database.begin_read() as (connection, _):
        return len(connection.execute(select(aliases)).all())


def test_chains_merge_and_cycles_and_repeats_are_duplicates(api):
    api.create_experiment(reward=PURCHASE)
    choice = api.choose_arm("a")

    assert [send_alias(api, *pair) for pair in ("ab", "cd", "bc")] == ["recorded"] * 3
    assert [send_alias(api, *pair) for pair in ("ab", "ba", "da", "xx")] == ["duplicate"] * 4

    assert api.choose_arm("d") == choice | {"reason": "repeat"}
    assert send_event(api, "d") == {("e", None): "recorded"}
    receipt = api.request_json("POST", "/reward", {"experiment": "e", "unit": "c", "value": 1})
    assert receipt["outcome"] == "duplicate"
    assert_totals(api, decisions=1, rewards=1, alias_conflicts=0)


@sqlite_only
def test_two_names_in_one_batch_enrol_once(api):
    api.create_experiment()
    send_alias(api, "a", "b")

    assert [choice["reason"] for choice in api.enrol_units("ab")] == ["assigned", "repeat"]


def test_conflict_serves_earlier_decision_and_credits_each_open_window(server):
    api = server.api
    api.create_experiment(reward=PURCHASE, metrics={"m": {"event": "purchase"}})
    first_choice = api.choose_arm("anonymous-1")
    server.advance_clock(60)
    api.enrol_units(["anonymous-2", "user"])
    for name in ("anonymous-1", "anonymous-2", "anonymous-1"):
        send_alias(api, "user", name)
    assert_totals(api, alias_conflicts=2)
    server.advance_clock(60)

    assert api.choose_arm("user")["decision_id"] == first_choice["decision_id"]
    assert set(send_event(api, "user").values()) == {"recorded"}
    assert get_outcomes(api) == get_outcomes(api, "m") == [0, 1, 1]
    assert_totals(api, alias_conflicts=2)
    assert api.get_log_mismatches() == []


@sqlite_only
def test_void_covers_every_name_and_correction_prefers_own_decision(api):
    api.create_experiment()
    api.enrol_units("abc")
    send_alias(api, "a", "b")
    api.post_action("corrections", unit="b", value=1, reason="a test")
    assert get_outcomes(api) == [None, 1, None]

    assert api.post_action("voids", units=["a"], reason="a test")["decisions"] == 2


def test_erasure_covers_every_name_and_deletes_aliases_with_last_enrolment(server):
    api = server.api
    for key in ("e", "other"):
        api.create_experiment(key)
        api.enrol_units(["anonymous-1", "stranger"], key)
    send_alias(api, "user", "anonymous-1")

    for key, expected_row_count in (("e", 2), ("other", 0)):
        erased = api.request_json("POST", f"/experiments/{key}/erasures", {"units": ["user"]})
        assert erased == {"erased": 1}
        assert [row["unit"] for row in api.export_rows(key)] == [None, "stranger"]
        assert count_alias_rows(server) == expected_row_count


@sqlite_only
def test_trial_ignores_aliases(api):
    api.create_experiment(seed=None, trial={"max_participants": 40})
    api.choose_arm("a")
    send_alias(api, "a", "b")

    assert api.choose_arm("b")["reason"] == "assigned"
    api.request_json("POST", "/reward", {"experiment": "e", "unit": "b", "value": 1})
    assert_totals(api, decisions=2, rewards=1, alias_conflicts=0)


@sqlite_only
def test_erasure_in_finished_trial_deletes_unused_aliases(server):
    api = server.api
    api.create_experiment(seed=None, trial={"max_participants": 40})
    api.send_reward(api.choose_arm("a"), 1)
    api.post_action("stop")
    send_alias(api, "a", "b")

    assert api.post_action("erasures", units=["a"]) == {"erased": 1}
    assert count_alias_rows(server) == 0


@sqlite_only
def test_placeholder_and_oversized_set_are_rejected(server):
    api = server.api
    for index in range(MAX_NAMES_PER_UNIT - 1):
        send_alias(api, "kiosk", f"user-{index}")

    response = api.post("/aliases", json={"unit": "kiosk", "alias": "another"})
    assert_problem(response, 409, "too_many_aliases")
    response = api.post("/aliases", json={"unit": "u", "alias": "undefined"})
    assert assert_problem(response, 422).startswith("alias")
    assert count_alias_rows(server) == MAX_NAMES_PER_UNIT
