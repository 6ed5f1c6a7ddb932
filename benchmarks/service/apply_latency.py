"""Milliseconds for POST /apply, and the slowest /choose that runs at the same time.

python -m benchmarks.service.apply_latency [postgresql]
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any

from benchmarks.common.servers import run_server
from benchmarks.common.tables import print_header, print_row
from service.common.limits import MAX_APPLIED_FILES
from tests.support.apply import apply_definitions, build_definition
from tests.support.client import ApiClient

RUN_COUNT = 5
CHANGED_FILE_COUNT = 100

Definitions = list[dict[str, Any]]


def build_definitions(count: int, start: int = 0, traffic: float = 0.1) -> Definitions:
    """Return `count` definitions, numbered from `start`, with 3 arms, a metric and `traffic`."""
    arms = [{"name": name, "payload": {"color": name}} for name in ("red", "green", "blue")]
    fields = {"traffic": traffic, "stopping": {"delta": 0.01}, "metrics": {"clicks": {}}}
    return [build_definition(f"e-{start + index}", arms, **fields) for index in range(count)]


def measure_request(api: ApiClient, definitions: Definitions) -> tuple[float, float]:
    """Return the seconds to apply `definitions`, and those of the slowest concurrent choice."""
    choice_durations = [0.0]
    with ApiClient(api.base_url) as apply_api, ThreadPoolExecutor(1) as threads:
        started_at = time.perf_counter()
        future = threads.submit(apply_definitions, apply_api, *definitions)
        while not future.done():
            choice_started_at = time.perf_counter()
            api.choose_arm(key="probe")
            choice_durations.append(time.perf_counter() - choice_started_at)
        future.result()
        return time.perf_counter() - started_at, max(choice_durations)


def print_requests(api: ApiClient, label: str, requests: list[Definitions]) -> None:
    """Print the medians of `measure_request` over `requests`, in a row with `label`."""
    columns = zip(*(measure_request(api, definitions) for definitions in requests), strict=True)
    print_row(label, *(f"{1_000 * median(column):,.0f}" for column in columns))


def main() -> None:
    """Print the table for SQLite, or for PostgreSQL if that is an argument."""
    print_header("Files", "Request", "Slowest choice")
    with run_server(use_postgresql="postgresql" in sys.argv) as server:
        api, count = server.api, CHANGED_FILE_COUNT
        api.create_experiment("probe")
        creations = [
            build_definitions(count, start) for start in range(0, MAX_APPLIED_FILES, count)
        ]
        print_requests(api, f"{count} created", creations)
        for file_count in (1, count, MAX_APPLIED_FILES):
            requests = [build_definitions(file_count)] * RUN_COUNT
            print_requests(api, f"{file_count:,} unchanged", requests)
        edits = [build_definitions(count, traffic=0.2 + run / 10) for run in range(RUN_COUNT)]
        print_requests(api, f"{count} changed", edits)


if __name__ == "__main__":
    main()
