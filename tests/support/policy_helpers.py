"""Example configurations, and builders for designs, statistics and simulations."""

import numpy as np

from policies.core.statistics import ArmStatistics
from policies.experiment.design import Design
from policies.experiment.options import Options
from policies.simulation.scenario import Scenario
from policies.simulation.simulate import simulate_experiment

POLICIES = {
    "thompson": {"type": "thompson"},
    "textbook_thompson": {"type": "thompson", "baseline": "fixed"},
    "track_and_stop": {"type": "track_and_stop"},
    "direct": {"type": "track_and_stop", "tracking": "direct"},
    "uniform": {"type": "uniform"},
    "kl_ucb": {"type": "kl_ucb"},
    "kl_ucb_plus": {"type": "kl_ucb", "variant": "plus"},
    "bayes_ucb": {"type": "bayes_ucb"},
    "gittins": {"type": "gittins", "horizon": 2_000},
    "explore_then_commit": {"type": "explore_then_commit", "horizon": 2_000},
    "top_two": {"type": "top_two"},
    "ucb1": {"type": "ucb1"},
    "greedy": {"type": "greedy"},
}

FAMILIES = {
    "bernoulli": ({"type": "bernoulli"}, [0.3, 0.7, 0.4]),
    "bounded": ({"type": "bounded", "low": -5, "high": 5}, [-1, 2, 0]),
    "gaussian": ({"type": "gaussian"}, [-1, 0.5, -0.5]),
    "gaussian_known": ({"type": "gaussian", "sigma": 2}, [-1, 1, -0.5]),
    "poisson": ({"type": "poisson"}, [2, 4, 2.5]),
    "exponential": ({"type": "exponential"}, [10, 30, 12]),
}
"""A reward configuration, and arm means of which the first is lowest and the second highest."""


def build_design(arm_count, **options):
    arm_names = [chr(ord("a") + index) for index in range(arm_count)]
    return Design(Options.model_validate(options), arm_names)


def build_statistics(counts, means, variance=None):
    """Return statistics with no pending decisions. `variance` defaults to the Bernoulli one."""
    counts, means = np.array(counts, dtype=float), np.array(means, dtype=float)
    variance = means * (1 - means) if variance is None else variance
    return ArmStatistics(counts, counts, means, counts * variance, 0 * counts)


def build_policy_inputs(design, statistics):
    return design.build_policy_inputs(statistics, np.ones(design.arm_count, dtype=bool))


def compute_allocation(statistics, active=None, **options):
    arm_count = len(statistics.decision_counts)
    active = np.array([True] * arm_count if active is None else active)
    return build_design(arm_count, **options).compute_plan(statistics, active).probabilities


def run_simulation(options, means, horizon, runs=200, **scenario):
    fields = {"means": means, "horizon": horizon, "runs": runs} | scenario
    return simulate_experiment(build_design(len(means), **options), Scenario.model_validate(fields))
