"""`armwise serve`: first start, discovery by other commands, and configuration errors."""

import os
import socket
import stat
import subprocess
from unittest import mock

import pytest

from service.cli.commands import demo
from tests.support.client import ApiClient
from tests.support.process import ForkedServerProcess, invoke_local_cli, run_cli_subprocess
from tests.support.programs import ARMWISE_EXECUTABLE, build_environment

SERVE_COMMAND = [ARMWISE_EXECUTABLE, "serve", "--port", "0"]


def assert_fails(result, exit_code, expected_term):
    assert result.returncode == exit_code, result.stderr
    assert expected_term in result.stderr


def test_first_start_creates_admin_key_that_other_commands_use(tmp_path, monkeypatch):
    data_directory = tmp_path / "new directory"
    key_path = data_directory / "admin.key"

    def run_command(*arguments, **settings):
        return run_cli_subprocess(*arguments, data_dir=data_directory, **settings)

    options = {"env": build_environment(data_dir=data_directory), "cwd": tmp_path, "text": True}
    with subprocess.Popen(SERVE_COMMAND, stdout=subprocess.PIPE, **options) as server:
        try:
            banner = "".join(server.stdout.readline() for _ in range(5))
            address, admin_key = banner.split()[4], key_path.read_text().strip()
            assert str(key_path) in banner
            assert admin_key not in banner
            for path in (key_path, data_directory / "armwise.db"):
                assert stat.S_IMODE(path.stat().st_mode) == 0o600

            # With a large gap between the rates, the demo stops after a few batches.
            monkeypatch.setitem(demo.CONVERSION_RATES, "green", 0.9)
            with mock.patch.dict(os.environ, options["env"], clear=True):
                demo_result = invoke_local_cli("demo", "--seed", 4)
            assert "Winner: green" in demo_result.stdout, demo_result.stderr
            with ApiClient(address, admin_key) as api:
                (experiment,) = api.request_json("GET", "/experiments")["experiments"]
            assert experiment["result"]["winner"] == "green"

            assert_fails(run_command("serve", "--port", 0), 1, "PostgreSQL")
            assert_fails(run_command("demo", key="wrong"), 1, "key")
        finally:
            server.terminate()
    assert_fails(run_command("list"), 3, address)
    assert_fails(run_command("list", url="localhost:1"), 1, "http://")

    # ARMWISE_ADMIN_KEY replaces the generated key, whose file must then be removed.
    server = ForkedServerProcess(data_directory, url="")
    try:
        server.wait_until_ready()
    finally:
        server.stop()
    assert not key_path.exists()


@pytest.mark.parametrize(
    ("arguments", "settings", "expected_term"),
    [
        (["--workers", 2], {}, "PostgreSQL"),
        ([], {"database_url": "postgresql://u:hidden@127.0.0.1/x"}, "ARMWISE_ADMIN_KEY"),
        ([], {"database_url": "mysql://u:hidden@127.0.0.1/x"}, "postgresql://"),
        ([], {"database_url": "sqlite://"}, "sqlite:///PATH"),
        ([], {"database_url": "hidden"}, "sqlite:///PATH"),
        ([], {"admin_key": "hidden"}, "16"),
        ([], {"log_level": "loud"}, "ARMWISE_LOG_LEVEL"),
    ],
)
def test_invalid_configuration_prints_one_line_without_secrets(
    tmp_path, arguments, settings, expected_term
):
    result = run_cli_subprocess("serve", "--port", 0, *arguments, data_dir=tmp_path, **settings)
    assert_fails(result, 1, expected_term)
    assert result.stderr.count("\n") == 1
    assert "hidden" not in result.stderr


def test_port_in_use_exits_with_1(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run_cli_subprocess("serve", "--port", listener.getsockname()[1], data_dir=tmp_path)
    assert_fails(result, 1, "--port")


def test_corrupt_database_file_exits_with_1(tmp_path):
    (tmp_path / "armwise.db").write_text("something else " * 100)
    result = run_cli_subprocess("serve", "--port", 0, data_dir=tmp_path)
    assert_fails(result, 1, "not a database")  # SQLite's own message.
