"""Request and response bodies of corrections, voids and erasures."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from service.common import limits
from service.schemas.fields import Identifier, Instant, Key, Number, Reason
from service.schemas.management import Explained
from service.schemas.responses import StatusDocument

UnitList = Annotated[list[Identifier], Field(min_length=1, max_length=limits.MAX_BATCH_ITEMS)]


class RepairRequest(Explained):
    """The fields that corrections and voids share. A repair requires a `reason`."""

    reason: Reason = Field(description="The reason to record in the audit log. Omit unit IDs.")
    dry_run: bool = Field(False, description="Report the effect without changing anything.")


class Correction(RepairRequest):
    """A new outcome for one decision, identified by `decision_id` or by `unit`."""

    decision_id: str | None = None
    unit: Identifier | None = None
    metric: Key | None = Field(None, description="The metric to correct. Default: the reward.")
    value: Number | None = Field(description="Null removes the outcome, so the default applies.")

    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        if (self.decision_id is None) == (self.unit is None):
            raise ValueError("expected exactly one of decision_id and unit")
        return self


class Void(RepairRequest):
    """The decisions to void, identified by `units` or by the time range `from` to `to`."""

    units: UnitList | None = None
    since: Instant | None = Field(None, alias="from", description="Decisions at or after this.")
    until: Instant | None = Field(None, alias="to", description="Decisions before this.")

    @model_validator(mode="after")
    def _validate_targets(self) -> Self:
        if (self.since, self.until).count(None) != (2 if self.units else 0):
            raise ValueError("expected either units, or both from and to")
        if not self.units and (self.since or 0) >= (self.until or 0):
            raise ValueError("from must be before to")
        return self


class Erasure(Explained):
    """The `units` whose identifiers are to be erased."""

    units: UnitList


class Repaired(BaseModel):
    """The experiment's status before and after a repair."""

    dry_run: bool
    decisions: int = Field(description="The number changed, or that a dry run would change.")
    before: StatusDocument
    after: StatusDocument


class Erased(BaseModel):
    """The result of an erasure."""

    erased: int = Field(description="The number of decisions that had those names or aliases.")
