"""A migration of a saved database keeps every row, and is applied completely or not at all."""

from collections import Counter
from contextlib import closing

import pytest
from sqlalchemy import event, inspect, text

from service.store.database import Database
from service.store.maintenance.migrate import migrate_database

pytestmark = pytest.mark.parametrize(
    "file_name", [f"0.1.0-extended.{dialect}.json.gz" for dialect in ("sqlite", "postgresql")]
)


@pytest.fixture
def database(restored_url):
    with closing(Database(restored_url)) as database:
        yield database


def load_tables(database):
    """Return each table's rows as a multiset, by table name."""
    with database.begin_read() as (connection, _):
        return {
            name: Counter(map(tuple, connection.execute(text(f"SELECT * FROM {name}"))))
            for name in inspect(connection).get_table_names()
        }


def test_migration_keeps_every_row_and_queues_every_experiment(database):
    expected_tables = load_tables(database)
    assert migrate_database(database) == "0001"
    tables = load_tables(database)

    assert len(expected_tables["events"]) > 1_000
    expected_tables["events"] = Counter(
        (*row[:2], 0, *row[2:]) for row in expected_tables["events"]
    )
    expected_tables["pending_upgrades"] = Counter(row[:1] for row in expected_tables["states"])
    expected_tables["alembic_version"] = tables["alembic_version"]
    new_tables = ("aliases", "layer_members", "named_statistics")
    assert tables == expected_tables | {name: Counter() for name in new_tables}


def test_failed_migration_changes_nothing_and_can_be_retried(database):
    def fail_at_last_revision(_connection, _cursor, statement, *_):
        if statement.startswith("UPDATE alembic_version SET version_num='0004'"):
            raise InterruptedError

    expected_tables = load_tables(database)
    event.listen(database.write_engine, "before_cursor_execute", fail_at_last_revision)
    with pytest.raises(InterruptedError):
        migrate_database(database)
    assert load_tables(database) == expected_tables

    event.remove(database.write_engine, "before_cursor_execute", fail_at_last_revision)
    assert migrate_database(database) == "0001"
    assert load_tables(database)["events"].total() == expected_tables["events"].total()
