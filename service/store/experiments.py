"""Queries on an experiment's definition, state and evidence."""

from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from psycopg.errors import LockNotAvailable
from sqlalchemy import Connection, Table, bindparam, exc, func, select, update
from sqlalchemy.dialects import postgresql, sqlite

from service.store import bulk
from service.store.tables import aliases, evidence, experiments, named_statistics, states

LOCK_WAIT_TIMEOUT = "25ms"
APPLY_LOCK_ID = int.from_bytes(b"awapply")


class Stage(IntEnum):
    """The stored values of `experiments.stage`.

    A purged experiment keeps an empty row, so that its ID is never reused.
    """

    LIVE = 0
    ARCHIVED = 1
    DELETED = 2
    PURGED = 3


class ExperimentRow(NamedTuple):
    """A row of the `experiments` table."""

    id: int
    key: str
    config: str
    fingerprints: str
    draw_secret: bytes
    token_secret: bytes
    created_at: int
    stage: int


class StateRow(NamedTuple):
    """A row of the `states` table."""

    experiment_id: int
    version: int
    due_at: int | None
    watch_at: int | None
    state: str


class ExperimentWithState(NamedTuple):
    """An experiment's row, joined with its state row."""

    experiment_row: ExperimentRow
    state_row: StateRow


class SummaryRow(NamedTuple):
    """The columns that a listing of experiments needs."""

    key: str
    created_at: int
    state: str


_SELECT_WITH_STATE = select(experiments, states).where(states.c.experiment_id == experiments.c.id)
_SELECT_BY_KEY = _SELECT_WITH_STATE.where(experiments.c.key == bindparam("key_or_id"))
_SELECT_BY_ID = _SELECT_WITH_STATE.where(experiments.c.id == bindparam("key_or_id"))
_SELECT_STATES = select(states).where(states.c.experiment_id.in_(bindparam("experiment_ids")))


def insert_experiment(connection: Connection, **columns: Any) -> int | None:
    """Insert an experiment and return its ID, or return None if its key already exists."""
    dialect_module: Any = sqlite if connection.dialect.name == "sqlite" else postgresql
    statement = (
        dialect_module.insert(experiments)
        .values(columns)
        .on_conflict_do_nothing(index_elements=["key"])
    )
    experiment_id: int | None = connection.scalar(statement.returning(experiments.c.id))
    return experiment_id


def update_experiment(connection: Connection, experiment_id: int, **columns: Any) -> None:
    """Set `columns`, given as values by column name, in the row of `experiment_id`."""
    connection.execute(update(experiments).where(experiments.c.id == experiment_id).values(columns))


def load_ids(connection: Connection, keys: Collection[str]) -> dict[str, int]:
    """Return experiment IDs by key. Unknown `keys` are omitted."""
    query = select(experiments.c.key, experiments.c.id).where(experiments.c.key.in_(keys))
    return {key: experiment_id for key, experiment_id in connection.execute(query)}  # noqa: C416


def load_keys(connection: Connection, experiment_ids: Collection[int]) -> dict[int, str]:
    """Return experiment keys by ID. Unknown `experiment_ids` are omitted."""
    query = select(experiments.c.id, experiments.c.key).where(experiments.c.id.in_(experiment_ids))
    return {experiment_id: key for experiment_id, key in connection.execute(query)}  # noqa: C416


def load_definitions(
    connection: Connection, experiment_ids: Collection[int]
) -> list[ExperimentRow]:
    """Return the rows of `experiment_ids`, in unspecified order."""
    query = select(experiments).where(experiments.c.id.in_(experiment_ids))
    return [ExperimentRow(*row) for row in connection.execute(query)]


def load_page(
    connection: Connection,
    after: str,
    limit: int,
    stage: Stage = Stage.LIVE,
    allowed_keys: Collection[str] | None = None,
) -> list[SummaryRow]:
    """Return up to `limit` experiments in `stage` whose keys are greater than `after`, in order.

    `allowed_keys`, unless it is None, restricts the result to those keys.
    """
    query = (
        select(experiments.c.key, experiments.c.created_at, states.c.state)
        .join(states, states.c.experiment_id == experiments.c.id)
        .where(experiments.c.key > after, experiments.c.stage == stage)
        .order_by(experiments.c.key)
        .limit(limit)
    )
    if allowed_keys is not None:
        query = query.where(experiments.c.key.in_(allowed_keys))
    return [SummaryRow(*row) for row in connection.execute(query)]


def load_with_state(connection: Connection, key_or_id: str | int) -> list[ExperimentWithState]:
    """Return the experiment with `key_or_id` as a list of one, or an empty list."""
    query = _SELECT_BY_ID if isinstance(key_or_id, int) else _SELECT_BY_KEY
    return _split_joined_rows(connection.execute(query, {"key_or_id": key_or_id}))


def load_all_with_state(
    connection: Connection, stages: Collection[Stage], allowed_keys: Collection[str] | None = None
) -> list[ExperimentWithState]:
    """Return the experiments in `stages`, restricted to `allowed_keys` unless it is None."""
    query = _SELECT_WITH_STATE.where(experiments.c.stage.in_(stages))
    if allowed_keys is not None:
        query = query.where(experiments.c.key.in_(allowed_keys))
    return _split_joined_rows(connection.execute(query))


def _split_joined_rows(rows: Iterable[Sequence[Any]]) -> list[ExperimentWithState]:
    column_count = len(ExperimentRow._fields)
    return [
        ExperimentWithState(ExperimentRow(*row[:column_count]), StateRow(*row[column_count:]))
        for row in rows
    ]


def lock_states(
    connection: Connection, experiment_ids: Collection[int]
) -> tuple[dict[int, int], bool]:
    """Lock the state rows of `experiment_ids`, skipping those that another replica has locked.

    Returns their versions by ID, and whether any alias exists. Reading that here saves a query in
    every transaction of an installation that has none.
    """
    parameters = bulk.bind_json_rows([(experiment_id,) for experiment_id in experiment_ids])
    sql = _compile_lock_query(connection.dialect.name)
    rows = bulk.fetch_rows(connection, sql, parameters)
    return {row[0]: row[1] for row in rows}, bool(rows and rows[0][2])


@cache
def _compile_lock_query(dialect: str) -> str:
    requested_ids = bulk.build_json_rows_subquery(dialect, states.c.experiment_id)
    query = (
        select(states.c.experiment_id, states.c.version, select(aliases).exists())
        .join(requested_ids, requested_ids.c.experiment_id == states.c.experiment_id)
        .with_for_update(of=states, skip_locked=True)
    )
    return bulk.compile_sql(dialect, query)


def wait_for_lock(connection: Connection, experiment_id: int) -> None:
    """Wait up to `LOCK_WAIT_TIMEOUT` for the lock on `experiment_id`, so that no replica starves.

    Call this before taking any other lock: a waiting transaction then holds no lock, so it cannot
    be part of a deadlock. A timeout is not an error.
    """
    if connection.dialect.name == "sqlite":
        return
    query = select(states.c.version).where(states.c.experiment_id == experiment_id)
    try:
        with connection.begin_nested():
            connection.execute(select(func.set_config("lock_timeout", LOCK_WAIT_TIMEOUT, True)))
            connection.execute(query.with_for_update())
            connection.execute(select(func.set_config("lock_timeout", "1s", True)))
    except exc.OperationalError as error:
        if not isinstance(error.orig, LockNotAvailable):
            raise


def try_lock_apply(connection: Connection) -> bool:
    """Exclude other requests to /apply until the transaction ends. False if one holds the lock."""
    return bulk.try_advisory_lock(connection, APPLY_LOCK_ID)


def load_states(connection: Connection, experiment_ids: Collection[int]) -> list[StateRow]:
    """Return the state rows of `experiment_ids`, in unspecified order."""
    rows = connection.execute(_SELECT_STATES, {"experiment_ids": list(experiment_ids)})
    return [StateRow(*row) for row in rows]


def save_states(connection: Connection, rows: Sequence[bulk.Row]) -> None:
    """Upsert `rows`, which have the fields of `StateRow`."""
    bulk.insert_rows(connection, states, rows, replace=True)


def load_evidence(connection: Connection, experiment_id: int) -> bytes | None:
    """Return the encoded evidence of `experiment_id`, or None if none is stored."""
    return _load_sums(connection, evidence, experiment_id=experiment_id)


def _load_sums(connection: Connection, table: Table, **primary_key: int | str) -> bytes | None:
    """A status reads two such rows for each metric, so this query bypasses SQLAlchemy."""
    sql = _compile_sums_query(connection.dialect.name, table)
    return next((sums for (sums,) in bulk.fetch_rows(connection, sql, primary_key)), None)


@cache
def _compile_sums_query(dialect: str, table: Table) -> str:
    conditions = (column == bindparam(column.name) for column in table.primary_key)
    return bulk.compile_sql(dialect, select(table.c.sums).where(*conditions))


def save_evidence(connection: Connection, rows: Sequence[tuple[int, bytes]]) -> None:
    """Upsert `rows` of (experiment ID, encoded evidence)."""
    bulk.insert_rows(connection, evidence, rows, replace=True)


def load_named_statistics(connection: Connection, experiment_id: int, name: str) -> bytes | None:
    """Return the encoded statistics of `experiment_id` under `name`, or None if none are stored."""
    return _load_sums(connection, named_statistics, experiment_id=experiment_id, name=name)


def save_named_statistics(connection: Connection, rows: Sequence[tuple[int, str, bytes]]) -> None:
    """Upsert `rows` of (experiment ID, name, encoded statistics)."""
    bulk.insert_rows(connection, named_statistics, rows, replace=True)


def list_due_ids(
    connection: Connection, now: int, limit: int, timer_column: str = "due_at"
) -> list[int]:
    """Return up to `limit` IDs of experiments whose timer has expired by `now`, earliest first.

    `now` is in microseconds, and `timer_column` is "due_at" or "watch_at".
    """
    expires_at = states.c[timer_column]
    query = select(states.c.experiment_id).where(expires_at <= now)
    return list(connection.scalars(query.order_by(expires_at).limit(limit)))
