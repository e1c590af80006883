"""Query ids for each analyst, passes with dataset ids, grants of delta, and the journal."""

import json

import sqlalchemy as sa
from alembic import op

from crypte_common.server.migrations.tokens_2 import let_tokens_name_dataset_ids

revision = "csp_3"
down_revision = "csp_2"


def upgrade() -> None:
    let_tokens_name_dataset_ids()
    op.add_column("tokens", sa.Column("analyst", sa.Text))
    op.add_column("datasets", sa.Column("former_name", sa.Text))  # set once it is deleted
    op.add_column("task_shares", sa.Column("blocks", sa.LargeBinary))
    op.create_table(
        "delta_grants",
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id"), primary_key=True),
        sa.Column("analyst", sa.Text, primary_key=True),
        sa.Column("query_id", sa.Text, primary_key=True),
        sa.Column("delta", sa.Text, nullable=False),
    )
    (metadata := sa.MetaData()).reflect(op.get_bind())
    datasets, ledger, tokens = (metadata.tables[name] for name in ("datasets", "ledger", "tokens"))
    _bind_passes(tokens, datasets)
    _note_what_the_ledger_tells(datasets, ledger)
    _scope_query_ids(ledger)
    _add_journal()


def _add_journal() -> None:
    op.add_column(
        "datasets", sa.Column("agreement", sa.Text, nullable=False, server_default="agreed")
    )
    op.add_column("datasets", sa.Column("awaited", sa.Text))  # a head that only the mirror had
    op.create_table(
        "journal",
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id"), primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("fate", sa.Text, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("owner_tag", sa.Text),
        sa.Column("replaced_by", sa.Text),
    )
    op.create_table(
        "former_heads",
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id"), primary_key=True),
        sa.Column("hash", sa.Text, primary_key=True),
    )


def _bind_passes(tokens: sa.Table, datasets: sa.Table) -> None:
    ids = {row.name: row.id for row in op.get_bind().execute(sa.select(datasets))}
    for row in op.get_bind().execute(sa.select(tokens)).all():
        bound = {name: ids[name] for name in row.datasets or () if name in ids}
        op.execute(sa.update(tokens).filter_by(hash=row.hash).values(dataset_ids=bound))


def _note_what_the_ledger_tells(datasets: sa.Table, ledger: sa.Table) -> None:
    connection = op.get_bind()
    for row in connection.execute(sa.select(datasets)).all():
        own = sa.select(ledger).filter_by(dataset_id=row.id).limit(1)
        change = sa.update(datasets).filter_by(id=row.id)
        if connection.execute(own.where(ledger.c.query_id == "gaussian:opening")).first():
            terms = json.loads(row.gaussian) | {"opened": True}
            op.execute(change.values(gaussian=json.dumps(terms)))
        charged = connection.execute(own.where(ledger.c.order.is_not(None))).first()
        if charged and row.name is None:
            op.execute(change.values(former_name=json.loads(charged.order)["dataset"]))


def _scope_query_ids(old: sa.Table) -> None:
    """SQLite cannot drop a constraint, so the table is made anew."""
    new = op.create_table(
        "ledger_3",
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id"), primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("entry", sa.Text, nullable=False),
        sa.Column("analyst", sa.Text),
        sa.Column("query_id", sa.Text),
        sa.Column("order", sa.Text),  # NULL in an entry from the mirror, like the share
        sa.Column("share", sa.LargeBinary),
        sa.UniqueConstraint("dataset_id", "analyst", "query_id"),
    )
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    entry = (sa.type_coerce if is_sqlite else sa.cast)(old.c.entry, sa.JSON)
    rows = sa.select(old, entry["analyst"].as_string())
    op.execute(sa.insert(new).from_select([*old.c.keys(), "analyst"], rows))
    op.drop_table("ledger")
    op.rename_table("ledger_3", "ledger")
