"""Eligible arms, forced and excluded units, and assignment lookups."""

import pytest

from tests.support.client import assert_problem, assert_state_matches_log, assert_totals
from tests.support.markers import sqlite_only


def test_only_eligible_arms_are_drawn_with_renormalized_probabilities(server):
    api = server.api
    api.create_experiment(arms="abc", policy={"type": "uniform", "weights": [6, 1, 3]})
    single_arm_choice = api.choose_arm("u", eligible=["c"])
    assert (single_arm_choice["arm"], single_arm_choice["probability"]) == ("c", 1)
    choices = api.choose_arms(200, eligible=["b", "c"])
    probabilities = {(choice["arm"], choice["probability"]) for choice in choices}
    assert probabilities == {("b", 0.25), ("c", 0.75)}
    assert api.choose_arm("u", eligible=["b"])["reason"] == "fallback"
    api.send_rewards([single_arm_choice, *choices], 0)
    assert "sample_ratio" not in api.get_warnings()
    assert_state_matches_log(server.url)

    response = api.post("/choose", json={"experiment": "e", "eligible": ["z"]})
    assert "'z'" in assert_problem(response, 422)
    api.set_arm_state("c", "paused")
    assert_problem(api.post("/choose", json={"experiment": "e", "eligible": ["c"]}), 409)
    api.post_action("stop", winner="a")
    assert api.choose_arm(eligible=["b"])["arm"] == "b"


@sqlite_only
def test_eligibility_in_high_rate_segment_does_not_bias_lift(api, rng):
    api.create_experiment(arms="abc", policy="uniform")
    for _ in range(20):
        for eligible_arms, rate in ((["a", "b", "c"], 0.8), (["a", "b"], 0.1)):
            choices = api.choose_arms(100, eligible=eligible_arms)
            api.send_reward_values(choices, [int(rng.random() < rate) for _ in choices])
    status = api.get_status()
    arm_a, _, arm_c = status["arms"]
    assert arm_c["mean"] > 2 * arm_a["mean"]
    assert arm_c["lift"]["low"] < 0 < arm_c["lift"]["high"]
    assert status["result"] is None


@pytest.mark.parametrize(
    ("fields", "expected_arm", "expected_reason"),
    [({"force": "b"}, "b", "forced"), ({"exclude": True}, "a", "excluded")],
)
def test_forced_and_excluded_units_do_not_change_statistics(
    api, fields, expected_arm, expected_reason
):
    initial_arms = api.create_experiment()["arms"]
    choice = api.choose_arm("u", **fields)
    assert (choice["arm"], choice["reason"]) == (expected_arm, expected_reason)
    assert api.send_reward(choice, 1) == "ignored"
    receipt = api.request_json("POST", "/reward", {"experiment": "e", "unit": "u", "value": 1})
    assert receipt["outcome"] == "ignored"
    assert api.get_status()["arms"] == initial_arms


def test_assignment_lookup_does_not_enrol_unit(api):
    api.create_experiment()
    for enrolled_count, unit in enumerate(["a/b", "DOM\\x", "größe", "a&b=c +"]):
        response = api.get("/experiments/e/assignment", params={"unit": unit})
        assert_problem(response, 404, "unknown_unit")
        assert_totals(api, decisions=enrolled_count)
        choice = api.choose_arm(unit)
        assignment = api.request_json("GET", "/experiments/e/assignment", params={"unit": unit})
        assert assignment["decision_id"] == choice["decision_id"]
        assert assignment["outcome"] == "pending"
