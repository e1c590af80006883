"""What one cell means under one column of the schema."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping
from datetime import date
from decimal import Context, Decimal
from typing import Any, assert_never

from crypte.owner.cells.codes import BAD, CLAMPED, OTHER, ROUNDED
from crypte.owner.cells.spellings import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    date_readings,
    has_raised_digits,
    is_no_value,
    is_total,
    number_readings,
    plain_cell,
    text_of,
)
from crypte_common.schema.columns import (
    BinnedColumn,
    BooleanColumn,
    Column,
    RangeColumn,
    ValuesColumn,
    WideColumn,
    fold,
)

_BOOLEANS = (("false", "no", "n", "f", "0"), ("true", "yes", "y", "t", "1"))
_EXACT = Context(prec=80)
_DECORATION = re.compile(r"[\u0300-\u036f'\"]|\.$|(?<=[a-z.,])[ _,.-]+(?=[a-z])")


class CellReader:
    """Codes for one column. Where spelling conventions could differ, a cell has a code for each."""

    def __init__(self, column: Column) -> None:
        self._column, self._words = column, _words(column)
        self.reads_dates = isinstance(column, BinnedColumn) and column.holds_dates
        self.conventions: tuple[str, ...] = DATE_ORDERS if self.reads_dates else DECIMAL_MARKS
        self._outlines = set(map(_outline, self._words))
        self._other = BAD
        if isinstance(column, ValuesColumn) and column.other is not None:
            self._other = column.declared.index(column.other) | OTHER
        # A spreadsheet turns the code "-99" into -99.0 and "01" into 1, so words are values too.
        self.named: dict[Any, int] = {}
        for word, code in self._words.items():
            if len(values := set(self.readings(word).values())) == 1:
                value = values.pop()
                self.named[value] = code if self.named.get(value, code) == code else BAD

    def codes(self, cell: object) -> int | dict[str, int]:
        cell = plain_cell(cell)
        folded = fold(text := text_of(cell))
        if folded in self._words:
            return self._words[folded]
        if type(cell) in (int, float, Decimal) and not self.reads_dates:
            return self._code(number) if (number := Decimal(text)).is_finite() else BAD
        if type(cell) not in (str, int, float, date):
            return BAD
        readings = {} if has_raised_digits(text) else self.readings(folded)
        if len(readings) == len(self.conventions) and len(set(readings.values())) == 1:
            return self._code(readings[self.conventions[0]])
        return {name: self._code(value) for name, value in readings.items()} or self._unread(folded)

    def readings(self, folded: str) -> Mapping[str, Decimal | date]:
        if isinstance(column := self._column, BinnedColumn) and self.reads_dates:
            return date_readings(
                folded, range(int(column.bins[0][:4]), int(column.bins[-1][:4]) + 1)
            )
        return number_readings(folded)

    def _unread(self, folded: str) -> int:
        """`other` is for other values: not for none, nor for a declared one that is misspelt."""
        if self._other == BAD or not folded or is_no_value(folded) or is_total(folded):
            return BAD
        return BAD if _outline(folded) in self._outlines else self._other

    def _code(self, value: Any) -> int:
        if value in self.named:
            return self.named[value]
        match column := self._column:
            case RangeColumn() if column.range[0] <= value <= column.range[1]:
                return int(value) - column.range[0] if value == int(value) else BAD
            case BinnedColumn():
                above = bisect_right(column.edges, value)
                return above - 1 if 0 < above < len(column.edges) else BAD
            case WideColumn():
                return _wide_code(column, value)
            case ValuesColumn() | BooleanColumn() | RangeColumn():
                return self._other
            case _:
                assert_never(column)


def _words(column: Column) -> dict[str, int]:
    """The spellings that are looked up and not parsed."""
    words: dict[str, int] = {}
    if isinstance(column, BooleanColumn):
        words = {word: slot for slot, each in enumerate(_BOOLEANS) for word in each}
    if isinstance(column, ValuesColumn | BooleanColumn):
        slots = {fold(str(value)): slot for slot, value in enumerate(column.declared)}
        words |= slots
        for value, aliases in column.aliases.items():
            words |= {fold(str(alias)): slots[fold(value)] for alias in aliases}
    if column.missing is not None:
        null = 0 if isinstance(column, WideColumn) else column.size - 1
        words |= dict.fromkeys(["", *map(fold, column.missing)], null)
    return words


def _outline(folded: str) -> str:
    """Without accents, quotes, a full stop, and whatever stands between words."""
    return _DECORATION.sub("", unicodedata.normalize("NFD", folded))


def _wide_code(column: WideColumn, value: Decimal) -> int:
    low, high = column.bounds
    within = min(max(value, low), high)
    whole = round(_EXACT.divide(within, column.step))  # half to even, which leaves sums unbiased
    notes = CLAMPED * (within != value) | ROUNDED * (_EXACT.multiply(whole, column.step) != within)
    return (whole - column.span[0]) | column.nullable << column.digits | notes
