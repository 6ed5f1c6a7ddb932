"""Deliver the messages in the outbox at least once, in the Standard Webhooks format."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from ssl import SSLContext

import httpx
from sqlalchemy import Connection
from standardwebhooks import Webhook

from service.common.errors import Problem
from service.common.timestamps import SECOND
from service.runtime.runtime import Runtime
from service.store import webhooks
from service.store.webhooks import OutboxMessage, WebhookRow
from service.webhooks.address import AddressRejectedError, resolve_addresses

logger = logging.getLogger(__name__)

DELIVERY_TIMEOUT_SECONDS = 15
CONNECT_TIMEOUT_SECONDS = 4
LEASE_DURATION = 60 * SECOND
"""How long a claimed message is hidden from other dispatchers."""
RETRY_DELAY_SECONDS = (5, 30, 120, 600, 1_800, 3_600, 7_200, 14_400, 28_800, 43_200, 86_400, 86_400)


class WebhookDispatcher:
    """Sends due messages with one task per webhook, so that a slow receiver delays no other.

    `allow_private` permits delivery to URLs that resolve to private addresses.
    """

    def __init__(self, runtime: Runtime, *, allow_private: bool) -> None:
        self.allow_private = allow_private
        """Whether webhook URLs may resolve to private addresses."""
        self._runtime = runtime
        self._tasks_by_webhook_id: dict[str, asyncio.Task[None]] = {}

    async def start_deliveries(self) -> None:
        """Start a task for each webhook that has due messages and no running task."""
        self._tasks_by_webhook_id = {
            webhook_id: task
            for webhook_id, task in self._tasks_by_webhook_id.items()
            if not task.done()
        }
        for webhook in await self._runtime.read(webhooks.list_with_due_messages):
            if webhook.id not in self._tasks_by_webhook_id:
                task = asyncio.create_task(self._deliver_due_messages(webhook))
                self._tasks_by_webhook_id[webhook.id] = task

    def cancel_deliveries(self) -> None:
        """Cancel the running tasks. A claimed message is due again when its lease expires."""
        for task in self._tasks_by_webhook_id.values():
            task.cancel()

    async def _deliver_due_messages(self, webhook: WebhookRow) -> None:
        def claim_message(connection: Connection, now: int) -> OutboxMessage | None:
            return webhooks.claim_message(connection, now, webhook.id, now + LEASE_DURATION)

        with suppress(Problem):  # The database is unavailable; the lease will expire.
            while message := await self._runtime.write(claim_message):
                error = await self._send_message(webhook, message)
                if error:
                    fields = {"webhook": webhook.id, "id": message.id, "cause": error}
                    logger.warning("A webhook delivery failed", extra={"fields": fields})
                await self._runtime.write(partial(_record_attempt, message=message, error=error))

    async def _send_message(self, webhook: WebhookRow, message: OutboxMessage) -> str | None:
        """Return None if the receiver accepts `message`, and otherwise the error as text."""
        url, now = httpx.URL(webhook.url), datetime.now(UTC)
        headers = {
            "host": url.netloc.decode(),
            "content-type": "application/json",
            "user-agent": "Armwise",
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(webhook.secret).sign(message.id, now, message.body),
        }
        timeout = httpx.Timeout(DELIVERY_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS)
        connect_error = "no address"
        try:
            async with (
                asyncio.timeout(DELIVERY_TIMEOUT_SECONDS),
                httpx.AsyncClient(
                    verify=self._ssl_context, trust_env=False, timeout=timeout
                ) as client,
            ):
                addresses = await resolve_addresses(webhook.url, allow_private=self.allow_private)
                for address in addresses:
                    try:
                        # The response body is never read, so its size does not matter.
                        async with client.stream(
                            "POST",
                            url.copy_with(host=address),
                            content=message.body,
                            headers=headers,
                            extensions={"sni_hostname": url.raw_host.decode()},
                        ) as response:
                            return None if response.is_success else f"HTTP {response.status_code}"
                    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                        connect_error = str(error) or type(error).__name__
        except AddressRejectedError as error:
            return f"URL rejected: {error}"
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__
        return f"Connection failed: {connect_error}"

    @cached_property
    def _ssl_context(self) -> SSLContext:
        return httpx.create_ssl_context()


def _record_attempt(
    connection: Connection, now: int, message: OutboxMessage, error: str | None
) -> None:
    if error is None:
        webhooks.delete_message(connection, message)
    elif message.attempts < len(RETRY_DELAY_SECONDS):
        retry_at = now + RETRY_DELAY_SECONDS[message.attempts] * SECOND
        webhooks.record_failed_attempt(connection, message, error, retry_at)
    else:
        fields = {"id": message.id}
        logger.warning("A webhook message exhausted its retries", extra={"fields": fields})
        webhooks.record_failed_attempt(connection, message, error, None)
