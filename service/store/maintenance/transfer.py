"""Copy an installation between databases, or back up a SQLite file."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, delete, func, select

from service.common.errors import SetupError
from service.store import bulk
from service.store.database import Database
from service.store.maintenance.migrate import is_schema_current, migrate_database
from service.store.tables import experiments, metadata, uptime
from service.store.uptime import load_seen_at

NARROW_ROW_TABLES = ("decisions", "events", "aliases", "chain")
NARROW_ROW_CHUNK_SIZE = 2_000
WIDE_ROW_CHUNK_SIZE = 20
"""For the other tables, whose rows may contain large values."""
IDLE_CHECK_SECONDS = 2.0
"""Two heartbeat intervals."""


def copy_database(source: Database, target: Database) -> dict[str, int]:
    """Copy one snapshot of `source` to `target` atomically, and return the row counts by table.

    Raises `SetupError` unless `source` is idle and fully migrated, and `target` is empty.
    """
    _require_existing(source)
    source.acquire_file_lock()
    with source.begin_read() as (source_connection, _):
        if not is_schema_current(source_connection):
            raise SetupError(
                f"{source} is not an Armwise database of this release. Check the URL, or run "
                "`armwise serve` on it once to migrate it."
            )
    if source.sqlite_path is None:
        _require_idle(source)
    target.acquire_file_lock()
    migrate_database(target)
    with (
        source.begin_read() as (source_connection, _),
        target.begin_write() as (target_connection, _),
    ):
        if _has_data(target_connection):
            raise SetupError(f"The target {target} already holds data; expected an empty database.")
        target_connection.execute(delete(uptime))
        row_counts = _copy_tables(source_connection, target_connection)
        if target.sqlite_path is None:
            sequence = func.pg_get_serial_sequence("experiments", "id")
            target_connection.execute(select(func.setval(sequence, func.max(experiments.c.id))))
    return row_counts


def _copy_tables(source: Connection, target: Connection) -> dict[str, int]:
    row_counts = dict.fromkeys(metadata.tables, 0)
    for table in metadata.sorted_tables:
        is_narrow = table.name in NARROW_ROW_TABLES
        rows = source.execute(select(table), execution_options={"stream_results": True})
        for chunk in rows.partitions(NARROW_ROW_CHUNK_SIZE if is_narrow else WIDE_ROW_CHUNK_SIZE):
            bulk.insert_rows(target, table, [tuple(row) for row in chunk])
            row_counts[table.name] += len(chunk)
    return row_counts


def _has_data(connection: Connection) -> bool:
    tables = (table for table in metadata.sorted_tables if table is not uptime)
    return any(connection.execute(select(table).limit(1)).first() for table in tables)


def _require_idle(source: Database) -> None:
    """Reject a `source` in use: writes acknowledged after the snapshot would be lost."""

    def load_heartbeat_time() -> int | None:
        with source.begin_read() as (connection, _):
            return load_seen_at(connection)

    initial_heartbeat_time = load_heartbeat_time()
    time.sleep(IDLE_CHECK_SECONDS)
    if load_heartbeat_time() != initial_heartbeat_time:
        raise SetupError(f"A service is writing to {source}. Stop every replica, then copy.")


def back_up_database(database: Database, output_path: Path) -> None:
    """Write a snapshot of a SQLite `database`, which may be in use, to `output_path` atomically.

    Raises `SetupError` if `output_path` exists or its directory does not.
    """
    if database.sqlite_path is None:
        raise SetupError("This command supports only SQLite. Back up PostgreSQL with pg_dump.")
    _require_existing(database)
    if output_path.exists():
        raise SetupError(
            f"{output_path} already exists; expected a new path, since a backup overwrites nothing."
        )
    if not output_path.parent.is_dir():
        raise SetupError(
            f"Cannot save {output_path.name}: the directory {output_path.parent} does not exist."
        )
    # Read-only, so that this process never checkpoints concurrently with the server.
    source_uri = f"{database.sqlite_path.resolve().as_uri()}?mode=ro"
    with tempfile.TemporaryDirectory(dir=output_path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, output_path.name)
        temporary_path.touch(mode=0o600)
        try:
            with (
                closing(sqlite3.connect(source_uri, uri=True)) as source_connection,
                closing(sqlite3.connect(temporary_path)) as target_connection,
            ):
                source_connection.backup(target_connection)
        except sqlite3.Error as error:
            raise SetupError(f"The backup failed: {error}.") from None
        temporary_path.replace(output_path)


def _require_existing(database: Database) -> None:
    if database.sqlite_path and not database.sqlite_path.is_file():
        raise SetupError(f"The database file {database.sqlite_path} does not exist.")
