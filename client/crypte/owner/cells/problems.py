"""Why a cell was refused, and what would be accepted."""

import re
from collections.abc import Sequence
from datetime import date
from typing import assert_never

from crypte.owner.cells.spellings import (
    is_no_value,
    is_total,
    nearest,
    number_readings,
    text_of,
    without_percent,
)
from crypte.owner.report import quoted
from crypte_common.schema.columns import (
    BinnedColumn,
    BooleanColumn,
    CodesColumn,
    Column,
    DateColumn,
    PeriodColumn,
    RangeColumn,
    ValuesColumn,
    WideColumn,
    fold,
)

TOTALS_ROW = "it looks like a row of totals, which is no person: leave it out (--skip-row)"
_VALUES_SHOWN = 8
_SERIAL_DATE = re.compile(r"\d{5}([.,]\d+)?")


def problem(column: Column, cell: object) -> str:
    text = text_of(cell)
    if not (folded := fold(text)):
        return "it is empty, and the schema declares no `missing` for this column"
    if is_total(folded):
        return TOTALS_ROW
    if _lacks_unit(column, folded):
        return (
            f'{quoted(text)} is a percentage, and the schema declares no `unit = "%"` for this '
            "column. Declare it, or write the plain number that the column expects"
        )
    advice = "; for NULL, leave it empty" if column.nullable and is_no_value(folded) else ""
    return f"{quoted(text)} is not {_expected(column, folded)}{advice}"


def lookalike_problem(column: Column, text: str, words: Sequence[str]) -> str:
    assert isinstance(column, ValuesColumn)
    declared = {fold(str(value)): value for value in column.declared}
    texts = " or ".join(quoted(declared.get(word, word)) for word in words[:_VALUES_SHOWN])
    other = "" if column.other is None else f", or as {column.other!r} if it is another value"
    return (
        f"{quoted(text)} could be {texts}, but only as a number, and this column holds texts. "
        f"Write it as text, as the schema does{other}"
    )


def century_problem(text: str, dates: Sequence[date]) -> str:
    return (
        f"{quoted(text)} could mean {dates[0]} or {dates[1]}. Say the century, as the first year "
        "that two digits can mean: --century 1930 is for 1930 to 2029"
    )


def _lacks_unit(column: Column, folded: str) -> bool:
    if isinstance(column, ValuesColumn | BooleanColumn | DateColumn | PeriodColumn) or column.unit:
        return False
    holds_dates = isinstance(column, BinnedColumn) and column.holds_dates
    return not holds_dates and bool(number_readings(without_percent(folded) or ""))


def _expected(column: Column, folded: str) -> str:
    match column:
        case CodesColumn():  # among so many, one that looks alike means something else
            return f"one of the {len(column.declared):,} declared values"
        case ValuesColumn():
            values = list(map(str, column.declared))
            if not is_no_value(folded) and (near := nearest(folded, values, cutoff=0.4)):
                return f"a declared value; the nearest is {near!r}"
            more = ", ..." * (len(values) > _VALUES_SHOWN)
            return f"a declared value ({', '.join(values[:_VALUES_SHOWN])}{more})"
        case BooleanColumn():
            return "true or false, yes or no, 1 or 0"
        case RangeColumn():
            low, high = column.range
            read = [
                round(number)
                for number in number_readings(without_percent(folded) or folded).values()
            ]
            advice = f"; the nearest is {min(max(read[0], low), high)}" if read else ""
            return f"a whole number from {low} to {high}{advice}"
        case BinnedColumn() if not column.holds_dates:
            return f"a number from {column.bins[0]} to below {column.bins[-1]}"
        case BinnedColumn() | DateColumn() if _SERIAL_DATE.fullmatch(folded):
            return "a date; if it is a spreadsheet's day number, format the column as dates"
        case BinnedColumn():
            return f"a date from {column.bins[0]} to before {column.bins[-1]}, such as 2024-01-31"
        case DateColumn():
            return f"a date from {column.dates[0]} to {column.dates[1]}"
        case WideColumn():
            return "a finite number"
        case PeriodColumn():
            raise AssertionError("no file holds the period")
        case _:
            assert_never(column)
