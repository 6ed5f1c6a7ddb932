"""Parse rewards and events that failed validation but identify their decisions.

The engine logs them, so that they cannot silently bias a verdict.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import ValidationError

from service.schemas.events import InvalidEvent
from service.schemas.requests import InvalidReward

ModelT = TypeVar("ModelT", InvalidReward, InvalidEvent)


def parse_invalid_reward(document: Any) -> InvalidReward | None:
    """Return the individually valid fields of `document`, or None if it identifies no decision."""
    command = _parse_fields(InvalidReward, document, ("decision_id", "metric"))
    return command or _parse_fields(InvalidReward, document, ("experiment", "unit", "metric"))


def parse_invalid_event(document: Any) -> InvalidEvent | None:
    """Return the individually valid fields of `document`, or None if it has no unit or event."""
    return _parse_fields(InvalidEvent, document, ("unit", "event"))


def _parse_fields(
    model: type[ModelT], document: Any, identifier_names: Sequence[str]
) -> ModelT | None:
    if not isinstance(document, dict):
        return None
    fields = {name: document.get(name) for name in identifier_names} | {"value": 1}
    if (command := _validate_fields(model, fields)) is None:
        return None
    optional_fields = {name: document.get(name) for name in ("occurred_at", "event_id")}
    with suppress(TypeError, ValueError, OverflowError):
        optional_fields["value"] = float(document.get("value", ""))
    for name, value in optional_fields.items():
        if candidate := _validate_fields(model, fields | {name: value}):
            command, fields[name] = candidate, value
    return command


def _validate_fields(model: type[ModelT], fields: dict[str, Any]) -> ModelT | None:
    try:
        return model.model_validate(fields)
    except ValidationError:
        return None
