"""The implementation of `DecisionLog` on a database connection."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection

from service.domain.decision import Decision
from service.domain.log import REWARD_INDEX, EvidenceScope, LogRows, PlanRow
from service.store import aliases, experiments, log


def get_row_name(metric_index: int, scope: EvidenceScope | None) -> str | None:
    """Return the name in `named_statistics` for `scope` of the metric at `metric_index`.

    A `scope` of None means the metric's `StatisticsState`. The result is None for the evidence of
    the verdict, which has a table of its own.
    """
    if metric_index != REWARD_INDEX:
        return f"metric.{metric_index}.{scope or 'statistics'}"
    return None if scope is EvidenceScope.VERDICT else str(scope)


class DatabaseLog:
    """The decision log, as the transaction of `connection` sees it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def scan_decisions(
        self, experiment_id: int, after_seq: int, count: int, metric_index: int
    ) -> list[Decision]:
        """Return up to `count` decisions of `experiment_id` that follow `after_seq`, in order."""
        return log.scan_decisions(self._connection, experiment_id, after_seq, count, metric_index)

    def find_by_seq(self, keys: Collection[tuple[int, int]], metric_index: int) -> list[Decision]:
        """Return the decisions whose (experiment ID, sequence number) is in `keys`, in order."""
        return log.find_decisions(self._connection, "seq", keys, metric_index)

    def find_by_unit(self, keys: Collection[tuple[int, str]]) -> list[Decision]:
        """Return the decisions whose (experiment ID, unit) is in `keys`, in order."""
        return log.find_decisions(self._connection, "unit", keys)

    def load_plans(self, experiment_id: int, plan_ids: Collection[int]) -> Sequence[PlanRow]:
        """Return the plans of `experiment_id` with `plan_ids`, in unspecified order."""
        return log.load_plans(self._connection, experiment_id, plan_ids)

    def load_names(self, units: Collection[str]) -> Mapping[str, Sequence[str]]:
        """Return all names of each of `units` that has an alias, including that unit."""
        return aliases.load_names(self._connection, units)

    def load_sums(
        self, experiment_id: int, metric_index: int, scope: EvidenceScope | None
    ) -> bytes | None:
        """Return what is stored of `scope` for the metric at `metric_index`, if anything."""
        if (name := get_row_name(metric_index, scope)) is None:
            return experiments.load_evidence(self._connection, experiment_id)
        return experiments.load_named_statistics(self._connection, experiment_id, name)

    def append_rows(self, rows: LogRows) -> None:
        """Insert `rows`."""
        log.append_rows(self._connection, rows)
