"""Requests that a second client sends while wrk measures the service."""

from collections.abc import Callable
from threading import Event

from tests.support.client import ApiClient

BackgroundTask = Callable[[ApiClient, Event], None]
"""Sends requests until the event is set."""

COLD_EXPERIMENT_COUNT = 1_000


def read_statuses(api: ApiClient, stop_event: Event) -> None:
    """Read the status of two experiments continuously."""
    while not stop_event.is_set():
        api.get_status("e-1")
        api.get_status("other-1")


def enrol_in_cold_experiments(api: ApiClient, stop_event: Event) -> None:
    """Every 5 ms, send a choice and its reward to the next cold experiment, in rotation."""
    decision_count = 0
    while not stop_event.wait(0.005):
        decision_count += 1
        key = f"other-{decision_count % COLD_EXPERIMENT_COUNT + 1}"
        api.send_reward(api.choose_arm(key=key), 0)


def poll_monitoring_routes(api: ApiClient, stop_event: Event) -> None:
    """Read the metrics and one experiment's history every second."""
    while not stop_event.wait(1):
        for path in ("/metrics", "/experiments/e-1/history"):
            api.get(path).raise_for_status()


def stream_exports(api: ApiClient, stop_event: Event) -> None:
    """Export one experiment's log continuously."""
    while not stop_event.is_set():
        with api.stream("GET", "/experiments/e-1/export") as response:
            for _ in response.iter_bytes():
                if stop_event.is_set():
                    break
