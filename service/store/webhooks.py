"""Queries on webhooks, and on the outbox of undelivered messages."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, delete, func, select, update

from service.store import bulk
from service.store.tables import outbox, webhooks


class WebhookRow(NamedTuple):
    """A row of the `webhooks` table."""

    id: str
    url: str
    events: str
    secret: str
    created_at: int


class OutboxMessage(NamedTuple):
    """A message that has been claimed for delivery."""

    id: str
    body: str
    attempts: int
    """The number of previous attempts."""


class WebhookBacklog(NamedTuple):
    """A summary of one webhook's undelivered messages."""

    pending_count: int
    failed_count: int
    """The number of messages that have exhausted their retries."""
    error: str | None
    """The last error of one of the messages."""


def load_webhooks(connection: Connection) -> list[WebhookRow]:
    """Return all webhooks, oldest first."""
    query = select(webhooks).order_by(webhooks.c.created_at, webhooks.c.id)
    return [WebhookRow(*row) for row in connection.execute(query)]


def insert_webhook(connection: Connection, row: WebhookRow) -> None:
    """Store a new webhook's `row`, whose `events` is a JSON array of the subscribed types."""
    bulk.insert_rows(connection, webhooks, [row])


def delete_webhook(connection: Connection, webhook_id: str) -> None:
    """Delete the webhook `webhook_id` and its undelivered messages."""
    connection.execute(delete(webhooks).where(webhooks.c.id == webhook_id))
    connection.execute(delete(outbox).where(outbox.c.webhook_id == webhook_id))


def enqueue_events(connection: Connection, now: int, events: Sequence[tuple[str, str]]) -> None:
    """Insert a message per subscribed webhook for each (type, body) pair in `events`.

    The messages are due at `now`, in microseconds. Call this in the transaction that causes the
    events.
    """
    rows = [
        (f"msg_{secrets.token_hex(16)}", webhook.id, body, 0, now, None)
        for webhook in (load_webhooks(connection) if events else ())
        for event_type, body in events
        if event_type in orjson.loads(webhook.events)
    ]
    bulk.insert_rows(connection, outbox, rows)


def list_with_due_messages(connection: Connection, now: int) -> list[WebhookRow]:
    """Return the webhooks that have a message due at or before `now`."""
    due_messages = select(outbox.c.id).where(
        outbox.c.webhook_id == webhooks.c.id, outbox.c.due_at <= now
    )
    rows = connection.execute(select(webhooks).where(due_messages.exists()))
    return [WebhookRow(*row) for row in rows]


def claim_message(
    connection: Connection, now: int, webhook_id: str, lease_expires_at: int
) -> OutboxMessage | None:
    """Lease the oldest message of `webhook_id` that is due by `now`, or return None if none is.

    If the sender crashes, the message becomes due again at `lease_expires_at`. Both times are in
    microseconds.
    """
    query = (
        select(outbox.c.id, outbox.c.body, outbox.c.attempts)
        .where(outbox.c.webhook_id == webhook_id, outbox.c.due_at <= now)
        .order_by(outbox.c.due_at)
    )
    row = connection.execute(query.limit(1).with_for_update(skip_locked=True)).first()
    if row is None:
        return None
    connection.execute(update(outbox).where(outbox.c.id == row.id).values(due_at=lease_expires_at))
    return OutboxMessage(*row)


def delete_message(connection: Connection, message: OutboxMessage) -> None:
    """Remove a delivered `message` from the outbox."""
    connection.execute(delete(outbox).where(outbox.c.id == message.id))


def record_failed_attempt(
    connection: Connection, message: OutboxMessage, error: str, retry_at: int | None
) -> None:
    """Store `error`, and reschedule `message` for `retry_at`. None disables further retries."""
    columns = {"attempts": message.attempts + 1, "due_at": retry_at, "error": error}
    connection.execute(update(outbox).where(outbox.c.id == message.id).values(columns))


def load_backlogs(connection: Connection) -> dict[str, WebhookBacklog]:
    """Return the backlog of each webhook that has undelivered messages, by webhook ID."""
    pending_count = func.count(outbox.c.due_at)
    query = select(
        outbox.c.webhook_id, pending_count, func.count() - pending_count, func.max(outbox.c.error)
    ).group_by(outbox.c.webhook_id)
    return {row[0]: WebhookBacklog(*row[1:]) for row in connection.execute(query)}
