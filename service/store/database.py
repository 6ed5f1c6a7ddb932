"""Connections and transactions, with the settings required for durability and isolation."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
from filelock import FileLock, Timeout
from psycopg.errors import UndefinedTable
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from service.common.clock import SteadyClock, read_monotonic_time
from service.common.errors import SetupError
from service.common.timestamps import Clock
from service.store import uptime
from service.store.bulk import get_driver_connection

READ_POOL_SIZE = 5
"""Includes one connection for long-running reads."""

# Every setting is transaction-local, because PgBouncer's transaction mode preserves no others.
# The idle timeout releases the locks of a stalled replica. Every query is a lookup by key, so the
# other plan types are disabled: on a new table without statistics the planner prefers a scan.
POSTGRESQL_PREAMBLE = """
SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint,
       set_config('idle_in_transaction_session_timeout', '{idle_timeout}', true),
       set_config('lock_timeout', '1s', true),
       set_config('enable_seqscan', 'off', true),
       set_config('enable_hashjoin', 'off', true),
       set_config('enable_mergejoin', 'off', true),
       set_config('enable_memoize', 'off', true),
       set_config('enable_material', 'off', true),
       set_config('jit', 'off', true),
       CASE WHEN current_setting('synchronous_commit') = 'off'
            THEN set_config('synchronous_commit', 'on', true) END
"""
POSTGRESQL_WRITE_PREAMBLE = POSTGRESQL_PREAMBLE.format(idle_timeout="4s")
POSTGRESQL_READ_PREAMBLE = POSTGRESQL_PREAMBLE.format(idle_timeout="60s")

POSTGRESQL_DEFAULT_PARAMETERS = {
    "application_name": "armwise",
    "client_encoding": "utf8",
    "connect_timeout": "2",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}

APPLICATION_ERROR_TYPES = tuple(
    getattr(module, name)
    for module in (sqlite3, psycopg)
    for name in ("IntegrityError", "DataError", "ProgrammingError")
)
"""Driver exceptions that indicate a bug in Armwise rather than an unavailable database."""


class DatabaseUnavailableError(SetupError):
    """The database is unreachable, locked or full. The message contains no request data."""


class Database:
    """One write connection and a pool of read connections, to SQLite or PostgreSQL.

    `url` selects the database. `monotonic_clock` returns microseconds, and keeps the time while the
    wall clock jumps.
    """

    def __init__(
        self, url: str, clock: Clock | None = None, monotonic_clock: Clock = read_monotonic_time
    ) -> None:
        """`clock` overrides the wall clock, which on PostgreSQL is the database server's."""
        self.url = _parse_url(url)
        self.sqlite_path = (
            Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        )
        self._clock = clock
        self.steady_clock = SteadyClock(monotonic_clock)
        self._file_lock: FileLock | None = None
        build_engine = _create_sqlite_engine if self.sqlite_path else _create_postgresql_engine
        self.write_engine = build_engine(self.url, is_writer=True)
        self.read_engine = build_engine(self.url, is_writer=False)

    def __str__(self) -> str:
        return str(self.sqlite_path or self.url.set(drivername="postgresql", query={}))

    def acquire_file_lock(self) -> None:
        """Lock the SQLite file against other Armwise processes until `close`.

        Creates the file if needed. Raises `SetupError` if it is locked; a no-op on PostgreSQL.
        """
        if self.sqlite_path is None:
            return
        self.sqlite_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file_lock = FileLock(f"{self.sqlite_path.resolve()}.lock", thread_local=False)
        try:
            self._file_lock.acquire(blocking=False)
        except Timeout:
            raise SetupError(
                f"Another Armwise process has locked {self.sqlite_path}. Stop that process first. "
                "Multiple workers or replicas require PostgreSQL."
            ) from None
        if not self.sqlite_path.exists():
            self.sqlite_path.touch(mode=0o600)

    @contextmanager
    def begin_write(self) -> Iterator[tuple[Connection, int]]:
        """Yield a write transaction and the current timestamp. Commits durably on exit."""
        with _translate_errors(), self.write_engine.begin() as connection:
            now = self._start_transaction(connection, "BEGIN IMMEDIATE", POSTGRESQL_WRITE_PREAMBLE)
            yield connection, now

    @contextmanager
    def begin_read(self) -> Iterator[tuple[Connection, int]]:
        """Yield a snapshot that includes every acknowledged write, and the current timestamp."""
        with _translate_errors(), self.read_engine.begin() as connection:
            now = self._start_transaction(connection, "BEGIN", POSTGRESQL_READ_PREAMBLE)
            yield connection, now

    def _start_transaction(
        self, connection: Connection, sqlite_sql: str, postgresql_sql: str
    ) -> int:
        """Execute the transaction's first statement, and return the current timestamp."""
        if self.sqlite_path:
            get_driver_connection(connection).execute(sqlite_sql)
            now = time.time_ns() // 1000
        else:
            now = get_driver_connection(connection).execute(postgresql_sql).fetchone()[0]
        wall_time = self._clock() if self._clock else now
        return self.steady_clock.get_time(wall_time, partial(uptime.is_time_confirmed, connection))

    def close(self) -> None:
        """Close all connections and release the file lock."""
        self.read_engine.dispose()
        self.write_engine.dispose()
        if self._file_lock:
            self._file_lock.release()


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Convert operational errors of either driver to `DatabaseUnavailableError`."""
    try:
        yield
    except (exc.DBAPIError, sqlite3.Error, psycopg.Error) as error:
        driver_error = getattr(error, "orig", error)
        is_disconnected = getattr(error, "connection_invalidated", False)
        # A table is undefined when the database is replaced while the service is running.
        is_unavailable = is_disconnected or isinstance(driver_error, UndefinedTable)
        if isinstance(driver_error, APPLICATION_ERROR_TYPES) and not is_unavailable:
            raise
        # Subsequent lines of a PostgreSQL error may contain row data.
        cause = str(driver_error).partition("\n")[0]
        raise DatabaseUnavailableError(f"The database is unavailable: {cause}") from error
    except exc.TimeoutError as error:
        raise DatabaseUnavailableError("The database connection pool is exhausted.") from error


def _parse_url(text: str) -> URL:
    # The errors do not echo `text`, which may contain a password.
    formats = "sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE"
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise SetupError(f"The database URL cannot be read; expected {formats}.") from None
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        parameters = {**POSTGRESQL_DEFAULT_PARAMETERS, **url.query}
        return url.set(drivername="postgresql+psycopg", query=parameters)
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise SetupError(f"The database must be a SQLite file or PostgreSQL; expected {formats}.")


def _create_sqlite_engine(url: URL, *, is_writer: bool) -> Engine:
    engine = create_engine(
        url,
        pool_size=1 if is_writer else READ_POOL_SIZE,
        max_overflow=0,
        hide_parameters=True,
        # The driver's implicit transactions start at the first write, which allows lost updates.
        # They are disabled, and `_start_transaction` issues BEGIN.
        connect_args={"isolation_level": None, "timeout": 1, "cached_statements": 400},
    )
    pragmas = ["query_only=ON"]
    if is_writer:
        pragmas = ["journal_mode=WAL", "synchronous=FULL", "fullfsync=ON", "cache_size=-32000"]
        pragmas += ["secure_delete=ON"]  # Overwrites the bytes of an erased unit.
        # Each new unit dirties a different index page. With a large write-ahead log, a checkpoint
        # copies a page once for many writes.
        pragmas += ["wal_autocheckpoint=16000", "journal_size_limit=100000000"]

    @event.listens_for(engine, "connect")
    def set_pragmas(connection: sqlite3.Connection, _record: Any) -> None:
        connection.executescript("".join(f"PRAGMA {pragma};" for pragma in pragmas))

    return engine


def _create_postgresql_engine(url: URL, *, is_writer: bool) -> Engine:
    engine = create_engine(
        url,
        pool_size=1 if is_writer else READ_POOL_SIZE,
        max_overflow=0,
        hide_parameters=True,
        pool_pre_ping=not is_writer,
        isolation_level="READ COMMITTED" if is_writer else "REPEATABLE READ",
        connect_args={"prepare_threshold": None},
    )

    @event.listens_for(engine, "connect")
    def enable_prepared_statements(connection: psycopg.Connection[Any], _record: Any) -> None:
        # A connection pooler may not support prepared statements. It is detected by the process ID
        # in its handshake, which differs from the server's.
        server_pid_row = connection.execute("SELECT pg_backend_pid()").fetchone()
        connection.commit()
        if is_writer and server_pid_row == (connection.info.backend_pid,):
            connection.prepare_threshold = 2

    return engine
