"""What one cell means under one column of the schema."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping
from datetime import date
from decimal import Context, Decimal
from typing import Any, assert_never

from crypte.owner.cells.codes import (
    BAD,
    BARE_LARGE,
    BARE_SMALL,
    CLAMPED,
    OTHER,
    PERCENT,
    ROUNDED,
    null_code,
)
from crypte.owner.cells.percentages import largest_fraction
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
    without_percent,
)
from crypte.owner.cells.texts import Lookalikes
from crypte.owner.options import ReadOptions
from crypte_common.schema.columns import (
    BOOLEAN_WORDS,
    BinnedColumn,
    BooleanColumn,
    Column,
    DateColumn,
    PeriodColumn,
    RangeColumn,
    ValuesColumn,
    WideColumn,
    fold,
)

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_EXACT = Context(prec=80)
_DECORATION = re.compile(r"[\u0300-\u036f'\"]|\.$|(?<=[a-z.,])[ _,.-]+(?=[a-z])")


class CellReader:
    """Codes for one column. Where spelling conventions could differ, a cell has a code for each."""

    def __init__(self, column: Column, options: ReadOptions) -> None:
        self._column, self._words, self._order = column, _words(column), options.dates
        self._centuries = _centuries(column, options.century)
        self._largest_fraction = largest_fraction(column)
        self.reads_percent = self._largest_fraction is not None
        self.reads_dates = bool(self._centuries)
        self.conventions: tuple[str, ...] = DATE_ORDERS if self.reads_dates else DECIMAL_MARKS
        self._outlines = set(map(_outline, self._words))
        self._other = BAD
        if isinstance(column, ValuesColumn) and column.other is not None:
            self._other = column.declared.index(column.other) | OTHER
        texts = _texts(column, self._words)
        self.lookalikes = Lookalikes(texts, has_other=self._other != BAD)
        self._holds_texts = bool(texts)
        # A spreadsheet turns -99 into -99.0, so words that are no texts match by their value too.
        self.named: dict[Any, int] = {}
        for word, code in self._words.items():
            if word in texts:
                continue
            if len(values := set(self.readings(word).values())) == 1:
                value = values.pop()
                self.named[value] = code if self.named.get(value, code) == code else BAD

    def codes(self, cell: object) -> int | dict[str, int]:
        cell = plain_cell(cell)
        folded = fold(text := text_of(cell))
        is_number = type(cell) in (int, float, Decimal)
        if folded in self._words and not (is_number and self._holds_texts):
            return self._words[folded]
        if self._holds_texts and not has_raised_digits(text):
            if meant := {self._words[word] for word in self.lookalikes.meant(folded, is_number)}:
                return meant.pop() if len(meant) == 1 else BAD
            if folded in self._words or self.lookalikes.of(folded):
                return self._words.get(folded, BAD)
        if is_number and not self.reads_dates:
            return self._noted_code(n, folded) if (n := Decimal(text)).is_finite() else BAD
        if type(cell) not in (str, int, float, date):
            return BAD
        if type(cell) is date and self._holds_texts:  # a spreadsheet makes a date of 1-5
            return self._other if any(map(_ISO_DATE.fullmatch, self._words)) else BAD
        if len(self._centuries) > 1 and (dates := self.in_any_century(folded)):
            codes = {order: set(map(self._code, each)) for order, each in dates.items()}
            return {order: each.pop() if len(each) == 1 else BAD for order, each in codes.items()}
        readings = {} if has_raised_digits(text) else self.readings(folded)
        if len(readings) == len(self.conventions) and len(set(readings.values())) == 1:
            return self._noted_code(readings[self.conventions[0]], folded)
        found = {name: self._noted_code(value, folded) for name, value in readings.items()}
        return found or self._unread(folded)

    def readings(self, folded: str) -> Mapping[str, Decimal | date]:
        if self.reads_dates:
            return date_readings(folded, self._centuries[0], self._order)
        return number_readings((self.reads_percent and without_percent(folded)) or folded)

    def in_any_century(self, folded: str) -> dict[str, list[date]]:
        """For each order, the dates within the column's limits that a two-digit year can mean."""
        found: dict[str, list[date]] = {}
        before = None
        for years in self._centuries:
            readings = date_readings(folded, years, self._order)
            if readings and readings == before:  # the year is written in full
                return {}
            for order, day in (before := readings).items():
                found.setdefault(order, []).extend([day] * (self._code(day) != BAD))
        return found

    def _noted_code(self, value: Any, folded: str) -> int:
        code = self._code(value)
        if self._largest_fraction is None or value in self.named:
            return code
        if without_percent(folded):
            return code | PERCENT
        if not value:
            return code
        if value.copy_abs() > self._largest_fraction:
            return code | BARE_LARGE
        return code if code & BAD else code | BARE_SMALL

    def _unread(self, folded: str) -> int:
        """`other` is for other values: not for none, nor for a declared one that is misspelt."""
        if self._other == BAD or not folded or is_no_value(folded) or is_total(folded):
            return BAD
        if not self._holds_texts and number_readings(without_percent(folded) or ""):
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
            case DateColumn() if column.dates[0] <= value <= column.dates[1]:
                return int((value - column.dates[0]).days) | column.known_bit
            case DateColumn():
                return BAD
            case WideColumn():
                return _wide_code(column, value)
            case ValuesColumn() | BooleanColumn() | RangeColumn() | PeriodColumn():
                return self._other
            case _:
                assert_never(column)


def _words(column: Column) -> dict[str, int]:
    """The spellings that are looked up and not parsed."""
    words: dict[str, int] = {}
    if isinstance(column, BooleanColumn):
        words = {word: slot for slot, each in enumerate(BOOLEAN_WORDS) for word in each}
    if isinstance(column, ValuesColumn | BooleanColumn):
        slots = {fold(str(value)): slot for slot, value in enumerate(column.declared)}
        words |= slots
        for value, aliases in column.aliases.items():
            words |= {fold(str(alias)): slots[fold(value)] for alias in aliases}
    if column.missing is not None:
        words |= dict.fromkeys(["", *map(fold, column.missing)], null_code(column))
    return words


def _texts(column: Column, words: Mapping[str, int]) -> set[str]:
    """The words of a column of texts, but for aliases that the schema gives as numbers."""
    if not (isinstance(column, ValuesColumn) and isinstance(column.values[0], str)):
        return set()
    aliases = (alias for each in column.aliases.values() for alias in each)
    return words.keys() - {str(alias) for alias in aliases if isinstance(alias, int)}


def _centuries(column: Column, stated: int | None) -> list[range]:
    """The spans of 100 years in which a two-digit year may lie."""
    if isinstance(column, DateColumn):
        years = [day.year for day in column.dates]
    elif isinstance(column, BinnedColumn) and column.holds_dates:
        years = [int(column.bins[end][:4]) for end in (0, -1)]
    else:
        return []
    first, last = (stated or year for year in years)
    return [range(start, start + 100) for start in range(first, last + 1, 100)]


def _outline(folded: str) -> str:
    """Without accents, quotes, a full stop, and whatever stands between words."""
    return _DECORATION.sub("", unicodedata.normalize("NFD", folded))


def _wide_code(column: WideColumn, value: Decimal) -> int:
    low, high = column.bounds
    within = min(max(value, low), high)
    whole = round(_EXACT.divide(within, column.step))  # half to even, which leaves sums unbiased
    notes = CLAMPED * (within != value) | ROUNDED * (_EXACT.multiply(whole, column.step) != within)
    return (whole - column.span[0]) | column.known_bit | notes
