"""What one cell means under one column of the schema."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Context, Decimal
from typing import Any

import numpy as np

from crypte.owner.batches import nearest, text_of
from crypte.owner.report import quoted
from crypte.owner.spellings import DATE_ORDERS, DECIMAL_MARKS, date_readings, number_readings
from crypte_common.columns import (
    BinnedColumn,
    BooleanColumn,
    Column,
    RangeColumn,
    ValuesColumn,
    WideColumn,
    fold,
)

# A code is a slot, or a wide number's planes. The bits above those carry what the owner is told.
BAD, CLAMPED, ROUNDED, OTHER = (1 << bit for bit in range(48, 52))
CODE_BITS = BAD - 1

_BOOLEANS = (("false", "no", "n", "f", "0"), ("true", "yes", "y", "t", "1"))
_VALUES_SHOWN = 8
_EXACT = Context(prec=80)


class CellReader:
    """Codes for one column. Where spelling conventions could differ, a cell has a code for each."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self.reads_dates = isinstance(column, BinnedColumn) and column.holds_dates
        self.conventions: tuple[str, ...] = DATE_ORDERS if self.reads_dates else DECIMAL_MARKS
        self._words = _words(column)
        self._code: Callable[[Any], int] = _value_coder(column)
        self._fallback = BAD
        if isinstance(column, ValuesColumn) and column.other is not None:
            self._fallback = column.declared.index(column.other) | OTHER

    def codes(self, cell: object) -> int | dict[str, int]:
        if isinstance(cell, np.generic):
            cell = cell.astype("M8[D]").item() if isinstance(cell, np.datetime64) else cell.item()
        if type(cell) is str and cell.isascii() and cell.isdecimal() and len(cell) < 8:
            folded, cell = cell, int(cell)  # the commonest cell, which needs no pattern
        else:
            folded = fold(text_of(cell))
        if folded in self._words:
            return self._words[folded]
        if not folded or isinstance(cell, list | tuple | dict | set | bytes | np.ndarray):
            return BAD
        if not isinstance(cell, str):
            value = self._typed(cell)
            return self._fallback if value is None else self._coded(value)
        codes = {name: self._coded(value) for name, value in self.readings(folded).items()}
        if len(codes) == len(self.conventions) and len(set(codes.values())) == 1:
            return codes[self.conventions[0]]
        return codes or self._fallback

    def readings(self, folded: str) -> Mapping[str, Decimal | date]:
        if isinstance(column := self._column, BinnedColumn) and self.reads_dates:
            first, last = (int(edge[:4]) for edge in (column.bins[0], column.bins[-1]))
            return date_readings(folded, range(first, last + 1))
        return number_readings(folded)

    def problem(self, cell: object) -> str:
        column, text = self._column, text_of(cell)
        if not fold(text):
            return "it is empty, and the schema declares no `missing` for this column"
        match column:
            case ValuesColumn():
                values = list(map(str, column.declared))
                if (near := nearest(text, values, cutoff=0.3)) is not None:
                    return f"{quoted(text)} is not a declared value; the nearest is {near!r}"
                listed = ", ".join(values[:_VALUES_SHOWN]) + ", ..." * (len(values) > _VALUES_SHOWN)
                return f"{quoted(text)} is not a declared value ({listed})"
            case BooleanColumn():
                return f"{quoted(text)} is not true or false, yes or no, 1 or 0"
            case RangeColumn():
                low, high = column.range
                read = [round(number) for number in number_readings(fold(text)).values()]
                advice = f"; the nearest is {min(max(read[0], low), high)}" if read else ""
                return f"{quoted(text)} is not a whole number from {low} to {high}{advice}"
            case BinnedColumn():
                kind, (first, *_, last) = "date" if self.reads_dates else "number", column.bins
                return f"{quoted(text)} is not a {kind} from {first} to below {last}"
        return f"{quoted(text)} is not a finite number"

    def _typed(self, cell: object) -> int | Decimal | date | None:
        if self.reads_dates:
            return (
                cell.date() if isinstance(cell, datetime) else cell if type(cell) is date else None
            )
        if type(cell) is int:
            return cell
        if isinstance(cell, float | Decimal) and math.isfinite(cell):
            return Decimal(str(cell))
        return None

    def _coded(self, value: int | Decimal | date) -> int:
        code = self._code(value)
        return self._fallback if code == BAD else code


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


def _value_coder(column: Column) -> Callable[[Any], int]:
    """Codes for cells that were read as numbers or dates."""
    # A spreadsheet turns the code "-99" into -99.0 and "01" into 1, so words count as numbers too.
    numbered: dict[Decimal, int] = {}
    for word, code in _words(column).items():
        if (readings := number_readings(word)) and len(set(readings.values())) == 1:
            number = next(iter(readings.values()))
            numbered[number] = code if numbered.get(number, code) == code else BAD

    def coder(value: Any) -> int:
        if value in numbered:
            return numbered[value]
        match column:
            case RangeColumn() if column.range[0] <= value <= column.range[1] and value % 1 == 0:
                return int(value) - column.range[0]
            case BinnedColumn() if (
                0 < (above := bisect_right(column.edges, value)) < len(column.edges)
            ):
                return above - 1
            case WideColumn():
                return _wide_code(column, value)
        return BAD

    return coder


def _wide_code(column: WideColumn, value: int | Decimal) -> int:
    low, high = column.bounds
    steps = _EXACT.divide(within := min(max(value, low), high), column.step)
    whole = round(steps)  # half to even, which leaves sums unbiased
    notes = CLAMPED * (within != value) | ROUNDED * (whole != steps)
    return (whole - column.span[0]) | column.nullable << column.digits | notes
