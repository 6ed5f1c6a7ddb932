"""/choose, /reward and their batch routes."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import (
    ApiClient,
    assert_problem,
    assert_state_matches_log,
    make_bernoulli_sampler,
)
from tests.support.markers import sqlite_only

POLICIES = [
    "thompson",
    "kl_ucb",
    "uniform",
    "track_and_stop",
    {"type": "track_and_stop", "tracking": "direct"},
]


def map_concurrently(function, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def get_reward_sum(api):
    return sum(arm["reward_sum"] for arm in api.get_status()["arms"])


def summarize_results(results, field):
    """Return `field` of each successful batch result, and the status code of each failed one."""
    return [result["error"]["status"] if "error" in result else result[field] for result in results]


def test_unit_keeps_its_decision_as_integer_or_string(api):
    api.create_experiment()
    choice = api.choose_arm(42)
    assert (choice["reason"], choice["status"]) == ("assigned", "running")
    assert choice["probability"] == pytest.approx(0.5)
    api.send_rewards(api.choose_arms(100), 1)
    assert api.choose_arm("42") == choice | {"reason": "repeat"}
    assert api.get_totals()["decisions"] == 101


def test_concurrent_choices_for_one_unit_create_one_decision(api):
    api.create_experiment()
    choices = map_concurrently(api.choose_arm, ["u"] * 20)
    assert len({(choice["decision_id"], choice["arm"]) for choice in choices}) == 1
    assert Counter(choice["reason"] for choice in choices) == {"assigned": 1, "repeat": 19}
    assert api.get_totals()["decisions"] == 1


def test_reward_is_idempotent_across_decision_id_and_unit(api):
    api.create_experiment()
    body_by_id = {"decision_id": api.choose_arm("u")["decision_id"], "value": True}
    body_by_unit = {"experiment": "e", "unit": "u", "value": 1}
    receipts = map_concurrently(
        lambda body: api.request_json("POST", "/reward", body), [body_by_id, body_by_unit] * 10
    )
    assert Counter(receipt["outcome"] for receipt in receipts) == {"recorded": 1, "duplicate": 19}
    assert_problem(api.post("/reward", json=body_by_id | {"value": 0}), 409, "reward_conflict")
    assert get_reward_sum(api) == 1


def test_rewards_from_64_concurrent_clients_are_all_recorded(server):
    api = server.api
    api.create_experiment()
    choices = api.choose_arms(256)

    def send_group(group):
        # A shared httpx pool can close a connection that another thread has just acquired.
        with ApiClient(server.address) as client:
            return [client.send_reward(choice, 1) for choice in group]

    outcomes = map_concurrently(send_group, [choices[start::64] for start in range(64)])
    assert outcomes == [["recorded"] * 4] * 64
    totals = api.get_totals()
    assert (totals["rewards"], totals["settled"], totals["pending"]) == (256, 256, 0)
    assert_state_matches_log(server.url)


def test_malformed_or_modified_decision_id_returns_404(api):
    api.create_experiment()
    valid_id = api.choose_arm()["decision_id"]
    malformed_ids = ["", "1", "é" * 48, "_" * 48, "f" * 48, valid_id + "A", valid_id + "\n"]
    modified_ids = [
        valid_id[:index] + ("B" if character == "A" else "A") + valid_id[index + 1 :]
        for index, character in enumerate(valid_id)
    ]
    for decision_id in malformed_ids + modified_ids:
        response = api.post("/reward", json={"decision_id": decision_id, "value": 1})
        assert_problem(response, 404, "unknown_decision")
    assert api.get_totals()["rewards"] == 0


def test_reward_for_unknown_unit_or_before_enrolment_is_unmatched(server):
    api = server.api
    api.create_experiment()
    api.choose_arm("u")
    for fields, expected_term in (
        ({"unit": "unknown"}, "enrolled"),
        ({"unit": "u", "occurred_at": server.format_time(-3600)}, "offset"),
    ):
        receipt = api.request_json("POST", "/reward", {"experiment": "e", "value": 1} | fields)
        assert expected_term in receipt.pop("detail")
        assert receipt == {"outcome": "ignored", "status": "running"}
    totals = api.get_totals()
    assert (totals["unmatched"], totals["rewards"]) == (2, 0)


def test_batch_preserves_order_and_isolates_invalid_items(api):
    api.create_experiment("e")
    api.create_experiment("f", arms=["x", "y"])
    item = {"experiment": "e", "unit": "u"}
    items = [item, {"experiment": "nope"}, 7, item | {"experiment": "f"}, item | {"unti": 1}, item]
    results = api.request_json("POST", "/choose/batch", {"requests": items})["results"]
    assert summarize_results(results, "reason") == ["assigned", 404, 422, "assigned", 422, "repeat"]
    assert results[3]["arm"] in "xy"

    values = ["2", "NaN", "1", "1", "0"]
    items_json = ",".join(
        f'{{"experiment": "e", "unit": "u", "value": {value}}}' for value in values
    )
    results = api.post("/reward/batch", content=f'{{"requests": [{items_json}]}}').json()["results"]
    assert summarize_results(results, "outcome") == [422, 422, "recorded", "duplicate", 409]
    assert api.request_json("POST", "/choose/batch", {"requests": []}) == {"results": []}


@pytest.mark.parametrize("policy", POLICIES, ids=str)
@sqlite_only
def test_choices_before_first_reward_are_balanced_across_arms(api, policy):
    """With uniform draws, a count falls outside 70 to 130 for about 1 seed in 2,000."""
    api.create_experiment(arms="abc", policy=policy)
    counts = Counter(choice["arm"] for choice in api.choose_arms(300))
    assert all(70 <= counts[arm] <= 130 for arm in "abc"), counts


@pytest.mark.parametrize("policy", ["thompson", "kl_ucb"])
@sqlite_only
def test_allocation_shifts_to_the_better_arm(server, rng, policy):
    server.api.create_experiment(policy=policy)
    sample_reward = make_bernoulli_sampler(rng, a=0.2, b=0.5)
    status = server.api.run_until_stopped(sample_reward, batch_size=25, max_decisions=1000)
    assert status["arms"][1]["decisions"] > 800
    assert status["status"] == "running"
    assert_state_matches_log(server.url)


@sqlite_only
def test_deterministic_policy_omits_lift_with_a_warning(api):
    api.create_experiment(policy="kl_ucb")
    api.send_rewards(api.choose_arms(20), 1)
    assert [arm["lift"] for arm in api.get_status()["arms"]] == [None, None]
    assert "deterministic" in api.get_warnings()["no_lift"]


@sqlite_only
def test_out_of_range_bounded_reward_is_rejected_unless_clip_is_set(api):
    reward = {"type": "bounded", "low": 0, "high": 50}
    api.create_experiment("strict", reward=reward | {"clip": False})
    body = {"decision_id": api.choose_arm(key="strict")["decision_id"], "value": 80}
    assert "clip" in assert_problem(api.post("/reward", json=body), 422)
    api.create_experiment(reward=reward)
    assert api.send_reward(api.choose_arm(), 80) == "recorded"
    assert get_reward_sum(api) == 50


def test_clipped_reward_is_flagged_and_keeps_its_reported_value(api):
    api.create_experiment(reward={"type": "bounded", "low": 0, "high": 200, "clip": True})
    body = {"decision_id": api.choose_arm("u")["decision_id"], "value": 500}
    assert "clip" in api.request_json("POST", "/reward", body)["detail"]
    assert api.send_reward(body, 500) == "duplicate"
    assert_problem(api.post("/reward", json=body | {"value": 600}), 409, "reward_conflict")
    row = api.get("/experiments/e/export?format=jsonl").json()
    assert (row["value"], row["reported"]) == (200, 500)

    refund = {"unit": "u", "value": -80, "reason": "a refund"}
    response = api.post("/experiments/e/corrections", json=refund)
    assert "value" in assert_problem(response, 422, "invalid_request")
