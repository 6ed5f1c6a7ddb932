"""The wrong-winner rate of the `chernoff` rule is at most delta.

In benchmarks/statistics, error_rates.py and violated_assumptions.py have the full-size simulations.
"""

import pytest

from policies.allocation import policy
from tests.support.policy_helpers import POLICIES, run_simulation

DIRECT_TRACKING = {"policy": POLICIES["direct"]}
DELTA = 0.05


@pytest.fixture
def long_plans(monkeypatch, coarse_steps):
    """Like `coarse_steps`, with plans twice as long. The rule's bound holds for any allocation."""
    monkeypatch.setattr(policy, "PLAN_GROWTH_FRACTION", 0.2)


@pytest.mark.usefixtures("long_plans")
@pytest.mark.parametrize("means", [[0.3, 0.299], [0.3, 0.299, 0.299, 0.299]], ids=len)
def test_error_rate_holds_for_near_ties(means):
    assert run_simulation(DIRECT_TRACKING, means, 30_000).wrong_winner_rate <= DELTA


@pytest.mark.usefixtures("long_plans")
def test_tolerance_stops_a_tie_and_excludes_worse_arms():
    options = DIRECT_TRACKING | {"stopping": {"tolerance": 0.04}}
    result = run_simulation(options, [0.5, 0.5, 0.459], 200_000, runs=100)
    assert result.stop_rate == 1
    assert result.wrong_winner_rate <= DELTA


@pytest.mark.usefixtures("long_plans")
def test_verdict_is_withheld_after_a_base_rate_jump():
    """Without the stationarity test, about half of these runs stop, most on a wrong winner."""
    means, drift = [0.11, 0.10, 0.10, 0.09], {"type": "jump", "before": 0.3, "after": 2}
    assert run_simulation(DIRECT_TRACKING, means, 20_000, runs=100, drift=drift).stop_rate <= DELTA


@pytest.mark.usefixtures("coarse_steps")
def test_error_rate_holds_for_an_index_policy_after_a_base_rate_jump():
    options, drift = {"policy": "kl_ucb", "stopping": "chernoff"}, {"type": "jump", "at": 1_000}
    result = run_simulation(options, [0.22, 0.2, 0.2, 0.18], 15_000, runs=100, drift=drift)
    assert result.wrong_winner_rate <= DELTA
