"""Request and response bodies of the routes that only trials have."""

from typing import Any

from pydantic import BaseModel, Field

from service.schemas.fields import Identifier, Reason
from service.schemas.management import Explained


class Withdrawal(Explained):
    """The participant to withdraw from a trial."""

    unit: Identifier
    reason: Reason = Field(description="The reason to record in the audit log. Omit the unit ID.")


class Kit(BaseModel):
    """The arm that a kit code resolves to."""

    kit: str
    arm: str
    payload: Any
    withdrawn: bool = Field(description="Withdrawn or voided: dispense nothing more.")
