"""Keep each live experiment's Prometheus series until its state changes."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from time import monotonic

from sqlalchemy import Connection

from service.engine.repository import build_experiment
from service.monitoring import series
from service.monitoring.series import SeriesText
from service.runtime.runtime import Runtime
from service.store import experiments
from service.store.database_log import DatabaseLog
from service.store.experiments import ExperimentWithState, Stage

ESTIMATE_BUDGET_SECONDS = 1.0
"""After this time, a scrape reuses the remaining experiments' previous estimates."""
TRANSACTION_SECONDS = 0.1
STALE_FAMILY = "stale_estimates"


@dataclass
class _CacheEntry:
    """Each version is that of the state from which the text was rendered."""

    count_version: int | None = None
    count_text: SeriesText = field(default_factory=dict)
    estimate_version: int | None = None
    estimate_text: SeriesText = field(default_factory=dict)
    estimated_at: float = -1.0


class SeriesCache:
    """The series of all live experiments.

    Counts are current at every scrape. Estimates cost more, so a scrape renews the oldest first,
    for at most `ESTIMATE_BUDGET_SECONDS`.
    """

    def __init__(self) -> None:
        self._entries: dict[int, _CacheEntry] = {}
        self._lock = asyncio.Lock()

    async def render_text(self, runtime: Runtime) -> bytes:
        """Return the series in the text format. Raises a `Problem` if `runtime` cannot read."""
        async with self._lock:
            rows = await runtime.read(
                lambda connection, _: experiments.load_all_with_state(connection, [Stage.LIVE])
            )
            stale_ids = await asyncio.to_thread(self._update_counts, rows)
            deadline = monotonic() + ESTIMATE_BUDGET_SECONDS
            while stale_ids:
                await runtime.read(partial(self._update_estimates, stale_ids=stale_ids))
                if monotonic() >= deadline:
                    break
            return await asyncio.to_thread(self._join_series, len(stale_ids))

    def _update_counts(self, rows: list[ExperimentWithState]) -> deque[int]:
        """Returns the IDs whose estimates are stale, oldest first."""
        entries, stale_ids = {}, []
        for row in rows:
            experiment_id, version = row.experiment_row.id, row.state_row.version
            entry = entries[experiment_id] = self._entries.get(experiment_id) or _CacheEntry()
            if entry.count_version != version:
                entry.count_text, entry.count_version = series.render_counts(row), version
            if entry.estimate_version != version:
                stale_ids.append(experiment_id)
        self._entries = entries
        return deque(sorted(stale_ids, key=lambda stale_id: entries[stale_id].estimated_at))

    def _update_estimates(self, connection: Connection, _now: int, stale_ids: deque[int]) -> None:
        """Remove IDs from `stale_ids` and renew their estimates, for `TRANSACTION_SECONDS`."""
        entries, deadline = self._entries, monotonic() + TRANSACTION_SECONDS
        while stale_ids:
            for row, state_row in experiments.load_with_state(connection, stale_ids.popleft()):
                entry, experiment = (
                    entries[row.id],
                    build_experiment(row, state_row, DatabaseLog(connection)),
                )
                entry.estimate_text = series.render_estimates(experiment)
                entry.estimate_version, entry.estimated_at = state_row.version, monotonic()
            if monotonic() >= deadline:
                break

    def _join_series(self, stale_count: int) -> bytes:
        chunks, entries = [], self._entries.values()
        for families, texts in (
            (series.COUNT_FAMILIES, [entry.count_text for entry in entries]),
            (series.ESTIMATE_FAMILIES, [entry.estimate_text for entry in entries]),
        ):
            for name, help_text in families.items():
                chunks.append(series.render_header(name, help_text))
                chunks += [text[name] for text in texts if name in text]
        help_text = "Experiments whose estimates this scrape had no time to renew."
        chunks.append(series.render_header(STALE_FAMILY, help_text))
        return b"".join(chunks) + f"{series.PREFIX}{STALE_FAMILY} {stale_count}\n".encode()
