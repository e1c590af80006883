"""How a dataset changes over the years: periods open and are dropped, and its schema grows."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from crypte.connection.modes import Mode, operation
from crypte.connection.session import Handle
from crypte.files import SchemaSource, load_schema
from crypte_common.errors import Forbidden, InvalidInput
from crypte_common.model import validating
from crypte_common.wire.periods import Dates, NewPeriod, Period

DateRange = tuple[date | str, date | str]


class Changing(Handle[Mode]):
    """The part of `Dataset` that deals in periods and revisions."""

    name: str
    _path: str

    @operation
    async def periods(self) -> list[Period]:
        """Each period in order, with its state, dates and budget. Dropped ones are listed too."""
        return list((await self._session.dataset_info(self.name)).periods)

    @operation
    async def open_period(
        self,
        period: str,
        *,
        dates: DateRange | None = None,
        date_column: str | None = None,
        gaussian: bool = False,
    ) -> None:
        """For the CSP's operator: start a period, with fresh keys and the dataset's budget. In
        owners' files, `date_column` must lie within `dates`, the first day and the last. It is
        that of the last period with dates, unless it is given."""
        session = self._session
        if dates is not None and date_column is None:
            earlier = reversed((await session.dataset_info(self.name)).periods)
            date_column = next((each.dates.column for each in earlier if each.dates), None)
        with validating("period"):
            new = NewPeriod(name=period, dates=checked_dates(dates, date_column), gaussian=gaussian)
        await session.once(session.csp_as_operator, "POST", f"{self._path}/periods", new)

    @operation
    async def drop_period(self, period: str) -> None:
        """For the CSP's operator: destroy a period's keys and rows. Its ledger stays."""
        session, path = self._session, f"{self._path}/periods/{checked_period(period)}"
        await session.call(session.csp_as_operator, "DELETE", path)
        if session.profile.token:
            with suppress(Forbidden):  # the AS then erases the rows within seconds
                await session.call(session.analytics, "DELETE", path)

    @operation
    async def revise(self, schema: SchemaSource) -> None:
        """For the CSP's operator: add columns, values, aliases, views or wider bounds."""
        session = self._session
        await session.call(
            session.csp_as_operator, "PUT", f"{self._path}/schema", load_schema(schema)
        )


def checked_period(period: str) -> str:
    """A name that is safe to put in a URL."""
    with validating("period"):
        return NewPeriod(name=period).name


def checked_dates(dates: DateRange | None, column: str | None) -> Dates | None:
    if dates is None and column is None:
        return None
    if column is None:
        raise InvalidInput(
            "Dates need the column of owners' files that they apply to: --date-column, or "
            "date_column= in Python."
        )
    if not isinstance(dates, Sequence) or len(dates) != 2:
        raise InvalidInput(
            "Give the period's first day and its last: --dates 2026-01-01 2026-03-31, or "
            'dates=("2026-01-01", "2026-03-31") in Python.'
        )
    with validating("dates"):
        return Dates.model_validate({"column": column, "first": dates[0], "last": dates[1]})
