"""The bodies of /events and /aliases, which name a unit and no experiment."""

from typing import Literal, NotRequired

from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from service.schemas.enums import RewardStatus
from service.schemas.fields import Identifier, Instant, Name, Number, StrictModel
from service.schemas.transport import ProblemDocument


class Event(StrictModel):
    """Something that a unit did. It credits every reward and metric that names it."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"unit": "user-42", "event": "purchase", "value": 49.9, "event_id": "order-7"}
            ]
        }
    )

    unit: Identifier
    event: Name
    value: Number = Field(1.0, description="A bernoulli outcome becomes 1, whatever this is.")
    event_id: Identifier | None = Field(
        None, description="The idempotency key. An outcome that is summed requires it."
    )
    occurred_at: Instant | None = Field(
        None, description="When the event occurred, with a UTC offset. Default: now."
    )


class InvalidEvent(Event):
    """The valid fields of an event that failed validation."""


class EventResult(TypedDict):
    """What an event did to one reward or metric: an `outcome`, or else an `error`."""

    experiment: str
    metric: str | None
    outcome: NotRequired[RewardStatus]
    detail: NotRequired[str]
    error: NotRequired[ProblemDocument]


class EventReceipt(TypedDict):
    """One result for each reward and metric that the event reached."""

    results: list[EventResult]


class Alias(StrictModel):
    """Two names of one person. Their order makes no difference."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"unit": "user-42", "alias": "anonymous-9"}]}
    )

    unit: Identifier
    alias: Identifier


class AliasReceipt(TypedDict):
    """`duplicate` if the two names already belonged to one person."""

    outcome: Literal["recorded", "duplicate"]
