"""What one write transaction has read, and the rows that it has yet to write."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import orjson
from sqlalchemy import Connection

from service.common.timestamps import to_datetime
from service.domain.decision import Decision, EventKind
from service.domain.experiment import Experiment
from service.domain.log import REWARD_INDEX, DecisionLog, EventRow, LogRows
from service.domain.metrics.metric import Metric
from service.domain.uptime import Uptime
from service.engine.layer_session import LayerSession
from service.engine.protocol import ExperimentProtocol
from service.engine.repository import save_experiments
from service.schemas.enums import AuditAction, WebhookEvent
from service.schemas.requests import Author
from service.store import audit, webhooks
from service.store.audit import AuditRow

SERVICE_AUTHOR = Author("armwise")
"""The author of the changes that the service makes automatically."""

RowT = TypeVar("RowT")
RowInserter = Callable[[Connection, Sequence[RowT]], None]
ProtocolFactory = Callable[["UnitOfWork", Experiment], ExperimentProtocol]

MetricKey = tuple[Experiment, int]
"""An experiment and a metric index."""

# Attribute access on an enum class is slow in Python 3.11.
_LATE, _ALIAS_CONFLICT = EventKind.LATE, EventKind.ALIAS_CONFLICT


@dataclass
class ReportingChanges:
    """What a transaction's rewards showed about the caller, for `revisions.apply_revisions`."""

    has_lags: bool = False
    """Whether the grace must be recomputed."""
    has_first_replaced_default: bool = False


class UnitOfWork:
    """One transaction at time `now`. It reaches decisions only through `log`.

    `create_protocol` selects each experiment's rules. `clock_offset` is `SteadyClock.offset`.
    `uptime` holds the outages that extend deadlines.
    """

    def __init__(
        self,
        connection: Connection,
        log: DecisionLog,
        create_protocol: ProtocolFactory,
        now: int,
        uptime: Uptime,
        clock_offset: int = 0,
    ) -> None:
        self.connection, self.log = connection, log
        self.now, self.uptime, self.clock_offset = now, uptime, clock_offset
        self.decisions_by_unit: dict[tuple[int, str], Decision] = {}
        self.decisions_by_seq: dict[tuple[int, int], Decision] = {}
        """These two hold the reward's events."""
        self.names_by_unit: Mapping[str, Sequence[str]] = {}
        """All names of each prefetched unit that has an alias, in ascending order."""
        self.requested_unit_keys: Collection[tuple[int, str]] = ()
        """The experiment ID and the unit of each choice and reward."""
        self.layers = LayerSession(connection)
        self.new_rows = LogRows()
        self.modified: set[Experiment] = set()
        self.deleted: set[Experiment] = set()
        self.monitored: set[Experiment] = set()
        """The modified experiments that need no further check by the monitor."""
        self.finalized_seqs: dict[MetricKey, set[int]] = {}
        """The decisions whose outcome may have become final, so that the cursor can pass them."""
        self.reporting_changes: dict[MetricKey, ReportingChanges] = defaultdict(ReportingChanges)
        self._create_protocol = create_protocol
        self._unflushed: set[Metric] = set()
        self._metric_decisions: dict[tuple[int, int, int], Decision] = {}
        self._buffered_rows: dict[RowInserter[Any], list[Any]] = defaultdict(list)
        self._webhook_events: list[tuple[str, str]] = []

    def get_protocol(self, experiment: Experiment) -> ExperimentProtocol:
        """Return the rules of `experiment`, bound to this transaction."""
        return self._create_protocol(self, experiment)

    def prefetch_decisions(
        self, unit_keys: set[tuple[int, str]], seq_keys: set[tuple[int, int]]
    ) -> None:
        """Load the decisions with `unit_keys` or `seq_keys`.

        Each key pairs an experiment ID with a unit or a sequence number. A decision that both sets
        name becomes a single object. The decisions of the aliases in `names_by_unit` are included.
        """
        if names_by_unit := self.names_by_unit:
            unit_keys = unit_keys | {
                (experiment_id, name)
                for experiment_id, unit in unit_keys
                for name in names_by_unit.get(unit, ())
            }
        self._index_decisions(self.log.find_by_unit(unit_keys))
        missing_keys = seq_keys - self.decisions_by_seq.keys()
        self._index_decisions(self.log.find_by_seq(missing_keys, REWARD_INDEX))

    def prefetch_metric_decisions(self, keys: Iterable[tuple[int, int, int]]) -> None:
        """Load decisions with the events of named metrics, in one query for each metric index.

        Each of `keys` is an experiment ID, a sequence number and a metric index.
        """
        keys_by_index: dict[int, set[tuple[int, int]]] = defaultdict(set)
        for experiment_id, seq, metric_index in keys:
            keys_by_index[metric_index].add((experiment_id, seq))
        keys_by_index.pop(REWARD_INDEX, None)
        for index, seq_keys in keys_by_index.items():
            for decision in self.log.find_by_seq(seq_keys, index):
                self._metric_decisions[decision.experiment_id, decision.seq, index] = decision

    def get_decision(self, experiment: Experiment, seq: int, metric: Metric) -> Decision:
        """Return the prefetched decision `seq` of `experiment`, with the events of `metric`."""
        if metric.is_reward:
            return self.decisions_by_seq[experiment.id, seq]
        return self._metric_decisions[experiment.id, seq, metric.index]

    def list_unit_decisions(self, experiment: Experiment, unit: str) -> list[Decision]:
        """Return the prefetched decisions of `unit` and its aliases, earliest first."""
        if (names := self.names_by_unit.get(unit)) and experiment.config.follows_aliases:
            decisions = (self.decisions_by_unit.get((experiment.id, name)) for name in names)
            return sorted(filter(None, decisions), key=attrgetter("seq"))
        decision = self.decisions_by_unit.get((experiment.id, unit))
        return [decision] if decision else []

    def _index_decisions(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            self.decisions_by_seq[decision.experiment_id, decision.seq] = decision
            if decision.unit is not None:
                self.decisions_by_unit[decision.experiment_id, decision.unit] = decision

    def append_decision(self, experiment: Experiment, decision: Decision) -> None:
        """Log the new `decision`, and add it to the statistics."""
        self.new_rows.decisions.append(decision)
        experiment.statistics.apply_change(None, decision)
        self.modified.add(experiment)
        self._unflushed.add(experiment.reward)
        if decision.unit is not None:
            self.decisions_by_unit[experiment.id, decision.unit] = decision

    def append_event(
        self,
        experiment: Experiment,
        metric: Metric,
        decision: Decision,
        kind: EventKind,
        value: float | None,
        occurred_at: int,
        event_id: str | None = None,
        amount: float | None = None,
        audit_position: int | None = None,
    ) -> None:
        """Log an event of `kind` for `metric`, and apply it to `decision` and to the statistics.

        `value`, `event_id` and `amount` are as in `Decision.apply_event`, and `occurred_at` is in
        microseconds. `audit_position` is that of a repair's audit entry, and None for other events.
        """
        state, before = experiment.state, copy(decision)
        decision.apply_event(kind, value, event_id, amount)
        key = experiment.id, decision.seq, metric.index, decision.event_count
        self.new_rows.events.append(
            EventRow(*key, kind, value, occurred_at, state.clock, event_id, amount, audit_position)
        )
        self.modified.add(experiment)
        if kind is _LATE:
            metric.traffic.late_count += 1
        elif kind is _ALIAS_CONFLICT:
            metric.traffic.alias_conflict_count += 1
        else:
            metric.statistics.apply_change(before, decision)
            self._unflushed.add(metric)
            if decision.seq > metric.reporting.last_reported_seq and decision.has_report:
                metric.reporting.last_reported_seq = decision.seq

    def append_audit_entry(
        self,
        experiment: Experiment,
        action: AuditAction,
        detail: dict[str, Any],
        author: Author = SERVICE_AUTHOR,
        *,
        confidential: Any = None,
    ) -> int:
        """Append an entry for `action`, and return its position.

        `detail` must hold no unit, as units can be erased. `confidential` goes only to
        `ExperimentProtocol.after_audit`.
        """
        state = experiment.state
        state.audit_count += 1
        values = (state.clock, author.actor, action.value, author.reason, _encode_json(detail))
        self.buffer_row(audit.insert_entries, AuditRow(experiment.id, state.audit_count, *values))
        self.modified.add(experiment)
        state.monitor.next_check_at = state.clock
        self.get_protocol(experiment).after_audit(action, detail, author, confidential)
        return state.audit_count

    def enqueue_webhook_event(
        self, experiment: Experiment, event: WebhookEvent, data: dict[str, Any]
    ) -> None:
        """Queue `event` with `data` for every webhook that subscribes to it."""
        body = {
            "type": event,
            "timestamp": to_datetime(experiment.state.clock),
            "data": {"experiment": experiment.key, **data},
        }
        self._webhook_events.append((event, _encode_json(body)))

    def buffer_row(self, insert_rows: RowInserter[RowT], row: RowT) -> None:
        """Hold `row` until `save_changes`, which calls `insert_rows` once for all its rows."""
        self._buffered_rows[insert_rows].append(row)

    def get_buffered_rows(self, insert_rows: RowInserter[RowT]) -> list[RowT]:
        """Return the rows that `buffer_row` was given for `insert_rows`."""
        return self._buffered_rows[insert_rows]

    def flush_log(self) -> None:
        """Append `new_rows` to the log, and apply the queued updates of the statistics."""
        while self._unflushed:
            self._unflushed.pop().statistics.flush_updates()
        rows = self.new_rows
        if rows.decisions or rows.events or rows.plans:
            self.log.append_rows(rows)
            self.new_rows = LogRows()

    def save_changes(self) -> None:
        """Write the modified states and evidence, the buffered rows and the webhook events."""
        experiments = self.modified - self.deleted
        for experiment in experiments - self.monitored:
            experiment.state.schedule_monitor_check()
        # Random, not a counter: after a restore, a counter could repeat with other contents.
        save_experiments(self.connection, experiments, version=secrets.randbits(62))
        self.layers.save_layers()
        for insert_rows, rows in self._buffered_rows.items():
            insert_rows(self.connection, rows)
        webhooks.enqueue_events(self.connection, self.now, self._webhook_events)


def _encode_json(value: Any) -> str:
    return orjson.dumps(value, default=msgspec.to_builtins).decode()
