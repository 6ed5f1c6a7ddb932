"""Milliseconds for a status with metrics, and for a Prometheus scrape of 1,000 experiments.

python -m benchmarks.service.status_latency [status] [scrape]

The times are the server's CPU time, so other load on the machine affects them less.
"""

import random
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common.servers import create_experiments, run_server
from benchmarks.common.tables import print_header, print_row
from tests.support.client import ApiClient
from tests.support.process import ServerProcess

EXPERIMENT_COUNT = 1_000
DECISIONS_PER_ARM = 100
GUARDRAIL = {"goal": "minimize", "default": 0, "guardrail": {"margin": 0.01}}


def measure_cpu_milliseconds(server: ServerProcess, action: Callable[[], Any]) -> float:
    """Return the CPU time that all threads of `server` use during one call of `action`."""

    def read_nanoseconds() -> int:
        paths = Path(f"/proc/{server.popen.pid}/task").glob("*/schedstat")
        return sum(int(path.read_text().split()[0]) for path in paths)

    started_at = read_nanoseconds()
    action()
    return (read_nanoseconds() - started_at) / 1e6


def send_traffic(api: ApiClient, key: str, count: int, metric_names: list[str]) -> None:
    """Make `count` decisions in the experiment `key`, and report its reward and `metric_names`."""
    rng, choices = random.Random(1), api.choose_arms(count, key)
    for fields in ({}, *({"metric": name} for name in metric_names)):
        api.send_rewards(choices, lambda _arm: int(rng.random() < 0.4), **fields)


def measure_status(server: ServerProcess, arm_count: int, metric_count: int) -> float:
    """Return the median time of a status. Every second metric is a guardrail."""
    api, key = server.api, f"e-{arm_count}-{metric_count}"
    metrics = {f"m{index}": {} if index % 2 else GUARDRAIL for index in range(metric_count)}
    arm_names = map(str, range(arm_count))
    api.create_experiment(key, arm_names, policy="uniform", metrics=metrics or None)
    send_traffic(api, key, DECISIONS_PER_ARM * max(arm_count, 10), list(metrics))
    read_status = partial(api.get, f"/experiments/{key}")
    return median(measure_cpu_milliseconds(server, read_status) for _ in range(21))


def print_scrape(server: ServerProcess, label: str) -> None:
    """Scrape `server` once, and print a row with `label`."""
    texts = []
    duration = measure_cpu_milliseconds(
        server, lambda: texts.append(server.api.get("/metrics").text)
    )
    stale_counts = re.findall(r"^armwise_stale_estimates (\d+)", texts[0], re.MULTILINE)
    print_row(label, f"{duration:,.0f}", f"{len(texts[0].splitlines()):,}", *stale_counts)


def measure_scrapes(server: ServerProcess) -> None:
    """Print the scrapes of experiments with 3 arms, with a cold cache and after changes."""
    api, keys = server.api, [f"e-{index + 1}" for index in range(EXPERIMENT_COUNT)]
    create_experiments(api, "e", EXPERIMENT_COUNT, 3, policy="uniform", stopping=None)
    for key in keys:
        send_traffic(api, key, 3 * DECISIONS_PER_ARM, [])
    print_header("Scrape", "ms", "Lines", "Stale")
    for index in range(6):
        print_scrape(server, f"Number {index + 1}, no changes")
    for count in (100, EXPERIMENT_COUNT):
        api.post_batch("/choose/batch", [{"experiment": key} for key in keys[:count]])
        print_scrape(server, f"{count:,} changed")


def main() -> None:
    """Print the tables that the arguments name, or both."""
    names = sys.argv[1:] or ["status", "scrape"]
    if "status" in names:
        print_header("Arms", "0 metrics", "5 metrics", "20 metrics")
        with run_server() as server:
            for arm_count in (3, 100):
                durations = (measure_status(server, arm_count, count) for count in (0, 5, 20))
                print_row(arm_count, *(f"{duration:.1f}" for duration in durations))
    if "scrape" in names:
        with run_server() as server:
            measure_scrapes(server)


if __name__ == "__main__":
    main()
