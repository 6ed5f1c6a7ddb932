"""Replay a trial's chain through the engine itself, so that its rules are not written twice."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from sqlalchemy import Connection

from service.common.errors import Problem
from service.common.timestamps import to_datetime
from service.domain.decision import EventKind
from service.engine.commands import Change, Command
from service.engine.executor import CommandExecutor
from service.engine.management import lifecycle
from service.engine.management.creation import create_experiment
from service.engine.repairs.chunks import commit_repair_chunk
from service.engine.repairs.repair import Repair
from service.engine.unit_of_work import UnitOfWork
from service.schemas.definition import Definition
from service.schemas.enums import AuditAction
from service.schemas.requests import Author, Choose, Reward
from service.store import chain
from service.store.database import Database
from service.trials.chain import ParticipantAction
from service.trials.protocol import TrialProtocol

ChainRecord = dict[str, Any]
INFORMATIONAL_ACTIONS = (
    AuditAction.EDITED,
    AuditAction.ERASED,
    AuditAction.KIT_RESOLVED,
    AuditAction.UNBLINDED_READ,
    AuditAction.WITHDRAWN,
)
"""The actions that change no allocation and no analysis."""
LIFECYCLE_CHANGES: dict[str, Callable[..., None]] = {
    AuditAction.PAUSED: lifecycle.pause_experiment,
    AuditAction.RESUMED: lifecycle.resume_experiment,
    AuditAction.STOPPED: partial(lifecycle.stop_experiment, winner=None),
    AuditAction.ARCHIVED: lifecycle.archive_experiment,
}


class TrialReplay:
    """Recreates a trial from `definition` and `draw_secret`, in a transaction of `database`."""

    def __init__(
        self, database: Database, connection: Connection, definition: Definition, draw_secret: bytes
    ) -> None:
        self._executor, self._connection = CommandExecutor(database, TrialProtocol), connection
        self._definition, self._draw_secret = definition, draw_secret
        self._replayed_by_position: dict[int, str] = {}

    def find_mismatch(self, position: int, record: ChainRecord) -> str | None:
        """Replay `record`, and describe how it differs from the replay's record at `position`.

        A record that a previous command caused, such as a look, has been replayed already.
        """
        if position not in self._replayed_by_position:
            rows = self._execute_record(position, record)
            self._replayed_by_position = {row.position: row.record for row in rows}
        expected = json.loads(self._replayed_by_position[position])
        for name in expected | record:
            if not _is_equivalent(expected.get(name), record.get(name)):
                return f"({expected['action']}) differs from a replay in {name!r}"
        return None

    def _execute_record(self, position: int, record: ChainRecord) -> list[chain.ChainRow]:
        author = Author(record.get("actor", ""), record.get("reason"))
        work = self._executor.begin_work(self._connection, record["at"])
        if position == 1:
            create_experiment(
                work,
                definition=self._definition,
                request_body=None,
                author=author,
                detail=record["detail"],
                draw_secret=self._draw_secret,
            )
            work.save_changes()
        else:
            command = self._build_command(record, author)
            (result,) = self._executor.execute_in_transaction(work, [command])
            if isinstance(result, Problem):
                raise result
        return work.get_buffered_rows(chain.insert_records)

    def _build_command(self, record: ChainRecord, author: Author) -> Command:
        key, action, detail = self._definition.key, record["action"], record.get("detail", {})
        target = {"experiment": key, "unit": record.get("participant")}
        if action == ParticipantAction.ENROLLED:
            return Choose.model_validate(target | {"stratum": record["stratum"]})
        if action == ParticipantAction.REPORTED:
            occurred_at = to_datetime(record["occurred_at"]).isoformat()
            outcome = {"value": record["value"], "occurred_at": occurred_at}
            return Reward.model_validate(target | outcome)
        if action in INFORMATIONAL_ACTIONS:
            entry = {"action": AuditAction(action), "detail": detail, "author": author}
            return Change(key, partial(UnitOfWork.append_audit_entry, **entry))
        if action == AuditAction.CORRECTED:
            repair = Repair([detail["decision"]], EventKind.CORRECTION, detail.get("to"), detail)
        elif action == AuditAction.VOIDED:
            repair = Repair(detail["decisions"], EventKind.VOID, detail.get("to"), detail)
        else:
            return Change(key, partial(LIFECYCLE_CHANGES[action], author=author))
        return Change(key, partial(commit_repair_chunk, repair=repair, author=author))


def _is_equivalent(expected: Any, actual: Any) -> bool:
    """Floats may differ in their last digits between machines."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(
            _is_equivalent(expected[name], actual[name]) for name in expected
        )
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(_is_equivalent, expected, actual))
    if isinstance(expected, float) and isinstance(actual, float):
        return math.isclose(expected, actual, rel_tol=1e-7, abs_tol=1e-12)
    return bool(expected == actual)
