"""Queries on layers: their members, their locks, and the units that the members have enrolled."""

from collections.abc import Collection
from functools import cache
from zlib import crc32

import msgspec
from sqlalchemy import Connection, bindparam, delete, func, select

from service.domain.rollout.layer import Layer, LayerMember
from service.store import bulk
from service.store.tables import decisions, layer_members

MEMBERS_LOCK_ID = int.from_bytes(b"layers")
ENROLMENT_LOCK_PREFIX = int.from_bytes(b"lay") << 32


def lock_members(connection: Connection) -> None:
    """Lock the members of all layers against other writers until the transaction ends.

    With a lock for each layer, two transactions that change two layers could deadlock.
    """
    if connection.dialect.name != "sqlite":
        connection.execute(select(func.pg_advisory_xact_lock(MEMBERS_LOCK_ID)))


def try_lock_enrolment(connection: Connection, name: str) -> bool:
    """Take the lock for enrolling aliased units in the layer `name`. False if it is held."""
    return bulk.try_advisory_lock(connection, get_lock_id(name))


def get_lock_id(name: str) -> int:
    """Return the key of the advisory lock of `try_lock_enrolment` for the layer `name`."""
    return ENROLMENT_LOCK_PREFIX + crc32(name.encode())


def load_layer(connection: Connection, name: str) -> Layer:
    """Return the layer `name`, which has no members if it is new."""
    columns = layer_members.c
    query = select(columns.experiment_id, columns.member).where(columns.layer == name)
    rows = connection.execute(query)
    return Layer(name, {key: msgspec.json.decode(data, type=LayerMember) for key, data in rows})


def save_layer(connection: Connection, layer: Layer) -> None:
    """Write the modified members of `layer`. The caller must have loaded it under the lock."""
    rows = [
        (key, layer.name, msgspec.json.encode(layer.members[key]).decode())
        for key in layer.modified_ids & layer.members.keys()
    ]
    bulk.insert_rows(connection, layer_members, rows, replace=True)
    if removed_ids := layer.modified_ids - layer.members.keys():
        is_removed = layer_members.c.experiment_id.in_(removed_ids)
        connection.execute(delete(layer_members).where(is_removed))
    layer.modified_ids.clear()


def find_enrolled_units(connection: Connection, name: str, units: Collection[str]) -> set[str]:
    """Return those of `units` that a member of the layer `name` has enrolled."""
    if not units:
        return set()
    sql = _compile_enrolled_query(connection.dialect.name)
    parameters = {**bulk.bind_json_rows([(unit,) for unit in units]), "layer": name}
    return {unit for (unit,) in bulk.fetch_rows(connection, sql, parameters)}


@cache
def _compile_enrolled_query(dialect: str) -> str:
    units = bulk.build_json_rows_subquery(dialect, decisions.c.unit)
    # A join could start from the members, and scan their decisions.
    layer = select(layer_members.c.layer).where(
        layer_members.c.experiment_id == decisions.c.experiment_id
    )
    query = select(decisions.c.unit).where(
        bulk.build_in_clause(dialect, decisions.c.unit, select(units)),
        layer.scalar_subquery() == bindparam("layer"),
    )
    return bulk.compile_sql(dialect, query)
