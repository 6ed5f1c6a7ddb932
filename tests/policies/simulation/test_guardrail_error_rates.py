"""The guarantees of guardrails, at their boundaries. benchmarks/statistics has the full tables.

The true rates are under half of delta, so a test fails by chance for under 1% of seeds.
"""

import pytest

from tests.support.guardrail_cases import ADDITIVE_DRIFT, GuardrailCase

DELTA = 0.05
SIZE = {"horizon": 4_000, "runs": 200}


def test_arm_at_the_margin_is_blocked_in_at_most_delta_of_runs():
    case = GuardrailCase("thompson", 2, "bernoulli", "margin", "jump", **SIZE)
    assert case.measure_false_block_rate(harm=1) <= DELTA


def test_arm_beyond_the_margin_wins_in_at_most_delta_of_runs():
    case = GuardrailCase("track_and_stop", 2, "exponential", "relative_margin", "fade", **SIZE)
    assert case.measure_harmful_winner_rate() <= DELTA


@pytest.mark.parametrize(
    ("family", "drift"), [("bernoulli", "jump"), ("exponential", ADDITIVE_DRIFT)]
)
def test_relative_interval_covers_the_weighted_lift_at_all_times(family, drift):
    case = GuardrailCase("track_and_stop", 2, family, "relative_margin", drift, **SIZE)
    miss_rate, interval_rate = case.measure_miss_rates()
    assert miss_rate <= DELTA * interval_rate
    assert interval_rate > 0.9
