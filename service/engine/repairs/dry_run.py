"""Apply a repair to a private copy of an experiment, in a read-only transaction."""

from collections.abc import Collection, Container

from sqlalchemy import Connection

from service.domain.decision import Decision
from service.domain.log import REWARD_INDEX, LogRows
from service.engine.heartbeat import load_uptime
from service.engine.rebuild import rebuild_statistics
from service.engine.repairs.chunks import (
    PartialRebuild,
    RepairProgress,
    append_repair_events,
    apply_repair_chunk,
    get_history_version,
)
from service.engine.repairs.repair import Repair
from service.engine.repository import load_experiment
from service.engine.unit_of_work import ProtocolFactory, UnitOfWork
from service.schemas.requests import Author
from service.store.database_log import DatabaseLog


class DryRunLog(DatabaseLog):
    """A log that writes nothing. Each read applies the events that would have been appended."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._repair: Repair | None = None
        self._repaired_seqs: Container[int] = ()
        self._applied_through: dict[int, int] = {}
        """By metric index: the last decision whose event would have been appended."""

    def set_repair(self, repair: Repair, applied_through: int = 0) -> None:
        """Expect the events of `repair`, and treat those up to `applied_through` as appended."""
        self._repair = repair
        self._applied_through = dict.fromkeys(repair.metric_indices, applied_through)
        self._repaired_seqs = repair.seqs if isinstance(repair.seqs, range) else set(repair.seqs)

    def append_rows(self, rows: LogRows) -> None:
        """Keep only the last sequence number in `rows`, so that memory stays constant."""
        for event in rows.events[-1:]:
            self._applied_through[event.metric_index] = event.seq

    def scan_decisions(
        self, experiment_id: int, after_seq: int, count: int, metric_index: int
    ) -> list[Decision]:
        """Return up to `count` decisions of `experiment_id` after `after_seq`, as if repaired."""
        decisions = super().scan_decisions(experiment_id, after_seq, count, metric_index)
        return self._apply_overlay(decisions, metric_index)

    def find_by_seq(self, keys: Collection[tuple[int, int]], metric_index: int) -> list[Decision]:
        """Return the decisions with the (experiment ID, sequence number) `keys`, as if repaired."""
        return self._apply_overlay(super().find_by_seq(keys, metric_index), metric_index)

    def find_by_unit(self, keys: Collection[tuple[int, str]]) -> list[Decision]:
        """Return the decisions with the (experiment ID, unit) `keys`, as if repaired."""
        return self._apply_overlay(super().find_by_unit(keys), REWARD_INDEX)

    def _apply_overlay(self, decisions: list[Decision], metric_index: int) -> list[Decision]:
        repair, applied_through = self._repair, self._applied_through.get(metric_index, 0)
        for decision in decisions:
            is_repaired = decision.seq <= applied_through and decision.seq in self._repaired_seqs
            if repair and is_repaired and repair.would_change(decision):
                decision.apply_event(repair.kind, repair.value, None, None)
        return decisions


class DryRun:
    """A private `experiment`, and a unit of `work` on a `DryRunLog` that is never saved.

    `key_or_id` identifies the experiment, `create_protocol` selects its rules, and `now` is the
    transaction's time in microseconds.
    """

    def __init__(
        self,
        connection: Connection,
        now: int,
        key_or_id: str | int,
        create_protocol: ProtocolFactory,
    ) -> None:
        self._log = DryRunLog(connection)
        self.experiment = load_experiment(connection, key_or_id)
        self.experiment.log.source = self._log
        self.work = UnitOfWork(connection, self._log, create_protocol, now, load_uptime(connection))
        self.work.layers.takes_locks = False

    def apply_repair(self, repair: Repair, author: Author) -> int:
        """Apply all of `repair` to `experiment`, and return the number of changed decisions."""
        experiment, progress = self.experiment, RepairProgress()
        self._log.set_repair(repair)
        if repair.seqs:
            experiment.state.advance_clock(self.work.now)
        for start in repair.chunk_starts:
            progress = apply_repair_chunk(self.work, experiment, repair, author, start, progress)
            experiment.evict_old_plans()
        return progress.changed_count

    def list_rebuilt_metrics(self, repair: Repair, start: int) -> list[int]:
        """Return the metric indices that cannot take the chunk of `repair` at `start` in place."""
        self._log.set_repair(repair)
        indices = []
        for index, decisions in repair.load_unrepaired(self.experiment, start).items():
            metric = self.experiment.load_metric(index)
            append_repair_events(self.work, self.experiment, metric, repair, decisions, None)
            if metric.statistics.needs_rebuild:
                indices.append(index)
        return indices

    def rebuild_settled_prefix(
        self, repair: Repair, start: int, metric_indices: Collection[int]
    ) -> PartialRebuild:
        """Rebuild the settled prefix of `metric_indices`, as after chunk `start` of `repair`."""
        experiment = self.experiment
        rebuild = PartialRebuild(get_history_version(experiment), {})
        metrics = [experiment.load_metric(index) for index in metric_indices]
        self._log.set_repair(repair, applied_through=repair.get_chunk(start)[-1])
        for metric in metrics:
            skipped, cursor = metric.settlement.skipped, metric.settlement.cursor
            rebuild.statistics_by_index[metric.index] = rebuild_statistics(
                experiment, metric, through_seq=skipped[0].seq - 1 if skipped else cursor
            )
        return rebuild
