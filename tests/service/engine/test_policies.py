"""Every policy and reward family, through the API."""

import pytest

from tests.support.client import (
    make_bernoulli_sampler,
)
from tests.support.policy_helpers import FAMILIES, POLICIES


@pytest.mark.parametrize("policy_name", POLICIES)
def test_policy_finds_best_arm(shared_api, rng, policy_name):
    shared_api.create_experiment(policy_name, "abc", policy=POLICIES[policy_name])
    sample_outcome = make_bernoulli_sampler(rng, a=0.2, b=0.8, c=0.3)
    status = shared_api.run_until_stopped(
        sample_outcome, policy_name, batch_size=20, max_decisions=600
    )
    most_served_arm = max(status["arms"], key=lambda arm: arm["decisions"])
    assert (status["result"]["winner"] if status["result"] else most_served_arm["name"]) == "b"


@pytest.mark.parametrize("family_name", FAMILIES)
@pytest.mark.usefixtures("coarse_steps")
def test_reward_family_gives_correct_winner_and_lift_interval(shared_api, rng, family_name):
    reward, means = FAMILIES[family_name]
    sample_with_mean = {
        "bernoulli": lambda mean: int(rng.random() < mean),
        "bounded": lambda mean: mean + rng.uniform(-2, 2),
        "gaussian": lambda mean: rng.gauss(mean, 2),
        "poisson": lambda mean: rng.randint(0, int(2 * mean)),
        "exponential": lambda mean: rng.expovariate(1 / mean),
    }[reward["type"]]
    shared_api.create_experiment(family_name, "012", policy="track_and_stop", reward=reward)
    status = shared_api.run_until_stopped(
        lambda arm: sample_with_mean(means[int(arm)]), family_name
    )
    assert status["result"]["winner"] == "1"
    lift = status["arms"][1]["lift"]
    assert lift["low"] < means[1] - means[0] < lift["high"]


@pytest.mark.parametrize("policy", ["kl_ucb", "bayes_ucb", {"type": "gittins", "horizon": 999}])
def test_index_policy_with_stopping_defaults_to_betting(shared_api, request, policy):
    key = f"stopping-{request.node.callspec.id}"
    config = shared_api.create_experiment(key, policy=policy, stopping={})["config"]
    assert (config["stopping"]["type"], config["policy"]["min_share"]) == ("betting", 0.125)
