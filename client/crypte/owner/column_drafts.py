"""One column of a drafted schema, from the cells of a sample."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from crypte.owner.cells.spellings import (
    DECIMAL_MARKS,
    date_readings,
    has_raised_digits,
    is_no_value,
    number_readings,
    plain_cell,
    text_of,
    without_percent,
)
from crypte.owner.options import ReadOptions
from crypte.owner.ordering import in_order
from crypte.owner.report import quoted
from crypte_common import limits
from crypte_common.errors import InvalidInput
from crypte_common.schema.columns import fold

Draft = dict[str, Any] | str  # a column's keys, or why it is left out

_MOST_VALUES = 100
_MOST_SLOTS = 150
_MOST_PLACES = 6
_MOST_MARKS = 5
_MARK_LETTERS = 3
_SCALE_POINTS = 11  # beside so few numbers, a whole word may be an answer
_BOOLEANS = ({"true", "false"}, {"yes", "no"}, {"y", "n"})
_PADDED = re.compile(r"'?0\d+(\.\d+)?")


class ColumnSample:
    def __init__(self, header: str, options: ReadOptions) -> None:
        self._header, self._options = header, options
        self.texts = Counter[str]()
        self._typed: set[str] = set()  # numbers that are no text, and so have one reading

    def add(self, cells: Iterable[object]) -> None:
        for cell in map(plain_cell, cells):
            self.texts[text := " ".join(text_of(cell).split())] += 1
            if isinstance(cell, float | Decimal) and math.isfinite(cell):
                self._typed.add(text)

    def draft(self) -> Draft:
        nulls = [text for text in self.texts if not fold(text) or is_no_value(fold(text))]
        texts = [text for text, _ in self.texts.most_common() if text not in nulls]
        # The commonest spelling of each value stands for it.
        values = {fold(text): text for text in reversed(texts)}
        if not values:
            return "it is empty"
        if any(values.keys() <= words for words in _BOOLEANS):
            return {"boolean": True, **_missing(nulls)}
        marks = self._marks(texts)
        measured = [text for text in texts if text not in marks]
        if not any(map(_PADDED.fullmatch, measured)) and (
            column := self._numbers(measured) or self._dates(measured)
        ):
            return column if isinstance(column, str) else column | _missing([*nulls, *marks])
        if len(values) > _MOST_VALUES or (
            len(values) > 20 and len(values) > self.texts.total() / 2
        ):
            return "it looks like names, ids or free text"
        return {"values": in_order(values.values()), **_missing(nulls)}

    def _marks(self, texts: list[str]) -> list[str]:
        """What stands for no value, should the rest be numbers or dates: `N`, `**`, `refused`."""
        marks = [text for text in texts if not any(map(str.isdigit, text))]
        others = len(texts) - len(marks)
        are_few = len(set(map(fold, marks))) <= min(_MOST_MARKS, others - 1)
        has_word = any(sum(map(str.isalpha, mark)) > _MARK_LETTERS for mark in marks)
        return marks if are_few and (others > _SCALE_POINTS or not has_word) else []

    def _numbers(self, texts: list[str]) -> Draft | None:
        if any(map(has_raised_digits, texts)):
            return None
        fitting = _fitting(map(self._number_readings, texts), self._options.decimal)
        if not fitting:
            return None
        self._require_one_reading(texts, fitting, "which is the decimal mark (--decimal)")
        return _number_column(fitting[0], any(without_percent(fold(text)) for text in texts))

    def _number_readings(self, text: str) -> dict[str, Decimal]:
        if text in self._typed:
            return dict.fromkeys(DECIMAL_MARKS, Decimal(text))
        return number_readings(without_percent(fold(text)) or fold(text))

    def _dates(self, texts: list[str]) -> Draft | None:
        def years_from(start: int) -> list[list[int]]:
            order, century = self._options.dates, range(start, start + 100)
            readings = (date_readings(fold(text), century, order) for text in texts)
            return [[day.year for day in days] for days in _fitting(readings, order)]

        if not (fitting := years_from(self._options.century or 2000)):
            return None
        if not self._options.century:
            question = "the first year that two digits can mean (--century)"
            self._require_one_reading(texts, years_from(1900)[:1] + fitting[:1], question)
        self._require_one_reading(texts, fitting, "the order of day, month and year (--dates)")
        years: Collection[int] = range(min(fitting[0]), max(fitting[0]) + 1)
        if len(years) > _MOST_SLOTS:  # as with 9999 for "not yet": one bin spans each gap
            years = set(fitting[0])
        edges = sorted({*years, *(year + 1 for year in years)})
        if edges[-1] > date.max.year:
            last = [t for t, year in zip(texts, fitting[0], strict=True) if year == date.max.year]
            return f"no bin can hold {quoted(last[0])}: list it under `missing`"
        return {"bins": [date(year, 1, 1) for year in edges]}

    def _require_one_reading[Reading](
        self, texts: list[str], ways: list[list[Reading]], what: str
    ) -> None:
        for text, *readings in zip(texts, *ways, strict=True):
            if len(set(readings)) > 1:
                raise InvalidInput(
                    f"In the column {self._header!r}, {quoted(text)} can be read in two ways. "
                    f"Say {what}."
                )


def _missing(nulls: list[str]) -> dict[str, list[str]]:
    return {"missing": [text for text in nulls if fold(text)]} if nulls else {}


def _fitting[Reading](
    cells: Iterable[Mapping[str, Reading]], stated: str | None
) -> list[list[Reading]]:
    """All the cells, under each convention that fits them all."""
    readings = []
    for reading in cells:
        if not reading:
            return []
        readings.append(reading)
    return [
        [reading[convention] for reading in readings]
        for convention in ([stated] if stated else readings[0])
        if all(convention in reading for reading in readings)
    ]


def _number_column(numbers: list[Decimal], is_percent: bool) -> Draft:
    low, high = min(numbers), max(numbers)
    places = min(_MOST_PLACES, max(0, *(-int(n.normalize().as_tuple().exponent) for n in numbers)))
    if max(-low, high) * 10 ** (places + 1) >= limits.STEPS:
        return "its numbers are too long to be anything but ids"
    bounds = [-_round_up(-low) if low < 0 else 0, _round_up(high) if high > 0 else 0]
    wide = {"bounds": bounds, "step": Decimal(10) ** -places}
    if is_percent:
        return wide | {"bounds": [bounds[0], bounds[1] if high > 100 else 100], "unit": "%"}
    return wide if places or high - low >= _MOST_SLOTS else {"range": [int(low), int(high)]}


def _round_up(number: Decimal) -> int:
    """To one significant digit, so that the bound is not a value of the sample."""
    unit: int = 10 ** max(0, number.adjusted())
    return (math.floor(number / unit) + 1) * unit
