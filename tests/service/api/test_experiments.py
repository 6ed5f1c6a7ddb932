"""Creating, listing and reading experiments."""

import pytest

from tests.support.client import assert_problem
from tests.support.markers import sqlite_only

SPECIAL_NAMES = ["a/b", "DOM\\x", "größe", "=1+1", "<b>", 'say "hi"', "{a,b}", "NULL", " ", "👩‍👧"]


def test_minimal_definition_returns_resolved_defaults(api):
    response = api.post("/experiments", json={"key": "e", "arms": ["a", "b"]})
    assert response.status_code == 201
    status = response.json()
    assert status == api.get_status()
    assert (status["status"], status["result"], status["warnings"]) == ("running", None, [])
    assert set(status["totals"].values()) == {0}
    config = status["config"]
    assert (config["control"], config["policy"]["type"]) == ("a", "thompson")
    assert config["stopping"] is None
    assert config["reward"]["window_seconds"] == 86400
    assert config["reward"]["grace_seconds"] == 8640
    for arm in status["arms"]:
        assert (arm["mean"], arm["lift"]) == (None, None)
        assert arm["allocation"] == arm["probability_best"] == pytest.approx(0.5)


def test_creation_is_idempotent_and_different_definition_returns_409(api):
    body = {"key": "e", "arms": ["a", "b"]}
    assert api.post("/experiments", json=body).status_code == 201
    api.choose_arm()
    explicit_body = {"policy": "thompson", "arms": [{"name": "a"}, "b"], "key": "e"}
    for equivalent_body in (body, explicit_body, api.get_status()["config"]):
        assert api.post("/experiments", json=equivalent_body).status_code == 200
    for overrides in ({"arms": ["b", "a"]}, {"seed": 0}, {"policy": "kl_ucb"}):
        assert_problem(api.post("/experiments", json=body | overrides), 409, "experiment_exists")
    assert api.get_totals()["decisions"] == 1


def test_list_is_paginated_in_key_order(api):
    keys = ["B", "a", "a-1", "a.1", "c"]
    for key in reversed(keys):
        api.create_experiment(key)
    pages = [api.request_json("GET", "/experiments?limit=2")]
    while cursor := pages[-1]["next"]:
        pages.append(api.request_json("GET", f"/experiments?limit=2&after={cursor}"))
    assert [experiment["key"] for page in pages for experiment in page["experiments"]] == keys
    assert len(pages) == 3


def test_unknown_experiment_returns_404(api):
    assert_problem(api.get("/experiments/nope"), 404, "unknown_experiment")
    assert_problem(api.post("/choose", json={"experiment": "nope"}), 404, "unknown_experiment")


def test_names_units_and_payloads_round_trip_through_storage(server):
    payload = {"big": 10**30, "text": "nul\0 and ü", "nested": [1.5, None, {"x": True}]}
    server.api.create_experiment(
        arms=[{"name": name, "payload": payload} for name in SPECIAL_NAMES]
    )
    choices = [server.api.choose_arm(unit) for unit in SPECIAL_NAMES]
    server.restart()
    assert [arm["name"] for arm in server.api.get_status()["arms"]] == SPECIAL_NAMES
    for unit, choice in zip(SPECIAL_NAMES, choices, strict=True):
        assert (choice["reason"], choice["payload"]) == ("assigned", payload)
        assert server.api.choose_arm(unit) == choice | {"reason": "repeat"}


@sqlite_only
def test_seed_makes_draws_reproducible_and_is_not_returned(api):
    def draw_arms(key, seed):
        assert "seed" not in api.create_experiment(key, policy="uniform", seed=seed)["config"]
        return [choice["arm"] for choice in api.choose_arms(64, key)]

    assert draw_arms("zero", 0) == draw_arms("zero-again", 0) != draw_arms("one", 1)
    assert draw_arms("none", None) != draw_arms("none-again", None)


@pytest.mark.parametrize(("arm_count", "policy"), [(1000, "thompson"), (100, "track_and_stop")])
def test_experiment_supports_large_arm_count(api, arm_count, policy):
    api.create_experiment(arms=map(str, range(arm_count)), policy=policy)
    api.send_rewards(api.choose_arms(200), 1)
    status = api.get_status()
    assert len(status["arms"]) == arm_count
    assert sum(arm["allocation"] for arm in status["arms"]) == pytest.approx(1)
    assert status["totals"]["rewards"] == 200
