"""A running engine: the write thread and its queue, the read threads, and the timers."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager
from typing import TypeVar

from sqlalchemy import Connection

from service.common import errors
from service.common.errors import Problem
from service.common.timestamps import SECOND
from service.domain.experiment import Experiment
from service.domain.uptime import HEARTBEAT_INTERVAL
from service.engine import heartbeat
from service.engine.commands import Change
from service.engine.executor import CommandExecutor
from service.engine.settlement import settle_due_decisions
from service.engine.unit_of_work import UnitOfWork
from service.engine.upgrade import upgrade_experiments
from service.protocols import create_protocol
from service.runtime.write_queue import TIMEOUT_SECONDS, WriteQueue
from service.store import experiments
from service.store.database import READ_POOL_SIZE, Database, DatabaseUnavailableError
from service.store.maintenance import deletion

logger = logging.getLogger(__name__)

T = TypeVar("T")
TransactionCallback = Callable[[Connection, int], T]
"""Called with an open transaction and the current time."""

MAX_WAITING_CALLS = 256
DUE_EXPERIMENT_CHUNK_SIZE = 8
TICK_SECONDS = 0.25


@asynccontextmanager
async def throttle_task(
    idle_factor: float = 1, max_idle_seconds: float = 10
) -> AsyncIterator[None]:
    """After the block, sleep for `idle_factor` times its duration, to leave time for requests.

    The sleep lasts at most `max_idle_seconds`.
    """
    started_at = time.monotonic()
    yield
    await asyncio.sleep(min(idle_factor * (time.monotonic() - started_at), max_idle_seconds))


class Runtime:
    """Runs transactions on `database` for the event loop.

    `observe_write_latency` receives the seconds since a write was queued, and `observe_outage` the
    duration of an outage in seconds.
    """

    def __init__(
        self,
        database: Database,
        observe_write_latency: Callable[[float], None],
        observe_outage: Callable[[float], None],
    ) -> None:
        self.database = database
        self.is_ready = False
        """Whether the last heartbeat was written."""
        self._observe_outage = observe_outage
        self._executor = CommandExecutor(database, create_protocol)
        self._write_thread = ThreadPoolExecutor(1, "writer")
        self._read_threads = ThreadPoolExecutor(READ_POOL_SIZE - 1, "reader")
        self._long_read_thread = ThreadPoolExecutor(1, "long-reader")
        self._call_counts = Counter[ThreadPoolExecutor]()
        self.write_queue = WriteQueue(self._executor, self._write_thread, observe_write_latency)
        self._timers: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """Upgrade stored experiments, write the first heartbeat, and start the timers."""
        await asyncio.wrap_future(self._write_thread.submit(upgrade_experiments, self._executor))
        await self.write_heartbeat()
        self.schedule_task(HEARTBEAT_INTERVAL / SECOND, self.write_heartbeat)
        self.schedule_task(TICK_SECONDS, self.settle_due_experiments)
        self.schedule_task(1, self.purge_deleted_experiments)

    async def stop(self) -> None:
        """Cancel the timers, complete the accepted commands, and stop the threads."""
        for timer in self._timers:
            timer.cancel()
        await self.write_queue.close()
        self._write_thread.shutdown()
        self._read_threads.shutdown(cancel_futures=True)
        self._long_read_thread.shutdown(cancel_futures=True)
        logger.info("Stopped")

    async def read(self, callback: TransactionCallback[T]) -> T:
        """Run `callback` on a snapshot of the database, within `TIMEOUT_SECONDS`."""
        return await self._run_transaction(self._read_threads, self.database.begin_read, callback)

    async def read_long(self, callback: TransactionCallback[T]) -> T:
        """As `read`, for a `callback` whose work grows with the data: one at a time, no timeout."""
        thread, begin_read = self._long_read_thread, self.database.begin_read
        return await self._run_transaction(thread, begin_read, callback, timeout_seconds=None)

    async def write(self, callback: TransactionCallback[T]) -> T:
        """Run `callback` in a write transaction. It must not modify an existing experiment."""
        return await self._run_transaction(self._write_thread, self.database.begin_write, callback)

    async def write_unit_of_work(self, callback: Callable[[UnitOfWork], T]) -> T:
        """As `write`, for a `callback` that creates experiments or locks private copies."""
        return await self.write(
            lambda connection, now: callback(self._executor.begin_work(connection, now))
        )

    async def change_experiment(
        self, key_or_id: str | int, apply: Callable[[UnitOfWork, Experiment], T]
    ) -> T:
        """Run `apply` under the lock of experiment `key_or_id`.

        Returns once the change is durable.
        """
        result: T | Problem = (await self.write_queue.submit([Change(key_or_id, apply)]))[0]
        if isinstance(result, Problem):
            raise result
        return result

    async def _run_transaction(
        self,
        threads: ThreadPoolExecutor,
        begin_transaction: Callable[[], AbstractContextManager[tuple[Connection, int]]],
        callback: TransactionCallback[T],
        timeout_seconds: float | None = TIMEOUT_SECONDS,
    ) -> T:
        def run_callback() -> T:
            with begin_transaction() as (connection, now):
                return callback(connection, now)

        if self._call_counts[threads] >= MAX_WAITING_CALLS:
            raise errors.build_overloaded_error()
        self._call_counts[threads] += 1
        try:
            async with asyncio.timeout(timeout_seconds):
                return await asyncio.wrap_future(threads.submit(run_callback))
        except (DatabaseUnavailableError, TimeoutError) as error:
            raise errors.build_unavailable_error() from error
        finally:
            self._call_counts[threads] -= 1

    def schedule_task(self, interval_seconds: float, task: Callable[[], Awaitable[None]]) -> None:
        """Run `task` repeatedly until `stop`, sleeping for `interval_seconds` before each run."""

        async def repeat_task() -> None:
            while True:
                await asyncio.sleep(interval_seconds)
                try:
                    await task()
                except Problem:
                    continue  # The database is unavailable, which `write_heartbeat` logs.
                except Exception:
                    logger.exception("A timer failed")

        self._timers.append(asyncio.create_task(repeat_task()))

    async def write_heartbeat(self) -> None:
        """Write a heartbeat, update `is_ready`, and log any change in availability."""
        try:
            self._executor.uptime, outage_duration = await self.write(heartbeat.write_heartbeat)
        except Problem as problem:
            if self.is_ready:
                cause = str(problem.__cause__ or "").partition(": ")[2] or "timeout"
                logger.warning("The database is unavailable", extra={"fields": {"cause": cause}})
            self.is_ready = False
            return
        if outage_duration:
            self._observe_outage(seconds := outage_duration / SECOND)
            logger.warning("An outage ended", extra={"fields": {"seconds": seconds}})
        if not self.is_ready:
            logger.info("The database is ready")
        self.is_ready = True

    async def settle_due_experiments(self) -> None:
        """Settle what is due, in steps that leave at least half of the write thread to requests."""

        def list_due_ids(connection: Connection, _now: int) -> list[int]:
            heartbeat_at = self._executor.uptime.heartbeat_at
            return experiments.list_due_ids(connection, heartbeat_at, DUE_EXPERIMENT_CHUNK_SIZE)

        has_progressed = True
        while has_progressed and (due_ids := await self.read(list_due_ids)):
            has_progressed = False
            for experiment_id in due_ids:
                async with throttle_task():
                    command = Change(experiment_id, settle_due_decisions)
                    has_progressed |= (await self.write_queue.submit([command]))[0] is True

    async def purge_deleted_experiments(self) -> None:
        """Delete the rows of deleted experiments, in throttled chunks."""
        while deleted_id := await self.read(
            lambda connection, _: deletion.find_deleted_id(connection)
        ):
            async with throttle_task(3):
                await self.write(lambda connection, _: deletion.purge_chunk(connection, deleted_id))
