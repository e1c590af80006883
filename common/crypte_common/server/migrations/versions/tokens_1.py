"""The token table, with which the store of either server begins."""

import sqlalchemy as sa
from alembic import op

revision = "tokens_1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "tokens",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("datasets", sa.JSON),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("revoked", sa.Boolean, nullable=False),
        sa.Column("pass_hash", sa.Text),
        sa.Column("published", sa.Boolean, nullable=False, index=True),
    )
