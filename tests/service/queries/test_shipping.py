"""What the status and the export say after a stop under `notify` or with a holdback."""

import csv
import io

import pytest

from tests.support.markers import sqlite_only
from tests.support.rollout import (
    WINNING_VALUES,
    edit_experiment,
    get_verdict,
    get_wait,
    run_contradicted_holdback,
    serve_new_units,
)


def get_serving(api):
    return api.get_status()["fallback"], api.get_arm_values("allocation")


@sqlite_only
def test_allocation_and_wait_follow_notify_and_the_holdback(server, api):
    api.create_experiment(policy="uniform", stopping={"action": "notify", "holdback": 0.2})
    serve_new_units(api, 100, WINNING_VALUES)
    assert (get_wait(server), get_serving(api)) == (("serve", None, None), ("a", [1, 0]))
    assert api.get_status()["holdback"] is None

    status = edit_experiment(api, serve="b")
    assert status["holdback"] == {"arm": "b", "active": True, "decisions": 0, "lift": None}
    assert (get_wait(server), get_serving(api)) == (None, ("b", [0.1, 0.9]))

    assert not edit_experiment(api, holdback=0)["holdback"]["active"]
    assert get_serving(api) == ("b", [0, 1])


@sqlite_only
def test_allocation_without_a_winner_counts_the_units_outside_the_traffic(api):
    api.create_experiment(arms="abc", policy="uniform", traffic=0.75)
    serve_new_units(api, 200, lambda arm: int(arm != "a"))
    api.post_action("stop")
    fallback, allocation = get_serving(api)
    assert (allocation[0], allocation["abc".index(fallback)]) == (0.25, 0.75)


@sqlite_only
def test_contradicted_result_warns_and_is_unsupported_in_the_list(api):
    run_contradicted_holdback(api)
    assert list(api.get_warnings()) == ["result_contradicted"]
    assert not api.request_json("GET", "/experiments")["experiments"][0]["result"]["supported"]


@sqlite_only
def test_holdback_warns_if_reports_stop(server, api):
    api.create_experiment(policy="uniform", reward={"window_seconds": 10}, stopping={"holdback": 1})
    serve_new_units(api, 100, WINNING_VALUES)
    api.choose_arms(100)
    server.advance_clock(20)
    assert "reporting_stopped" in api.get_warnings()


def test_export_numbers_each_holdback_in_a_last_column(api):
    api.create_experiment("plain")
    api.choose_arm(key="plain")
    assert "holdback" not in api.export_rows("plain")[0]
    api.create_experiment(policy="uniform", stopping={"holdback": 1})
    serve_new_units(api, 60, WINNING_VALUES)
    api.choose_arms(3)
    edit_experiment(api, holdback=0)
    edit_experiment(api, holdback=1)
    api.choose_arms(2)
    edit_experiment(api, holdback=0)

    expected_numbers = [0] * 60 + [1] * 3 + [2] * 2
    assert [row["holdback"] for row in api.export_rows()] == expected_numbers
    csv_text = api.get("/experiments/e/export").content.decode("utf-8-sig")
    header, *rows = csv.reader(io.StringIO(csv_text))
    assert header[-3:] == ["p:a", "p:b", "holdback"]
    assert [int(row[-1]) for row in rows] == expected_numbers
    assert float(rows[-1][-2]) == pytest.approx(0.5)


@sqlite_only
def test_withdrawal_ends_the_holdback_in_the_export(server, api):
    api.create_experiment(policy="uniform", reward={"window_seconds": 10}, stopping={"holdback": 1})
    choices = api.choose_arms(60)
    api.send_rewards([choice for choice in choices if choice["arm"] == "b"], 1)
    server.advance_clock(20)
    assert get_verdict(api) == ("best_arm", "b")
    api.choose_arms(3)
    overdue_choices = [choice for choice in choices if choice["arm"] == "a"]
    api.send_rewards(overdue_choices, 1, occurred_at=server.format_time(-15))
    api.choose_arms(2)

    assert api.get_status()["holdback"] is None
    assert [row["holdback"] for row in api.export_rows()[-6:]] == [0, 1, 1, 1, 0, 0]
