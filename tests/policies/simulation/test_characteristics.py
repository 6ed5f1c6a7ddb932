"""The simulated operating characteristics of trial designs."""

import pytest
from scipy.special import ndtr

from policies.simulation.characteristics import compute_characteristics
from policies.simulation.scenario import Scenario
from tests.support.policy_helpers import build_design


def simulate_trial(means, run_count=4_000, drift=None, **options):
    horizon = options["trial"]["max_participants"]
    scenario = Scenario.model_validate(
        {"means": means, "horizon": horizon, "runs": run_count, "drift": drift}
    )
    return compute_characteristics(build_design(len(means), **options), scenario)


def test_fixed_size_trial_matches_z_test_level_and_power():
    trial = {"max_participants": 200, "looks": [], "superiority": 0.975}
    options = {"trial": trial, "policy": "uniform", "reward": {"type": "gaussian", "sigma": 1}}
    assert simulate_trial([0, 0], **options).false_superiority == pytest.approx(0.025, abs=0.008)

    result = simulate_trial([0, 0.4], **options)
    assert result.power == pytest.approx(ndtr(0.4 / 0.02**0.5 - 1.96), abs=0.02)
    assert result.participants.mean == pytest.approx(200, abs=0.002)
    assert result.share_on_best_arm == pytest.approx(0.5, abs=0.002)
    assert result.bias[1] == pytest.approx(0, abs=0.008)


def test_time_trend_inflates_type_one_error_except_under_betting():
    trial = {"max_participants": 300, "burn_in": 20, "tempering": 1, "looks": [*range(20, 300, 20)]}
    ramp = {"type": "ramp", "end": 4, "time": 300}

    def compute_type_one_error(drift, **options):
        return simulate_trial([0.2, 0.2], 1_500, drift, trial=trial, **options).false_superiority

    assert compute_type_one_error(ramp) > 2 * compute_type_one_error(None)
    assert compute_type_one_error(ramp, stopping="betting") < 0.025
