"""Periods, which take over each dataset's keys and spending, and revisions of a schema."""

import json

import sqlalchemy as sa
from alembic import op

revision = "csp_4"
down_revision = "csp_3"


def _of_a_dataset(is_key: bool = True) -> sa.Column[str]:
    parent = sa.ForeignKey("datasets.id")
    return sa.Column("dataset_id", sa.Text, parent, primary_key=is_key, nullable=False)


def upgrade() -> None:
    _move_keys_and_spending()
    op.create_table(
        "revisions",  # the first stays in the dataset's row
        _of_a_dataset(),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("schema", sa.Text, nullable=False),
    )
    op.add_column("datasets", sa.Column("edition", sa.Text, nullable=False, server_default=""))
    op.add_column("datasets", sa.Column("key_bits", sa.Integer))  # set if it has periods
    op.add_column("datasets", sa.Column("lifetime", sa.Text))
    op.add_column(
        "datasets", sa.Column("lifetime_spent", sa.Text, nullable=False, server_default="0")
    )
    for table in ("journal", "index_blocks"):
        op.add_column(table, sa.Column("period", sa.Text, nullable=False, server_default=""))
    op.add_column("index_blocks", sa.Column("segment_id", sa.Text))
    op.execute("UPDATE index_blocks SET segment_id = dataset_id")
    op.add_column("task_shares", sa.Column("segment_id", sa.Text))


def _move_keys_and_spending() -> None:
    """Each dataset so far becomes one period, which has no name and the dataset's id."""
    periods = op.create_table(
        "periods",
        _of_a_dataset(),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("dates", sa.Text),
        sa.Column("spent", sa.Text, nullable=False),
        sa.Column("delta_spent", sa.Text, nullable=False),
        sa.Column("gaussian_open", sa.Boolean, nullable=False),
        sa.Column("keys", sa.LargeBinary),
    )
    op.create_table(
        "spending",
        _of_a_dataset(),
        sa.Column("period", sa.Text, primary_key=True),
        sa.Column("analyst", sa.Text, primary_key=True),
        sa.Column("spent", sa.Text, nullable=False),
    )
    moved = "spent", "delta_spent", "keys"
    datasets = sa.Table("datasets", sa.MetaData(), autoload_with=op.get_bind())
    for row in op.get_bind().execute(sa.select(datasets)).mappings().all():
        is_open = bool(row["gaussian"] and json.loads(row["gaussian"]).get("opened"))
        own = {"dataset_id": row["id"], "id": row["id"], "name": "", "state": "open"}
        op.bulk_insert(periods, [own | {n: row[n] for n in moved} | {"gaussian_open": is_open}])
    op.execute(
        "INSERT INTO spending (dataset_id, period, analyst, spent) "
        "SELECT dataset_id, '', analyst, spent FROM accounts"
    )
    op.execute(sa.update(datasets).values(keys=None))  # PostgreSQL only hides a dropped column
    for column in moved:
        op.drop_column("datasets", column)
    op.drop_column("accounts", "spent")
