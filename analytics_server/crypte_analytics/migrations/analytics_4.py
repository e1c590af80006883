"""Segments, which take over each dataset's totals, and attempts that say what they would answer."""

import sqlalchemy as sa
from alembic import op

revision = "analytics_4"
down_revision = "analytics_3"

_MOVED = "rows", "snapshot", "batches", "doubted", "totals"


def _of_a_dataset(is_key: bool) -> sa.Column[str]:
    parent = sa.ForeignKey("datasets.id", ondelete="CASCADE")
    return sa.Column("dataset_id", sa.Text, parent, primary_key=is_key, nullable=False)


def upgrade() -> None:
    op.create_table(
        "segments",
        sa.Column("id", sa.Text, primary_key=True),
        _of_a_dataset(is_key=False),
        sa.Column("period", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("snapshot", sa.Text, nullable=False),
        sa.Column("batches", sa.BigInteger, nullable=False),
        sa.Column("doubted", sa.BigInteger, nullable=False),
        sa.Column("totals", sa.LargeBinary),  # NULL stands for an encryption of zeros
        sa.Index("segments_by_dataset", "dataset_id", "period"),
    )
    # Each dataset so far becomes one segment, which has the dataset's id.
    moved = ", ".join(f'"{name}"' for name in _MOVED)
    op.execute(
        f"INSERT INTO segments (id, dataset_id, period, revision, {moved}) "
        f"SELECT id, id, '', 0, {moved} FROM datasets"
    )
    for column in _MOVED:
        op.drop_column("datasets", column)
    for table in ("uploads", "indexes"):
        op.add_column(table, sa.Column("segment_id", sa.Text))  # NULL in an upload that is lost
        op.execute(f"UPDATE {table} SET segment_id = dataset_id")
    op.add_column("uploads", sa.Column("period", sa.Text, nullable=False, server_default=""))
    op.create_index("uploads_by_segment", "uploads", ["segment_id", "state", "batch"])
    op.create_table(
        "dropped_periods",
        _of_a_dataset(is_key=True),
        sa.Column("period", sa.Text, primary_key=True),
    )
    for column in ("order", "draft"):  # NULL in an attempt of an earlier release
        op.add_column("attempts", sa.Column(column, sa.Text))
