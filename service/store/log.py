"""Queries on the decision log: plans, decisions and their events."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import (
    Connection,
    FromClause,
    Select,
    and_,
    bindparam,
    literal_column,
    select,
    true,
    tuple_,
    update,
)

from service.domain.decision import Decision
from service.domain.log import LogRows, PlanRow
from service.store import bulk
from service.store.experiments import Stage
from service.store.tables import decisions, events, experiments, plans

_get_decision_columns = attrgetter(
    "experiment_id", "seq", "arm", "plan_id", "decided_at", "unit", "context"
)
_probe = decisions.alias("probe")
_UNDELETED_STAGES = {stage.value: stage for stage in (Stage.LIVE, Stage.ARCHIVED)}
_SELECT_PLANS = select(plans).where(
    plans.c.experiment_id == bindparam("experiment_id"), plans.c.id.in_(bindparam("plan_ids"))
)


class Enrolment(NamedTuple):
    """The decision `seq` of `unit` in `experiment_id`, and that experiment's `Stage`."""

    unit: str
    experiment_id: int
    seq: int
    stage: Stage


def _join_events(dialect: str, source: FromClause, decision_rows: FromClause) -> Select[Any]:
    """Left-join `decision_rows`, which is part of `source`, with one metric's events, in order."""
    join_condition = and_(
        events.c.experiment_id == decision_rows.c.experiment_id,
        events.c.seq == decision_rows.c.seq,
        events.c.metric == bindparam("metric_index"),
    )
    event_rows: FromClause = events
    if dialect != "sqlite":
        # An ordered lateral subquery forces one index lookup per decision, even if the planner's
        # statistics are stale.
        subquery = select(events).where(join_condition).order_by(events.c.position)
        event_rows, join_condition = subquery.lateral("event_rows"), true()
    event_columns = (event_rows.c[name] for name in ("kind", "value", "event_id", "amount"))
    query: Select[Any] = select(decision_rows, *event_columns)
    return query.select_from(source.outerjoin(event_rows, join_condition)).order_by(
        decision_rows.c.experiment_id, decision_rows.c.seq, event_rows.c.position
    )


def _fold_events(rows: Iterable[Sequence[Any]]) -> list[Decision]:
    """Build one `Decision` from each run of `rows` that differ only in their event columns."""
    folded_decisions: list[Decision] = []
    decision = None
    for (
        experiment_id,
        seq,
        arm,
        plan_id,
        decided_at,
        unit,
        context,
        kind,
        value,
        event_id,
        amount,
    ) in rows:
        if decision is None or decision.seq != seq or decision.experiment_id != experiment_id:
            decision = Decision(experiment_id, seq, arm, plan_id, decided_at, unit, context)
            folded_decisions.append(decision)
        if kind is not None:
            decision.apply_event(kind, value, event_id, amount)
    return folded_decisions


@cache
def compile_lookup_query(dialect: str, column: str) -> str:
    """Compile the SQL of `find_decisions` for `dialect`, which is "sqlite" or "postgresql".

    The form of the query forces each planner to use the index on `column`, even when stale
    statistics estimate one row per experiment and all indexes appear equally good.
    """
    keys = bulk.build_json_rows_subquery(dialect, decisions.c.experiment_id, decisions.c[column])
    is_sqlite = dialect == "sqlite"
    decision_rows = decisions if is_sqlite else _build_lateral_lookup(keys, column)
    is_match = decision_rows.c[column] == keys.c[column]
    if is_sqlite and column == "unit":
        seq_query = select(_probe.c.seq).where(
            _probe.c.unit == keys.c.unit, _probe.c.experiment_id == keys.c.experiment_id
        )
        is_match = decision_rows.c.seq == seq_query.correlate(keys).scalar_subquery()
    is_same_experiment = decision_rows.c.experiment_id == keys.c.experiment_id
    source = keys.join(decision_rows, and_(is_same_experiment, is_match))
    return bulk.compile_sql(dialect, _join_events(dialect, source, decision_rows))


def _build_lateral_lookup(keys: FromClause, column: str) -> FromClause:
    """Select the first decision at or after each of `keys`, in the index on `column`."""
    if column == "seq":
        query = select(_probe).where(
            _probe.c.experiment_id == keys.c.experiment_id, _probe.c.seq >= keys.c.seq
        )
        query = query.order_by(_probe.c.seq)
    else:
        # An equality on `experiment_id` would let the planner use the primary key instead.
        index_columns = _probe.c.unit, _probe.c.experiment_id
        query = select(_probe).where(
            tuple_(*index_columns) >= tuple_(keys.c.unit, keys.c.experiment_id),
            _probe.c.unit.is_not(None),
        )
        query = query.order_by(*index_columns)
    return query.limit(literal_column("1")).lateral("decision_rows")


def find_decisions(
    connection: Connection, column: str, keys: Collection[tuple[int, Any]], metric_index: int = 0
) -> list[Decision]:
    """Return the decisions that match `keys`, which are pairs of (experiment ID, `column` value).

    `column` is "seq" or "unit". The outcomes are those of `metric_index`, where 0 is the reward.
    """
    if not keys:
        return []
    sql = compile_lookup_query(connection.dialect.name, column)
    parameters = {**bulk.bind_json_rows(list(keys)), "metric_index": metric_index}
    return _fold_events(bulk.fetch_rows(connection, sql, parameters))


@cache
def _compile_enrolment_query(dialect: str) -> str:
    units = bulk.build_json_rows_subquery(dialect, decisions.c.unit)
    # A join could start from `experiments`, at a cost in proportion to their number.
    stage = select(experiments.c.stage).where(experiments.c.id == decisions.c.experiment_id)
    query = select(
        decisions.c.unit, decisions.c.experiment_id, decisions.c.seq, stage.scalar_subquery()
    ).where(bulk.build_in_clause(dialect, decisions.c.unit, select(units)))
    return bulk.compile_sql(dialect, query)


def find_enrolments(connection: Connection, units: Collection[str]) -> list[Enrolment]:
    """Return the enrolments of `units` in live and archived experiments.

    They are ordered by unit, then by experiment ID.
    """
    if not units:
        return []
    sql = _compile_enrolment_query(connection.dialect.name)
    rows = bulk.fetch_rows(connection, sql, bulk.bind_json_rows([(unit,) for unit in units]))
    return [
        Enrolment(unit, experiment_id, seq, _UNDELETED_STAGES[stage])
        for unit, experiment_id, seq, stage in sorted(rows)
        if stage in _UNDELETED_STAGES
    ]


@cache
def compile_scan_query(dialect: str) -> str:
    """Compile the SQL of `scan_decisions` for `dialect`, which is "sqlite" or "postgresql"."""
    query = _join_events(dialect, decisions, decisions).where(
        decisions.c.experiment_id == bindparam("experiment_id"),
        decisions.c.seq.between(bindparam("first_seq"), bindparam("last_seq")),
    )
    return bulk.compile_sql(dialect, query)


def scan_decisions(
    connection: Connection, experiment_id: int, after: int, count: int, metric_index: int = 0
) -> list[Decision]:
    """Return up to `count` decisions of `experiment_id` with a `seq` above `after`, in order.

    The outcomes are those of `metric_index`, where 0 is the reward.
    """
    # Sequence numbers have no gaps, so a range is equivalent to a limit.
    parameters = {
        "experiment_id": experiment_id,
        "first_seq": after + 1,
        "last_seq": after + count,
        "metric_index": metric_index,
    }
    sql = compile_scan_query(connection.dialect.name)
    return _fold_events(bulk.fetch_rows(connection, sql, parameters))


def erase_units(connection: Connection, experiment_id: int, seqs: Collection[int]) -> None:
    """Set `unit` to null in the decisions of `experiment_id` with sequence numbers `seqs`."""
    condition = and_(decisions.c.experiment_id == experiment_id, decisions.c.seq.in_(seqs))
    connection.execute(update(decisions).where(condition).values(unit=None))


def load_plans(
    connection: Connection, experiment_id: int, plan_ids: Collection[int]
) -> list[PlanRow]:
    """Return the plans of `experiment_id` with `plan_ids`, in unspecified order."""
    parameters = {"experiment_id": experiment_id, "plan_ids": list(plan_ids)}
    return [PlanRow(*row) for row in connection.execute(_SELECT_PLANS, parameters).all()]


def append_rows(connection: Connection, rows: LogRows) -> None:
    """Insert `rows` into the `plans`, `decisions` and `events` tables."""
    bulk.insert_rows(connection, plans, rows.plans)
    bulk.insert_rows(connection, decisions, list(map(_get_decision_columns, rows.decisions)))
    bulk.insert_rows(connection, events, rows.events)
