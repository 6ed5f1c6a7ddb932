"""A reward that names a metric follows the rules of any reward, and touches only that metric."""

from sqlalchemy import select, update

from service.store.tables import events, named_statistics
from tests.support.client import assert_problem, assert_totals
from tests.support.markers import sqlite_only
from tests.support.shop import WINDOW, get_outcomes

METRICS = {"clicks": {}, "latency": {"type": "gaussian", "goal": "minimize", "window_seconds": 5}}


def test_metric_counts_once_and_settles_by_own_window(server):
    api = server.api
    api.create_experiment(reward=WINDOW, metrics=METRICS)
    first, second = api.enrol_units("uv")

    assert [api.send_reward(first, 1, metric="clicks") for _ in "12"] == ["recorded", "duplicate"]
    by_unit = {"experiment": "e", "unit": "u", "metric": "latency", "value": 2.5}
    api.post_batch("/reward/batch", [by_unit])
    assert_problem(api.post_reward(first, 3, metric="latency"), 409, "reward_conflict")
    server.advance_clock(20)

    assert api.send_reward(second, 1, metric="latency") == "late"
    sources = {name: row["outcome"] for name, row in api.export_rows()[1]["metrics"].items()}
    assert sources == {"clicks": "pending", "latency": "missing"}
    assert get_outcomes(api, "latency") == [2.5, None]
    assert_totals(api, rewards=0, late=0, settled=0)
    assert api.get_log_mismatches() == []


@sqlite_only
def test_unknown_metric_is_rejected_and_credits_nothing(api):
    api.create_experiment(metrics=METRICS)
    choice = api.choose_arm("u")

    for name in ("click", "", 5):
        assert assert_problem(api.post_reward(choice, 1, metric=name), 422).startswith("metric")
    body = {"unit": "u", "value": 1, "metric": "click", "reason": "a test"}
    assert_problem(api.post("/experiments/e/corrections", json=body), 422)
    assert_totals(api, rewards=0)
    assert "refused_rewards" not in api.get_warnings()


@sqlite_only
def test_choices_write_no_metric_statistics(server):
    def load_rows():
        with server.database.begin_read() as (connection, _):
            return connection.execute(select(named_statistics)).all()

    server.api.create_experiment(metrics=METRICS)
    initial_rows = load_rows()
    server.api.choose_arms(200)

    assert load_rows() == initial_rows
    assert {arm["metrics"]["clicks"]["mean"] for arm in server.api.get_status()["arms"]} == {0}


@sqlite_only
def test_verification_names_metric_that_differs_from_log(server):
    server.api.create_experiment(metrics=METRICS)
    server.api.send_reward(server.api.choose_arm(), 7, metric="latency")
    server.run_coroutine(
        server.service.runtime.write(
            lambda connection, _: connection.execute(update(events).values(value=8))
        )
    )

    assert {text.split(":")[0] for text in server.api.get_log_mismatches()} == {"metrics.latency"}


@sqlite_only
def test_inherited_grace_and_window_follow_reward_in_edit_and_clone(server):
    def get_deadlines(status):
        metrics = status["config"]["metrics"].values()
        return [(metric["window_seconds"], metric["grace_seconds"]) for metric in metrics]

    api = server.api
    api.create_experiment(reward=WINDOW, metrics=METRICS)
    api.send_reward(api.choose_arms(2)[0], 1, metric="clicks")

    clone = api.post_action("clone", key="clone", reward={"window_seconds": 900})
    edited = api.request_json("PATCH", "/experiments/e", {"grace_seconds": 500})
    server.advance_clock(200)

    assert get_deadlines(clone) == [(900, 90), (5, 0.5)]
    assert get_deadlines(edited) == [(100, 500), (5, 0.5)]
    assert get_outcomes(api, "clicks") == [1, None]
