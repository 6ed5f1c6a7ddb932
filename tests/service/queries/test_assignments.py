"""A unit's assignments and flags, across experiments and aliases."""

from tests.support.client import ApiClient, assert_problem
from tests.support.guardrails import run_guardrail_breach
from tests.support.trial import TrialDriver


def list_assignments(api, unit):
    return api.request_json("GET", "/assignments", params={"unit": unit})["assignments"]


def evaluate_flags(api, unit):
    body = {"context": {"targetingKey": unit}}
    flags = api.request_json("POST", "/ofrep/v1/evaluate/flags", body)["flags"]
    return {flag["key"]: flag for flag in flags}


def test_reads_follow_aliases_and_give_the_earliest_decision(api):
    api.create_experiment("f")
    api.create_experiment(metrics={"clicks": {}})
    TrialDriver(api, "t").enrol_participants(2)
    earliest_choice = api.choose_arm("visitor", eligible=["b"])
    api.choose_arm("p1", eligible=["a"])
    other_choice = api.choose_arm("p1", "f")
    api.send_reward(earliest_choice, 1, metric="clicks")
    api.request_json("POST", "/aliases", {"unit": "p1", "alias": "visitor"})
    assert api.get_totals()["alias_conflicts"] == 1

    expected_ids = {"e": earliest_choice["decision_id"], "f": other_choice["decision_id"]}
    for unit in ("p1", "visitor"):
        first, second = list_assignments(api, unit)
        assert first.pop("metrics") == {"clicks": {"outcome": "reported", "value": 1}}
        assert first.keys() == second.keys()
        assert {row["experiment"]: row["decision_id"] for row in (first, second)} == expected_ids
        flags = evaluate_flags(api, unit)
        assert {key: flag["metadata"]["decision_id"] for key, flag in flags.items()} == expected_ids
        assignment = api.request_json("GET", f"/experiments/e/assignment?unit={unit}")
        assert assignment["decision_id"] == expected_ids["e"]
        assert assignment["metrics"].keys() == {"clicks"}

    api_key = api.request_json(
        "POST", "/keys", {"name": "f", "role": "serve", "experiments": ["f"]}
    )
    with ApiClient(api.base_url, api_key["key"]) as client:
        assert [row["experiment"] for row in list_assignments(client, "visitor")] == ["f"]
    assert list_assignments(api, "absent") == []
    assert_problem(api.get("/assignments"), 422)


def test_bulk_evaluation_replaces_blocked_arm_with_the_control(shared_api):
    arms = [choice["arm"] for choice in run_guardrail_breach(shared_api)]
    flags = [evaluate_flags(shared_api, str(arms.index(arm)))["e"] for arm in "bc"]
    assert [(flag["variant"], flag["reason"]) for flag in flags] == [
        ("b", "SPLIT"),
        ("a", "DEFAULT"),
    ]
    assert evaluate_flags(shared_api, "absent") == {}
