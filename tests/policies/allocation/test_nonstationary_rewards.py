"""Allocation when the base rate or an arm's mean changes over time.

In benchmarks/statistics, nonstationary_rewards.py and confounded_traffic.py have the full-size
simulations.
"""

import pytest

from tests.policies.builders import build_statistics_by_period
from tests.support.policy_helpers import (
    POLICIES,
    compute_allocation,
    run_simulation,
)

MOVING_BASELINE = {"policy": "thompson"}
FIXED_BASELINE = {"policy": POLICIES["textbook_thompson"]}


@pytest.mark.parametrize(
    ("drift", "max_ratio"), [(None, 1.15), ({"type": "jump"}, 0.5)], ids=["stationary", "jump"]
)
@pytest.mark.usefixtures("coarse_steps")
def test_moving_baseline_regret_is_bounded_relative_to_a_fixed_baseline(drift, max_ratio):
    scenario = {"means": [0.12, 0.10, 0.10, 0.09], "horizon": 50_000, "runs": 500, "drift": drift}
    moving = run_simulation(MOVING_BASELINE, **scenario)
    fixed = run_simulation(FIXED_BASELINE, **scenario)
    assert moving.regret.mean / fixed.regret.mean < max_ratio


@pytest.mark.parametrize("policy", ["thompson", "kl_ucb"])
@pytest.mark.usefixtures("coarse_steps")
def test_half_life_reduces_regret_after_the_best_arm_changes(policy):
    change = {"at": 20_000, "means": [0.3, 0.4]}
    scenario = {"means": [0.3, 0.1], "horizon": 40_000, "runs": 20, "change": change}
    with_decay = run_simulation({"policy": {"type": policy, "half_life": 3_000}}, **scenario)
    without_decay = run_simulation({"policy": policy}, **scenario)
    assert with_decay.shares[1].mean > 0.4
    assert with_decay.regret.mean < without_decay.regret.mean


@pytest.mark.parametrize(
    ("options", "recent_count", "is_explored"),
    [(MOVING_BASELINE, 0, True), (MOVING_BASELINE, 300, False), (FIXED_BASELINE, 0, False)],
)
def test_drop_in_the_leader_triggers_exploration_until_the_other_arm_drops_too(
    options, recent_count, is_explored
):
    counts = [[50_000, 5_000], [3_000, recent_count]]
    statistics = build_statistics_by_period(counts, [[0.10, 0.07], [0.02, 0.014]])
    probability = compute_allocation(statistics, **options)[1]
    assert probability > 0.05 if is_explored else probability < 0.01


@pytest.mark.parametrize(("goal", "means"), [("maximize", [0.3, 0.2]), ("minimize", [0.7, 0.8])])
@pytest.mark.usefixtures("coarse_steps")
def test_allocation_leaves_a_leader_whose_mean_deteriorates(goal, means):
    """The bound is over four standard errors from the expected value."""
    options = MOVING_BASELINE | {"reward": {"goal": goal, "default": 0}}
    change = {"at": 10_000, "means": [2 * means[1] - means[0], means[1]]}
    assert run_simulation(options, means, 30_000, runs=60, change=change).shares[1].mean > 0.45
