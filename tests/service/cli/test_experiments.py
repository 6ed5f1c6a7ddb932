"""The commands that manage experiments and API keys on a running service."""

import json
import re

from tests.support.client import make_bernoulli_sampler
from tests.support.process import invoke_cli, run_cli_subprocess

# YAML 1.1 would parse `no` as a boolean and `1e-2` as a string; `[bold]` is Rich markup.
YAML_DEFINITION = """
key: e
arms: [no, "[bold]on"]
policy: uniform
stopping: {delta: 1e-2}
"""


def test_commands_cover_the_experiment_lifecycle(shared_api, tmp_path):
    def run_command(*arguments):
        result = invoke_cli(shared_api, *arguments)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    definition_path, export_path = tmp_path / "e.yaml", tmp_path / "e.jsonl"
    definition_path.write_text(YAML_DEFINITION, "utf-16")
    assert "[bold]on" in run_command("create", definition_path)
    status = json.loads(run_command("create", definition_path, "--json"))
    assert status["config"]["stopping"]["delta"] == 0.01
    shared_api.choose_arm("u")
    assert "e is paused" in run_command("pause", "e", "--reason", "a release")
    assert "running" in run_command("resume", "e")
    assert "no was named the winner" in run_command("stop", "e", "--winner", "no")
    assert json.loads(run_command("status", "e", "--watch", "--json"))["status"] == "stopped"
    assert "no was named the winner" in run_command("status", "e", "--watch")
    assert run_command("list").split()[5:] == ["e", "stopped", "1", "0", "no"]
    run_command("export", "e", "--format", "jsonl", "-o", export_path)
    assert invoke_cli(shared_api, "export", "absent", "-o", export_path).exit_code == 1
    assert json.loads(export_path.read_text())["unit"] == "u"

    secret = run_command("keys", "create", "shop", "--role", "serve", "--experiment", "e")
    assert secret.startswith("aw_")
    (api_key,) = json.loads(run_command("keys", "list", "--json"))
    assert api_key["id"] in run_command("keys", "list")
    run_command("keys", "revoke", api_key["id"], "--reason", "lost & found")
    assert json.loads(run_command("keys", "list", "--json")) == []
    assert api_key["id"] not in run_command("keys", "list")


def test_rejected_request_exits_with_1(shared_api):
    assert invoke_cli(shared_api, "status", "..").exit_code == 1


def test_usage_error_exits_with_2(shared_api):
    assert invoke_cli(shared_api, "status").exit_code == 2


def test_missing_service_exits_with_3(tmp_path):
    assert run_cli_subprocess("list", data_dir=tmp_path).returncode == 3


def test_create_rejects_duplicate_json_field(shared_api, tmp_path):
    definition_path = tmp_path / "e.json"
    definition_path.write_text('{"key": "x", "arms": ["a", "b"], "key": "y"}')
    result = invoke_cli(shared_api, "create", definition_path)
    assert result.exit_code == 1
    assert "'key'" in result.stderr


def test_status_shows_adjusted_means_and_remaining_sample_range(shared_api, rng):
    shared_api.create_experiment("tie", policy="uniform")
    sample_reward = make_bernoulli_sampler(rng, a=0.3, b=0.3)
    status = shared_api.run_until_stopped(sample_reward, "tie", max_decisions=400)
    output = invoke_cli(shared_api, "status", "tie").stdout
    assert f"{status['arms'][1]['adjusted_mean']:.4g}" in output
    assert re.search(r"[\d,]+ to [\d,]+ more outcomes", output)
