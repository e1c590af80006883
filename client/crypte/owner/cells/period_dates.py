"""Holds a table to its period's dates, so that no row gets the budgets of two periods."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from operator import itemgetter
from typing import cast, override

from crypte.owner.cells.column_coder import ColumnCoder
from crypte.owner.cells.problems import TOTALS_ROW
from crypte.owner.cells.spellings import is_total, plain_cell, text_of
from crypte.owner.options import ReadOptions
from crypte.owner.report import Report, quoted
from crypte_common.schema.columns import BinnedColumn, fold
from crypte_common.wire.periods import Dates, Period

_HALF_A_CENTURY = 50
_DIGITS_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_STAMP_SHAPE = re.compile(
    r"(0+[-/.](?:0+|[A-Za-z]{3})[-/.]0+)[T ]00?:00(:00(\.0+)?)?( ?[AP]M| ?Z| UTC| ?[-+]00(:?00)?)?"
)


class DateCheck(ColumnCoder):
    """Reads the dates as a column with one bin, whose codes nobody keeps."""

    def __init__(
        self,
        name: str,
        period: str,
        dates: Dates,
        periods: Sequence[Period],
        report: Report,
        options: ReadOptions,
        learnt: str | None,
    ) -> None:
        self._period, self._dates, self._periods = period, dates, periods
        end = min(dates.last, date.max - timedelta(days=1)) + timedelta(days=1)
        if not options.century and dates.last.year - dates.first.year < _HALF_A_CENTURY:
            # Two digits mean the nearest such year, so that a refusal names the right period.
            options = options.model_copy(update={"century": dates.first.year - _HALF_A_CENTURY})
        column = BinnedColumn(bins=(dates.first.isoformat(), end.isoformat()))
        super().__init__(name, column, report, options, learnt)

    @override
    def _days(self, cells: Sequence[object]) -> Sequence[object]:
        """Time stamps all differ, but have few shapes, and each shape is matched only once."""
        texts = cast(Sequence[str], cells)
        try:
            joined = "\n".join(texts)
        except TypeError:  # a workbook's or a frame's own dates
            return super()._days(cells)
        if ":" not in joined:
            return texts
        zeroed, first = joined.translate(_DIGITS_AS_ZEROS), texts[0].translate(_DIGITS_AS_ZEROS)
        if (found := _STAMP_SHAPE.fullmatch(first)) and zeroed == "\n".join([first] * len(texts)):
            return list(map(itemgetter(slice(found.end(1))), texts))
        if len(shapes := zeroed.split("\n")) != len(texts):
            return super()._days(cells)
        ends = {s: (stamp := _STAMP_SHAPE.fullmatch(s)) and stamp.end(1) for s in set(shapes)}
        return [text[: ends[shape]] for text, shape in zip(texts, shapes, strict=True)]

    @override
    def _problem(self, cell: object) -> str:
        folded = fold(text := text_of(plain_cell(cell)))
        own = f"the period {self._period!r}, {self._dates.first} to {self._dates.last}"
        if not folded:
            return f"it is empty, but every row needs a date within {own}"
        if is_total(folded):
            return TOTALS_ROW
        readings = cast(dict[str, date], self._reader.readings(folded))
        orders = [order for order in self._allowed if order in readings]
        likely = [order for order in orders if order in self._standing] or orders
        days = {readings[order] for order in likely}
        if not days or any(self._dates.first <= day <= self._dates.last for day in days):
            return super()._problem(cell)
        homes = {self._home_of(day) for day in days}
        home = homes.pop() if len(homes) == 1 else ""
        return f"{quoted(text)} is outside {own}{home}"

    def _home_of(self, day: date) -> str:
        for period in self._periods:
            if period.dates and period.dates.first <= day <= period.dates.last:
                dropped = ", which has been dropped" * (period.state == "dropped")
                return f". It belongs to the period {period.name!r}{dropped}"
        return ""
