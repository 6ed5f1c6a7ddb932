"""Add metrics to the log, index decisions by unit across experiments, and add aliases."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

BytewiseText = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    """Change the schema, and add every existing experiment to `pending_upgrades`."""
    is_postgresql = op.get_bind().dialect.name == "postgresql"
    if is_postgresql:
        # Queries on the log lock the tables in this order, so a concurrent one cannot deadlock.
        op.execute("LOCK TABLE decisions, events")
    # Dropped first, so that SQLite reuses the pages of the index for the copy of `events`.
    op.drop_index("decisions_by_unit", "decisions")
    _add_metric_column(is_postgresql=is_postgresql)
    op.create_index(
        "decisions_by_unit",
        "decisions",
        ["unit", "experiment_id"],
        unique=True,
        sqlite_where=sa.text("unit IS NOT NULL"),
        postgresql_where=sa.text("unit IS NOT NULL"),
    )
    op.create_table(
        "aliases",
        sa.Column("unit", BytewiseText, primary_key=True),
        sa.Column("root", BytewiseText, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("aliases_by_root", "aliases", ["root"])
    op.execute("DELETE FROM pending_upgrades")
    op.execute("INSERT INTO pending_upgrades SELECT experiment_id FROM states")


def _add_metric_column(*, is_postgresql: bool) -> None:
    """Copy `events` to a new table, since neither database can insert a column between others."""
    op.rename_table("events", "previous_events")
    if is_postgresql:
        # The new table's primary key needs this name.
        op.drop_constraint("events_pkey", "previous_events")
    op.create_table(
        "events",
        sa.Column("experiment_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("metric", sa.SmallInteger, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("occurred_at", sa.BigInteger, nullable=False),
        sa.Column("received_at", sa.BigInteger, nullable=False),
        sa.Column("event_id", sa.Text),
        sa.Column("amount", sa.Double),
        sa.Column("audit", sa.Integer),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO events SELECT experiment_id, seq, 0, position, kind, value, occurred_at, "
        "received_at, event_id, amount, audit FROM previous_events"
    )
    op.drop_table("previous_events")
