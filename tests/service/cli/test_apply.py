"""`armwise apply`, and the reader of definition files."""

import json

import pytest

from service.cli import http_client
from service.cli.parsing import load_config_file
from service.common.errors import build_unavailable_error
from service.operations import apply
from tests.support.process import invoke_cli


def write_files(directory, texts_by_name):
    for name, text in texts_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def test_directory_is_checked_applied_and_then_unchanged(shared_api, tmp_path):
    texts_by_name = {
        "e.YAML": "{key: e, arms: [a, b], traffic: 0.1}",
        "team/f.json": '{"key": "f", "arms": ["a", "b"]}',
        ".hidden/e.yml": "invalid",
        "README.md": "invalid",
    }
    write_files(tmp_path, texts_by_name)
    assert invoke_cli(shared_api, "apply", tmp_path, "--check").exit_code == 4
    assert invoke_cli(shared_api, "apply", tmp_path, "--dry-run").exit_code == 0
    result = invoke_cli(shared_api, "apply", tmp_path, tmp_path / "e.YAML", "--json")
    files = json.loads(result.stdout)["files"]
    assert [(file["experiment"], file["action"]) for file in files] == [
        ("e", "create"),
        ("f", "create"),
    ]
    assert invoke_cli(shared_api, "apply", tmp_path, "--check").exit_code == 0

    write_files(tmp_path, {"e.YAML": "{key: e, arms: [a, b], traffic: 0.5}"})
    result = invoke_cli(shared_api, "apply", tmp_path, "--reason", "release 7")
    assert "traffic: 0.1 -> 0.5" in result.stdout
    assert shared_api.get_audit_entries()[-1]["reason"] == "release 7"

    write_files(tmp_path, {"e.YAML": "{key: e, arms: [a, c], layer: x}"})
    result = invoke_cli(shared_api, "apply", tmp_path)
    assert result.exit_code == 1
    assert [str(tmp_path / "e.YAML") in line for line in result.stderr.splitlines()[1:]] == [1, 1]


def test_every_unreadable_path_is_reported_and_nothing_is_applied(shared_api, tmp_path):
    texts_by_name = {"valid.yml": "{key: g, arms: [a, b]}", "blank.yml": "", "broken.json": "{"}
    write_files(tmp_path, texts_by_name)
    (tmp_path / "empty").mkdir()
    result = invoke_cli(shared_api, "apply", tmp_path, tmp_path / "empty", tmp_path / "absent")
    assert result.exit_code == 1
    for name in ("blank.yml", "broken.json", "empty", "absent"):
        assert str(tmp_path / name) in result.stderr
    assert shared_api.get("/experiments/g").status_code == 404


@pytest.mark.parametrize(("failure_count", "expected_exit_code"), [(1, 0), (2, 3)])
def test_status_503_is_retried(
    shared_api, tmp_path, monkeypatch, failure_count, expected_exit_code
):
    apply_files, errors = apply.apply_files, [build_unavailable_error()] * failure_count

    async def fail_then_apply(**arguments):
        if errors:
            raise errors.pop()
        return await apply_files(**arguments)

    monkeypatch.setattr(apply, "apply_files", fail_then_apply)
    monkeypatch.setattr(http_client, "RETRY_DELAYS_SECONDS", [0])
    write_files(tmp_path, {"h.yml": "{key: h, arms: [a, b]}"})
    assert invoke_cli(shared_api, "apply", tmp_path).exit_code == expected_exit_code


@pytest.mark.parametrize(
    ("name", "value_text", "expected_json"),
    [
        ("e.yaml", "[1e5, 1.5E+5, 1e-2, 1.0, 1e30]", "[100000, 150000, 0.01, 1.0, 1e+30]"),
        ("e.json", "[1e5, 1.5E+5, 1e-2, 1.0, 1e30]", "[100000, 150000, 0.01, 1.0, 1e+30]"),
        ("e.yaml", "2027-01-31T10:00:00Z", '"2027-01-31T10:00:00Z"'),
        ("e.yaml", "{2027-01-31: 2027-02-31}", '{"2027-01-31": "2027-02-31"}'),
    ],
)
def test_numbers_and_timestamps_are_read_as_written(tmp_path, name, value_text, expected_json):
    write_files(tmp_path, {name: f'{{"value": {value_text}}}'})
    assert json.dumps(load_config_file(tmp_path / name)["value"]) == expected_json
