"""The base model and field types of user-written configuration."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

MAX_MAGNITUDE = 1e30
"""The largest absolute value of a reward, so that sums of powers of rewards stay finite."""

FiniteNumber = Annotated[
    float, Field(strict=True, allow_inf_nan=False, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)
]
PositiveNumber = Annotated[
    float, Field(strict=True, allow_inf_nan=False, ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)
]
PositiveCount = Annotated[int, Field(strict=True, ge=1, le=10**12)]
Share = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=0, le=1)]

CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _reject_control_characters(value: str) -> str:
    if CONTROL_CHARACTER_PATTERN.search(value):
        raise ValueError("must not contain control characters, such as a line break or a tab")
    return value


Label = Annotated[
    str,
    Field(strict=True, min_length=1, max_length=256),
    AfterValidator(_reject_control_characters),
]


def is_none(value: object) -> bool:
    """Return whether `value` is None. As `exclude_if`, it omits an unused field from dumps.

    Fingerprints and trial commitments hash the dump, so an added field must not appear in it.
    """
    return value is None


class ConfigModel(BaseModel):
    """A model that rejects unknown fields."""

    model_config = ConfigDict(extra="forbid")


def expand_type_shorthand(value: Any) -> Any:
    """Expand a string to `{"type": value}`. Any other `value` is returned unchanged."""
    return {"type": value} if isinstance(value, str) else value
