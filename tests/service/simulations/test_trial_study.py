"""Trial calibration, and the time trend that it assumes."""

from dataclasses import replace

import pytest

from policies.simulation.characteristics import compute_characteristics
from service.cli.rendering.progress import show_progress_bar
from service.schemas.definition import Definition
from service.simulations import trial_study
from service.simulations.trial_study import TrialAssumptions, calibrate_definition


def build_definition(trial, **options):
    return Definition.model_validate({"key": "e", "arms": ["a", "b"], "trial": trial} | options)


def test_calibration_controls_type_one_error_under_the_assumed_trend(monkeypatch):
    definition = build_definition(
        {"max_participants": 60, "burn_in": 8, "tempering": 1, "looks": [10, 20, 40]}
    )
    assumptions = TrialAssumptions(lag=0, trend=4, runs=10_000, seed=0, sigma=None)
    null_scenario = assumptions.build_scenario(definition, [0.2, 0.2], has_trend=True)

    def compute_type_one_error(**overrides):
        calibrated = calibrate_definition(
            definition, 0.2, 0.025, replace(assumptions, **overrides), show_progress_bar
        )
        return compute_characteristics(calibrated.build_design(), null_scenario).false_superiority

    assert compute_type_one_error() == pytest.approx(0.025, abs=0.004)
    # A calibration that assumes no trend misses by far more than the error of 4,000 runs.
    monkeypatch.setattr(trial_study, "MIN_CALIBRATION_RUNS", 0)
    assert compute_type_one_error(trend=1, runs=4_000) > 0.05


@pytest.mark.parametrize(
    ("reward_type", "goal", "control_mean", "expected_final_mean"),
    [
        ("bernoulli", "minimize", 0.15, 0.1),
        ("bernoulli", "maximize", 0.85, 0.9),
        ("bernoulli", "maximize", 0.1, 0.15),
        ("bernoulli", "minimize", 0.9, 0.85),
        ("poisson", "maximize", 25, 27.5),
        ("poisson", "maximize", 0.1, 0.15),
    ],
)
def test_default_trend_scales_with_the_control_mean(
    reward_type, goal, control_mean, expected_final_mean
):
    definition = build_definition(
        {"max_participants": 60}, reward={"type": reward_type, "goal": goal}
    )
    assumptions = TrialAssumptions(
        lag=0, trend=None, runs=1, seed=0, sigma=None, control_mean=control_mean
    )
    final_factor = assumptions.resolve_trend(definition)["end"]
    assert control_mean * final_factor == pytest.approx(expected_final_mean)
