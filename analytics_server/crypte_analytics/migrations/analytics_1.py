"""Uploads with their running sums, and queries with their answers."""

import sqlalchemy as sa
from alembic import op

revision = "analytics_1"
down_revision = "tokens_1"


def _child_of(name: str, parent: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, sa.ForeignKey(parent, ondelete="CASCADE"), nullable=False)


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("open", sa.Boolean, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("snapshot", sa.Text, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("secret", sa.LargeBinary, nullable=False),  # shares sparse vectors' thresholds
        sa.Column("batches", sa.BigInteger, nullable=False),
        sa.Column("totals", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "uploads",
        _child_of("dataset_id", "datasets.id"),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("received", sa.Text, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("batch", sa.BigInteger),  # the uploads that were checked together
        sa.Column("fault", sa.Text),
        sa.Column("digest", sa.Text),
        sa.Column("proof", sa.LargeBinary),
        sa.Column("totals", sa.LargeBinary),
        sa.Index("uploads_by_state", "state", "dataset_id", "batch"),
        sa.PrimaryKeyConstraint("dataset_id", "id"),
    )
    op.create_table(
        "parts",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("dataset_id", sa.Text, nullable=False),
        sa.Column("upload_id", sa.Text, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("sealed_seed", sa.LargeBinary, nullable=False),
        sa.Column("planes", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("dataset_id", "upload_id", "position"),
        sa.ForeignKeyConstraint(
            ["dataset_id", "upload_id"], ["uploads.dataset_id", "uploads.id"], ondelete="CASCADE"
        ),
        sqlite_autoincrement=True,  # caches know a part by its number, so none may come back
    )
    op.create_table(
        "queries",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("dataset_id", sa.Text, nullable=False, index=True),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("analyst", sa.Text, nullable=False, index=True),
        sa.Column("asked", sa.Text, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("answer", sa.Text),
    )
    op.create_table(
        "attempts",
        sa.Column("id", sa.Text, primary_key=True),
        _child_of("query_id", "queries.id"),
        sa.Column("snapshot", sa.Text, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("renyi_order", sa.Integer),
        sa.Column("share", sa.LargeBinary, nullable=False),
        sa.Index("attempts_of_query", "query_id"),
    )
    op.create_table(
        "ledger",  # the mirror of the CSP's
        sa.Column("dataset_id", sa.Text, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("entry", sa.Text, nullable=False),
    )
    op.create_table(
        "indexes",
        sa.Column("id", sa.Text, primary_key=True),
        _child_of("dataset_id", "datasets.id"),
        sa.Column("query_id", sa.Text, nullable=False),
        sa.Column("column", sa.Text, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("sizes", sa.LargeBinary),  # NULL until the labels are released
    )
    op.create_table(
        "index_blocks",
        _child_of("index_id", "indexes.id"),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("labels", sa.LargeBinary, nullable=False),
        sa.Column("share", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("index_id", "number"),
    )
