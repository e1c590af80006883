"""People's masked ids, and the results of linking them."""

import sqlalchemy as sa
from alembic import op

revision = "analytics_5"
down_revision = "analytics_4"


def _of_a_link() -> sa.Column[str]:
    parent = sa.ForeignKey("links.id", ondelete="CASCADE")
    return sa.Column("link_id", sa.Text, parent, primary_key=True)


def upgrade() -> None:
    op.add_column("parts", sa.Column("ids", sa.LargeBinary))  # NULL in an earlier release's upload
    op.create_table(
        "links",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("nonce", sa.LargeBinary, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("used", sa.Text, nullable=False),
    )
    op.create_table(
        "link_blocks",
        _of_a_link(),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("planes", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "link_sources",
        _of_a_link(),
        sa.Column("dataset_id", sa.Text, primary_key=True),
        sa.Column("period", sa.Text, primary_key=True),
        sa.Index("link_sources_by_period", "dataset_id", "period"),
    )
