"""Runs `armwise` in processes that are forked after its dependencies have been imported.

A new interpreter spends seconds on imports; a forked process starts in milliseconds. It is still
a separate process, which a test can signal and limit. This module imports only the standard
library, because every child imports it.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
# service.cli.main limits the BLAS threads, so it must precede the import of NumPy. Each child
# imports the parent's main module, which is pytest.
_CONTEXT.set_forkserver_preload(["service.cli.main", "service.server", "pytest"])


def _run_cli(arguments, env, stdout_path, stderr_path):
    from service.cli.main import app

    os.environ.clear()
    os.environ.update(env)
    # multiprocessing opens the null device on a new descriptor; Uvicorn's workers inherit only 0.
    os.dup2(sys.stdin.fileno(), 0)
    sys.stdin = os.fdopen(0)
    for stream, path in ((sys.stdout, stdout_path), (sys.stderr, stderr_path)):
        with path.open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    app(arguments, prog_name="armwise")


class ForkedCli:
    """A running `armwise` command, with the part of `subprocess.Popen` that tests use."""

    def __init__(self, arguments, env, stdout_path, stderr_path):
        self.args = list(map(str, arguments))
        stdout_path.touch()
        stderr_path.touch()
        self._process = _CONTEXT.Process(
            target=_run_cli, args=(self.args, env, stdout_path, stderr_path)
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, signal_number):
        if self.poll() is None:
            os.kill(self.pid, signal_number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def run_forked_cli(arguments, env, timeout_seconds=120):
    """Run `armwise` with `arguments` to completion, and return a `CompletedProcess`."""
    with tempfile.TemporaryDirectory() as directory:
        stdout_path, stderr_path = Path(directory, "stdout"), Path(directory, "stderr")
        process = ForkedCli(arguments, env, stdout_path, stderr_path)
        try:
            exit_code = process.wait(timeout_seconds)
        finally:
            process.kill()
        return subprocess.CompletedProcess(
            process.args, exit_code, stdout_path.read_text(), stderr_path.read_text()
        )
