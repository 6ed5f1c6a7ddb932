"""Properties of every `ContextualPolicy`, with every reward family."""

import numpy as np
import pytest

from policies.allocation.contextual_policy import ContextualPolicy
from policies.context.model import fit_linear_model
from tests.support.policy_helpers import build_design, run_simulation
from tests.support.policy_registry import parametrize_policies, parametrize_policies_and_families

FEATURES = {"x": "number"}
ALL_ACTIVE = np.ones(3, dtype=bool)
DECISION_COUNT = 1_000

REWARD_SAMPLERS = {
    "bernoulli": lambda rng, means: rng.binomial(1, means),
    "bounded": lambda rng, means: rng.uniform(means - 3, means + 3),
    "gaussian": lambda rng, means: rng.normal(means),
    "poisson": lambda rng, means: rng.poisson(means),
    "exponential": lambda rng, means: rng.exponential(means),
}

every_combination = parametrize_policies_and_families(ContextualPolicy)


def encode_contexts(x_values):
    """Return the rows (intercept, x, x is missing) that `FEATURES` gives."""
    x_values = np.asarray(x_values, dtype=float)
    return np.stack((np.ones_like(x_values), x_values, np.zeros_like(x_values)), axis=-1)


ROWS = encode_contexts([-1e6, -1, 0, 0.5, 1, 1e6])


def build_gram(reward, means, outcome_count, *, means_at_negative_x=None, seed=0):
    """Return Gram matrices of `outcome_count` outcomes per arm, half at x = -1 and half at 1."""
    x_values = np.resize([-1, 1], outcome_count)
    means_at_negative_x = means_at_negative_x or means
    outcome_means = np.where(x_values < 0, np.c_[means_at_negative_x], np.c_[means])
    values = REWARD_SAMPLERS[reward["type"]](np.random.default_rng(seed), outcome_means)
    rows = np.tile(encode_contexts(x_values), (len(means), 1, 1))
    rows = np.concatenate((rows, values[..., None]), axis=-1)
    return rows.swapaxes(-1, -2) @ rows


def allocate_for_contexts(policy, reward, gram, rows=ROWS, active=ALL_ACTIVE):
    design = build_design(3, policy=policy, reward=reward, features=FEATURES)
    return design.contextual_policy.allocate_for_contexts(
        fit_linear_model(gram), rows, active, design.reward.sign, DECISION_COUNT
    )


@every_combination
def test_probabilities_sum_to_one_over_active_arms(policy, reward, means):
    for outcome_count in (0, 1, 10, 1_000):
        gram = build_gram(reward, means, outcome_count)
        for active in np.array([[True, True, True], [True, False, True], [True, False, False]]):
            probabilities = allocate_for_contexts(policy, reward, gram, active=active)
            assert probabilities.shape == (len(ROWS), 3)
            assert probabilities.min() >= 0
            assert probabilities.sum(axis=-1) == pytest.approx(1)
            assert not probabilities[:, ~active].any()


@every_combination
def test_active_arms_get_at_least_min_share(policy, reward, means):
    gram, active = build_gram(reward, means, 1_000), np.array([True, True, False])
    probabilities = allocate_for_contexts(policy | {"min_share": 0.2}, reward, gram, active=active)
    assert probabilities[:, active].min() == pytest.approx(0.2)
    assert probabilities.sum(axis=-1) == pytest.approx(1)
    assert not probabilities[:, ~active].any()


@every_combination
def test_batch_equals_single_experiments_and_contexts(policy, reward, means):
    grams = np.array([build_gram(reward, means, 10, seed=seed) for seed in range(3)])
    batch = allocate_for_contexts(policy, reward, grams, np.tile(ROWS, (len(grams), 1, 1)))
    for gram, probabilities in zip(grams, batch, strict=True):
        expected = [allocate_for_contexts(policy, reward, gram, row[None])[0] for row in ROWS]
        assert probabilities == pytest.approx(np.array(expected))


@every_combination
@pytest.mark.parametrize(("goal", "expected_arms"), [("maximize", [0, 1]), ("minimize", [1, 0])])
def test_goal_selects_best_arm_for_each_context(policy, reward, means, goal, expected_arms):
    # Arms 0 and 1 exchange their means with the sign of x. Every gap exceeds 4 standard errors.
    swapped_means = [means[1], means[0], means[2]]
    gram = build_gram(reward, means, 4_000, means_at_negative_x=swapped_means)
    reward = reward | {"goal": goal, "default": None}
    probabilities = allocate_for_contexts(policy, reward, gram, encode_contexts([-1, 1]))
    assert probabilities[[0, 1], expected_arms].min() > 0.9


@parametrize_policies(ContextualPolicy)
def test_minimizing_equals_maximizing_negated_reward(policy):
    reward = {"type": "gaussian", "default": None}
    gram = build_gram(reward, [0, 0.3, 0.1], 10)
    column_signs = np.array([1, 1, 1, -1])
    negated_gram = gram * np.outer(column_signs, column_signs)
    probabilities = allocate_for_contexts(policy, reward | {"goal": "minimize"}, gram)
    assert probabilities == pytest.approx(allocate_for_contexts(policy, reward, negated_gram))


@every_combination
@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_best_arm_gets_most_decisions(policy, reward, means, goal):
    reward = reward | {"goal": goal, "default": None}
    options = {"policy": policy, "reward": reward, "features": FEATURES}
    best_index = 1 if goal == "maximize" else 0
    means = [means[0], means[1], means[1 - best_index]]
    simulation = run_simulation(options, means, 300, runs=10)
    assert simulation.shares[best_index].mean > 0.6
