"""Context managers that start a server and yield a function that measures it under load."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import httpx

from benchmarks.common.servers import (
    create_experiments,
    read_peak_megabytes,
    run_server,
    use_server_core,
)
from benchmarks.load.background_tasks import BackgroundTask, poll_monitoring_routes
from benchmarks.load.wrk import BATCH_SIZE, run_wrk
from tests.support.client import ApiClient
from tests.support.process import ServerProcess
from tests.support.programs import find_free_port, wait_until

Measure = Callable[[int], dict[str, float]]
"""Applies load for a number of seconds, and returns at least the figures of `run_wrk`."""

FILL_STEP_SECONDS = 2
FILL_TIMEOUT_SECONDS = 900
BACKLOG_DECISION_COUNT = 1_500_000
BACKLOG_WINDOW_SECONDS = 90


@contextmanager
def set_up_baseline(app_name: str, *, is_factory: bool, **wrk_options: Any) -> Iterator[Measure]:
    """Serve the attribute `app_name` of `baseline_apps`: an ASGI app, or a factory of one."""
    port = find_free_port()
    command = [sys.executable, "-m", "uvicorn", f"benchmarks.load.baseline_apps:{app_name}"]
    command += [f"--port={port}", "--log-level=error", "--no-access-log", "--no-proxy-headers"]
    command += ["--no-server-header", "--factory" if is_factory else "--lifespan=off"]
    address = f"http://127.0.0.1:{port}"

    def is_ready() -> bool:
        try:
            body = {"experiment": "e", "unit": "u"}
            return httpx.post(f"{address}/choose", json=body, trust_env=False).is_success
        except httpx.TransportError:
            return False

    with tempfile.TemporaryDirectory() as directory:
        env = os.environ | {"BASELINE_DATABASE_PATH": f"{directory}/baseline.db"}
        with use_server_core():
            process = subprocess.Popen(command, env=env)
        try:
            wait_until(is_ready)
            yield partial(run_wrk, address, **wrk_options)
        finally:
            process.terminate()
            process.wait()


@contextmanager
def set_up_service(
    *,
    use_postgresql: bool = False,
    experiment_count: int = 1,
    arm_count: int = 10,
    policy: str = "thompson",
    stored_decision_count: int = 0,
    features: dict[str, str] | None = None,
    metrics: dict[str, Any] | None = None,
    **wrk_options: Any,
) -> Iterator[Measure]:
    """Serve identical experiments that hold at least `stored_decision_count` decisions in total."""
    with run_server(use_postgresql=use_postgresql) as server:
        options = {"policy": policy, "features": features, "metrics": metrics}
        create_experiments(server.api, "e", experiment_count, arm_count, **options)
        _store_decisions(server, stored_decision_count, "e", experiment_count)
        yield partial(measure_load, server, experiment_count=experiment_count, **wrk_options)


@contextmanager
def set_up_background_task(task: BackgroundTask, **other_options: Any) -> Iterator[Measure]:
    """The base case while `task` runs. `other_options` configure the experiments "other-N"."""
    with run_server() as server:
        create_experiments(server.api)
        create_experiments(server.api, "other", **other_options)
        yield partial(_measure_during_task, server, task)


@contextmanager
def set_up_operations() -> Iterator[Measure]:
    """The base case with a restricted API key, a webhook, an added arm, and monitoring."""
    with run_server() as server:
        post = partial(server.api.request_json, "POST")
        create_experiments(server.api, arm_count=9)
        post("/experiments/e-1/arms", {"name": "9"})
        # The service's own port responds with 404, so every message is also retried.
        post("/webhooks", {"url": f"{server.address}/missing"})
        api_key = post("/keys", {"name": "backend", "role": "serve", "experiments": ["e-1"]})["key"]
        yield partial(_measure_during_task, server, poll_monitoring_routes, api_key=api_key)


@contextmanager
def set_up_backlog() -> Iterator[Measure]:
    """The base case while the service settles decisions whose windows closed during downtime."""
    with run_server() as server:
        create_experiments(server.api)
        reward = {"window_seconds": BACKLOG_WINDOW_SECONDS, "grace_seconds": 0}
        create_experiments(server.api, "other", policy="track_and_stop", reward=reward)
        _store_decisions(server, BACKLOG_DECISION_COUNT, "other")
        server.stop()
        time.sleep(BACKLOG_WINDOW_SECONDS)

        def measure_after_restart(seconds: int) -> dict[str, float]:
            server.api = ApiClient(server.address)
            with use_server_core():
                server.start()
            server.wait_until_ready()
            totals_before = server.api.get_totals("other-1")
            figures = measure_load(server, seconds)
            totals_after = server.api.get_totals("other-1")
            server.stop()
            assert totals_after["pending"], "the backlog is empty; reduce --seconds or --rounds"
            settled_count = totals_after["settled"] - totals_before["settled"]
            return figures | {"settled_per_second": settled_count / seconds}

        yield measure_after_restart


def measure_load(server: ServerProcess, seconds: int, **wrk_options: Any) -> dict[str, float]:
    """Load `server` for `seconds`; return the figures of `run_wrk` and the peak `megabytes`."""
    figures = run_wrk(server.address, seconds, **wrk_options)
    if wrk_options.get("mode") == "batch":
        figures["rate"] *= BATCH_SIZE
    return figures | {"megabytes": read_peak_megabytes(server)}


def _measure_during_task(
    server: ServerProcess, task: BackgroundTask, seconds: int, **wrk_options: Any
) -> dict[str, float]:
    stop_event = threading.Event()
    with ApiClient(server.address) as api:
        thread = threading.Thread(target=task, args=(api, stop_event))
        thread.start()
        try:
            return measure_load(server, seconds, **wrk_options)
        finally:
            stop_event.set()
            thread.join()


def _store_decisions(
    server: ServerProcess, min_count: int, key_prefix: str, experiment_count: int = 1
) -> None:
    stored_count, deadline = 0.0, time.monotonic() + FILL_TIMEOUT_SECONDS
    options = {"key_prefix": key_prefix, "experiment_count": experiment_count}
    while stored_count < min_count:
        assert time.monotonic() < deadline, f"stored {stored_count:.0f} of {min_count} decisions"
        figures = measure_load(
            server, FILL_STEP_SECONDS, mode="batch", connection_count=8, **options
        )
        stored_count += FILL_STEP_SECONDS * figures["rate"]
