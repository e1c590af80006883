"""A step that a migration of each server takes."""

import sqlalchemy as sa
from alembic import op


def let_blocks_be_objects(*tables: str) -> None:
    op.create_table(
        "objects",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("until", sa.Text, nullable=False),  # it may be in the writing; empty once done
    )
    for table in tables:
        op.add_column(table, sa.Column("object", sa.Text))  # if set, the row holds only its key
        op.create_index(f"{table}_by_object", table, ["object"])
