"""Add named statistics, and queue every experiment for a rebuild from its log."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

BytewiseText = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    """Create both tables, and add every existing experiment to `pending_upgrades`."""
    op.create_table(
        "named_statistics",
        sa.Column("experiment_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", BytewiseText, primary_key=True),
        sa.Column("sums", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "pending_upgrades",
        sa.Column("experiment_id", sa.Integer, primary_key=True, autoincrement=False),
    )
    op.execute("INSERT INTO pending_upgrades SELECT experiment_id FROM states")
