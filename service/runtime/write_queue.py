"""The queue in front of the executor: one commit serves all commands that are waiting.

Everything here runs on the event loop, except the transactions, which run on the write thread.
"""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from service.common import errors
from service.common.errors import Problem
from service.engine.commands import Command, Deferred
from service.engine.executor import CommandExecutor
from service.store.database import DatabaseUnavailableError

logger = logging.getLogger(__name__)

MAX_QUEUED_COMMANDS = 20_000
MAX_BATCH_COMMANDS = 1_000
MAX_COLLECTION_ROUNDS = 4
TIMEOUT_SECONDS = 3.0
"""A job fails after this time without progress."""
MAX_JOB_SECONDS = 30.0
MAX_LOCK_PRIORITY_SECONDS = 0.2
"""If a lock is held for longer, its holder may be frozen, and commands for other experiments no
longer wait while this replica queues for it."""
MAX_FAILURES_PER_ROUND = 16
"""After this many unexpected exceptions, a job's remaining commands wait for the next round, so a
request in which every command raises cannot monopolise the write thread."""

NOT_ATTEMPTED = Deferred(0)
"""The placeholder result of a command that was not part of the last transaction."""


@dataclass(slots=True, eq=False)
class _Job:
    """One request's commands. `results` has a `Deferred` for each of `pending_commands`."""

    pending_commands: Sequence[Command]
    future: asyncio.Future[list[Any]]
    queued_at: float
    progressed_at: float
    results: list[Any] | None = None
    failure_count: int = 0

    def record_results(self, new_results: list[Any]) -> None:
        """Store `new_results` for that many of the first `pending_commands`."""
        if self.future.done():
            return
        new_results = new_results + [NOT_ATTEMPTED] * (
            len(self.pending_commands) - len(new_results)
        )
        if self.results is None:
            self.results = new_results
        else:
            replacements = iter(new_results)
            self.results = [
                next(replacements) if type(result) is Deferred else result
                for result in self.results
            ]
        if Deferred in map(type, new_results):
            pairs = zip(self.pending_commands, new_results, strict=True)
            self.pending_commands = [
                result.remainder or command for command, result in pairs if type(result) is Deferred
            ]
        else:
            self.future.set_result(self.results)

    def fail_pending(self, problem: Problem) -> None:
        self.record_results([problem] * len(self.pending_commands))


class WriteQueue:
    """Runs batches of commands through `executor` on `write_thread`.

    After each commit, `observe_latency` gets the seconds since its oldest job was queued.
    """

    def __init__(
        self,
        executor: CommandExecutor,
        write_thread: Executor,
        observe_latency: Callable[[float], None],
    ) -> None:
        self._executor = executor
        self._write_thread = write_thread
        self._observe_latency = observe_latency
        self._loop = asyncio.get_running_loop()
        self._queued_jobs: deque[_Job] = deque()
        self._queued_command_count = 0
        self._running_jobs: list[_Job] = []
        self._deferred_jobs: list[_Job] = []
        self._has_work = asyncio.Event()
        self._is_closing = False
        self._is_stalled = False
        self._drain_task = asyncio.create_task(self._drain_queue())
        self._timeout_task = asyncio.create_task(self._enforce_timeouts())

    def submit(self, commands: Sequence[Command]) -> asyncio.Future[list[Any]]:
        """Queue `commands`. Once they are durable, the future has a reply or `Problem` for each."""
        if self._is_stalled:
            raise errors.build_unavailable_error()
        if self._queued_command_count + len(commands) > MAX_QUEUED_COMMANDS or self._is_closing:
            raise errors.build_overloaded_error()
        future, now = self._loop.create_future(), self._loop.time()
        self._queued_jobs.append(_Job(commands, future, now, now))
        self._queued_command_count += len(commands)
        self._has_work.set()
        return future

    async def close(self) -> None:
        """Reject new commands, and complete those that were accepted."""
        self._is_closing = True
        self._has_work.set()
        await self._drain_task
        self._timeout_task.cancel()

    async def _drain_queue(self) -> None:
        while self._queued_jobs or self._deferred_jobs or not self._is_closing:
            if not self._queued_jobs and not self._deferred_jobs:
                self._has_work.clear()
                await self._has_work.wait()
                continue
            await self._collect_arrivals()
            awaited_id = self._select_awaited_lock()
            jobs = self._running_jobs = self._dequeue_jobs()
            await self._run_batch({job: len(job.pending_commands) for job in jobs}, awaited_id)
            self._deferred_jobs = [job for job in jobs if not job.future.done()]
            self._queued_command_count += _count_commands(self._deferred_jobs)
            self._running_jobs = []
            self._is_stalled = False

    async def _collect_arrivals(self) -> None:
        """Let the loop send its replies and read the requests that have arrived, without waiting.

        The cost of a commit hardly depends on its size, and the write thread runs faster when the
        loop is not competing for the interpreter lock.
        """
        for _ in range(MAX_COLLECTION_ROUNDS):
            previous_count = self._queued_command_count
            # One iteration of the loop sends replies, one reads requests, and one runs handlers.
            for _ in range(3):
                await asyncio.sleep(0)
            count = self._queued_command_count
            if count == previous_count or count >= MAX_BATCH_COMMANDS:
                return

    def _select_awaited_lock(self) -> int | None:
        """The ID of the experiment whose lock the next transaction should wait for."""
        if not self._deferred_jobs:
            return None
        oldest_job = self._deferred_jobs[0]
        waited_seconds = self._loop.time() - oldest_job.queued_at
        if self._queued_jobs and waited_seconds > MAX_LOCK_PRIORITY_SECONDS:
            return None
        for result in oldest_job.results or ():
            if type(result) is Deferred and result is not NOT_ATTEMPTED:
                return result.experiment_id
        return None

    def _dequeue_jobs(self) -> list[_Job]:
        """All deferred jobs, and then new ones up to `MAX_BATCH_COMMANDS`."""
        jobs, self._deferred_jobs = self._deferred_jobs, []
        new_command_count = 0
        while self._queued_jobs and new_command_count < MAX_BATCH_COMMANDS:
            jobs.append(self._queued_jobs.popleft())
            new_command_count += len(jobs[-1].pending_commands)
        self._queued_command_count -= _count_commands(jobs)
        return [job for job in jobs if not job.future.done()]

    async def _run_batch(self, counts: dict[_Job, int], awaited_id: int | None = None) -> set[_Job]:
        """Execute the next `counts[job]` commands of each job in one transaction.

        Returns the jobs whose remaining commands must wait for the next round.
        """
        counts = {job: count for job, count in counts.items() if not job.future.done()}
        if not counts:
            return set()
        commands = [
            command for job, count in counts.items() for command in job.pending_commands[:count]
        ]
        try:
            results = await self._loop.run_in_executor(
                self._write_thread, self._executor.execute_commands, commands, awaited_id
            )
        except DatabaseUnavailableError:
            for job in counts:
                job.fail_pending(errors.build_unavailable_error())
            return set()
        except Exception:
            if len(commands) <= 1:
                logger.exception("A write failed")
                job = next(iter(counts))
                job.record_results([errors.build_internal_error()] * len(commands))
                job.failure_count += 1
                return set() if job.failure_count % MAX_FAILURES_PER_ROUND else {job}
        else:
            return self._distribute_results(counts, results)
        # Outside the handler, so that a logged traceback does not chain every earlier attempt.
        return await self._bisect_batch(counts)

    def _distribute_results(self, counts: dict[_Job, int], results: list[Any]) -> set[_Job]:
        """Returns the jobs with a deferred command, which their later commands must not precede."""
        self._observe_latency(self._loop.time() - next(iter(counts)).queued_at)
        start, deferred_jobs = 0, set()
        for job, count in counts.items():
            job_results = results[start : start + count]
            job.record_results(job_results)
            if not job.future.done() and Deferred in map(type, job_results):
                deferred_jobs.add(job)
                if any(type(result) is not Deferred or result.remainder for result in job_results):
                    job.progressed_at = self._loop.time()
            start += count
        return deferred_jobs

    async def _bisect_batch(self, counts: dict[_Job, int]) -> set[_Job]:
        """Run each half of a rolled-back transaction, in order.

        Isolating one failing command of n takes at most 2 * ceil(log2(n)) more transactions.
        """
        job_by_command = list(Counter(counts).elements())
        middle = len(job_by_command) // 2
        postponed_jobs = await self._run_batch(Counter(job_by_command[:middle]))
        second_half = Counter(job for job in job_by_command[middle:] if job not in postponed_jobs)
        return postponed_jobs | await self._run_batch(second_half)

    async def _enforce_timeouts(self) -> None:
        """Fail the jobs that have timed out with 503, even if the write thread is blocked."""
        observed_jobs: list[_Job] = []
        batch_started_at = self._loop.time()
        while True:
            await asyncio.sleep(0.1)
            now = self._loop.time()
            if self._running_jobs is not observed_jobs or not observed_jobs:
                observed_jobs, batch_started_at = self._running_jobs, now
            self._is_stalled = now - batch_started_at > TIMEOUT_SECONDS
            for job in (*self._running_jobs, *self._queued_jobs):
                if now > min(job.progressed_at + TIMEOUT_SECONDS, job.queued_at + MAX_JOB_SECONDS):
                    job.fail_pending(errors.build_unavailable_error())


def _count_commands(jobs: list[_Job]) -> int:
    return sum(len(job.pending_commands) for job in jobs)
