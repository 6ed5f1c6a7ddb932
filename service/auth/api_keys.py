"""Create, list and revoke API keys.

Admins manage every role except a trial's, so that an admin cannot unblind a trial. A trial's
`unblinded` and `dispenser` keys are managed by its `unblinded` keys.
"""

import secrets
from functools import partial

import orjson
from sqlalchemy import Connection

from service.auth.callers import (
    BOOTSTRAP_ADMIN_NAME,
    Authenticator,
    Caller,
    build_forbidden_error,
    hash_api_key,
)
from service.common import limits
from service.common.errors import Problem, build_wrong_state_error
from service.common.settings import generate_api_key
from service.common.timestamps import to_datetime
from service.engine.unit_of_work import SERVICE_AUTHOR
from service.runtime.runtime import Runtime
from service.schemas.api_keys import KeyDocument, Keys, MadeKey, NewKey, Role
from service.schemas.enums import InstallationAction
from service.schemas.requests import Author
from service.store import audit, keys
from service.store.keys import KeyRow

TRIAL_ROLES = (Role.UNBLINDED, Role.DISPENSER)


async def create_api_key(
    *, runtime: Runtime, caller: Caller, author: Author, new_key: NewKey
) -> MadeKey:
    """Store `new_key` and return it with its secret.

    If `new_key.experiments` is omitted, the key inherits the restriction of `caller`.
    """
    experiment_keys = new_key.experiments or _list_allowed_experiments(caller)
    new_key = new_key.model_copy(update={"experiments": experiment_keys})
    _require_manager(caller, new_key)
    return await runtime.write(partial(_insert_api_key, new_key=new_key, author=author))


def create_custodian_key(
    connection: Connection, now: int, *, trial_key: str, author: Author
) -> str:
    """Store the first `unblinded` key of the trial `trial_key`, and return its secret.

    `now` is its creation timestamp, in microseconds.
    """
    name = f"{trial_key} custodian {secrets.token_hex(2)}"
    new_key = NewKey(name=name, role=Role.UNBLINDED, experiments=[trial_key])
    return _insert_api_key(connection, now, new_key, author).key


async def list_api_keys(*, runtime: Runtime, caller: Caller) -> Keys:
    """Return every stored key if `caller` is an admin, and otherwise the keys that it manages."""
    rows = await runtime.read(lambda connection, _: keys.load_keys(connection))
    api_keys = [_build_key_document(row) for row in rows]
    if caller.role != Role.ADMIN:
        api_keys = [api_key for api_key in api_keys if _is_manager(caller, api_key)]
    return Keys(keys=api_keys)


async def revoke_api_key(
    *, runtime: Runtime, authenticator: Authenticator, caller: Caller, author: Author, key_id: str
) -> None:
    """Delete the key `key_id`, and refresh `authenticator` so that it rejects the key at once.

    Raises a 409 `Problem` for a trial's last `unblinded` key.
    """

    def delete_key(connection: Connection, now: int) -> None:
        audit.lock_installation(connection)
        keys_by_id = {row.id: _build_key_document(row) for row in keys.load_keys(connection)}
        if (api_key := keys_by_id.pop(key_id, None)) is None:
            raise Problem(
                404, "unknown_key", "No API key has this id; expected an id from GET /keys."
            )
        _require_manager(caller, api_key)
        has_equivalent_key = any(
            (other.role, other.experiments) == (api_key.role, api_key.experiments)
            for other in keys_by_id.values()
        )
        if api_key.role == Role.UNBLINDED and not has_equivalent_key:
            raise build_wrong_state_error(
                f"Cannot revoke the API key {api_key.name!r}: it is the trial's last key with the "
                "role 'unblinded'. Create another first."
            )
        detail = {"id": key_id, "name": api_key.name}
        audit.append_installation_entry(
            connection, now, author.actor, InstallationAction.KEY_REVOKED, author.reason, detail
        )
        keys.delete_key(connection, key_id)

    await runtime.write(delete_key)
    await authenticator.refresh_keys()


def _insert_api_key(connection: Connection, now: int, new_key: NewKey, author: Author) -> MadeKey:
    secret, key_id = generate_api_key(), f"key_{secrets.token_hex(8)}"
    detail = {"id": key_id} | new_key.model_dump(exclude={"reason"})
    # The audit entry comes first, because it takes the lock that the checks below need.
    audit.append_installation_entry(
        connection, now, author.actor, InstallationAction.KEY_MADE, author.reason, detail
    )
    existing_names = [row.name for row in keys.load_keys(connection)]
    if new_key.name in (*existing_names, BOOTSTRAP_ADMIN_NAME, SERVICE_AUTHOR.actor):
        raise Problem(
            409, "key_exists", f"name: {new_key.name!r} is already in use; expected a unique name."
        )
    if len(existing_names) >= limits.MAX_API_KEYS:
        raise build_wrong_state_error(
            f"Cannot create an API key: the limit of {limits.MAX_API_KEYS} keys is reached. "
            "Revoke one first."
        )
    experiments_json = orjson.dumps(new_key.experiments).decode()
    key_digest = hash_api_key(secret.encode())
    row = KeyRow(key_id, new_key.name, new_key.role.value, experiments_json, key_digest, now)
    keys.insert_key(connection, row)
    return MadeKey(**dict(_build_key_document(row)), key=secret)


def _list_allowed_experiments(caller: Caller) -> list[str] | None:
    return None if caller.allowed_experiments is None else sorted(caller.allowed_experiments)


def _is_manager(caller: Caller, api_key: NewKey | KeyDocument) -> bool:
    if caller.role == Role.ADMIN:
        return api_key.role not in TRIAL_ROLES
    return api_key.role in TRIAL_ROLES and api_key.experiments == _list_allowed_experiments(caller)


def _require_manager(caller: Caller, api_key: NewKey | KeyDocument) -> None:
    if not _is_manager(caller, api_key):
        raise build_forbidden_error(
            f"An API key with the role '{caller.role}' cannot manage this key. A trial's "
            "'unblinded' and 'dispenser' keys require the role 'unblinded' for that trial; all "
            "other keys require 'admin'."
        )


def _build_key_document(row: KeyRow) -> KeyDocument:
    return KeyDocument(
        id=row.id,
        name=row.name,
        role=row.role,
        experiments=orjson.loads(row.experiments),
        created_at=to_datetime(row.created_at),
    )
