"""Convert between `ExperimentState` and the JSON of the states table.

The JSON is flat where the state is nested: the fields of each `InlinedStruct` are top-level keys.
"""

from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import FieldInfo, fields

from service.domain.state import ExperimentState
from service.domain.stored_struct import InlinedStruct, StoredStruct

_PART_TYPES = {
    field.name: field.type
    for field in fields(ExperimentState)
    if isinstance(field.type, type) and issubclass(field.type, InlinedStruct)
}
_OWN_FIELDS = [field for field in fields(ExperimentState) if field.name not in _PART_TYPES]
_FIELDS_BY_PATH = {field.name: field for field in _OWN_FIELDS} | {
    f"{name}.{field.name}": field for name, part in _PART_TYPES.items() for field in fields(part)
}
_STORED_KEYS = [field.encode_name for field in _FIELDS_BY_PATH.values()]
assert len(set(_STORED_KEYS)) == len(_STORED_KEYS), "two parts of the state share a JSON key"


def _copy_field(field: FieldInfo) -> tuple[str, Any, Any]:
    default = msgspec.field(default=field.default, default_factory=field.default_factory)  # type: ignore[call-overload]
    return field.encode_name, field.type, default


_FlatState = msgspec.defstruct(
    "FlatState", map(_copy_field, _FIELDS_BY_PATH.values()), bases=(StoredStruct,), kw_only=True
)
_EncodedState = msgspec.defstruct("EncodedState", _STORED_KEYS)
"""As `_FlatState`, with positional fields and no defaults, which is faster to construct."""
_get_flat_values = attrgetter(*_FIELDS_BY_PATH)
_OWN_NAMES = [field.name for field in _OWN_FIELDS]
_get_own_values = attrgetter(*(field.encode_name for field in _OWN_FIELDS))
_PART_GETTERS = {
    name: (part, attrgetter(*part.__struct_encode_fields__)) for name, part in _PART_TYPES.items()
}


def encode_state(state: ExperimentState) -> str:
    """Return the stored JSON of `state`."""
    return msgspec.json.encode(_EncodedState(*_get_flat_values(state))).decode()


def decode_state(state_json: str) -> ExperimentState:
    """Parse `state_json`. Raises `msgspec.ValidationError` if it has an unknown key."""
    flat_state = msgspec.json.decode(state_json, type=_FlatState)
    values: dict[str, Any] = dict(zip(_OWN_NAMES, _get_own_values(flat_state), strict=True))
    for name, (part_type, get_part_values) in _PART_GETTERS.items():
        values[name] = part_type(*get_part_values(flat_state))
    return ExperimentState(**values)
