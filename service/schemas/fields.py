"""The field types that requests are made of, and their validators."""

import json
import math
import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

from service.common.limits import (
    MAX_NAME_LENGTH,
    MAX_PAYLOAD_BYTES,
    MAX_PAYLOAD_DEPTH,
    MAX_TEXT_LENGTH,
)
from service.common.timestamps import to_microseconds

KEY_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
NAME_SCHEMA = {"type": "string", "minLength": 1, "maxLength": MAX_NAME_LENGTH}


class StrictModel(BaseModel):
    """An immutable request body that rejects unknown fields and does not coerce types."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


def _validate_name(value: object) -> str:
    if type(value) is not str:
        raise ValueError("must be a string")
    if not 0 < len(value) <= MAX_NAME_LENGTH:
        raise ValueError(f"must have 1 to {MAX_NAME_LENGTH} characters")
    if not value.isprintable() and CONTROL_CHARACTER_PATTERN.search(value):
        raise ValueError("must not contain control characters, such as a line break or a tab")
    return value


def _validate_identifier(value: object) -> str:
    if type(value) is str:
        return _validate_name(value)
    if type(value) is int:
        return _validate_name(str(value))
    raise ValueError("must be a string or an integer")


def _validate_number(value: object) -> float:
    if not isinstance(value, int | float):
        raise ValueError("must be a number, true or false, without quotes")
    if not -1e100 <= value <= 1e100:  # This also rejects NaN. The squares still fit a float.
        raise ValueError("must be a finite number between -1e100 and 1e100")
    return float(value)


def _parse_timestamp(value: object) -> int:
    example = "such as 2027-01-31T10:00:00Z or 2027-01-31T12:00:00+02:00"
    try:
        parsed = datetime.fromisoformat(value.upper() if isinstance(value, str) else "")
    except ValueError:
        raise ValueError(f"must be a date and time {example}") from None
    if parsed.tzinfo is None:
        raise ValueError(f"needs a UTC offset, {example}")
    if not 1970 <= parsed.year <= 9000:
        raise ValueError(f"must be in the years 1970 to 9000, {example}")
    return to_microseconds(parsed)


def _validate_payload(value: Any) -> Any:
    nodes = [value]
    for _ in range(MAX_PAYLOAD_DEPTH + 1):
        if any(isinstance(node, float) and not math.isfinite(node) for node in nodes):
            raise ValueError("must not contain NaN or an infinite number")
        nodes = [
            child
            for node in nodes
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
        if not nodes:
            break
    else:
        raise ValueError(f"is nested more than {MAX_PAYLOAD_DEPTH} levels deep")
    if len(encode_payload(value)) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"is over {MAX_PAYLOAD_BYTES} bytes; send a reference to the content")
    return value


def encode_payload(value: Any) -> bytes:
    """Encode `value` with the standard library, which supports integers of any size."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


Key = Annotated[str, Field(pattern=KEY_PATTERN, strict=True)]
Name = Annotated[str, PlainValidator(_validate_name), WithJsonSchema(NAME_SCHEMA)]
Identifier = Annotated[
    str,
    PlainValidator(_validate_identifier),
    WithJsonSchema({"anyOf": [NAME_SCHEMA, {"type": "integer"}]}),
]
Number = Annotated[
    float,
    PlainValidator(_validate_number),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "boolean"}]}),
]
Instant = Annotated[
    int, PlainValidator(_parse_timestamp), WithJsonSchema({"type": "string", "format": "date-time"})
]
Payload = Annotated[Any, AfterValidator(_validate_payload)]
Reason = Annotated[
    str, Field(max_length=MAX_TEXT_LENGTH, pattern=r"^[^\x00]*[^\s\x00][^\x00]*$", strict=True)
]
Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH, pattern=r"^[^\x00]*$", strict=True)]
