"""`armwise simulate` for experiments that are not trials."""

import json

import pytest

from tests.support.process import invoke_local_cli

# The second arm's name is both Rich markup and Matplotlib math text.
EXPERIMENT = {"key": "k", "arms": ["größe", "[bold]$x$"], "policy": "track_and_stop"}
SMALL_STUDY_FLAGS = ("--horizon", 5_000, "--runs", 50)


def run_simulate(*arguments):
    return invoke_local_cli("simulate", *arguments)


@pytest.mark.usefixtures("coarse_steps")
def test_policies_are_compared_and_plotted(tmp_path):
    policy_flags = ("--policy=gittins", '--policy={"type": "uniform"}')
    plot_path = tmp_path / "plot.svg"
    result = run_simulate(
        "--means=10%, 0.2", *policy_flags, *SMALL_STUDY_FLAGS, "--json", "--plot", plot_path
    )
    gittins_report, uniform_report = json.loads(result.stdout).values()
    assert gittins_report["regret"]["mean"] < uniform_report["regret"]["mean"]
    assert (gittins_report["stop_rate"], uniform_report["stop_rate"]) == (0, 1)
    assert "Samples to stop" in plot_path.read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.usefixtures("coarse_steps")
def test_output_is_independent_of_file_encoding(tmp_path, encoding):
    study_path, definition_path = tmp_path / "study.json", tmp_path / "definition.json"
    study_path.write_text(json.dumps({"experiment": EXPERIMENT, "means": [0.1, 0.2]}))
    definition_json = json.dumps(EXPERIMENT, ensure_ascii=False, indent=1)
    definition_path.write_text(definition_json, encoding, newline="\r\n")
    table = run_simulate(definition_path, "--means=0.1,0.2", *SMALL_STUDY_FLAGS).stdout
    assert table == run_simulate(study_path, *SMALL_STUDY_FLAGS).stdout
    assert "Share of [bold]$x$" in table


@pytest.mark.parametrize(
    ("arguments", "expected_terms"),
    [
        ("", ["--means"]),
        ("--means 0.1,x", ["'x'"]),
        ("--means 0.1,0.2 --min-days 7", ["decisions_per_day", "min_duration_seconds"]),
        ("--means 0.1,0.2 --lifts-by-day 0 --lifts-by-day 0", ["--lifts-by-day", "2"]),
        ("--means 0.1,2", ["mean", "0", "1", "2"]),
        ("--means 0.1,0.2 --policy tompson", ["thompson"]),
        ("--means 0.1,0.2 --policy {type}", ["{type}", "JSON"]),
        ("--means 0.1,0.2 --plot plot.txt", [".png"]),
        ("--means 0.1,0.2 --metric 0.1,0.2", ["--metric", "NAME="]),
        ("--means 0.1,0.2 --metric errors=0.1,0.2", ["metrics.errors"]),
        ("missing.json", ["missing.json"]),
    ],
)
def test_invalid_argument_is_named_in_the_error(arguments, expected_terms):
    result = run_simulate(*arguments.split())
    assert result.exit_code != 0
    assert all(term in result.stderr for term in expected_terms), result.stderr


def test_metric_flag_overrides_the_file_and_guardrails_are_shown(tmp_path):
    metrics = {"errors": {"goal": "minimize", "default": 0, "guardrail": {"margin": 0.01}}}
    experiment = EXPERIMENT | {"arms": ["a", "b"], "metrics": metrics | {"time": "gaussian"}}
    scenario = {"means": [0.1, 0.2], "metrics": {"errors": {"means": [0, 0], "delay": 100}}}
    path = tmp_path / "study.json"
    path.write_text(json.dumps({"experiment": experiment} | scenario))
    flags = ("--metric=errors=1%,50%", '--metric=time={"means": [5, 5]}', *SMALL_STUDY_FLAGS)
    table = " ".join(run_simulate(path, *flags).stdout.split())
    assert "Blocks b (harmful) 100.0% at 1" in table
    assert "time: b shown worse 0.0%" in table


@pytest.mark.usefixtures("coarse_steps")
def test_daily_flags_apply_to_the_challenger_and_the_table_shows_the_rollout(tmp_path):
    rollout = {"control": "b", "arms": ["a", "b"], "traffic": 0.5, "stopping": {"holdback": 0.2}}
    (path := tmp_path / "experiment.json").write_text(json.dumps(EXPERIMENT | rollout))
    flags = "--means 0.5,0.5 --lifts-by-day 0,90% --objective superiority --min-days 7 --runs 5"
    arguments = (path, *flags.split(), "--decisions-per-day", 100, "--horizon", 1_400)
    (report,) = json.loads(run_simulate(*arguments, "--json").stdout).values()
    assert (report["reason_rates"], report["samples"]["mean"]) == ({"superiority": 1}, 350)
    table = " ".join(run_simulate(*arguments).stdout.split())
    for row in ("Stops: superiority 100.0%", "median days 7.0", "true lift +0.45"):
        assert row in table
