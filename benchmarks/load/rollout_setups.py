"""Setups for traffic shares, layers and holdbacks. All use the same policy and stopping rule."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.common.servers import create_experiments, run_server
from benchmarks.load.setups import Measure, measure_load
from tests.support.process import ServerProcess

POLICY = "track_and_stop"
DAY_SECONDS = 86_400
ALL_STOPPING_FEATURES = {
    "min_duration_seconds": 7 * DAY_SECONDS,
    "max_duration_seconds": 28 * DAY_SECONDS,
    "objective": "superiority",
    "relative_tolerance": 0.01,
    "action": "notify",
    "holdback": 0.05,
}
SIBLING_UNIT_COUNT = 20_000


@contextmanager
def set_up_rollout(*, mode: str = "choose", **options: Any) -> Iterator[Measure]:
    """Serve one experiment, of which `options` are further fields. requests.lua lists `mode`."""
    with run_server() as server:
        create_experiments(server.api, policy=POLICY, **options)
        # Under the mode "reward", every other request is a choice.
        enrolled_share = options.get("traffic", 1) / (2 if mode == "reward" else 1)
        yield _build_checked_measure(server, enrolled_share, mode)


@contextmanager
def set_up_reused_slots() -> Iterator[Measure]:
    """Serve an experiment whose slots had been a sibling's, so each enrolment reads its units."""
    with run_server() as server:
        api = server.api
        create_experiments(api, "sibling", policy=POLICY, layer="page")
        api.enrol_units([f"{index:08x}" for index in range(SIBLING_UNIT_COUNT)], "sibling-1")
        api.request_json("PATCH", "/experiments/sibling-1", {"traffic": 0})
        create_experiments(api, policy=POLICY, layer="page")
        yield _build_checked_measure(server, 1)


@contextmanager
def set_up_stopped(*, holdback: float = 0) -> Iterator[Measure]:
    """Serve an experiment that has stopped with a winner, and enrols the share `holdback`."""
    with run_server() as server:
        create_experiments(server.api, policy=POLICY, stopping={"holdback": holdback})
        server.api.request_json("POST", "/experiments/e-1/stop", {"winner": "1"})
        yield _build_checked_measure(server, holdback)


def _build_checked_measure(
    server: ServerProcess, expected_share: float, mode: str = "choose"
) -> Measure:
    """Each measurement asserts that about `expected_share` of its requests made a decision."""

    def measure_and_check(seconds: int) -> dict[str, float]:
        initial_count = server.api.get_totals("e-1")["decisions"]
        figures = measure_load(server, seconds, mode=mode)
        decision_count = server.api.get_totals("e-1")["decisions"] - initial_count
        expected_count = expected_share * figures["requests"]
        # The requests that are in flight at the end are not in `requests`.
        max_error = 100 * expected_share + 5 * expected_count**0.5
        assert abs(decision_count - expected_count) <= max_error, (
            f"{decision_count=}, {expected_count=}"
        )
        return figures

    return measure_and_check
