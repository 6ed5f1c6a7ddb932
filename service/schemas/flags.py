"""Request and response bodies of the OpenFeature Remote Evaluation Protocol (OFREP)."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from service.common.errors import Problem
from service.schemas.fields import Identifier


class Context(BaseModel):
    """An evaluation context: `targetingKey` is the unit, and other fields may be features."""

    model_config = ConfigDict(extra="allow")

    unit: Identifier | None = Field(None, alias="targetingKey")


class Evaluation(BaseModel):
    """A request to evaluate flags for the unit in `context`."""

    context: Context = Context.model_validate({})

    def get_unit(self) -> str:
        """Return `context.targetingKey`, or raise a 400 `Problem` if it is missing."""
        if self.context.unit is None:
            raise Problem(
                400, "no_targeting_key", "context.targetingKey is required: it identifies the unit."
            )
        return self.context.unit


class Flag(BaseModel):
    """A unit's arm in one experiment, as a feature flag."""

    key: str
    value: Any = Field(description="The arm's payload, or its name if it has no payload.")
    variant: str = Field(description="The arm's name.")
    reason: str
    metadata: dict[str, str]


class Flags(BaseModel):
    """Feature flags, ordered by key."""

    flags: list[Flag]
