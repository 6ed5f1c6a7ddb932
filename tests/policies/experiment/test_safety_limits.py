"""The test for harmful arms, their cap, and the control's floor."""

from dataclasses import replace

import numpy as np
import pytest

from policies.inference.harm import find_harmful_arms
from tests.policies.builders import build_pending_statistics, build_statistics_by_period
from tests.support.policy_helpers import build_design, build_statistics, compute_allocation

BROKEN = [[2_000, 2_000, 2_000]], [[0.05, 0.05, 0]]
MINIMIZE = {"goal": "minimize", "default": 0}


@pytest.mark.parametrize(
    ("reward", "counts", "rates", "is_harmful"),
    [
        # Against no conversions at equal shares, z**2 is half the control's conversions.
        ({}, [[1_000, 1_000]], [[0.012, 0]], False),
        ({}, [[1_000, 1_000]], [[0.013, 0]], True),
        ({}, [[10**6, 10**6]], [[0.1, 0.051]], False),
        ({}, [[10**6, 10**6]], [[0.1, 0.045]], True),
        (MINIMIZE, [[1_000, 1_000]], [[0, 0.013]], True),
        (MINIMIZE, [[1_000, 1_000]], [[0.1, 0]], False),
        (MINIMIZE, [[10**6, 10**6]], [[0.1, 0.19]], False),
        pytest.param({}, [[10, 1_000]], [[0.1, 0.001]], False, id="one_event_of_a_rare_control"),
        pytest.param(
            {}, [[9_000, 100], [100, 9_000]], [[0.3, 0.3], [0.02, 0.02]], False, id="drift"
        ),
        pytest.param({}, [[9_000, 9_000], [900, 200]], [[0.1, 0], [0.1, 0.15]], False, id="repair"),
        pytest.param({}, [[9_000, 9_000], [900, 900]], [[0.1, 0.1], [0.1, 0]], False, id="delay"),
    ],
)
def test_arm_is_harmful_only_if_significantly_twice_as_bad(reward, counts, rates, is_harmful):
    family, statistics = (
        build_design(2, reward=reward).reward,
        build_pending_statistics(counts, rates),
    )
    assert find_harmful_arms(family, statistics, 0).tolist() == [False, is_harmful]


def test_harm_is_judged_within_eligible_sets():
    counts, rates = [[[9_000, 100]], [[100, 9_000]]], [[[0.3, 0.3]], [[0.02, 0.02]]]
    statistics = build_pending_statistics(counts, rates, [[1, 1]] * 2)
    assert not find_harmful_arms(build_design(2).reward, statistics, 0).any()


@pytest.mark.parametrize(("value", "expected"), [(1e-6, True), (1e6, True), (-1, False)])
def test_harm_needs_a_positive_mean_and_does_not_depend_on_the_unit(value, expected):
    family = build_design(2, reward={"type": "gaussian", "default": 0}).reward
    statistics = build_pending_statistics([[1_000] * 3], [[0.013, 0, 0.013]])
    periods = replace(statistics.periods, excess=value * statistics.periods.excess)
    statistics = replace(statistics, mean=value * statistics.mean, periods=periods)
    assert find_harmful_arms(family, statistics, 0).tolist() == [False, expected, False]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("track_and_stop", 0.1 / 3),
        ({"type": "track_and_stop", "min_share": 0.1}, 0.1),
        ({"type": "track_and_stop", "burn_in": 2_001}, 1 / 3),
        ("uniform", 1 / 3),
    ],
)
def test_share_of_a_harmful_arm(policy, expected):
    probabilities = compute_allocation(build_pending_statistics(*BROKEN), policy=policy)
    assert probabilities[2] == pytest.approx(expected)
    assert probabilities.sum() == pytest.approx(1)


def test_cap_is_left_to_the_stopping_rule_once_outcomes_have_settled():
    assert compute_allocation(build_statistics_by_period(*BROKEN), policy="track_and_stop")[2] > 0.1


def test_only_active_arm_is_not_capped():
    probabilities = compute_allocation(build_pending_statistics(*BROKEN), [False, False, True])
    assert probabilities.tolist() == [0, 0, 1]


@pytest.mark.parametrize(("count", "expected"), [(499, 0.5), (500, 0.05)])
def test_unbounded_reward_is_capped_only_after_500_outcomes(count, expected):
    statistics = build_pending_statistics([[count, count]], [[0.2, 0]])
    probabilities = compute_allocation(statistics, policy="track_and_stop", reward="poisson")
    assert probabilities[1] == pytest.approx(expected)


def test_control_gets_its_floor_only_where_it_is_needed_and_active():
    design = build_design(3, policy={"type": "greedy", "min_share": 0.02})
    statistics = build_statistics([[1_000] * 3] * 3, [[0.1, 0.2, 0.5]] * 3)
    active = np.array([[True] * 3, [True] * 3, [False, True, True]])
    plan = design.compute_plan(statistics, active, np.array([True, False, True]))
    expected = [[0.1, 0.02, 0.88], [0.02, 0.02, 0.96], [0, 0.02, 0.98]]
    assert plan.probabilities == pytest.approx(np.array(expected))


def test_floor_leaves_fixed_weights_unchanged():
    design = build_design(2, policy={"type": "uniform", "weights": [1, 99]})
    plan = design.compute_plan(build_statistics([0, 0], [0, 0]), np.ones(2, dtype=bool), True)
    assert plan.probabilities == pytest.approx([0.01, 0.99])
