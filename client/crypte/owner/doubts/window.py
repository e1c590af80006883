"""A batch with its neighbouring rows, in all of the table's columns."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crypte.owner.batches import Batch
from crypte.owner.cells.spellings import DECIMAL_MARKS, is_no_value, number_readings, text_of
from crypte_common.schema.columns import fold

Indices = NDArray[np.intp]

REACH = 2000  # rows on either side
_SAMPLE_ROWS = 200
_UNIT = re.compile(r"^[^\W\d]{1,3}\.? | [^\W\d]{1,3}\.?$|[%$¢-¥₠-₿]")
_LETTER = re.compile(r"[^\W\d_]")
_LARGEST = 1e15
NO_NUMBER = (nan, nan, nan, nan)


def shown(cell: object) -> str:
    """A cell's folded text, which is empty for any spelling of NULL."""
    text = fold(text_of(cell))
    return "" if is_no_value(text) else text


@lru_cache(maxsize=2**12)
def amount(text: str) -> tuple[float, ...]:
    """A number's value under each decimal mark, and then the worth of its last digit."""
    if len(text) < 15 and text.isascii() and text.isdecimal():
        return float(text), float(text), 1, 1
    if not (readings := number_readings(_UNIT.sub("", fold(text)).strip())):
        return NO_NUMBER
    both = [readings.get(mark, next(iter(readings.values()))) for mark in DECIMAL_MARKS]
    if max(map(abs, both)) > _LARGEST:
        return NO_NUMBER
    digits = (10.0 ** min(max(int(each.normalize().as_tuple().exponent), -15), 0) for each in both)
    return *map(float, both), *digits


def is_wording(text: str) -> bool:
    """Neither empty, nor a number, nor a date in digits."""
    letters = _LETTER.findall(text)
    return bool(letters) and amount(text) is NO_NUMBER and not (letters == ["t"] and ":" in text)


class Usual(NamedTuple):
    """What a sample of the rows holds."""

    figures: list[int]  # the columns of numbers or dates
    labels: list[int]  # the columns of words


class Window:
    """Rows are counted from the first that is in reach. `own` are those of the batch."""

    def __init__(self, before: Batch | None, batch: Batch, after: Batch | None) -> None:
        assert batch.whole
        self.whole = batch.whole
        parts = (before, slice(-REACH, None)), (batch, slice(None)), (after, slice(REACH))
        self._parts = [(part, rows) for part, rows in parts if part]
        start = min(len(before.numbers), REACH) if before else 0
        self.own = range(start, start + len(batch.numbers))
        self.size = self.own.stop + (min(len(after.numbers), REACH) if after else 0)
        self.starts_table = not before
        self.ends_table = not after
        self._columns: dict[int, list[object]] = {}
        self._amounts: dict[int, tuple[NDArray[np.float64], NDArray[np.bool_]]] = {}

    @cached_property
    def numbers(self) -> Indices:
        return np.array([number for part, rows in self._parts for number in part.numbers[rows]])

    @cached_property
    def after_gap(self) -> NDArray[np.bool_]:
        """Whether a row follows an empty row or a repeated header. One more stands for the end."""
        return np.diff(self.numbers, prepend=self.numbers[0], append=self.numbers[-1]) > 1

    def column(self, index: int) -> Sequence[object]:
        if index not in self._columns:
            name, cells = self.whole.names[index], self._columns.setdefault(index, [])
            for part, rows in self._parts:
                assert part.whole
                if part.whole.names == self.whole.names:
                    cells += part.whole.column(index)[rows]
                elif name in part.whole.names:  # dicts may have other keys in another batch
                    cells += part.whole.column(part.whole.names.index(name))[rows]
                else:
                    cells += [None] * len(part.numbers[rows])
        return self._columns[index]

    def row(self, index: int) -> list[str]:
        return [shown(self.column(column)[index]) for column in range(len(self.whole.names))]

    def amounts(self, column: int, rows: Indices) -> NDArray[np.float64]:
        """`amount` of each row, with 0 for no number. A cell is parsed when first asked for."""
        if column not in self._amounts:
            self._amounts[column] = np.zeros((self.size, 4)), np.zeros(self.size, bool)
        (values, parsed), cells = self._amounts[column], self.column(column)
        if new := rows[~parsed[rows]].tolist():
            values[new] = np.nan_to_num([amount(text_of(cells[row])) for row in new])
            parsed[new] = True
        return values[rows]

    @cached_property
    def sample(self) -> dict[int, list[str]]:
        return {row: self.row(row) for row in range(0, self.size, -(-self.size // _SAMPLE_ROWS))}

    @cached_property
    def usual(self) -> Usual:
        usual = Usual([], [])
        for column, texts in enumerate(zip(*self.sample.values(), strict=True)):
            worded = Counter(is_wording(text) for text in texts if text)
            if worded:
                (usual.labels if worded[True] > worded[False] else usual.figures).append(column)
        return usual
