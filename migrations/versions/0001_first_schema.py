"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _owner() -> sa.Column[int]:
    return sa.Column("experiment_id", sa.Integer, primary_key=True, autoincrement=False)


def upgrade() -> None:
    op.create_table(
        "experiments",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("key", Name, nullable=False),
        sa.Column("config", sa.Text, nullable=False),
        sa.Column("fingerprints", sa.Text, nullable=False),
        sa.Column("draw_secret", sa.LargeBinary, nullable=False),
        sa.Column("token_secret", sa.LargeBinary, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("stage", sa.SmallInteger, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("experiments_by_key", "experiments", ["key"], unique=True)
    op.create_index("experiments_by_stage", "experiments", ["stage", "key"])
    op.create_table(
        "states",
        _owner(),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("watch_at", sa.BigInteger),
        sa.Column("state", sa.Text, nullable=False),
    )
    op.create_index("states_by_due_time", "states", ["due_at"])
    op.create_index("states_by_watch_time", "states", ["watch_at"])
    op.create_table("evidence", _owner(), sa.Column("sums", sa.LargeBinary, nullable=False))
    op.create_table(
        "plans",
        _owner(),
        sa.Column("id", sa.BigInteger, primary_key=True),
        sa.Column("arms", sa.Integer, nullable=False),
        sa.Column("numbers", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "decisions",
        _owner(),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("arm", sa.Integer, nullable=False),
        sa.Column("plan", sa.BigInteger),
        sa.Column("decided_at", sa.BigInteger, nullable=False),
        sa.Column("unit", Name),
        sa.Column("context", sa.Text),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "decisions_by_unit",
        "decisions",
        ["experiment_id", "unit"],
        unique=True,
        sqlite_where=sa.text("unit IS NOT NULL"),
        postgresql_where=sa.text("unit IS NOT NULL"),
    )
    op.create_table(
        "events",
        _owner(),
        sa.Column("seq", sa.BigInteger, primary_key=True),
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
    op.create_table(
        "audit",
        _owner(),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("detail", sa.Text, nullable=False),
    )
    op.create_table(
        "chain",
        _owner(),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("record", sa.Text, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
    )
    op.create_table(
        "history",
        _owner(),
        sa.Column("at", sa.BigInteger, primary_key=True),
        sa.Column("progress", sa.BigInteger, nullable=False),
        sa.Column("point", sa.Text, nullable=False),
    )
    op.create_table(
        "keys",
        sa.Column("id", Name, primary_key=True),
        sa.Column("name", Name, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("experiments", sa.Text, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "webhooks",
        sa.Column("id", Name, primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("events", sa.Text, nullable=False),
        sa.Column("secret", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "outbox",
        sa.Column("id", Name, primary_key=True),
        sa.Column("webhook_id", Name, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("error", sa.Text),
    )
    op.create_index("outbox_by_due_time", "outbox", ["webhook_id", "due_at"])
    uptime = op.create_table(
        "uptime",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("seen_at", sa.BigInteger),
        sa.Column("outages", sa.Text, nullable=False),
    )
    op.bulk_insert(uptime, [{"id": 1, "outages": "[]"}])
