"""Add, list and remove webhooks."""

import base64
import secrets

import httpx
import orjson
from sqlalchemy import Connection

from service.common import limits
from service.common.errors import Problem, build_invalid_request_error, build_wrong_state_error
from service.common.timestamps import to_datetime
from service.runtime.runtime import Runtime
from service.schemas.enums import InstallationAction
from service.schemas.requests import Author
from service.schemas.webhooks import MadeWebhook, NewWebhook, WebhookDocument, Webhooks
from service.store import audit, webhooks
from service.store.webhooks import WebhookRow
from service.webhooks.address import AddressRejectedError, resolve_addresses


async def add_webhook(
    *, runtime: Runtime, author: Author, new_webhook: NewWebhook, allow_private: bool
) -> MadeWebhook:
    """Store `new_webhook` and return it with its signing secret.

    Raises a 422 `Problem` for a rejected URL; `allow_private` permits private addresses.
    """
    url, events = new_webhook.url, new_webhook.events
    try:
        await resolve_addresses(url, allow_private=allow_private)
    except AddressRejectedError as error:
        raise build_invalid_request_error(f"url: {error}") from None
    webhook_id = f"hook_{secrets.token_hex(8)}"
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()

    def insert_webhook(connection: Connection, now: int) -> WebhookRow:
        # Only the host is audited, because the rest of the URL may contain a secret.
        detail = {"id": webhook_id, "host": httpx.URL(url).host, "events": events}
        audit.append_installation_entry(
            connection, now, author.actor, InstallationAction.WEBHOOK_ADDED, author.reason, detail
        )
        if len(webhooks.load_webhooks(connection)) >= limits.MAX_WEBHOOKS:
            raise build_wrong_state_error(
                f"Cannot add a webhook: the limit of {limits.MAX_WEBHOOKS} webhooks is reached."
            )
        row = WebhookRow(webhook_id, url, orjson.dumps(events).decode(), secret, now)
        webhooks.insert_webhook(connection, row)
        return row

    row = await runtime.write(insert_webhook)
    return MadeWebhook(**dict(_build_webhook_document(row)), secret=secret)


async def list_webhooks(*, runtime: Runtime) -> Webhooks:
    """Return every webhook with its delivery backlog."""

    def load_documents(connection: Connection, _now: int) -> Webhooks:
        backlogs = webhooks.load_backlogs(connection)
        rows = webhooks.load_webhooks(connection)
        return Webhooks(
            webhooks=[_build_webhook_document(row, *backlogs.get(row.id, ())) for row in rows]
        )

    return await runtime.read(load_documents)


async def remove_webhook(*, runtime: Runtime, author: Author, webhook_id: str) -> None:
    """Delete the webhook `webhook_id` and its messages, or raise a 404 `Problem`."""

    def delete_webhook(connection: Connection, now: int) -> None:
        audit.append_installation_entry(
            connection,
            now,
            author.actor,
            InstallationAction.WEBHOOK_REMOVED,
            author.reason,
            {"id": webhook_id},
        )
        if all(row.id != webhook_id for row in webhooks.load_webhooks(connection)):
            raise Problem(
                404, "unknown_webhook", "No webhook has this id; expected an id from GET /webhooks."
            )
        webhooks.delete_webhook(connection, webhook_id)

    await runtime.write(delete_webhook)


def _build_webhook_document(
    row: WebhookRow, pending_count: int = 0, failed_count: int = 0, error: str | None = None
) -> WebhookDocument:
    return WebhookDocument(
        id=row.id,
        url=row.url,
        events=orjson.loads(row.events),
        created_at=to_datetime(row.created_at),
        pending=pending_count,
        failed=failed_count,
        error=error,
    )
