"""Attempts that say which planner laid out their share."""

import sqlalchemy as sa
from alembic import op

revision = "analytics_4"
down_revision = "analytics_3"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("planner", sa.Integer, nullable=False, server_default="1"))
