"""Each dataset's accounts, as the CSP stores them. They are the sums of its ledger."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from crypte_common.accounting.accounts import Accounts
from crypte_common.accounting.budget import Budget, plain
from crypte_common.accounting.renyi import GaussianTerms
from crypte_common.server.database import Database


class AccountStore:
    """`dataset` is always the dataset's row, as read in the same transaction."""

    def __init__(self, database: Database) -> None:
        self._datasets, self._accounts = database.tables["datasets"], database.tables["accounts"]

    def load(self, connection: Connection, dataset: Row[Any]) -> Accounts:
        rows = connection.execute(select(self._accounts).filter_by(dataset_id=dataset.id)).all()
        terms = gaussian_of(dataset)
        return Accounts(
            Budget.of(Decimal(dataset.budget), Decimal(dataset.spent)),
            Budget.of(Decimal(dataset.delta), Decimal(dataset.delta_spent)),
            bool(terms and terms.opened),
            {row.analyst: Decimal(row.spent) for row in rows},
            {row.analyst: Decimal(row.allowance) for row in rows if row.allowance is not None},
        )

    def save(
        self, writing: Connection, dataset: Row[Any], accounts: Accounts, analysts: Iterable[str]
    ) -> None:
        """The dataset's own figures, and those of `analysts`."""
        values = {
            "spent": plain(accounts.epsilon.spent),
            "delta_spent": plain(accounts.delta.spent),
        }
        if (terms := gaussian_of(dataset)) and accounts.is_gaussian_open:
            values["gaussian"] = terms.model_copy(update={"opened": True}).model_dump_json()
        writing.execute(update(self._datasets).filter_by(id=dataset.id).values(values))
        for analyst in analysts:
            own, cap = (
                {"dataset_id": dataset.id, "analyst": analyst},
                accounts.allowances.get(analyst),
            )
            figures = {
                "spent": plain(accounts.spent.get(analyst, Decimal())),
                "allowance": None if cap is None else plain(cap),
            }
            if not writing.execute(
                update(self._accounts).filter_by(**own).values(figures)
            ).rowcount:
                writing.execute(insert(self._accounts).values(**own, **figures))


def gaussian_of(dataset: Row[Any]) -> GaussianTerms | None:
    return GaussianTerms.model_validate_json(dataset.gaussian) if dataset.gaussian else None
