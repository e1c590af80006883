"""Datasets with their keys, and the ledger."""

import sqlalchemy as sa
from alembic import op

revision = "csp_1"
down_revision = "tokens_1"


def upgrade() -> None:
    op.create_table("vault", sa.Column("fingerprint", sa.Text, primary_key=True))
    op.create_table(
        "datasets",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, unique=True),  # NULL once deleted, like the keys
        sa.Column("budget", sa.Text, nullable=False),
        sa.Column("spent", sa.Text, nullable=False),
        sa.Column("delta", sa.Text, nullable=False),
        sa.Column("delta_spent", sa.Text, nullable=False),
        sa.Column("gaussian", sa.Text),
        sa.Column("schema", sa.Text, nullable=False),
        sa.Column("keys", sa.LargeBinary),
    )
    op.create_table(
        "accounts",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id"), nullable=False),
        sa.Column("analyst", sa.Text, nullable=False),
        sa.Column("spent", sa.Text, nullable=False),
        sa.Column("allowance", sa.Text),
        sa.UniqueConstraint("dataset_id", "analyst"),
    )
    op.create_table(
        "ledger",
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id"), primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("entry", sa.Text, nullable=False),
        sa.Column("query_id", sa.Text),
        sa.Column("order", sa.Text),  # NULL in an entry from the mirror, like the share
        sa.Column("share", sa.LargeBinary),
        sa.UniqueConstraint("dataset_id", "query_id"),
    )
    op.create_table(
        "index_blocks",
        sa.Column("index_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id"), nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("share", sa.LargeBinary, nullable=False),
    )
