"""The validation of a scenario, and the effect of its fields on a simulation."""

import numpy as np
import pytest

from policies.simulation.outcomes import OutcomeGenerator
from policies.simulation.scenario import Scenario
from tests.support.policy_helpers import build_design, run_simulation

TRACK_AND_STOP = {"policy": "track_and_stop"}


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"segments": [{"share": 0.5}]}, r"segments.*0\.5"),
        ({"segments": [{"share": 1, "eligible": [2]}]}, r"segments\[0\]\.eligible.*2"),
        ({"segments": [{"share": 1, "means": [0.1]}]}, r"segments\[0\]\.means.*1"),
        ({"segments": [{"share": 1, "means": [0.1, 7]}]}, r"mean.*7"),
        ({"dispersion": 2}, "dispersion"),
        ({"skew": [1, 1]}, "skew"),
    ],
)
def test_invalid_scenario_raises_an_error_that_names_the_field(fields, pattern):
    with pytest.raises(ValueError, match=pattern):
        run_simulation({"policy": "thompson"}, [0.1, 0.2], 100, **fields)


@pytest.mark.parametrize(
    ("reward", "fields", "expected_variance"),
    [("poisson", {"dispersion": 11}, 33), ("exponential", {"skew": [0.5]}, 9 * np.expm1(0.25))],
)
def test_simulated_rewards_have_the_requested_variance(reward, fields, expected_variance):
    scenario, family = Scenario(horizon=1, **fields), build_design(2, reward=reward).reward
    rng = np.random.default_rng(0)
    generator = OutcomeGenerator(scenario, family, rng, needs_individual_values=True)
    values = generator.draw_values(np.full(200_000, 3.0), np.zeros(200_000, dtype=int))
    assert (values.mean(), values.var()) == pytest.approx((3, expected_variance), rel=0.05)


@pytest.mark.usefixtures("coarse_steps")
def test_each_segment_is_served_an_eligible_arm_after_a_stop():
    segments = [
        {"share": 0.6},
        {"share": 0.3, "eligible": [0, 2], "means": [0.1, 0, 0.05]},
        {"share": 0.1, "eligible": [2]},
    ]
    options = {"policy": "uniform", "stopping": {"delta": 1e-6}}
    result = run_simulation(options, [0.3, 0.7, 0.1], 100_000, runs=10, segments=segments)
    assert (result.stop_rate, result.wrong_winner_rate) == (1, 0)
    assert [share.mean for share in result.shares] == pytest.approx([0.3, 0.6, 0.1], abs=0.02)


def test_wrong_winner_rate_uses_the_means_after_a_change():
    change = {"at": 10, "means": [0.6, 0.1]}
    result = run_simulation(TRACK_AND_STOP, [0.3, 0.31], 3_000, runs=20, change=change)
    assert (result.stop_rate, result.wrong_winner_rate) == (1, 0)


def test_wrong_winner_rate_uses_the_means_after_clipping():
    options = TRACK_AND_STOP | {"reward": {"type": "bounded", "low": 0, "high": 100}}
    result = run_simulation(options, [30, 25], 5_000, runs=20, skew=[3, 0.1])
    assert (result.stop_rate, result.wrong_winner_rate) == (1, 0)
