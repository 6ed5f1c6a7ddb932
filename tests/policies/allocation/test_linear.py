"""The regret of `linear_thompson`, relative to Thompson sampling that ignores the context.

benchmarks/statistics/contextual_regret.py has the full-size comparison.
"""

import pytest

from tests.support.policy_helpers import POLICIES, run_simulation

LINEAR = {"features": {f"x{index}": "number" for index in range(5)}}
CONTEXT_FREE = LINEAR | {"policy": POLICIES["textbook_thompson"]}


def compute_regret_ratio(means, **scenario):
    linear = run_simulation(LINEAR, means, 3_000, runs=20, **scenario)
    context_free = run_simulation(CONTEXT_FREE, means, 3_000, runs=20, **scenario)
    return linear.regret.mean / context_free.regret.mean


@pytest.mark.usefixtures("coarse_plans")
def test_informative_context_reduces_regret_to_under_a_third():
    assert compute_regret_ratio([0.4] * 3, context_effect=0.15) < 1 / 3


@pytest.mark.usefixtures("coarse_plans")
def test_uninformative_context_less_than_doubles_regret():
    assert compute_regret_ratio([0.3, 0.2, 0.2]) < 2
