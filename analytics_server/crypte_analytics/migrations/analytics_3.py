"""Uploads with their sender, a second check and a journal, and query ids for each analyst."""

import sqlalchemy as sa
from alembic import op

from crypte_common.server.migrations.tokens_2 import let_tokens_name_dataset_ids

revision = "analytics_3"
down_revision = "analytics_2"


def upgrade() -> None:
    let_tokens_name_dataset_ids()
    op.execute("UPDATE tokens SET published = FALSE")  # the CSP replies with their datasets' ids
    op.add_column("uploads", sa.Column("sender", sa.Text))  # NULL in an upload of format 1
    # The batches below this number have passed only an earlier, weaker check.
    op.add_column(
        "datasets", sa.Column("doubted", sa.BigInteger, nullable=False, server_default="0")
    )
    op.execute("UPDATE datasets SET doubted = batches")
    for table in ("indexes", "cancellations"):
        op.add_column(table, sa.Column("analyst", sa.Text))
    _scope_query_ids()
    # Whether the CSP's journal has the upload's present state.
    op.add_column(
        "uploads", sa.Column("reported", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_index("uploads_to_report", "uploads", ["reported", "dataset_id"])
    op.create_table("owner_secret", sa.Column("secret", sa.Text, primary_key=True))


def _scope_query_ids() -> None:
    """SQLite cannot change a primary key, so both tables are made anew."""
    op.create_table(
        "queries_3",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("analyst", sa.Text, primary_key=True),
        sa.Column("dataset_id", sa.Text, nullable=False),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("asked", sa.Text, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("answer", sa.Text),
        sa.Index("queries_by_dataset", "dataset_id"),
        sa.Index("queries_by_analyst", "analyst", "asked"),
    )
    op.create_table(
        "attempts_3",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("query_id", sa.Text, nullable=False),
        sa.Column("analyst", sa.Text, nullable=False),
        sa.Column("snapshot", sa.Text, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("renyi_order", sa.Integer),
        sa.Column("threshold_id", sa.Text),
        sa.Column("share", sa.LargeBinary, nullable=False),
        sa.Index("attempts_by_query", "query_id", "analyst"),
        sa.ForeignKeyConstraint(
            ["query_id", "analyst"], ["queries_3.id", "queries_3.analyst"], ondelete="CASCADE"
        ),
    )
    columns = "id, analyst, dataset_id, dataset, asked, request, answer"
    op.execute(f"INSERT INTO queries_3 ({columns}) SELECT {columns} FROM queries")
    columns = "query_id, analyst, snapshot, rows, renyi_order, share"
    op.execute(
        f"INSERT INTO attempts_3 (id, {columns}) SELECT attempts.id, {columns} "
        "FROM attempts JOIN queries ON query_id = queries.id"
    )
    for table in ("attempts", "queries"):
        op.drop_table(table)
    for table in ("queries", "attempts"):
        op.rename_table(f"{table}_3", table)
