"""Add the members of layers."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

BytewiseText = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    """Create `layer_members`. No existing experiment is in a layer."""
    op.create_table(
        "layer_members",
        sa.Column("experiment_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("layer", BytewiseText, nullable=False),
        sa.Column("member", sa.Text, nullable=False),
    )
    op.create_index("layer_members_by_layer", "layer_members", ["layer"])
