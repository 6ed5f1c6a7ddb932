"""Schema migration with Alembic."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from service.common.errors import SetupError
from service.store.database import Database

MIGRATION_LOCK_ID = int.from_bytes(b"armwise")


def migrate_database(database: Database) -> str | None:
    """Upgrade the schema of `database` in one transaction; return the previous revision, if any.

    A lock serializes concurrent replicas. Raises `SetupError` if the revision is unknown.
    """
    with database.begin_write() as (connection, _):
        if database.sqlite_path is None:
            _prepare_postgresql(connection)
        revision = MigrationContext.configure(connection).get_current_revision()
        known_revisions = {script.revision for script in _load_scripts().walk_revisions()}
        if revision is not None and revision not in known_revisions:
            raise SetupError(
                f"{database} has the unknown schema revision {revision!r}, from a newer Armwise "
                "release or from another program. Upgrade Armwise, or use a separate database."
            )
        config = _build_alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
    return revision


def is_schema_current(connection: Connection) -> bool:
    """Return whether the database is at the latest schema revision."""
    revision = MigrationContext.configure(connection).get_current_revision()
    return revision == _load_scripts().get_current_head()


def _prepare_postgresql(connection: Connection) -> None:
    """Check the encoding, extend the timeouts and acquire the migration lock."""
    encoding = connection.scalar(select(func.current_setting("server_encoding")))
    if encoding != "UTF8":
        raise SetupError(
            f"The database's server_encoding is {encoding}; expected UTF8. "
            "Create the database with ENCODING 'UTF8'."
        )
    connection.execute(select(func.set_config("lock_timeout", "0", True)))
    connection.execute(select(func.set_config("idle_in_transaction_session_timeout", "60s", True)))
    connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK_ID)))


def _build_alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    return config


def _load_scripts() -> ScriptDirectory:
    return ScriptDirectory.from_config(_build_alembic_config())
