"""The bet on a relative margin, against sums that are computed outcome by outcome."""

import numpy as np
import pytest

from policies.core.plan import Plan
from policies.inference.control_pairs import ControlPairs
from policies.inference.e_values import BET_FRACTIONS, MIXTURE_WEIGHTS
from tests.policies.builders import build_evidence
from tests.support.policy_helpers import build_design


def build_bounded_design(low, high, goal):
    reward = {"type": "bounded", "low": low, "high": high, "goal": goal, "default": low}
    return build_design(2, policy="uniform", reward=reward)


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("relative_bound", [0.3, -0.3])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (2, 10), (-10, -2)])
def test_expected_wealth_at_the_bound_is_at_most_1(goal, direction, relative_bound, low, high):
    """Enumerates the four outcomes of one decision, for several plans and base rates."""
    design = build_bounded_design(low, high, goal)
    arm_indices, values = np.array([0, 0, 1, 1]), np.array([low, high, low, high], dtype=float)
    for control_share, centre, rate in [(0.5, 0.4, 0.4), (0.9, 0.1, 0.5), (0.2, 0.9, 0.3)]:
        control_mean = low + rate * (high - low)
        arm_mean = control_mean + design.reward.sign * relative_bound * abs(control_mean)
        arm_rate, shares = (arm_mean - low) / (high - low), [control_share, 1 - control_share]
        probabilities = np.repeat(shares, 2) * [1 - rate, rate, 1 - arm_rate, arm_rate]
        plan = Plan(np.array(shares), np.array([centre, 1 / max(centre, 1 - centre)]))
        wealths = []
        for index in range(4):
            evidence, outcome = design.create_evidence(), slice(index, index + 1)
            design.add_outcomes_from_plans(
                evidence, [plan], np.array([0]), arm_indices[outcome], values[outcome]
            )
            control_pairs = ControlPairs(design.reward, evidence, 0)
            wealths.append(control_pairs.compute_wealth(direction, 0, relative_bound)[1])
        assert probabilities.min() > 0
        assert 0.99 < probabilities @ wealths <= 1 + 1e-12


def test_skipped_decision_costs_at_least_its_worst_outcome():
    design = build_bounded_design(2, 10, "maximize")
    plan = Plan(np.array([0.3, 0.7]), np.array([0.4, 1 / 0.6]))
    for direction, arm_index, value in np.ndindex(2, 2, 2):
        test = (2 * direction - 1, 0, 0.2)
        evidence = design.create_evidence()
        skipped = ControlPairs(design.reward, evidence, 0, [(plan, arm_index)])
        skipped_wealth = skipped.compute_wealth(*test)[1]
        outcome = np.array([arm_index]), np.array([2.0 + 8 * value])
        design.add_outcomes_from_plans(evidence, [plan], np.array([0]), *outcome)
        settled_wealth = ControlPairs(design.reward, evidence, 0).compute_wealth(*test)[1]
        assert (
            0.8 * MIXTURE_WEIGHTS @ (1 - BET_FRACTIONS) < skipped_wealth <= settled_wealth + 1e-12
        )


@pytest.mark.parametrize("control_mean", [10, -10])
@pytest.mark.parametrize(("relative_bound", "is_gap_above"), [(-0.15, True), (-0.05, False)])
def test_relative_bound_is_a_share_of_the_absolute_mean(control_mean, relative_bound, is_gap_above):
    design = build_design(2, policy="uniform", reward="gaussian")
    outcomes = [
        (control_mean - arm_index + noise, 2_000 * np.eye(2)[arm_index])
        for arm_index in (0, 1)
        for noise in (-2, 2)
    ]
    evidence = build_evidence(design, [([0.5, 0.5], outcomes)])
    control_pairs = ControlPairs(design.reward, evidence, 0)
    above, below = (control_pairs.compute_wealth(side, 0, relative_bound)[1] for side in (1, -1))
    assert (above > 1e6, below > 1e6) == (is_gap_above, not is_gap_above)
    assert min(above, below) < 1
