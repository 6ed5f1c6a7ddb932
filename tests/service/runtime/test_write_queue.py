"""Failure isolation and backpressure in the write queue."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from math import ceil, log2

import pytest

from service.api import fast_path
from service.common.errors import Problem
from service.domain.crypto import parse_decision_token
from service.engine import standard_protocol
from service.engine.commands import Deferred
from service.runtime.write_queue import MAX_FAILURES_PER_ROUND, MAX_QUEUED_COMMANDS, WriteQueue
from service.schemas.requests import Choose
from service.store.database import DatabaseUnavailableError
from tests.support.client import assert_state_matches_log
from tests.support.markers import sqlite_only


class FakeExecutor:
    """Executes integer commands. Each call is one atomic transaction."""

    def __init__(self, failing_commands):
        self.failing_commands = set(failing_commands)
        self.commands_to_defer_once, self.unavailable_commands = set(), set()
        self.committed_commands, self.awaited_locks = [], []

    def execute_commands(self, commands, wait_for):
        self.awaited_locks.append(wait_for)
        if self.failing_commands.intersection(commands):
            raise ZeroDivisionError
        if self.unavailable_commands.intersection(commands):
            raise DatabaseUnavailableError
        if self.commands_to_defer_once.intersection(commands):
            self.commands_to_defer_once = set()
            return [Deferred(7) for _ in commands]
        self.committed_commands += commands
        return [f"result {command}" for command in commands]


def run_jobs(fake_executor, *jobs):
    """Return the results of all `jobs` in one list, with each problem replaced by its status."""

    async def submit_jobs():
        with ThreadPoolExecutor(1) as thread_pool:
            queue = WriteQueue(fake_executor, thread_pool, lambda _seconds: None)
            job_results = await asyncio.gather(*(queue.submit(list(job)) for job in jobs))
            await queue.close()
        return [getattr(result, "status", result) for results in job_results for result in results]

    return asyncio.run(submit_jobs())


def build_expected_results(command_count, failing_command):
    return [
        500 if command == failing_command else f"result {command}"
        for command in range(command_count)
    ]


@pytest.mark.parametrize("failing_command", [0, 1, 499, 500, 999])
@pytest.mark.parametrize("job_size", [1, 125, 1000])
def test_isolation_uses_logarithmic_transaction_count(failing_command, job_size):
    fake_executor = FakeExecutor([failing_command])
    jobs = (range(start, start + job_size) for start in range(0, 1000, job_size))
    assert run_jobs(fake_executor, *jobs) == build_expected_results(1000, failing_command)
    expected_commands = [command for command in range(1000) if command != failing_command]
    assert fake_executor.committed_commands == expected_commands
    assert len(fake_executor.awaited_locks) <= 1 + 2 * ceil(log2(1000))


def test_deferred_command_preserves_order_within_its_request():
    fake_executor = FakeExecutor([5])
    fake_executor.commands_to_defer_once = {0}
    assert run_jobs(fake_executor, range(8), [8]) == build_expected_results(9, 5)
    assert fake_executor.committed_commands == [8, 0, 1, 2, 3, 4, 6, 7]
    assert set(fake_executor.awaited_locks) == {None, 7}


def test_outage_during_isolation_keeps_committed_results():
    fake_executor = FakeExecutor([1])
    fake_executor.unavailable_commands = {2}
    assert run_jobs(fake_executor, range(8)) == ["result 0", 500, *[503] * 6]
    assert fake_executor.committed_commands == [0]


def test_request_with_many_failures_yields_to_other_requests():
    failure_count = 2 * MAX_FAILURES_PER_ROUND
    fake_executor = FakeExecutor(range(failure_count))
    results = run_jobs(fake_executor, [*range(failure_count), 100], [101])
    assert results == [*[500] * failure_count, "result 100", "result 101"]
    assert fake_executor.committed_commands == [101, 100]
    assert set(fake_executor.awaited_locks) == {None}


def test_failing_batch_items_roll_back_and_other_items_commit_in_order(server, monkeypatch):
    choose_arm, validate_body = standard_protocol.choose_arm, fast_path.validate_body

    def choose_then_raise(unit_of_work, experiment, command):
        choice = choose_arm(unit_of_work, experiment, command)
        if command.unit in ("17", "80"):
            raise ZeroDivisionError
        return choice

    def validate_or_raise(model, document):
        if document.get("unit") == 40:
            raise OverflowError
        return validate_body(model, document)

    monkeypatch.setattr(standard_protocol, "choose_arm", choose_then_raise)
    monkeypatch.setattr(fast_path, "validate_body", validate_or_raise)
    server.api.create_experiment()
    requests = [{"experiment": "e", "unit": unit} for unit in range(100)]
    results = server.api.request_json("POST", "/choose/batch", {"requests": requests})["results"]

    error_statuses = {
        index: result["error"]["status"]
        for index, result in enumerate(results)
        if "error" in result
    }
    assert error_statuses == {17: 500, 40: 500, 80: 500}
    decision_ids = [result["decision_id"] for result in results if "error" not in result]
    assert [parse_decision_token(token).seq for token in decision_ids] == list(range(1, 98))
    assert server.api.get_totals()["decisions"] == 97
    assert_state_matches_log(server.url)


@sqlite_only
def test_full_queue_rejects_immediately_and_executes_accepted_commands(server):
    server.api.create_experiment(policy="uniform")
    commands = [Choose(experiment="e")] * 1000

    async def overfill_queue():
        queue = server.service.runtime.write_queue
        accepted_jobs = [queue.submit(commands) for _ in range(MAX_QUEUED_COMMANDS // 1000)]
        with pytest.raises(Problem) as raised:
            queue.submit(commands)
        assert (raised.value.status, raised.value.code) == (503, "overloaded")
        return [result for results in await asyncio.gather(*accepted_jobs) for result in results]

    results = server.run_coroutine(overfill_queue())
    success_count = sum(not isinstance(result, Problem) for result in results)
    assert server.api.get_totals()["decisions"] >= success_count > 0
