"""Execute a list of commands in one transaction."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from service.common.errors import Problem
from service.domain.crypto import DecisionTokenPayload, parse_decision_token
from service.domain.uptime import Uptime
from service.engine.commands import Command, Deferred, ExperimentCommand, UnitCommand
from service.engine.dispatcher import Dispatcher, LockedCommand, build_not_found_error
from service.engine.repository import ExperimentCache
from service.engine.unit_of_work import ProtocolFactory, UnitOfWork
from service.engine.units.enrolments import EnrolmentFinder
from service.engine.units.fan_out import FanOut
from service.schemas.requests import Reward
from service.store import experiments
from service.store.database import Database
from service.store.database_log import DatabaseLog

ResolvedCommand = tuple[int, ExperimentCommand, int | None, DecisionTokenPayload | None]
"""A command's index, the command, its experiment's ID if known, and its parsed decision ID."""


class CommandExecutor:
    """Resolves each command's experiments, locks them and dispatches it. Not thread-safe.

    `create_protocol` selects each experiment's rules.
    """

    def __init__(self, database: Database, create_protocol: ProtocolFactory) -> None:
        self.database = database
        self.uptime = Uptime()
        self._create_protocol = create_protocol
        self._cache = ExperimentCache()
        self._enrolments = EnrolmentFinder()

    def execute_commands(
        self, commands: Sequence[Command], awaited_id: int | None = None
    ) -> list[Any]:
        """Commit `commands`, and return a reply, a `Problem` or a `Deferred` for each.

        If `awaited_id` is given, first wait briefly for the lock of that experiment.
        """
        try:
            with self.database.begin_write() as (connection, now):
                if awaited_id is not None:
                    experiments.wait_for_lock(connection, awaited_id)
                return self.execute_in_transaction(self.begin_work(connection, now), commands)
        except BaseException:
            # The cached experiments may hold changes that were rolled back.
            self._cache.clear()
            self._enrolments.clear()
            raise

    def begin_work(self, connection: Connection, now: int) -> UnitOfWork:
        """Return a unit of work for the open transaction of `connection`, at time `now`."""
        log, clock_offset = DatabaseLog(connection), self.database.steady_clock.offset
        return UnitOfWork(connection, log, self._create_protocol, now, self.uptime, clock_offset)

    def execute_in_transaction(self, work: UnitOfWork, commands: Sequence[Command]) -> list[Any]:
        """Run `commands` as `execute_commands` does, in a transaction that the caller commits."""
        unit_commands: dict[int, UnitCommand] = {}
        other_commands: list[tuple[int, ExperimentCommand]] = []
        for index, command in enumerate(commands):
            if isinstance(command, UnitCommand):
                unit_commands[index] = command
            else:
                other_commands.append((index, command))
        fan_out = FanOut(work, self._enrolments, list(unit_commands.values()))
        items = self._resolve_targets(work.connection, other_commands)
        requested_ids = {target_id for _, _, target_id, _ in items if target_id is not None}
        locked, held_ids, has_aliases = self._cache.lock_experiments(
            work.connection, work.log, requested_ids | fan_out.experiment_ids
        )
        results: list[Any] = [None] * len(commands)
        locked_commands: list[LockedCommand] = []
        for index, command, target_id, token in items:
            if target_id in locked:
                locked_commands.append((index, command, locked[target_id], token))
            else:
                results[index] = self._defer_command(command, target_id, held_ids)
        dispatcher = Dispatcher(work, locked.values(), results)
        decision_keys = list(fan_out.list_decision_keys(locked))
        dispatcher.run_requests(locked_commands, decision_keys, has_aliases=has_aliases)
        unit_results = fan_out.execute_tasks(locked, held_ids)
        for index, result in zip(unit_commands, unit_results, strict=True):
            results[index] = result
        dispatcher.complete_transaction()
        return results

    def _defer_command(
        self, command: ExperimentCommand, target_id: int | None, held_ids: set[int]
    ) -> Deferred | Problem:
        """For a command whose experiment was not locked. An unknown experiment is an error."""
        if target_id in held_ids:
            return Deferred(target_id)
        if target_id is None or not isinstance(command.experiment, str):
            return build_not_found_error(command)
        # The experiment was deleted, and a new one may have its key.
        self._cache.evict_key(command.experiment)
        return Deferred(target_id)

    def _resolve_targets(
        self, connection: Connection, commands: Sequence[tuple[int, ExperimentCommand]]
    ) -> list[ResolvedCommand]:
        targets = {command.experiment for _, command in commands}
        self._cache.load_ids(connection, [key for key in targets if isinstance(key, str)])
        ids_by_key, items = self._cache.ids_by_key, []
        for index, command in commands:
            target, token = command.experiment, None
            if isinstance(target, str):
                target = ids_by_key.get(target)
            elif target is None and isinstance(command, Reward):
                token = parse_decision_token(command.decision_id or "")
                target = token.experiment_id if token else None
            items.append((index, command, target, token))
        return items
