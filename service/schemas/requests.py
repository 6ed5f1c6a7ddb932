"""The bodies of /choose and /reward, which are also the engine's commands."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from policies.experiment.arm_limits import MAX_LIVE_ARMS
from service.schemas.fields import Identifier, Instant, Key, Name, Number, StrictModel


class Choose(StrictModel):
    """A request for an arm of `experiment`."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"experiment": "checkout", "unit": "user-42"}]}
    )

    experiment: Key
    unit: Identifier | None = Field(
        None,
        description="The subject of the choice. It keeps its arm, which makes a retry safe. "
        "With no user ID, send a request ID.",
    )
    eligible: list[str] | None = Field(
        None, min_length=1, max_length=MAX_LIVE_ARMS, description="Choose only among these arms."
    )
    force: Name | None = Field(None, description="Serve this arm to a tester, without enrolment.")
    stratum: Identifier | None = Field(
        None, description="The participant's stratum, in a stratified trial."
    )
    context: dict[str, Any] | None = Field(None, description="Values of the declared features.")
    exclude: bool = Field(False, description="Serve the fallback to a bot, without enrolment.")


class Evaluate(Choose):
    """A `Choose` from an OpenFeature SDK, whose `context` may include undeclared attributes."""


class Reward(StrictModel):
    """An outcome for one decision, identified by `decision_id`, or by `experiment` and `unit`."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"experiment": "checkout", "unit": "user-42", "value": 1}]}
    )

    decision_id: str | None = None
    experiment: Key | None = None
    unit: Identifier | None = None
    value: Number
    metric: Key | None = Field(
        None, description="The metric that `value` is an outcome of. Default: the reward."
    )
    occurred_at: Instant | None = Field(
        None, description="When the outcome occurred, with a UTC offset. Default: now."
    )
    event_id: Identifier | None = Field(
        None, description="The idempotency key of an event, if rewards are summed."
    )

    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        if self.decision_id is None:
            if self.experiment is None or self.unit is None:
                raise ValueError("send either decision_id, or both experiment and unit")
        elif self.experiment is not None or self.unit is not None:
            raise ValueError("send decision_id alone, without experiment or unit")
        return self


class InvalidReward(Reward):
    """The valid fields of a reward that failed validation. An invalid `value` becomes 1."""


@dataclass(frozen=True, slots=True)
class Author:
    """The `actor` who makes a change, and the `reason`, for the audit log."""

    actor: str
    reason: str | None = None
