"""Pausing, stopping, archiving, deleting, editing and cloning an experiment."""

from sqlalchemy import func, select

from service.store.tables import decisions, events, plans
from tests.support.client import assert_problem


def choose_arm_and_reason(api, unit=None):
    choice = api.choose_arm(unit)
    return choice["arm"], choice["reason"]


def test_pause_blocks_only_new_enrolments(api):
    api.create_experiment(policy="uniform")
    enrolled_choice = api.choose_arm("enrolled")
    assert api.post_action("pause", reason="a release")["status"] == "paused"
    assert api.post_action("pause")["status"] == "paused"
    for _ in range(2):
        assert choose_arm_and_reason(api, "new") == ("a", "fallback")
    assert api.choose_arm("enrolled") == enrolled_choice | {"reason": "repeat", "status": "paused"}
    assert api.send_reward(enrolled_choice, 1) == "recorded"
    api.post_action("resume")
    assert api.choose_arm("new")["reason"] == "assigned"
    entries = api.get_audit_entries()
    assert [(entry["action"], entry["actor"], entry["reason"]) for entry in entries] == [
        ("created", "admin", None),
        ("paused", "admin", "a release"),
        ("resumed", "admin", None),
    ]


def test_manual_stop_has_no_guarantee_and_is_final(api):
    api.create_experiment(arms="abc", policy="uniform")
    assert_problem(api.patch("/experiments/e", json={"serve": "c"}), 409)
    result = api.post_action("stop", winner="b")["result"]
    assert (result["reason"], result["winner"], result["guarantee"]) == ("manual", "b", "none")
    assert choose_arm_and_reason(api) == ("b", "winner")
    assert_problem(api.post("/experiments/e/resume"), 409)
    assert_problem(api.post("/experiments/e/stop", json={"winner": "c"}), 409)
    assert api.request_json("PATCH", "/experiments/e", {"serve": "c"})["result"] == result
    assert choose_arm_and_reason(api) == ("c", "fallback")


def test_archived_experiment_is_unlisted_and_still_serves_an_arm(api):
    api.create_experiment()
    assert api.post_action("archive")["result"]["winner"] is None
    assert api.request_json("GET", "/experiments")["experiments"] == []
    (summary,) = api.request_json("GET", "/experiments?archived=true")["experiments"]
    assert summary["status"] == "archived"
    assert api.choose_arm()["arm"] == "a"


def test_deletion_frees_key_and_purges_rows(server):
    api = server.api
    api.create_experiment(policy="uniform")
    api.create_experiment("kept")
    kept_choice, deleted_choices = api.choose_arm("u", "kept"), api.choose_arms(2_500)
    api.send_rewards(deleted_choices, 1)
    assert api.delete("/experiments/e?reason=a mistake").status_code == 204
    api.create_experiment(arms="xy")
    assert api.choose_arm()["arm"] in "xy"
    assert_problem(api.post_reward(deleted_choices[0], 1), 404)
    api.delete("/experiments/e")
    assert_problem(api.post("/choose", json={"experiment": "e"}), 404)
    server.run_coroutine(server.service.runtime.purge_deleted_experiments())
    with server.database.begin_read() as (connection, _):
        row_counts = [
            connection.scalar(select(func.count()).select_from(table))
            for table in (decisions, plans, events)
        ]
    assert row_counts == [1, 1, 0]
    assert api.send_reward(kept_choice, 1) == "recorded"
    assert api.request_json("GET", "/audit")["entries"][0]["reason"] == "a mistake"


def test_description_and_payloads_are_editable_and_policy_is_not(api):
    original_config = api.create_experiment()["config"]
    api.request_json("PATCH", "/experiments/e", {"description": "new", "payloads": {"b": [1]}})
    assert api.choose_arm(force="b")["payload"] == [1]
    assert api.create_experiment()["config"]["description"] == "new"
    assert "policy" in assert_problem(api.patch("/experiments/e", json={"policy": "uniform"}), 422)
    assert api.get_status()["config"]["policy"] == original_config["policy"]


def test_clone_copies_config_and_no_data(api):
    api.create_experiment(arms="abc", policy={"type": "uniform", "weights": [1, 2, 3]})
    api.choose_arm()
    api.set_arm_state("a", "retired")
    clone = api.post_action("clone", key="f", stopping={"tolerance": 0.01})
    assert clone["totals"]["decisions"] == 0
    assert clone["config"]["policy"]["weights"] == [2, 3]
    assert (clone["config"]["control"], clone["config"]["stopping"]["tolerance"]) == ("b", 0.01)
    assert_problem(api.post("/experiments/e/clone", json={"key": "g", "polciy": "uniform"}), 422)
