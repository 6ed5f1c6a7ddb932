"""Allocation when only conversions are reported, and they arrive after a delay.

In benchmarks/statistics, confounded_traffic.py and nonstationary_rewards.py have the full-size
simulations.
"""

from dataclasses import replace

import numpy as np
import pytest

from policies.core.statistics import ArmStatistics
from tests.support.policy_helpers import POLICIES, compute_allocation, run_simulation

THOMPSON = {"policy": "thompson"}
TEXTBOOK_THOMPSON = {"policy": POLICIES["textbook_thompson"]}


@pytest.mark.usefixtures("coarse_steps")
def test_better_arm_with_a_longer_delay_gets_most_decisions():
    """The bound is over four standard errors from the expected value."""
    scenario = {"delays": [0, 2_000], "report": "conversions"}
    assert run_simulation(THOMPSON, [0.2, 0.4], 8_000, runs=10, **scenario).shares[1].mean > 0.55


def test_arm_without_rewards_keeps_a_share_until_a_window_has_closed():
    decision_counts, reward_counts, zeros = np.array([[9_900.0, 100], [1_980, 0], [0, 0]])
    before_expiry = ArmStatistics(decision_counts, reward_counts, np.array([1.0, 0]), zeros, zeros)
    after_expiry = replace(before_expiry, expired_counts=np.array([1, 0]))
    assert compute_allocation(before_expiry, **THOMPSON)[1] == pytest.approx(0.02, rel=0.01)
    assert compute_allocation(before_expiry, **TEXTBOOK_THOMPSON)[1] < 1e-4
    assert compute_allocation(after_expiry, **THOMPSON)[1] < 1e-4


@pytest.mark.usefixtures("coarse_steps")
def test_delay_model_halves_the_regret_of_waiting_for_closed_windows():
    scenario = {"means": [0.10, 0.05, 0.03], "horizon": 10_000, "runs": 60}
    delay = {"median": 300, "sigma": 2}
    modelled = run_simulation(
        THOMPSON, **scenario, report="conversions", window=2_000, conversion_delay=delay
    )
    waiting_options = TEXTBOOK_THOMPSON | {"reward": {"default": None}}
    waiting = run_simulation(waiting_options, **scenario, delays=[2_000] * 3)
    assert modelled.regret.mean < waiting.regret.mean / 2
