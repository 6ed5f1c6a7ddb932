"""Queries on the append-only audit log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, func, select

from service.schemas.enums import InstallationAction
from service.store import bulk
from service.store.tables import audit

INSTALLATION_ID = 0
"""The `experiment_id` of installation-wide entries: keys, webhooks and deletions."""
INSTALLATION_LOCK_ID = int.from_bytes(b"awaudit")


class AuditRow(NamedTuple):
    """A row of the `audit` table."""

    experiment_id: int
    position: int
    at: int
    actor: str
    action: str
    reason: str | None
    detail: str


class InstallationVersion(NamedTuple):
    """The position and timestamp of the latest installation-wide entry; zeros if there is none."""

    position: int
    at: int


def insert_entries(connection: Connection, rows: Sequence[AuditRow]) -> None:
    """Insert `rows`. The caller assigns their positions."""
    bulk.insert_rows(connection, audit, rows)


def load_page(connection: Connection, experiment_id: int, after: int, limit: int) -> list[AuditRow]:
    """Return up to `limit` entries of `experiment_id` with a position above `after`, in order."""
    query = select(audit).where(audit.c.experiment_id == experiment_id, audit.c.position > after)
    rows = connection.execute(query.order_by(audit.c.position).limit(limit))
    return [AuditRow(*row) for row in rows]


def load_by_actions(
    connection: Connection, experiment_id: int, actions: Sequence[str]
) -> list[AuditRow]:
    """Return the entries of `experiment_id` that have one of `actions`, in order."""
    query = select(audit).where(audit.c.experiment_id == experiment_id, audit.c.action.in_(actions))
    return [AuditRow(*row) for row in connection.execute(query.order_by(audit.c.position))]


def load_installation_version(connection: Connection) -> InstallationVersion:
    """Return a version that changes whenever an API key or a webhook does."""
    query = select(audit.c.position, audit.c.at).where(audit.c.experiment_id == INSTALLATION_ID)
    row = connection.execute(query.order_by(audit.c.position.desc()).limit(1)).first()
    return InstallationVersion(*row) if row else InstallationVersion(0, 0)


def lock_installation(connection: Connection) -> None:
    """Block other changes to API keys and webhooks until the transaction ends."""
    if connection.dialect.name != "sqlite":
        connection.execute(select(func.pg_advisory_xact_lock(INSTALLATION_LOCK_ID)))


def append_installation_entry(
    connection: Connection,
    at: int,
    actor: str,
    action: InstallationAction,
    reason: str | None,
    detail: Any,
) -> None:
    """Take the installation lock, and record that `actor` performed `action`.

    `at` is a timestamp in microseconds, and `reason` is None if the actor gave none. `detail` is
    stored as JSON.
    """
    lock_installation(connection)
    position = load_installation_version(connection).position + 1
    detail_json = orjson.dumps(detail).decode()
    row = AuditRow(INSTALLATION_ID, position, at, actor, action.value, reason, detail_json)
    insert_entries(connection, [row])
