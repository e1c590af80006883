"""What the CSP's operator can change later: periods open and are dropped, and schemas grow."""

from sqlalchemy import Connection, insert, select

from crypte_common import limits
from crypte_common.errors import Conflict, InvalidInput, LimitExceeded
from crypte_common.model import UNNAMED
from crypte_common.planner.revised_lists import require_translatable
from crypte_common.schema import Schema
from crypte_common.schema.revisions import require_usable
from crypte_common.server.database import Database
from crypte_common.wire.periods import Dates, NewPeriod, period_meant
from crypte_csp.datasets import Dataset, Datasets
from crypte_csp.keys import Keys
from crypte_csp.ledger import LedgerStore
from crypte_csp.period_rows import PeriodRows
from crypte_csp.vault import Vault


class Changes:
    """Each is entered in the ledger, so that a recovery can tell what a restore has undone."""

    def __init__(
        self, database: Database, vault: Vault, datasets: Datasets, ledger: LedgerStore
    ) -> None:
        self._database, self._vault = database, vault
        self._datasets, self._ledger, self._periods = datasets, ledger, PeriodRows(database)

    def open_period(self, name: str, new: NewPeriod) -> None:
        with self._database.reading() as connection:  # keys take seconds, so refuse before that
            self._require_new(connection, dataset := self._read(connection, name), new)
            bits = self._datasets.row(connection, name).key_bits
        keys = Keys.generate(bits)
        with self._database.writing() as connection:
            self._require_new(connection, dataset := self._read(connection, name), new)
            if new.name not in dataset.periods:
                self._periods.add_without_keys(connection, dataset.id, new.name)
            self._periods.give_keys(connection, self._vault, dataset.id, new.name, keys, new.dates)
            self._periods.new_edition(connection, dataset.id)
            self._ledger.note(connection, dataset.id, kind="period", periods=(new.name,))
            if new.gaussian:
                self._ledger.open_gaussian(connection, dataset.id, new.name)

    def drop_period(self, name: str, period: str) -> None:
        """A repeat does no harm."""
        with self._database.writing() as connection:
            dataset = self._read(connection, name)
            if dataset.periods[period_meant(name, dataset.periods, period)] != "dropped":
                self._periods.destroy(connection, dataset.id, [period])
                self._periods.new_edition(connection, dataset.id)
                self._ledger.note(connection, dataset.id, kind="drop", periods=(period,))

    def open_gaussian(self, name: str, period: str | None) -> None:
        with self._database.writing() as connection:
            dataset = self._read(connection, name)
            dataset.require_open(period := period_meant(name, dataset.periods, period))
            self._ledger.open_gaussian(connection, dataset.id, period)

    def revise(self, name: str, schema: Schema) -> None:
        """A repeat does no harm."""
        with self._database.writing() as connection:
            dataset = self._read(connection, name)
            if schema.fingerprint == dataset.revisions[-1].fingerprint:
                return
            require_usable([*dataset.revisions, schema], UNNAMED not in dataset.periods)
            require_translatable([*dataset.revisions, schema])
            row = {"number": len(dataset.revisions), "schema": schema.canonical()}
            revisions = self._database.tables["revisions"]
            connection.execute(insert(revisions).values(dataset_id=dataset.id, **row))
            self._periods.new_edition(connection, dataset.id)
            self._ledger.note(connection, dataset.id, kind="revision", order=schema.digest)

    def _read(self, connection: Connection, name: str) -> Dataset:
        return self._datasets.read(connection, self._datasets.row(connection, name))

    def _require_new(self, connection: Connection, dataset: Dataset, new: NewPeriod) -> None:
        """No name and no date may ever get a second budget."""
        if UNNAMED in dataset.periods:
            raise InvalidInput(
                f"{dataset.name!r} was made without periods, and its owners agreed to one budget. "
                "Create a dataset with `period` instead."
            )
        for name, state in dataset.periods.items():
            if name.casefold() == new.name.casefold() and (name, state) != (new.name, "lost"):
                past = "was dropped, and its name" if state == "dropped" else "exists already, and"
                raise Conflict(f"The period {name!r} {past} never brings a fresh budget.")
        if len(dataset.periods) + (new.name not in dataset.periods) > limits.PERIODS:
            raise LimitExceeded(f"A dataset may have at most {limits.PERIODS:,} periods.")
        periods = self._database.tables["periods"].c
        dated = select(periods.name, periods.dates).filter_by(dataset_id=dataset.id)
        for name, text in connection.execute(dated.where(periods.dates.is_not(None))):
            dates = Dates.model_validate_json(text)
            if new.dates and new.dates.overlaps(dates):
                raise Conflict(
                    f"These dates overlap those of the period {name!r}, {dates.first} to "
                    f"{dates.last}. Rows of the days in both would get two budgets."
                )
