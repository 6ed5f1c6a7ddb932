"""Runs `armwise serve` and other CLI commands, in a subprocess or in the test process."""

import subprocess

import httpx
from typer.testing import CliRunner

from service.cli.main import app
from tests.support.client import ADMIN_KEY, ApiClient
from tests.support.forked_cli import ForkedCli, run_forked_cli
from tests.support.programs import ARMWISE_EXECUTABLE, build_environment, find_free_port, wait_until


class ServerProcess:
    def __init__(self, data_directory, url, *arguments, **settings):
        self.port = find_free_port()
        self.address = f"http://127.0.0.1:{self.port}"
        self.log_path = data_directory / f"{self.port}.log"
        self.env = build_environment(
            data_dir=data_directory, database_url=url, admin_key=ADMIN_KEY, **settings
        )
        self._command = [ARMWISE_EXECUTABLE, "serve", "--port", str(self.port), *arguments]
        self.api = ApiClient(self.address)
        self.start()

    def start(self):
        with self.log_path.open("a") as log_file:
            self.popen = subprocess.Popen(
                self._command, env=self.env, stdout=log_file, stderr=log_file
            )
        return self

    def is_ready(self):
        assert self.popen.poll() is None, self.log_path.read_text()
        try:
            return self.api.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def wait_until_ready(self):
        wait_until(self.is_ready, timeout_seconds=60)
        return self

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        self.api.close()
        self.popen.terminate()
        try:
            self.popen.wait(20)
        finally:
            self.kill()


class ForkedServerProcess(ServerProcess):
    """Starts faster than `ServerProcess`, but shares memory pages with other processes."""

    def start(self):
        self.popen = ForkedCli(self._command[1:], self.env, self.log_path, self.log_path)
        return self


def run_cli_subprocess(*arguments, **settings):
    """Run a CLI command in a forked process, with `settings` as its ARMWISE_ variables."""
    return run_forked_cli(arguments, build_environment(**settings))


def invoke_local_cli(*arguments):
    """Run a CLI command in this process, with the current environment."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def invoke_cli(api, *arguments):
    """Run a CLI command in this process, against the service that `api` calls."""
    env = {"ARMWISE_URL": str(api.base_url), "ARMWISE_KEY": ADMIN_KEY}
    return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
