"""`armwise create` and `armwise edit` take an experiment through a rollout."""

import json

import pytest

from tests.support.process import invoke_cli

DEFINITION = """
key: e
arms: [a, b]
seed: 1
policy: uniform
traffic: 0.01
layer: checkout
stopping:
  objective: superiority
  relative_tolerance: 0.1
  max_duration_seconds: 1e6
  max_samples: 1e5
  action: notify
  holdback: 0.1
"""


def test_commands_ramp_serve_and_end_the_holdback(shared_api, tmp_path):
    def run_command(*arguments):
        result = invoke_cli(shared_api, *arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    (tmp_path / "e.yaml").write_text(DEFINITION)
    config = run_command("create", tmp_path / "e.yaml")["config"]
    assert (config["layer"], config["stopping"]["max_samples"]) == ("checkout", 100_000)
    assert run_command("edit", "e", "--traffic", "50%")["config"]["traffic"] == 0.5
    assert invoke_cli(shared_api, "edit", "e", "--serve", "b").exit_code == 1
    shared_api.send_rewards(
        shared_api.enrol_units([f"u{index}" for index in range(400)]), lambda arm: arm == "b"
    )
    status = run_command("status", "e")
    assert (status["result"]["winner"], status["fallback"]) == ("b", "a")

    status = run_command("edit", "e", "--serve", "b", "--reason", "approved")
    assert (status["fallback"], status["holdback"]["active"]) == ("b", True)
    assert "approved" in [entry["reason"] for entry in shared_api.get_audit_entries()]
    assert run_command("edit", "e", "--holdback", "0.2")["config"]["stopping"]["holdback"] == 0.2
    assert not run_command("edit", "e", "--holdback", "0")["holdback"]["active"]


@pytest.mark.parametrize("options", [[], ["--traffic", "5"], ["--holdback", "half"]])
def test_missing_or_invalid_option_is_a_usage_error(shared_api, options):
    assert invoke_cli(shared_api, "edit", "e", *options).exit_code == 2
