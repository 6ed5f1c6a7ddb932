"""Contextual policies and context validation, through the API."""

import json

import pytest

from tests.support.client import assert_problem, assert_state_matches_log

FEATURES = {"income": "number", "device": ["phone", "desktop"]}


@pytest.mark.parametrize(
    ("policy", "dialect"),
    [("linear_thompson", "sqlite"), ("linear_bayes_ucb", "postgresql")],
)
def test_linear_policy_learns_best_arm_per_context_at_large_feature_scale(server, rng, policy):
    def sample_context():
        income = 1e9 + rng.gauss(0, 1e4)
        return {"income": income, "device": rng.choice([*FEATURES["device"], None])}

    def sample_outcome(choice, context):
        standardized_income = (context.get("income", 1e9) - 1e9) / 1e4
        return rng.gauss(500 + (choice["arm"] == "b") * standardized_income, 1)

    server.api.create_experiment(policy=policy, features=FEATURES, reward="gaussian")
    for _ in range(20):
        contexts = [sample_context() for _ in range(40)]
        contexts[0] = {}
        choices = server.api.choose_arms_with_contexts(contexts)
        server.api.send_reward_values(choices, map(sample_outcome, choices, contexts))
    server.restart()

    api = server.api
    high_income_choice = api.choose_arm(context={"income": 1e9 + 2e4, "device": "phone"})
    low_income_choice = api.choose_arm(context={"income": 1e9 - 2e4, "device": "phone"})
    assert (high_income_choice["arm"], low_income_choice["arm"]) == ("b", "a")
    coefficients = api.get_arm_values("coefficients")
    assert [arm["income"] for arm in coefficients] == pytest.approx([0, 1e-4], abs=3e-5)
    assert coefficients[0]["intercept"] == pytest.approx(500, abs=0.4)
    last_row = api.export_rows()[-1]
    assert json.loads(last_row["context"]) == {"income": 1e9 - 2e4, "device": "phone"}
    assert last_row["probabilities"]["a"] == low_income_choice["probability"]
    assert_state_matches_log(server.url)


@pytest.mark.parametrize(
    ("context", "expected_name"),
    [
        pytest.param({"incme": 1}, "'income'", id="misspelled_feature"),
        pytest.param({"device": "Phone"}, "'phone'", id="misspelled_category"),
        pytest.param({"device": [1]}, "device", id="list_as_category"),
        pytest.param({"income": "1"}, "income", id="string_as_number"),
        pytest.param({"income": 10**400}, "income", id="number_out_of_range"),
    ],
)
def test_invalid_context_is_rejected(shared_api, context, expected_name):
    shared_api.create_experiment(features=FEATURES)
    response = shared_api.post("/choose", json={"experiment": "e", "context": context})
    assert expected_name in assert_problem(response, 422)
    assert shared_api.get_totals()["decisions"] == 0
