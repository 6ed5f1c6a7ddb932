"""Prometheus metrics.

Experiment metrics are read from the database, so every worker and replica reports the same values.
Request metrics are counted per process, and summed over a replica's workers through files.
"""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    Summary,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from sqlalchemy import Connection

from service.common.errors import Problem
from service.monitoring.series_cache import SeriesCache
from service.runtime.runtime import Runtime
from service.store import webhooks

MULTIPROCESS_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
WRITE_LATENCY_BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 3)


class ProcessMetrics:
    """The metrics that a process counts in memory. `paths` are the routes with request counters."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._registry = CollectorRegistry()
        self._requests = Counter(
            "armwise_requests",
            "Requests to /choose, /reward, /events, their batch routes and /aliases.",
            ("route", "status"),
            registry=self._registry,
        )
        self._request_counters: dict[tuple[str, int], Counter] = {}
        self.write_latency = Histogram(
            "armwise_write_seconds",
            "For each commit, the time from queueing its oldest request to the end of the commit.",
            buckets=WRITE_LATENCY_BUCKET_SECONDS,
            registry=self._registry,
        )
        self.outage_duration = Summary(
            "armwise_outage_seconds",
            "Intervals in which no replica could write, recorded by the first to write afterwards.",
            registry=self._registry,
        )
        self.clock_jumps = Counter(
            "armwise_clock_jumps", "Jumps of the wall clock.", registry=self._registry
        )
        ProcessCollector(registry=self._registry)
        # Start these series at zero: `rate()` misses the error that creates a series.
        for path in paths:
            for status in (200, 500, 503):
                self._requests.labels(path, status)

    def count_request(self, path: str, status: int) -> None:
        """Increment the counter of requests to `path` that returned the HTTP `status`."""
        if (counter := self._request_counters.get((path, status))) is None:
            counter = self._request_counters[path, status] = self._requests.labels(path, status)
        counter.inc()

    def render_text(self) -> bytes:
        """Return these metrics in the text format, summed over workers if there are several."""
        collector: Any = self._registry
        if MULTIPROCESS_DIRECTORY_VARIABLE in os.environ:
            collector = MultiProcessCollector(None)  # type: ignore[no-untyped-call]
        return generate_latest(collector)


async def render_metrics(
    *, runtime: Runtime, process_metrics: ProcessMetrics, series_cache: SeriesCache
) -> bytes:
    """Return `process_metrics` and the database's metrics in the text format.

    The experiments' series come through `series_cache`. The database's metrics are omitted if it is
    unavailable.
    """
    experiment_text, families = b"", []
    with suppress(Problem):
        families.append(await runtime.read(_read_webhook_backlogs))
        experiment_text = await series_cache.render_text(runtime)
    help_text = "1 while this replica can write to the database."
    families.append(GaugeMetricFamily("armwise_database_up", help_text, runtime.is_ready))
    collector: Any = SimpleNamespace(collect=lambda: families)
    return await asyncio.to_thread(
        lambda: process_metrics.render_text() + generate_latest(collector) + experiment_text
    )


def _read_webhook_backlogs(connection: Connection, _now: int) -> GaugeMetricFamily:
    messages = GaugeMetricFamily(
        "armwise_webhook_messages", "Undelivered messages.", labels=("webhook", "state")
    )
    for webhook_id, (pending_count, failed_count, _) in webhooks.load_backlogs(connection).items():
        messages.add_metric((webhook_id, "pending"), pending_count)
        messages.add_metric((webhook_id, "failed"), failed_count)
    return messages
