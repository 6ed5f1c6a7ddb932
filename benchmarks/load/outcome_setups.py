"""Setups for metrics, and for requests about units that are already enrolled."""

import itertools
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from benchmarks.common.servers import create_experiments, run_server
from benchmarks.load.setups import Measure, measure_load
from benchmarks.load.wrk import format_enrolled_unit
from tests.support.client import ApiClient
from tests.support.programs import wait_until

EVENT_NAME = "purchase"
"""The event that requests.lua sends."""
REVENUE_METRIC = {
    "type": "bounded",
    "low": 0,
    "high": 300,
    "default": 0,
    "aggregate": "sum",
    "event": EVENT_NAME,
}
FIVE_METRICS = {
    "revenue": REVENUE_METRIC,
    "page_views": {"type": "poisson", "default": 0, "aggregate": "sum"},
    "signups": {"default": 0},
    "clicks": {"default": 0},
    "errors": {"default": 0, "goal": "minimize", "guardrail": {"margin": 0.002}},
}

ENROLLED_EXPERIMENT_COUNT = 3
ENROLLED_UNITS_PER_SECOND = 15_000
"""The units to enrol for each second of load. It must exceed the rate at which they are used."""
UNITS_PER_OTHER_EXPERIMENT = 20
SETTLEMENT_TIMEOUT_SECONDS = 120


@contextmanager
def set_up_settlement(**options: Any) -> Iterator[Measure]:
    """The base case with a window of one second, so that decisions settle during the load.

    `options` are further fields of the experiment.
    """
    with run_server() as server:
        api, reward = server.api, {"window_seconds": 1, "grace_seconds": 0}
        create_experiments(api, policy="thompson", reward=reward, **options)

        def measure_and_drain(seconds: int) -> dict[str, float]:
            initial_count = api.get_totals("e-1")["settled"]
            figures = measure_load(server, seconds)
            settled_count = api.get_totals("e-1")["settled"] - initial_count
            # The next measurement is of another server on the same core.
            wait_until(lambda: _is_settled(api), timeout_seconds=SETTLEMENT_TIMEOUT_SECONDS)
            return figures | {"settled_per_second": settled_count / seconds}

        yield measure_and_drain


def _is_settled(api: ApiClient) -> bool:
    totals = api.get_totals("e-1")
    return bool(totals["settled"] == totals["decisions"])


@contextmanager
def set_up_enrolled_units(
    mode: str,
    *,
    use_postgresql: bool = False,
    other_experiment_count: int = 0,
    **options: Any,
) -> Iterator[Measure]:
    """Serve three experiments, and enrol new units in all of them before each measurement.

    `mode` is "unit-reward", "event" or "alias"; see requests.lua. The `other_experiment_count`
    further experiments name the same event, and have other units. `options` are further fields of
    every experiment.
    """
    with run_server(use_postgresql=use_postgresql) as server:
        api, options = server.api, {"policy": "thompson", "reward": {"event": EVENT_NAME}} | options
        create_experiments(api, "e", ENROLLED_EXPERIMENT_COUNT, **options)
        create_experiments(api, "other", other_experiment_count, **options)
        for suffix in range(1, other_experiment_count + 1):
            units = _build_shuffled_units(UNITS_PER_OTHER_EXPERIMENT, f"other{suffix}")
            api.enrol_units(units, f"other-{suffix}")
        keys = [f"e-{index + 1}" for index in range(ENROLLED_EXPERIMENT_COUNT)]
        round_numbers = itertools.count(1)

        def enrol_and_measure(seconds: int) -> dict[str, float]:
            unit_suffix = f"round{next(round_numbers)}"
            units = _build_shuffled_units(ENROLLED_UNITS_PER_SECOND * seconds, unit_suffix)
            for key in keys:
                api.enrol_units(units, key)
            initial_count = _count_rewards(api, keys)
            figures = measure_load(
                server, seconds, mode=mode, experiment_count=len(keys), unit_suffix=unit_suffix
            )
            request_count = figures["requests"]
            used_count = request_count / len(keys) if mode == "unit-reward" else request_count
            assert used_count < len(units), "too few units; increase ENROLLED_UNITS_PER_SECOND"
            expected_count = 0 if mode == "alias" else round(used_count * len(keys))
            recorded_count = _count_rewards(api, keys) - initial_count
            assert recorded_count >= expected_count, f"{recorded_count=}, {expected_count=}"
            return figures

        yield enrol_and_measure


def _build_shuffled_units(unit_count: int, unit_suffix: str) -> list[str]:
    """Shuffled, so that consecutive requests of the load read different pages of the log."""
    units = [format_enrolled_unit(index, unit_suffix) for index in range(unit_count)]
    random.Random(1).shuffle(units)
    return units


def _count_rewards(api: ApiClient, keys: Sequence[str]) -> int:
    return sum(api.get_totals(key)["rewards"] for key in keys)
