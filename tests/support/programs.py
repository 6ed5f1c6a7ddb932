"""Executables, ports and environment variables for subprocesses, and a polling wait."""

import os
import shutil
import socket
import sys
import time
from pathlib import Path

import pytest

ARMWISE_EXECUTABLE = str(Path(sys.executable).with_name("armwise"))


def find_program(name):
    """Return the path of executable `name`. If it is absent, skip the test, or fail it in CI."""
    postgresql_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    directories = [*map(str, postgresql_directories), os.environ["PATH"], "/usr/sbin"]
    path = shutil.which(name, path=os.pathsep.join(directories))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout_seconds=30):
    """Poll `condition` and return its first truthy value. Fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition still false after {timeout_seconds} seconds"
        time.sleep(0.02)
    return value


def build_environment(**settings):
    """Return `os.environ` with all its ARMWISE_ variables replaced by `settings`."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("ARMWISE_")
    }
    return inherited | {f"ARMWISE_{name.upper()}": str(value) for name, value in settings.items()}
