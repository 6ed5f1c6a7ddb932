"""Bodies that are independent of any experiment: errors, batch envelopes and health checks."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from service.common import limits
from service.schemas.fields import StrictModel


class ProblemDocument(BaseModel):
    """An error response, as defined by RFC 9457."""

    type: str
    title: str
    status: int
    code: str = Field(description="A stable, machine-readable error code.")
    detail: str = Field(description="A human-readable description of the error and its fix.")


class BatchRequest(StrictModel):
    """The envelope of a batch. Items are validated separately, so that each can fail alone."""

    requests: list[Any] = Field(max_length=limits.MAX_BATCH_ITEMS)


class Health(BaseModel):
    """A successful health check."""

    status: Literal["ok"]
