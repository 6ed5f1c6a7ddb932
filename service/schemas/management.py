"""Request bodies that clone an experiment, change its lifecycle or amend it."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator

from policies.core.config_model import Share
from policies.rewards.family import Seconds
from service.schemas.definition import Arm, Definition
from service.schemas.fields import Key, Name, Payload, Reason, StrictModel, Text


class Explained(StrictModel):
    """A change with an optional reason for the audit log."""

    reason: Reason | None = Field(None, description="The reason to record in the audit log.")


class Clone(Explained):
    """The new experiment's `key`, and any other fields of a creation body to override."""

    model_config = ConfigDict(extra="allow")

    key: Key


class Stop(Explained):
    """A manual stop, with an optional `winner`."""

    winner: Name | None = Field(None, description="The arm to serve. No guarantee is claimed.")


class Edit(Explained):
    """The settings that can change after creation. An omitted field keeps its value."""

    description: Text | None = None
    payloads: dict[str, Payload] = Field({}, description="New payloads, by arm name.")
    grace_seconds: Seconds | None = Field(None, description="Applies to unsettled decisions.")
    traffic: Share | None = Field(None, description="Lowering it keeps the enrolled units.")
    holdback: Share | None = Field(None, description="Sets stopping.holdback; 0 ends a holdback.")
    serve: Name | None = Field(None, description="After a stop: the arm to serve to every unit.")

    @model_validator(mode="before")
    @classmethod
    def _reject_immutable_fields(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and (
            immutable_names := (fields.keys() & Definition.model_fields) - cls.model_fields.keys()
        ):
            raise ValueError(
                f"{min(immutable_names)} cannot be edited, because the result depends on it; "
                "expected description, payloads, grace_seconds, traffic, holdback or serve. Change "
                "arms at /arms; for any other field, clone the experiment"
            )
        return fields


class NewArm(Explained, Arm):
    """An arm to add to an experiment."""


class ArmChange(Explained):
    """The new `state` of the arm called `name`."""

    name: Name
    state: Literal["active", "paused", "retired"]
