"""Queries on aliases: the disjoint sets of units that each name one person."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache

from sqlalchemy import Connection, delete, select

from service.store import bulk
from service.store.tables import aliases

ALIAS_LOCK_ID = int.from_bytes(b"aliases")


@cache
def _compile_names_query(dialect: str) -> str:
    units = bulk.build_json_rows_subquery(dialect, aliases.c.unit)
    probe = aliases.alias("probe")
    roots = select(probe.c.root).where(bulk.build_in_clause(dialect, probe.c.unit, select(units)))
    query = select(aliases).where(bulk.build_in_clause(dialect, aliases.c.root, roots))
    return bulk.compile_sql(dialect, query)


def load_names(connection: Connection, units: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Return, for each of `units` that has an alias, all its names in order, itself included."""
    if not units:
        return {}
    sql = _compile_names_query(connection.dialect.name)
    rows = bulk.fetch_rows(connection, sql, bulk.bind_json_rows([(unit,) for unit in units]))
    if not rows:
        return {}
    names_by_root = defaultdict(list)
    for name, root in sorted(rows):
        names_by_root[root].append(name)
    name_sets = map(tuple, names_by_root.values())
    names_by_unit = {name: names for names in name_sets for name in names}
    return {unit: names_by_unit[unit] for unit in units if unit in names_by_unit}


def try_lock(connection: Connection) -> bool:
    """Lock all aliases against other writers until the transaction ends, without waiting.

    Returns False if another replica holds the lock. Names that were loaded before the lock was
    acquired may be stale.
    """
    return bulk.try_advisory_lock(connection, ALIAS_LOCK_ID)


def save_names(connection: Connection, names: Collection[str]) -> None:
    """Store the distinct `names` as one set. They must include all names of each merged set.

    The caller must hold the lock of `try_lock`.
    """
    root = min(names)
    bulk.insert_rows(connection, aliases, [(name, root) for name in names], replace=True)


def delete_names(connection: Connection, names: Collection[str]) -> None:
    """Delete the aliases of `names`, which must include all names of each of their sets.

    The caller must hold the lock of `try_lock`.
    """
    dialect = connection.dialect.name
    units = select(bulk.build_json_rows_subquery(dialect, aliases.c.unit))
    statement = delete(aliases).where(bulk.build_in_clause(dialect, aliases.c.unit, units))
    parameters = bulk.bind_json_rows([(name,) for name in names])
    bulk.get_driver_connection(connection).execute(bulk.compile_sql(dialect, statement), parameters)
