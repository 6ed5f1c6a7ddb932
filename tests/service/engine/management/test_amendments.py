"""Adding, pausing and retiring arms."""

import pytest

from tests.support.client import (
    assert_problem,
    assert_state_matches_log,
    make_bernoulli_sampler,
)
from tests.support.markers import sqlite_only


@sqlite_only
def test_default_min_share_does_not_limit_arm_count(api):
    api.create_experiment(stopping={})
    for arm in "cdefghij":
        status = api.post_action("arms", name=arm)
    assert status["config"]["policy"]["min_share"] == 0.25 / 9


@pytest.mark.parametrize(
    ("policy", "initial_arms"), [("thompson", "ab"), ("track_and_stop", "abc"), ("kl_ucb", "ab")]
)
def test_added_arm_is_explored_and_existing_arms_keep_statistics(server, rng, policy, initial_arms):
    api, sample_outcome = server.api, make_bernoulli_sampler(rng, a=0.3, b=0.3, c=0.3, new=0.8)
    api.create_experiment(arms=initial_arms, policy=policy, stopping={})
    api.run_until_stopped(sample_outcome, max_decisions=100)
    pending_choices, reward_sums = api.choose_arms(10), api.get_arm_values("reward_sum")
    api.post_action("arms", name="new")
    assert api.get_arm_values("reward_sum") == [*reward_sums, 0]
    api.send_rewards(pending_choices, sample_outcome)
    server.restart()
    status = server.api.run_until_stopped(sample_outcome, max_decisions=1_500)
    if policy == "thompson":
        assert max(status["arms"], key=lambda arm: arm["decisions"])["name"] == "new"
    else:
        assert status["result"]["winner"] == "new"
    assert_state_matches_log(server.url)


@pytest.mark.parametrize("arm_state", ["paused", "retired"])
def test_inactive_arm_is_not_served_and_still_accepts_rewards(api, arm_state):
    api.create_experiment(arms="abc", policy="uniform")
    earlier_choice = api.choose_arm("u", eligible=["b"])
    api.set_arm_state("b", arm_state)
    repeated_choice = api.choose_arm("u")
    assert (repeated_choice["arm"], repeated_choice["reason"]) == ("a", "fallback")
    assert {choice["arm"] for choice in api.choose_arms(60)} == {"a", "c"}
    assert api.send_reward(earlier_choice, 1) == "recorded"
    assert api.get_arm_values("reward_sum") == [0, 1, 0]
    response = api.patch("/experiments/e/arms", json={"name": "b", "state": "active"})
    assert response.status_code == (200 if arm_state == "paused" else 409)


def test_elimination_is_reverted_when_eliminating_arm_is_retired(server, rng):
    api = server.api
    api.create_experiment(arms="abc", policy="uniform")
    for _ in range(4):
        choices = api.choose_arms(15, eligible=["a", "b"])
        api.send_rewards(choices, make_bernoulli_sampler(rng, a=0, b=1))
    assert api.get_arm_values("state") == ["eliminated", "active", "active"]
    api.set_arm_state("b", "retired")
    assert api.get_arm_values("state") == ["active", "retired", "active"]
    status = api.run_until_stopped(make_bernoulli_sampler(rng, a=0.6, c=0.1))
    assert "retired" in status["result"]["statement"]
    assert_state_matches_log(server.url)


@sqlite_only
def test_only_unretired_arm_is_not_declared_winner(api):
    api.create_experiment(policy="uniform")
    api.set_arm_state("a", "retired")
    assert_problem(api.patch("/experiments/e/arms", json={"name": "b", "state": "paused"}), 409)
    status = api.run_until_stopped(1, max_decisions=100)
    assert (status["status"], status["fallback"]) == ("running", "b")


@sqlite_only
def test_paused_arm_blocks_verdict_until_retired(api, rng):
    api.create_experiment(arms="abc", policy="uniform")
    api.set_arm_state("c", "paused")
    status = api.run_until_stopped(make_bernoulli_sampler(rng, a=0.1, b=0.9), max_decisions=300)
    assert status["status"] == "running"
    assert "paused_arm" in api.get_warnings()
    assert api.set_arm_state("c", "retired")["result"]["winner"] == "b"


@sqlite_only
def test_paused_winner_is_served_after_reactivation(api, rng):
    api.create_experiment(policy="uniform")
    choices = api.choose_arms(100)
    api.set_arm_state("b", "paused")
    api.send_rewards(choices, make_bernoulli_sampler(rng, a=0, b=1))
    assert (api.get_status()["result"]["winner"], api.choose_arm()["arm"]) == ("b", "a")
    api.set_arm_state("b", "active")
    assert api.choose_arm()["arm"] == "b"


@sqlite_only
def test_pausing_arm_does_not_revert_its_elimination(api, rng):
    api.create_experiment(arms="abc", policy="uniform")
    api.run_until_stopped(make_bernoulli_sampler(rng, a=0, b=1, c=1), max_decisions=200)
    api.set_arm_state("a", "paused")
    assert api.set_arm_state("a", "active")["arms"][0]["state"] == "eliminated"
