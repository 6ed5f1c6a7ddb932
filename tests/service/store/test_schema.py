"""Migrations and connection settings."""

from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text

from service.common.errors import SetupError
from service.store.database import Database
from service.store.maintenance.migrate import migrate_database
from service.store.tables import metadata
from tests.support.postgresql import get_database_name


def describe_schema(connection):
    """Return what Alembic's comparison omits: primary keys, column order and table options."""
    if connection.dialect.name == "sqlite":
        rows = connection.execute(text("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"))
        return sorted(sql for (sql,) in rows if "alembic" not in sql)
    inspector = inspect(connection)
    return [
        (
            inspector.get_pk_constraint(table),
            inspector.get_indexes(table),
            repr(inspector.get_columns(table)),
        )
        for table in metadata.tables
    ]


def test_migrations_produce_exactly_the_declared_tables(database):
    migrate_database(database)
    with database.begin_write() as (connection, _):
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        migrated_schema = describe_schema(connection)
        metadata.drop_all(connection)
        metadata.create_all(connection)
        assert describe_schema(connection) == migrated_schema


def test_unknown_schema_revision_is_rejected(database):
    with database.begin_write() as (connection, _):
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="9999"):
        migrate_database(database)


def test_postgresql_database_without_utf8_encoding_is_rejected(cluster):
    url = cluster.create_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with closing(Database(url)) as database, pytest.raises(SetupError, match="UTF8"):
        migrate_database(database)


def test_commits_are_synchronous_regardless_of_database_default(database_url, dialect, cluster):
    if dialect == "postgresql":
        database_name = get_database_name(database_url)
        cluster.execute_sql(f"ALTER DATABASE {database_name} SET synchronous_commit = off")
        query, expected_setting = "SHOW synchronous_commit", "on"
    else:
        query, expected_setting = "PRAGMA synchronous", 2
    with closing(Database(database_url)) as database, database.begin_write() as (connection, _):
        assert connection.scalar(text(query)) == expected_setting
