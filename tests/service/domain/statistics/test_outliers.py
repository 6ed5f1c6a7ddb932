"""Allocation is robust to outliers in rewards and in feature values."""

import pytest

from tests.support.client import assert_state_matches_log
from tests.support.markers import sqlite_only


@sqlite_only
@pytest.mark.parametrize("outlier_position", [0, 300])
@pytest.mark.parametrize(
    ("reward", "outlier"),
    [("gaussian", 1e6), ({"type": "gaussian", "sigma": 1}, 2**64 - 1), ("exponential", 1e9)],
)
def test_single_outlier_reward_does_not_change_allocation(
    server, rng, outlier_position, reward, outlier
):
    """Fails by chance for about 1% of seeds."""
    api = server.api
    api.create_experiment(reward=reward)

    def sample_outcome(arm):
        return abs(rng.gauss(5 + 2 * (arm == "b"), 1))

    choice = next(choice for choice in api.choose_arms(20) if choice["arm"] == "a")
    api.run_until_stopped(sample_outcome, max_decisions=outlier_position)
    api.send_reward(choice, outlier)
    arm_a, arm_b = api.run_until_stopped(sample_outcome, max_decisions=500)["arms"]
    assert arm_b["allocation"] > 0.9
    assert arm_a["mean"] > outlier / 1_000
    assert f"{outlier:g}" in api.get_warnings()["outlier_reward"]
    assert_state_matches_log(server.url)


def test_recurring_large_rewards_are_not_clipped(shared_api, rng):
    """Fails by chance for about 1% of seeds."""
    policy = {"type": "thompson", "burn_in": 2_000}
    shared_api.create_experiment("recurring", policy=policy, reward="gaussian")

    def sample_outcome(arm):
        if arm == "b" and rng.random() < 0.05:
            return 5_000
        return rng.gauss(200 - 25 * (arm == "b"), 20)

    status = shared_api.run_until_stopped(
        sample_outcome, "recurring", batch_size=500, max_decisions=5_000
    )
    assert status["arms"][1]["allocation"] > 0.9


def run_age_traffic(api, key, ages):
    """Send one unit per age and return the fraction that got its best arm: a above 45, else b."""
    choices = api.choose_arms_with_contexts([{"age": age} for age in ages], key)
    is_best_arm = [
        (choice["arm"] == "a") == ((age or 0) > 45)
        for choice, age in zip(choices, ages, strict=True)
    ]
    api.send_reward_values(choices, is_best_arm)
    return sum(is_best_arm) / len(ages)


@pytest.mark.parametrize(
    ("null_count", "outlier_position"), [(0, 0), (0, 3), (0, 12), (200, 0), (200, 7)]
)
def test_outlier_among_first_feature_values_does_not_flatten_slope(
    shared_api, rng, null_count, outlier_position
):
    api, key = shared_api, f"age-{null_count}-{outlier_position}"
    api.create_experiment(key, features={"age": "number"})
    if null_count:
        run_age_traffic(api, key, [None] * null_count)
    first_ages = [rng.randint(20, 70) for _ in range(20)]
    first_ages.insert(outlier_position, 1.7e9)
    run_age_traffic(api, key, first_ages)
    for _ in range(8):
        best_arm_fraction = run_age_traffic(api, key, [rng.randint(20, 70) for _ in range(100)])
    assert best_arm_fraction > 0.8
    assert api.get_log_mismatches(key) == []


@sqlite_only
def test_outlier_in_later_batch_does_not_disable_feature(server, rng):
    server.api.create_experiment(features={"age": "number"})
    for batch_index in range(20):
        ages = [1e6 if batch_index == 1 else 18, *(rng.uniform(18, 70) for _ in range(39))]
        choices = server.api.choose_arms_with_contexts([{"age": age} for age in ages])
        is_best_arm = [
            (choice["arm"] == "a") == (age < 44) for choice, age in zip(choices, ages, strict=True)
        ]
        server.api.send_reward_values(choices, is_best_arm)
    assert sum(is_best_arm) > 32
    assert_state_matches_log(server.url)
