"""Request and response bodies of webhook registration."""

from datetime import datetime

from pydantic import BaseModel, Field

from service.schemas.enums import WebhookEvent
from service.schemas.fields import Text
from service.schemas.management import Explained


class NewWebhook(Explained):
    """A `url` to notify of the given `events`."""

    url: Text
    events: list[WebhookEvent] = Field(list(WebhookEvent), min_length=1, max_length=10)


class WebhookDocument(BaseModel):
    """A webhook and its delivery backlog, without its secret."""

    id: str
    url: str
    events: list[WebhookEvent]
    created_at: datetime
    pending: int = Field(description="The number of messages that await delivery.")
    failed: int = Field(description="The number of messages whose retries are exhausted.")
    error: str | None = Field(description="The delivery error of one of those messages.")


class MadeWebhook(WebhookDocument):
    """A newly registered webhook, with its secret."""

    secret: str = Field(description="The key to verify signatures with. It is returned only once.")


class Webhooks(BaseModel):
    """Webhooks, oldest first."""

    webhooks: list[WebhookDocument]
