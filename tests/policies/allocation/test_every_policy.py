"""Properties of every `Policy`. test_every_contextual_policy.py covers the other interface."""

import inspect
import pkgutil
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies import allocation
from policies.allocation.bayesian_policy import BayesianPolicy
from policies.allocation.contextual_policy import ContextualPolicy
from policies.allocation.policy import Policy
from policies.allocation.policy_config import PolicyConfig
from tests.support.policy_helpers import (
    FAMILIES,
    POLICIES,
    build_design,
    build_statistics,
    compute_allocation,
    run_simulation,
)
from tests.support.policy_registry import (
    POLICY_CLASSES,
    parametrize_policies,
    parametrize_policies_and_families,
)

ARM_STATES = st.lists(
    st.tuples(
        st.sampled_from([0, 1, 2, 10, 1_000, 10**9]),
        st.sampled_from([0, 1e-6, 0.1, 0.5, 0.5, 1]),
        st.booleans(),
    ),
    min_size=2,
    max_size=6,
)
"""For each arm: its outcome count, its mean, and whether it is active."""


def build_options_without_stopping(policy):
    """explore_then_commit keeps its stopping rule, which it requires."""
    if policy["type"] == "explore_then_commit":
        return {"policy": policy}
    return {"policy": policy, "stopping": None}


def test_any_policy_lists_every_concrete_policy_class():
    defined_classes = {
        member
        for module in pkgutil.walk_packages(allocation.__path__, f"{allocation.__name__}.")
        for _, member in inspect.getmembers(import_module(module.name), inspect.isclass)
        if issubclass(member, PolicyConfig) and not member.model_fields["type"].is_required()
    }
    assert defined_classes == set(POLICY_CLASSES.values())


@pytest.mark.parametrize("policy_class", POLICY_CLASSES.values(), ids=POLICY_CLASSES)
def test_policy_implements_exactly_one_interface(policy_class):
    assert issubclass(policy_class, Policy) != issubclass(policy_class, ContextualPolicy)
    assert not inspect.isabstract(policy_class)


@parametrize_policies_and_families(Policy)
@pytest.mark.parametrize("goal", ["maximize", "minimize"])
@pytest.mark.usefixtures("coarse_steps")
def test_best_arm_gets_most_decisions(policy, reward, means, goal):
    options = {"policy": policy, "reward": reward | {"goal": goal, "default": None}}
    if reward == {"type": "gaussian"} and policy.get("tracking") == "direct":
        # With an unknown variance only the betting rule applies, and it needs randomization.
        options["policy"] = policy | {"min_share": 0.05}
    best_index = 1 if goal == "maximize" else 0
    means = [means[0], means[1], means[1 - best_index]]
    simulation = run_simulation(options, means, 4_000, runs=10)
    assert simulation.shares[best_index].mean > 0.6
    assert simulation.wrong_winner_rate == 0


@parametrize_policies_and_families(Policy)
@settings(max_examples=25)
@given(arm_states=ARM_STATES)
def test_probabilities_sum_to_one_over_active_arms(policy, reward, means, arm_states):
    counts, rates, active = np.array(arm_states, dtype=float).T
    active = (active > 0) | (np.arange(len(active)) == 0)
    statistics = build_statistics(counts, np.rint(counts * rates) / np.maximum(counts, 1))
    options = build_options_without_stopping(policy)
    probabilities = compute_allocation(statistics, active, reward=reward, **options)
    assert probabilities.min() >= 0
    assert probabilities[active].sum() == pytest.approx(1)
    assert not probabilities[~active].any()


@parametrize_policies(Policy)
def test_batch_equals_single_experiments(policy):
    design = build_design(3, **build_options_without_stopping(policy))
    counts = np.array([[50, 60, 70], [400, 30, 100], [0, 10, 10]])
    rates = np.array([[0.4, 0.5, 0.3], [0.55, 0.5, 0.45], [0, 0.2, 0.6]])
    active = np.array([[True, True, True], [True, False, True], [True, True, True]])
    batch_plan = design.compute_plan(build_statistics(counts, rates), active)
    for index, probabilities in enumerate(batch_plan.probabilities):
        plan = design.compute_plan(build_statistics(counts[index], rates[index]), active[index])
        assert probabilities == pytest.approx(plan.probabilities)


@parametrize_policies(Policy)
def test_burn_in_continues_until_every_arm_reaches_it(policy):
    statistics = build_statistics([290, 5, 5], [0.9, 0, 0])
    options = build_options_without_stopping(policy | {"burn_in": 100})
    probabilities = compute_allocation(statistics, **options)
    assert probabilities[1] == probabilities[2] >= 1 / 3


@parametrize_policies(Policy)
def test_active_arms_get_at_least_min_share(policy):
    statistics = build_statistics([900, 900, 900, 900], [0.9, 0.5, 0.1, 0.1])
    options = build_options_without_stopping(policy | {"min_share": 0.2})
    probabilities = compute_allocation(statistics, [True, True, True, False], **options)
    assert probabilities[:3].min() >= 0.2 - 1e-12
    assert probabilities[:3].sum() == pytest.approx(1)


@parametrize_policies(BayesianPolicy)
def test_strong_prior_dominates_small_sample(policy):
    statistics = build_statistics([10, 10, 10], [0.2, 0.6, 0.5])
    policy_with_prior = policy | {"priors": {"a": {"alpha": 990, "beta": 10}}}
    assert compute_allocation(statistics, policy=policy).argmax() != 0
    assert compute_allocation(statistics, policy=policy_with_prior).argmax() == 0


@pytest.mark.parametrize("name", ["thompson", "kl_ucb", "bayes_ucb", "track_and_stop", "top_two"])
@pytest.mark.parametrize("family", ["bounded", "gaussian", "gaussian_known", "exponential"])
@pytest.mark.usefixtures("coarse_steps")
def test_results_are_invariant_to_reward_scale(name, family):
    def simulate_at_scale(scale):
        reward, means = FAMILIES[family]
        reward = {key: value if key == "type" else value * scale for key, value in reward.items()}
        scenario = {"sigma": float(scale)} if family == "gaussian" else {}
        options = {"policy": POLICIES[name], "reward": reward}
        scaled_means = [mean * scale for mean in means]
        simulation = run_simulation(options, scaled_means, 250, runs=4, **scenario)
        return simulation.regret.mean / scale, simulation.samples.mean

    # Scaling by a power of two is exact, so every draw must be the same.
    expected = pytest.approx(simulate_at_scale(1))
    assert simulate_at_scale(2**-13) == expected
    assert simulate_at_scale(2**30) == expected


@pytest.mark.usefixtures("coarse_steps")
def test_large_offset_does_not_lose_variance_precision():
    options = {"policy": "track_and_stop", "reward": "gaussian"}
    without_offset, with_offset = (
        run_simulation(options, [offset, offset + 0.1], 50_000, 60) for offset in (0, 1e9)
    )
    assert with_offset.stop_rate == 1
    assert with_offset.samples.mean == pytest.approx(without_offset.samples.mean, rel=0.25)
