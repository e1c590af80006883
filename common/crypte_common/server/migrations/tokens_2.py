"""A step that a migration of each server takes."""

import sqlalchemy as sa
from alembic import op


def let_tokens_name_dataset_ids() -> None:
    op.add_column("tokens", sa.Column("dataset_ids", sa.JSON))
