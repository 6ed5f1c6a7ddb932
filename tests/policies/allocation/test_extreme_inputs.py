"""Every plan is a probability distribution, for any valid rewards and priors."""

from dataclasses import replace

import numpy as np
import pytest

from policies.core.periods import DELAY_BIN_COUNT, EligibleSetStatistics, PeriodStatistics
from policies.core.statistics import ArmStatistics, SampleMoments
from tests.support.policy_helpers import (
    POLICIES,
    build_design,
    build_statistics,
    compute_allocation,
    run_simulation,
)

RUN_COUNT, SET_COUNT, PERIOD_COUNT, ARM_COUNT = 100, 3, 4, 3
ELIGIBLE_SETS = np.array([[True, True, True], [True, True, False], [False, True, True]])
CELL_COUNTS = [0, 0, 0, 1, 2, 30, 1e4, 1e9]
MAGNITUDES = [0, 1e-30, 1e-6, 1, 3, 1e6, 2.0**64, 1e30]
SIGNED_VALUES = MAGNITUDES + [-magnitude for magnitude in MAGNITUDES]
UNIT_INTERVAL_MEANS = [1e-9, 0.5, 0.999999, 1 - 1e-9]

REWARDS = {
    "bernoulli": ({"type": "bernoulli"}, [0, 1], UNIT_INTERVAL_MEANS),
    "bounded": ({"type": "bounded", "low": 0, "high": 1}, [0, 1e-30, 0.3, 1], UNIT_INTERVAL_MEANS),
    "bounded_wide": ({"type": "bounded", "low": -1e30, "high": 1e30}, SIGNED_VALUES, [0, 0.99e30]),
    "gaussian": ({"type": "gaussian"}, SIGNED_VALUES, SIGNED_VALUES),
    "gaussian_unit_sigma": ({"type": "gaussian", "sigma": 1}, SIGNED_VALUES, SIGNED_VALUES),
    "gaussian_tiny_sigma": ({"type": "gaussian", "sigma": 1e-30}, SIGNED_VALUES, SIGNED_VALUES),
    "gaussian_huge_sigma": ({"type": "gaussian", "sigma": 1e30}, SIGNED_VALUES, SIGNED_VALUES),
    "poisson": ({"type": "poisson"}, [0, 1, 3, 1e6, 2.0**64, 1e30], [1e-9, 1, 1e30]),
    "exponential": ({"type": "exponential"}, MAGNITUDES, [1e-60, 1, 1e30]),
}
"""A reward configuration, its extreme values, and extreme prior means."""


def draw_statistics(rng, values, default, *, has_decay, has_eligible_sets):
    """Each cell of set, period and arm has one repeated reward, and some pending decisions."""
    shape = (RUN_COUNT, SET_COUNT, PERIOD_COUNT, ARM_COUNT)
    is_served = (rng.random((RUN_COUNT, 1, 1, ARM_COUNT)) < 0.85) & ELIGIBLE_SETS[:, None]
    max_count = rng.choice(CELL_COUNTS[3:], (RUN_COUNT, 1, 1, 1))
    reward_counts, pending_counts = (
        np.minimum(rng.choice(CELL_COUNTS, (2, *shape)), max_count) * is_served
    )
    pending_counts *= rng.random((RUN_COUNT, 1, 1, 1)) < 0.5
    is_constant = rng.random((RUN_COUNT, 1, 1, ARM_COUNT)) < 0.5
    means = np.where(is_constant, rng.choice(values, is_constant.shape), rng.choice(values, shape))
    zeros = np.zeros((RUN_COUNT, ARM_COUNT))
    moments = SampleMoments(zeros, zeros, zeros)
    for cell in np.ndindex(SET_COUNT, PERIOD_COUNT):
        moments = moments.merge_with(SampleMoments(reward_counts[:, *cell], means[:, *cell], zeros))
    counts = reward_counts if default is None else reward_counts + pending_counts
    excess = reward_counts * (means - (default or 0))
    histograms = np.zeros((RUN_COUNT, ARM_COUNT, DELAY_BIN_COUNT))
    histograms[..., [0, 7, 10]] = moments.count[..., None] * rng.integers(2, size=(ARM_COUNT, 3))
    periods = PeriodStatistics(
        counts.sum(axis=1),
        excess.sum(axis=1),
        np.array([[2_000.0, 900], [900, 100], [100, 100], [0, 0]]),
        histograms.sum(axis=1),
        has_decay,
        histograms,
        EligibleSetStatistics(counts, excess, ELIGIBLE_SETS) if has_eligible_sets else None,
    )
    decision_counts = (reward_counts + pending_counts).sum(axis=(1, 2))
    return ArmStatistics(
        decision_counts, moments.count, moments.mean, moments.sum_squared_deviations, zeros, periods
    )


def draw_options(rng, policy_name, reward_name):
    """Adds a random half-life, prior, default and goal, where the policy accepts them."""
    policy = dict(POLICIES[policy_name])
    reward, values, prior_means = REWARDS[reward_name]
    if policy["type"] not in ("gittins", "explore_then_commit") and rng.random() < 0.5:
        policy["half_life"] = 20
    is_bayesian = policy["type"] in ("thompson", "bayes_ucb", "gittins", "top_two", "greedy")
    if is_bayesian and rng.random() < 0.6:
        prior = {"mean": float(rng.choice(prior_means)), "weight": rng.choice([0.1, 1e9])}
        policy |= {"prior": prior} if rng.random() < 0.5 else {"priors": {"b": prior}}
    default = float(rng.choice(values)) if rng.random() < 0.5 else None
    goal = str(rng.choice(["maximize", "minimize"]))
    options = {"policy": policy, "reward": reward | {"goal": goal, "default": default}}
    return options if policy["type"] == "explore_then_commit" else options | {"stopping": None}


@pytest.mark.parametrize(
    ("policy_name", "reward_name"),
    [
        (policy_name, reward_name)
        for policy_name in POLICIES
        for reward_name, (reward, _, _) in REWARDS.items()
        if policy_name != "ucb1" or reward["type"] in ("bernoulli", "bounded")
    ],
)
def test_extreme_inputs_give_finite_probabilities_that_sum_to_one(policy_name, reward_name):
    """The property is exact, so it holds for every seed."""
    rng = np.random.default_rng(0)
    _, values, _ = REWARDS[reward_name]
    for _ in range(12):
        options = draw_options(rng, policy_name, reward_name)
        statistics = draw_statistics(
            rng,
            values,
            options["reward"]["default"],
            has_decay="half_life" in options["policy"],
            has_eligible_sets=rng.random() < 0.5,
        )
        if rng.random() < 0.2:
            statistics = replace(statistics, periods=None)
        active = rng.random((RUN_COUNT, ARM_COUNT)) < 0.7
        active[np.arange(RUN_COUNT), rng.integers(ARM_COUNT, size=RUN_COUNT)] = True

        plan = build_design(ARM_COUNT, **options).compute_plan(statistics, active)
        assert plan.probabilities.min() >= 0
        assert np.abs(plan.probabilities.sum(axis=-1) - 1).max() < 1e-9
        assert not plan.probabilities[~active].any()
        assert np.isfinite(plan.evidence_terms).all()


@pytest.mark.parametrize(("goal", "best_arm"), [("maximize", 1), ("minimize", 0)])
def test_gaussian_means_are_ranked_when_their_gap_far_exceeds_sigma(goal, best_arm):
    statistics = build_statistics([100, 100], [0, 2.0**64], variance=1)
    reward = {"type": "gaussian", "sigma": 1, "goal": goal}
    assert compute_allocation(statistics, reward=reward)[best_arm] == pytest.approx(1)


def test_weak_prior_near_one_gives_finite_regret_with_a_short_half_life():
    policy = {"type": "thompson", "prior": {"mean": 0.999999, "weight": 0.1}, "half_life": 20}
    assert np.isfinite(run_simulation({"policy": policy}, [1, 0.5], 300, runs=20).regret.mean)
