"""Allocation under base rate shifts, eligible sets, delayed conversions and a half-life."""

import pytest

from tests.support.client import assert_problem, assert_state_matches_log, make_bernoulli_sampler
from tests.support.markers import sqlite_only


@sqlite_only
def test_probability_best_adjusts_for_base_rate_shift(api, rng):
    api.create_experiment(policy="uniform", stopping=None)
    for oversampled_arm, rates in (("b", {"a": 0.05, "b": 0.15}), ("a", {"a": 0.5, "b": 0.6})):
        for _ in range(12):
            choices = api.choose_arms(50) + api.choose_arms(100, eligible=[oversampled_arm])
            api.send_rewards(choices, make_bernoulli_sampler(rng, **rates))
    arm_a, arm_b = api.get_status()["arms"]
    assert arm_a["mean"] > arm_b["mean"] + 0.1
    assert arm_b["probability_best"] > 0.95


@sqlite_only
def test_recent_pending_decisions_do_not_reduce_allocation(server, rng):
    api = server.api
    api.create_experiment(policy={"type": "thompson", "baseline": "fixed"})
    old_choices = api.choose_arms(977)
    server.advance_clock(3_000)
    sample_outcome = make_bernoulli_sampler(rng, a=0.4, b=0.2)
    api.send_rewards([choice for choice in old_choices if sample_outcome(choice["arm"])], 1)
    server.advance_clock(3_000)
    api.choose_arms(3_000)
    arm_a, arm_b = api.get_status()["arms"]
    assert arm_a["mean"] < arm_b["mean"]
    assert arm_a["allocation"] > 0.95


@sqlite_only
@pytest.mark.usefixtures("coarse_plans")
def test_half_life_tracks_change_of_best_arm(server, rng):
    api = server.api
    api.create_experiment(policy={"type": "thompson", "half_life": 100})
    api.run_until_stopped(make_bernoulli_sampler(rng, a=0.5, b=0.05), max_decisions=1_500)
    status = api.run_until_stopped(make_bernoulli_sampler(rng, a=0.5, b=0.95), max_decisions=1_500)
    assert status["arms"][1]["allocation"] > 0.8
    assert_state_matches_log(server.url)


def test_half_life_with_stopping_rule_is_rejected(shared_api):
    body = {"key": "decay", "arms": ["a", "b"], "policy": {"type": "uniform", "half_life": 100}}
    assert "half_life" in assert_problem(shared_api.post("/experiments", json=body), 422)


def test_zero_variance_rewards_identify_best_arm(shared_api):
    shared_api.create_experiment("constant", reward="gaussian")
    status = shared_api.run_until_stopped({"a": 0.1, "b": 0.3}.get, "constant", max_decisions=600)
    assert status["arms"][1]["probability_best"] > 0.99


@sqlite_only
@pytest.mark.parametrize("reports_zeros", [True, False])
def test_constant_reporting_delay_does_not_discount_outcomes(server, rng, reports_zeros):
    api = server.api
    api.create_experiment()
    choices, sample_outcome = api.choose_arms(600), make_bernoulli_sampler(rng, a=0.7, b=0.5)
    server.advance_clock(600)
    if reports_zeros:
        api.send_rewards(choices, sample_outcome)
    else:
        api.send_rewards([choice for choice in choices if sample_outcome(choice["arm"])], 1)
    assert api.get_status()["arms"][0]["probability_best"] > 0.99


@pytest.mark.parametrize("policy", ["thompson", "kl_ucb"])
@pytest.mark.parametrize("desktop_arms", [["a"], ["a", "c"]])
@pytest.mark.usefixtures("coarse_plans")
def test_arms_are_compared_within_eligible_sets(shared_api, rng, policy, desktop_arms):
    """Arm b is eligible only on phones, where a is best. Fails by chance for about 1% of seeds."""
    api, key = shared_api, f"{policy}-{len(desktop_arms)}"
    api.create_experiment(key, arms="abc", policy=policy)
    sample_phone_outcome = make_bernoulli_sampler(rng, a=0.6, b=0.45)
    sample_desktop_outcome = make_bernoulli_sampler(rng, a=0.05, c=0.05)
    phone_arms = []
    for _ in range(40):
        phone_choices = api.choose_arms(30, key, eligible=["a", "b"])
        api.send_rewards(phone_choices, sample_phone_outcome)
        api.send_rewards(api.choose_arms(90, key, eligible=desktop_arms), sample_desktop_outcome)
        phone_arms += [choice["arm"] for choice in phone_choices]
    assert phone_arms[-400:].count("a") > 280
    arm_a, arm_b, _ = api.get_status(key)["arms"]
    assert arm_a["probability_best"] > arm_b["probability_best"]
    assert api.get_log_mismatches(key) == []
