"""Each dataset's books, as the CSP stores them. They are the sums of its ledger."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from crypte_common.accounting.accounts import Accounts
from crypte_common.accounting.books import Books
from crypte_common.accounting.budget import Budget, plain
from crypte_common.accounting.renyi import GaussianTerms
from crypte_common.server.database import Database


class AccountStore:
    """`dataset` is always the dataset's row, as read in the same transaction."""

    def __init__(self, database: Database) -> None:
        self._datasets, self._periods = database.tables["datasets"], database.tables["periods"]
        self._allowances, self._spending = database.tables["accounts"], database.tables["spending"]

    def load(
        self, connection: Connection, dataset: Row[Any], periods: Collection[str] | None = None
    ) -> Books:
        """Of all periods, unless some are named."""
        own, table, caps = {"dataset_id": dataset.id}, self._periods.c, self._allowances.c
        capped = (
            select(caps.analyst, caps.allowance).filter_by(**own).where(caps.allowance.is_not(None))
        )
        allowances = {name: Decimal(cap) for name, cap in connection.execute(capped)}
        by_analyst = select(self._spending).filter_by(**own)
        figures = select(*table["name", "spent", "delta_spent", "gaussian_open"]).filter_by(**own)
        if periods is not None:
            by_analyst = by_analyst.where(self._spending.c.period.in_(periods))
            figures = figures.where(table.name.in_(periods))
        spent: dict[str, dict[str, Decimal]] = defaultdict(dict)
        for row in connection.execute(by_analyst):
            spent[row.period][row.analyst] = Decimal(row.spent)
        found = {
            row.name: Accounts(
                Budget.of(Decimal(dataset.budget), Decimal(row.spent)),
                Budget.of(Decimal(dataset.delta), Decimal(row.delta_spent)),
                row.gaussian_open,
                spent[row.name],
                allowances,
            )
            for row in connection.execute(figures)
        }
        lifetime = dataset.lifetime and Budget.of(
            Decimal(dataset.lifetime), Decimal(dataset.lifetime_spent)
        )
        return Books(dict(sorted(found.items())), lifetime)

    def save(
        self, writing: Connection, dataset: Row[Any], books: Books, analysts: Iterable[str]
    ) -> None:
        """The figures of its periods, and in those of `analysts`."""
        own, table = {"dataset_id": dataset.id}, self._spending.c
        writing.execute(
            update(self._periods).filter_by(**own, name=bindparam("period")),
            [
                {
                    "period": period,
                    "spent": plain(accounts.epsilon.spent),
                    "delta_spent": plain(accounts.delta.spent),
                    "gaussian_open": accounts.is_gaussian_open,
                }
                for period, accounts in books.periods.items()
            ],
        )
        if books.lifetime:
            change = update(self._datasets).filter_by(id=dataset.id)
            writing.execute(change.values(lifetime_spent=plain(books.lifetime.spent)))
        for analyst in analysts:
            stale = delete(self._spending).filter_by(**own, analyst=analyst)
            writing.execute(stale.where(table.period.in_(books.periods)))
            if rows := [
                {"period": period, "spent": plain(accounts.spent[analyst])}
                for period, accounts in books.periods.items()
                if analyst in accounts.spent
            ]:
                writing.execute(insert(self._spending).values(**own, analyst=analyst), rows)

    def allow(
        self, writing: Connection, dataset_id: str, analyst: str, epsilon: Decimal | None
    ) -> None:
        """In every period. What the analyst has spent there counts against it. None lifts it."""
        own = {"dataset_id": dataset_id, "analyst": analyst}
        cap = None if epsilon is None else plain(epsilon)
        if not writing.execute(
            update(self._allowances).filter_by(**own).values(allowance=cap)
        ).rowcount:
            writing.execute(insert(self._allowances).values(**own, allowance=cap))

    def knows(self, connection: Connection, dataset_id: str, analyst: str) -> bool:
        """Whether the analyst has spent anything, or has had an allowance."""
        own = {"dataset_id": dataset_id, "analyst": analyst}
        found = (select(each).filter_by(**own) for each in (self._spending, self._allowances))
        return any(connection.execute(each.limit(1)).first() for each in found)


def gaussian_of(dataset: Row[Any]) -> GaussianTerms | None:
    """The same in each period. Whether one has paid the opening is in its accounts."""
    return GaussianTerms.model_validate_json(dataset.gaussian) if dataset.gaussian else None
