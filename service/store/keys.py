"""Queries on API keys. Only the hash of a key is stored."""

from typing import NamedTuple

from sqlalchemy import Connection, delete, select

from service.store import bulk
from service.store.tables import keys


class KeyRow(NamedTuple):
    """A row of the `keys` table."""

    id: str
    name: str
    role: str
    experiments: str
    digest: bytes
    created_at: int


def load_keys(connection: Connection) -> list[KeyRow]:
    """Return all API keys, ordered by name."""
    return [KeyRow(*row) for row in connection.execute(select(keys).order_by(keys.c.name))]


def insert_key(connection: Connection, row: KeyRow) -> None:
    """Store a new API key's `row`, which has the digest of the secret and not the secret itself."""
    bulk.insert_rows(connection, keys, [row])


def delete_key(connection: Connection, key_id: str) -> None:
    """Delete the API key with `key_id`, if it exists."""
    connection.execute(delete(keys).where(keys.c.id == key_id))
