"""`armwise simulate` for trials."""

import json

import pytest

from service.simulations import trial_study
from tests.support.client import assert_problem
from tests.support.process import invoke_local_cli
from tests.support.trial import TrialDriver


@pytest.fixture
def simulate_trial(tmp_path, monkeypatch):
    """A function that runs `armwise simulate` on a definition with a string of flags."""
    # test_trial_study.py checks the precision of a calibration at its default run count.
    monkeypatch.setattr(trial_study, "MIN_CALIBRATION_RUNS", 4_000)

    def run_simulate(definition, flags):
        path = tmp_path / "definition.json"
        path.write_text(json.dumps({"key": "e", "arms": ["a", "b"]} | definition))
        return invoke_local_cli("simulate", path, *flags.split())

    return run_simulate


def test_calibration_without_feasible_threshold_writes_no_file(simulate_trial, tmp_path):
    trial = {"max_participants": 40, "burn_in": 4, "tempering": 1}
    definition, flags = {"reward": "poisson", "trial": trial}, "--means 200,210 --runs 20"
    output_path = tmp_path / "calibrated.json"
    result = simulate_trial(definition, f"{flags} --trend 3 --calibrate {output_path}")
    assert result.exit_code == 1
    assert "threshold" in result.stderr
    assert "--trend" in result.stderr
    assert not output_path.exists()
    assert "--trend 2." in simulate_trial(definition, f"{flags} --trend 0.5").stdout


def test_calibrated_trial_runs_with_simulated_guarantee(simulate_trial, shared_api, tmp_path):
    output_path, report_path = tmp_path / "calibrated.json", tmp_path / "report.html"
    definition = {"key": "e", "arms": ["placebo", "<b>drug"], "trial": {"max_participants": 60}}
    result = simulate_trial(
        definition,
        f"--means .3,.7 --lag 5 --runs 2000 --calibrate {output_path} --report {report_path}",
    )
    assert "no time trend and every mean at 0.3" in result.stdout, result.stderr
    assert result.stdout.count("the level of 2.50% holds") == 2
    assert "Equal randomisation" in report_path.read_text()
    assert "<b>" not in report_path.read_text()

    calibrated = json.loads(output_path.read_text())
    modified = calibrated | {"trial": calibrated["trial"] | {"looks": [10]}}
    assert "--calibrate" in assert_problem(shared_api.post("/experiments", json=modified), 422)
    trial = TrialDriver(shared_api, design=calibrated.pop("trial"), **calibrated)
    trial_result = trial.run_until_stopped(lambda arm: int(arm != "placebo"))["result"]
    assert trial_result["guarantee"] == "simulated"
    assert "2.5%" in trial_result["statement"]

    study = {"experiment": definition, "means": [0.3, 0.7], "runs": 200}
    assert shared_api.request_json("POST", "/simulations", study, timeout=120)["power"] > 0.5


def test_gaussian_trial_requires_sigma_and_warns_of_low_run_count(simulate_trial):
    definition = {"reward": "gaussian", "stopping": "betting", "trial": {"max_participants": 20}}
    flags = "--means 0,5 --runs 20"
    assert "--sigma" in simulate_trial(definition, flags).stderr
    output = simulate_trial(definition, f"{flags} --sigma 15").stdout
    assert "deviation of 15" in output
    assert "by +7.5" in output
    assert "few runs" in output


@pytest.mark.parametrize(("means", "has_warning"), [("0.17,0.09", True), ("0.09,0.17", False)])
def test_report_warns_if_no_arm_beats_the_control(simulate_trial, means, has_warning):
    result = simulate_trial({"trial": {"max_participants": 20}}, f"--means {means} --runs 20")
    assert result.exit_code == 0
    assert ("reward.goal" in result.stdout) == has_warning
