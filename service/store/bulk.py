"""Multi-row statements for the hot path, executed directly on the database driver.

SQLAlchemy compiles each statement once. Its execution overhead would exceed the query time.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

import orjson
from sqlalchemy import (
    ClauseElement,
    Column,
    ColumnElement,
    Connection,
    FromClause,
    LargeBinary,
    Select,
    Table,
    any_,
    bindparam,
    cast,
    func,
    literal_column,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

Row = tuple[Any, ...]

INSERT_CHUNK_SIZE = 100

_POSTGRESQL_DIALECT = postgresql.base.PGDialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]


def build_json_rows_subquery(dialect: str, *columns: Column[Any]) -> FromClause:
    """Build a subquery over the rows of `bind_json_rows`, with the names and types of `columns`.

    `dialect` is "sqlite" or "postgresql".
    """
    expand_array = func.json_each if dialect == "sqlite" else func.jsonb_array_elements
    row = expand_array(bindparam("rows")).table_valued("value").c.value
    fields: list[Any] = []
    for index, column in enumerate(columns):
        if dialect == "sqlite":
            field: Any = func.json_extract(row, literal_column(f"'$[{index}]'"))
        else:
            # A cast cannot have a collation, so use a new instance of the column's type.
            field = cast(row.op("->>")(literal_column(str(index))), type(column.type)())
        fields.append(field.label(column.name))
    return select(*fields).subquery("json_rows")


def bind_json_rows(rows: Sequence[Row]) -> dict[str, Any]:
    """Encode `rows` as the single JSON parameter that `build_json_rows_subquery` reads."""
    return {"rows": orjson.dumps(rows, default=tuple).decode()}


def build_in_clause(
    dialect: str, column: ColumnElement[Any], values: Select[Any]
) -> ColumnElement[bool]:
    """Build the condition `column IN (values)` as a lookup in the index on `column`.

    `dialect` is "sqlite" or "postgresql".
    """
    if dialect == "sqlite":
        return column.in_(values)
    # PostgreSQL plans IN as a join, and under stale statistics may scan the table as its outer
    # side. An array is computed once, before the lookup.
    return column == any_(func.array(values.scalar_subquery()))


def compile_sql(dialect: str, statement: ClauseElement) -> str:
    """Compile `statement` to SQL with named parameters, for `dialect` "sqlite" or "postgresql"."""
    sql_dialect = sqlite.dialect(paramstyle="named") if dialect == "sqlite" else _POSTGRESQL_DIALECT
    return str(statement.compile(dialect=sql_dialect))


def get_driver_connection(connection: Connection) -> Any:
    """Return the sqlite3 or psycopg connection that `connection` wraps."""
    return connection.connection.driver_connection


def fetch_rows(connection: Connection, sql: str, parameters: dict[str, Any]) -> list[Row]:
    """Execute `sql` on the driver, binding `parameters` by name, and return all rows."""
    rows: list[Row] = get_driver_connection(connection).execute(sql, parameters).fetchall()
    return rows


def try_advisory_lock(connection: Connection, lock_id: int) -> bool:
    """Take `lock_id` until the transaction ends, without waiting. False if another holds it.

    SQLite has a single writer, so it always succeeds there.
    """
    if connection.dialect.name == "sqlite":
        return True
    return bool(connection.scalar(select(func.pg_try_advisory_xact_lock(lock_id))))


def insert_rows(
    connection: Connection, table: Table, rows: Sequence[Row], *, replace: bool = False
) -> None:
    """Insert `rows`, with values in the column order of `table`.

    With `replace`, upsert by primary key.
    """
    if not rows:
        return
    dialect, execute = connection.dialect.name, get_driver_connection(connection).execute
    if _can_insert_from_json(dialect, table):
        execute(_compile_insert(dialect, table, replace, 0), bind_json_rows(rows))
        return
    # `executemany` would release and reacquire the GIL for every row.
    for start in range(0, len(rows), INSERT_CHUNK_SIZE):
        chunk = rows[start : start + INSERT_CHUNK_SIZE]
        sql = _compile_insert(dialect, table, replace, len(chunk))
        execute(sql, tuple(chain.from_iterable(chunk)))


@cache
def _can_insert_from_json(dialect: str, table: Table) -> bool:
    """SQLite does not guarantee exact parsing of doubles, and JSON cannot represent bytes."""
    has_binary_column = any(isinstance(column.type, LargeBinary) for column in table.c)
    return dialect != "sqlite" and not has_binary_column


@cache
def _compile_insert(dialect: str, table: Table, replace: bool, row_count: int) -> str:
    """Compile an INSERT with positional parameters for `row_count` rows.

    If `row_count` is 0, the statement takes the parameter of `bind_json_rows` instead.
    """
    dialect_module: Any = sqlite if dialect == "sqlite" else postgresql
    statement = dialect_module.insert(table).inline()
    if dialect == "sqlite":
        # OR FAIL avoids a statement journal. Any error rolls back the whole transaction anyway.
        statement = statement.prefix_with("OR FAIL")
    if row_count:
        placeholder: Any = literal_column("?" if dialect == "sqlite" else "\0")
        statement = statement.values([(placeholder,) * len(table.c)] * row_count)
    else:
        json_rows = build_json_rows_subquery(dialect, *table.c)
        statement = statement.from_select(table.c, select(json_rows))
    if replace:
        updates = {
            column.name: statement.excluded[column.name]
            for column in table.c
            if not column.primary_key
        }
        statement = statement.on_conflict_do_update(
            index_elements=list(table.primary_key), set_=updates
        )
    # Substituted after compilation, because SQLAlchemy would escape psycopg's `%s`.
    return compile_sql(dialect, statement).replace("\0", "%s")
