"""Index blocks in a row store, and the shares of scans on a cluster."""

import sqlalchemy as sa
from alembic import op

from crypte_common.server.migrations.objects_1 import let_blocks_be_objects

revision = "csp_2"
down_revision = "csp_1"


def upgrade() -> None:
    let_blocks_be_objects("index_blocks")
    op.create_table(
        "task_shares",
        sa.Column("attempt", sa.Text, primary_key=True),
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id"), nullable=False),
        sa.Column("scan", sa.BigInteger, nullable=False),
        sa.Column("task", sa.BigInteger, nullable=False),
        sa.Column("tallies", sa.Text, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("kept", sa.Text, nullable=False, index=True),
        sa.Column("share", sa.LargeBinary, nullable=False),
    )
