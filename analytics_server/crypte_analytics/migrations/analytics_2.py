"""Blocks in a row store, what replaced an upload, and cancellations that every process heeds."""

import sqlalchemy as sa
from alembic import op

from crypte_common.server.migrations.objects_1 import let_blocks_be_objects

revision = "analytics_2"
down_revision = "analytics_1"


def upgrade() -> None:
    let_blocks_be_objects("parts", "index_blocks")
    op.add_column("uploads", sa.Column("replaced_by", sa.Text))
    op.create_table(
        "cancellations",
        sa.Column("query_id", sa.Text, nullable=False, index=True),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("granted", sa.Boolean, nullable=False),  # or else ruled out from then on
    )
