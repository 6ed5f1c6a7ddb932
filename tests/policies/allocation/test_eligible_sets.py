"""Allocation when requests are restricted to sets of arms with different base rates.

benchmarks/statistics/confounded_traffic.py has the full-size simulations. The simulated bound is
over four standard errors from its expected value, so it would fail for under 1 in 10,000 seeds.
"""

import pytest

from tests.policies.builders import build_statistics_by_period
from tests.support.policy_helpers import (
    POLICIES,
    compute_allocation,
    run_simulation,
)

POLICY_NAMES = ["thompson", "kl_ucb", "bayes_ucb", "gittins"]
ELIGIBLE_SETS = [[1, 1, 0], [1, 0, 1]]


def compute_first_set_allocation(policy_name, counts, rates):
    statistics = build_statistics_by_period(counts, rates, ELIGIBLE_SETS)
    return compute_allocation(statistics, [True, True, False], policy=POLICIES[policy_name])


@pytest.mark.parametrize("policy_name", POLICY_NAMES)
def test_allocation_adjusts_for_the_base_rate_of_each_eligible_set(policy_name):
    counts = [[[9_000, 9_000, 0]], [[50_000, 0, 50_000]]]
    rates = [[[0.10, 0.08, 0]], [[0.03, 0, 0.02]]]
    assert compute_first_set_allocation(policy_name, counts, rates)[0] > 0.99


@pytest.mark.parametrize("policy_name", POLICY_NAMES)
def test_arm_is_explored_in_a_set_where_it_has_no_decisions(policy_name):
    counts = [[[0, 500, 0]], [[50_000, 0, 50_000]]]
    rates = [[[0, 0.08, 0]], [[0.03, 0, 0.02]]]
    assert compute_first_set_allocation(policy_name, counts, rates)[0] > 0.5


@pytest.mark.usefixtures("coarse_steps")
def test_better_arm_gets_most_unrestricted_requests():
    segments = [{"share": 0.5}, {"share": 0.5, "eligible": [0], "factor": 0.2}]
    result = run_simulation({"policy": "thompson"}, [0.3, 0.2], 5_000, runs=30, segments=segments)
    assert result.shares[1].mean < 0.15
    assert result.regret.mean == pytest.approx(0.1 * 5_000 * result.shares[1].mean)
