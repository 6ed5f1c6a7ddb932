"""The request, the response and the errors of POST /apply."""

from typing import Any

from pydantic import BaseModel, Field

from service.common import limits
from service.schemas.enums import InlineEnum
from service.schemas.fields import StrictModel
from service.schemas.management import Explained


class DefinitionFile(StrictModel):
    """One experiment's definition. It is validated separately, so that errors name the file."""

    name: str = Field(
        max_length=1_000,
        pattern=r"^[^\x00]+$",
        description="Identifies the file in errors and in the audit log.",
    )
    definition: dict[str, Any] = Field(description="A body of POST /experiments.")


class Apply(Explained):
    """The experiments to create, or to edit until they match their definitions."""

    files: list[DefinitionFile] = Field(min_length=1, max_length=limits.MAX_APPLIED_FILES)
    dry_run: bool = Field(False, description="Make every check, and store nothing.")


class ApplyAction(InlineEnum):
    """What a file does to its experiment."""

    CREATE = "create"
    UPDATE = "update"
    NONE = "none"


class FieldChange(BaseModel):
    """An edited field, or an added arm, whose `before` is null."""

    field: str = Field(description="A path, such as stopping.holdback or arms.green.payload.")
    before: Any
    after: Any


class AppliedFile(BaseModel):
    """The effect of one file."""

    file: str
    experiment: str
    action: ApplyAction
    changes: list[FieldChange]
    notes: list[str] = Field(description="Stored values that stay, and differ from the file's.")


class Applied(BaseModel):
    """The effect of each file, in the order of the request."""

    dry_run: bool
    files: list[AppliedFile]


class FileError(BaseModel):
    """One reason why a file cannot be applied."""

    file: str
    experiment: str | None = Field(description="Null if the file has no valid key.")
    field: str | None = Field(description="Null if the error is not about a single field.")
    status: int
    code: str
    detail: str
