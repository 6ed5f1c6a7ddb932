"""Hashes of a creation body, which later requests for the same experiment are compared with."""

import json
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from policies.core.config_model import expand_type_shorthand

FieldPath = tuple[str, ...]

ATOMIC_PATHS = (("policy", "prior"), ("policy", "priors"))
"""Objects that count as one field: a prior is stored with other keys than a body may give."""


def hash_json(value: Any) -> bytes:
    """Return a hash of `value` that does not depend on the order of its keys."""
    return blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=32).digest()


def compute_body_fingerprint(body: Any) -> str:
    """Return the fingerprint of the whole JSON value `body`."""
    return hash_json(body).hex()


def compute_field_fingerprint(path: FieldPath) -> str:
    """Return the fingerprint that records that a creation body stated the field at `path`."""
    return hash_json(path)[:6].hex()


def list_stated_paths(
    body: Any, config: dict[str, Any], parent_path: FieldPath = ()
) -> Iterator[FieldPath]:
    """Yield the path of each field that `body` states, below `parent_path`.

    `config` is the resolved form of `body`. A null is stated only if `config` has it too.
    """
    for name, value in body.items() if isinstance(body, dict) else ():
        path, resolved_value = (*parent_path, name), config.get(name)
        if value is not None or (name in config and resolved_value is None):
            yield path
            if isinstance(resolved_value, dict) and path not in ATOMIC_PATHS:
                yield from list_stated_paths(expand_type_shorthand(value), resolved_value, path)
