"""Generate load with wrk and requests.lua."""

import itertools
import json
import os
import subprocess
from pathlib import Path

from tests.support.client import ADMIN_KEY

SCRIPT_PATH = Path(__file__).with_name("requests.lua")
BATCH_SIZE = 100
"""The decisions in each request of the mode "batch"."""

_run_ids = itertools.count(1)


def format_enrolled_unit(index: int, unit_suffix: str) -> str:
    """Return the unit that requests.lua uses at `index`, in a run with `unit_suffix`."""
    return f"{index * 2654435761 % 2**31:08x}{unit_suffix}"


def run_wrk(
    address: str,
    seconds: int,
    *,
    mode: str = "choose",
    key_prefix: str = "e",
    experiment_count: int = 1,
    connection_count: int = 64,
    api_key: str = ADMIN_KEY,
    unit_suffix: str = "",
) -> dict[str, float]:
    """Return the `rate` of requests per second, the `p50`, `p99` and `max` latencies in
    milliseconds, and the counts of `requests` and `errors`.

    requests.lua lists the values of `mode`. `unit_suffix` is that of `format_enrolled_unit`.
    """
    command = ["wrk", "-t1", f"-c{connection_count}", f"-d{seconds}s", "--timeout=10s"]
    command += [f"-s{SCRIPT_PATH}", address, "--", mode, key_prefix]
    command += map(str, (experiment_count, next(_run_ids), BATCH_SIZE, unit_suffix))
    env = os.environ | {"ARMWISE_KEY": api_key}
    output = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])
