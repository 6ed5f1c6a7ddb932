"""The status document, through the API. Each seeded test fails by chance for under 1% of seeds."""

import pytest

from service.dashboard.formatting import find_leading_arm, format_headline
from service.schemas.responses import StatusDocument
from tests.support.client import make_bernoulli_sampler
from tests.support.markers import sqlite_only
from tests.support.trial import TrialDriver


def get_samples_left(api, key="e"):
    progress = api.get_status(key)["progress"]
    assert (progress["samples_left"] is None) == (progress["estimated_samples_left"] is None)
    return progress["samples_left"]


@pytest.mark.parametrize(
    ("goal", "tolerance", "rates", "expected_prefix"),
    [
        ("maximize", 0, {"a": 0.1, "b": 0.9}, "No arm has a higher mean reward within 1 day of"),
        ("minimize", 0, {"a": 0.1, "b": 0.9}, "No arm has a lower mean reward within 1 day of"),
        ("maximize", 0.3, {"a": 0.5, "b": 0.5}, "No arm beats {winner} by more than 0.3 on mean"),
    ],
)
def test_statement_claims_only_that_no_arm_is_better(
    shared_api, rng, goal, tolerance, rates, expected_prefix
):
    key, reward = f"{goal}-{tolerance}", {"goal": goal, "default": 0}
    shared_api.create_experiment(
        key, policy="uniform", reward=reward, stopping={"tolerance": tolerance}
    )
    result = shared_api.run_until_stopped(make_bernoulli_sampler(rng, **rates), key)["result"]
    assert result["statement"].startswith(expected_prefix.format(**result))


def test_samples_left_is_a_range_while_verdict_is_possible(api, rng):
    api.create_experiment(arms="abc", policy="uniform")
    sample_outcome = make_bernoulli_sampler(rng, a=0.3, b=0.3, c=0.3)
    api.send_rewards(api.choose_arms(6), sample_outcome)
    assert get_samples_left(api) is None
    status = api.run_until_stopped(sample_outcome, max_decisions=600)
    forecast = get_samples_left(api)
    assert 0 < forecast["low"] < status["progress"]["estimated_samples_left"] < forecast["high"]
    assert " to " in format_headline(StatusDocument.model_validate(status))

    api.set_arm_state("c", "paused")
    assert get_samples_left(api) is None
    api.set_arm_state("c", "active")
    api.post_action("pause")
    assert get_samples_left(api) == forecast


def test_samples_left_is_limited_by_max_samples(shared_api, rng):
    shared_api.create_experiment("limited", policy="uniform", stopping={"max_samples": 500})
    sample_outcome = make_bernoulli_sampler(rng, a=0.3, b=0.3)
    shared_api.run_until_stopped(sample_outcome, "limited", max_decisions=400)
    assert get_samples_left(shared_api, "limited")["high"] == 100


def test_samples_left_is_exact_for_fixed_sample_size(shared_api):
    shared_api.create_experiment("pulls", policy={"type": "explore_then_commit", "pulls": 50})
    shared_api.send_rewards(shared_api.choose_arms(20, "pulls"), 0)
    assert get_samples_left(shared_api, "pulls") == {"low": 80, "high": 80}
    TrialDriver(shared_api, "trial", design={"max_participants": 120})
    assert get_samples_left(shared_api, "trial") == {"low": 120, "high": 120}


def test_forecast_and_lift_are_null_when_each_request_has_one_eligible_arm(shared_api, rng):
    api, key = shared_api, "disjoint"
    api.create_experiment(key, policy="uniform")
    requests = [{"experiment": key, "eligible": [arm]} for arm in "ab" * 300]
    choices = api.post_batch("/choose/batch", requests)
    api.send_rewards(choices, make_bernoulli_sampler(rng, a=0.2, b=0.5))
    assert get_samples_left(api, key) is None
    assert api.get_arm_values("lift", key) == [None, None]
    raw_means = api.get_arm_values("mean", key)
    assert api.get_arm_values("adjusted_mean", key) == pytest.approx(raw_means, abs=0.02)


@sqlite_only
def test_lift_is_null_until_interval_is_informative(server, rng):
    api = server.api
    api.create_experiment(policy="uniform")
    api.create_experiment("unreported", policy="uniform", reward={"window_seconds": 10})
    api.choose_arms(500, "unreported")
    server.advance_clock(20)
    assert api.get_totals("unreported")["settled"] == 500
    assert api.get_arm_values("lift", "unreported") == [None, None]
    assert get_samples_left(api, "unreported") is None

    api.send_reward(api.choose_arm(), 1)
    assert api.get_arm_values("lift") == [None, None]
    status = api.run_until_stopped(make_bernoulli_sampler(rng, a=0.5, b=0.5), max_decisions=200)
    lift = status["arms"][1]["lift"]
    assert lift["high"] - lift["low"] < 1


@sqlite_only
def test_added_arm_without_conversions_is_not_the_leader(api, rng):
    api.create_experiment(policy="uniform", stopping=None)
    sample_outcome = make_bernoulli_sampler(rng, a=0.05, b=0.1)
    api.run_until_stopped(sample_outcome, batch_size=500, max_decisions=2_000)
    api.post_action("arms", name="c")
    added_arm = api.get_status()["arms"][2]
    assert added_arm["probability_best"] < 0.3
    assert added_arm["adjusted_mean"] is None
    api.send_rewards(api.choose_arms(8, eligible=["c"]), 0)
    assert find_leading_arm(StatusDocument.model_validate(api.get_status())).name == "b"


@sqlite_only
def test_probability_best_is_capped_until_first_window_closes(server, rng):
    api = server.api
    api.create_experiment(policy="uniform", stopping=None, reward={"window_seconds": 100})
    arm_a_choices = [choice for choice in api.choose_arms(1_000) if choice["arm"] == "a"]
    api.send_rewards([choice for choice in arm_a_choices if rng.random() < 0.2], 1)
    assert api.get_arm_values("probability_best") == pytest.approx([0.9, 0.1])
    server.advance_clock(200)
    assert api.get_arm_values("probability_best")[0] > 0.999


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_adjusted_means_differ_by_lift_estimate(shared_api, rng, goal):
    api, key = shared_api, f"adjusted-{goal}"
    reward = {"type": "bounded", "low": 1, "high": 5, "goal": goal}
    api.create_experiment(key, "abc", control="b", policy="uniform", reward=reward, stopping=None)
    for baseline, eligible_arms in ((4, ["a", "b"]), (2, ["a", "b", "c"])):
        choices = api.choose_arms(900, key, eligible=eligible_arms)
        values = [baseline + rng.random() / 2 + (choice["arm"] == "c") / 2 for choice in choices]
        api.send_reward_values(choices, values)
    arms = api.get_status(key)["arms"]
    arm_a, control, arm_c = arms
    assert arm_c["mean"] < control["mean"]
    assert arm_c["adjusted_mean"] > control["adjusted_mean"]
    for arm in (arm_a, arm_c):
        difference = arm["adjusted_mean"] - control["adjusted_mean"]
        assert difference == pytest.approx(arm["lift"]["estimate"])
    adjusted_sum = sum(arm["adjusted_mean"] * arm["decisions"] for arm in arms)
    assert adjusted_sum == pytest.approx(sum(arm["reward_sum"] for arm in arms))
