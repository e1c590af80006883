"""Values that can be listed: one for each cell of some partition of the rows.

Any function of such a value is a look-up in a public table. On a one-hot column that is local.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import Enum
from fractions import Fraction
from functools import cache, cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.query.bands import bands_of
from crypte_common.query.forms import Form, reaches, too_many_gates
from crypte_common.query.functions import Kind, Scalar
from crypte_common.query.numbers import NULL, Number
from crypte_common.query.predicates import (
    FALSE,
    TRUE,
    Among,
    Mask,
    Predicate,
    among,
    gate,
    join,
    opposite,
    parity,
)

Whole = NDArray[np.object_]
"""Python's integers, which cannot overflow."""

_FEW_EDGES = 8  # for which plain comparisons take fewer gates than a search
FINEST = 2**21  # steps of a number that has to be rounded
_MOST_EXACT_STEPS = 2**40


class Unseen(Enum):
    """In a cell that no row in question is in."""

    CELL = "unseen"


@dataclass(frozen=True)
class Slots:
    """The slots of a one-hot column. Of bins of dates, a cell is a day, and has its bin's slot."""

    column: str
    size: int
    slot_of_cell: tuple[int, ...] = ()

    def by_slot(self, values: Whole, matter: Mask) -> Whole:
        """What does not matter becomes 0."""
        if not self.slot_of_cell:
            return np.where(matter, values, 0)
        slots, found = np.array(self.slot_of_cell)[matter], np.zeros(self.size, object)
        found[slots] = values[matter]
        if (found[slots] != values[matter]).any():
            raise InvalidInput(
                f"The expression cuts through a bin of {self.column!r}: it is not the same on all "
                "the days of that bin. Use a longer unit, or the edges of the bins."
            )
        return found

    def where(self, marked: Mask, matter: Mask) -> Predicate:
        if (marked | ~matter).all():
            return TRUE
        return among(self.column, self.by_slot(marked.astype(object), matter).astype(bool))

    def form(self, values: Whole, matter: Mask) -> Form:
        low = values[matter].min()
        above = self.by_slot(values - low, matter)
        places = range(above.max().bit_length())
        return Form.of([among(self.column, above >> place & 1 == 1) for place in places], low)


@dataclass(frozen=True)
class Parts:
    """Each row meets exactly one of these."""

    members: tuple[Predicate, ...]

    def where(self, marked: Mask, matter: Mask) -> Predicate:
        if (marked | ~matter).all():
            return TRUE
        return parity(*(self.members[cell] for cell in np.flatnonzero(marked & matter)))

    def form(self, values: Whole, matter: Mask) -> Form:
        low = values[matter].min()
        above = np.where(matter, values - low, 0)
        places = range(above.max().bit_length())
        return Form.of([self.where(above >> place & 1 == 1, matter) for place in places], low)


@dataclass(frozen=True)
class Steps:
    """Each step of a number from its lowest, and then NULL."""

    number: Number

    def where(self, marked: Mask, matter: Mask) -> Predicate:
        starts, number = _starts(marked[:-1], matter[:-1]), self.number
        if len(starts) > _FEW_EDGES:
            inside = self.bands(starts).where(marked[starts], np.ones(len(starts), bool))
        else:
            digits, ends = number.digits, [*starts[1:], 1 << number.width]
            runs = [
                join(True, [reaches(digits, start * bool(run)), reaches(digits, end, wanted=False)])
                for run, (start, end) in enumerate(zip(starts, ends, strict=False))
                if marked[start]
            ]
            inside = join(False, runs)
        if marked[-1] and matter[-1]:
            return join(False, [opposite(number.known), inside])
        return join(True, [number.known, inside])

    def form(self, values: Whole, matter: Mask) -> Form:
        """As a table of its runs, or as the number's own steps plus such a table, if shorter."""
        if not matter[:-1].any():
            return Form(values[-1])
        tables = {0: values[:-1], 1: values[:-1] - np.arange(len(values) - 1)}
        runs = {slope: _starts(table, matter[:-1]) for slope, table in tables.items()}
        slope = min(runs, key=lambda slope: len(runs[slope]))
        starts, number = runs[slope], self.number
        known = self.bands(starts).form(tables[slope][starts], np.ones(len(starts), bool))
        known += (number.form - number.low) * slope
        if not matter[-1] or number.known == TRUE:
            return known
        of_null = int(values[-1])
        return (known - of_null) * Form.of([number.known]) + of_null

    def bands(self, starts: list[int]) -> Parts:
        if len(starts) > limits.GATES:
            raise too_many_gates()
        return Parts(tuple(bands_of(self.number.digits, starts[1:], TRUE)))


def _starts(values: NDArray[np.generic], matter: Mask) -> list[int]:
    """Of the runs of equal values, among the cells that matter."""
    cells = np.flatnonzero(matter)
    turns = values[cells[1:]] != values[cells[:-1]]
    return [*cells[:1].tolist(), *cells[1:][turns].tolist()]


Cells = Slots | Parts | Steps
EVERY_ROW = Parts((TRUE,))


@dataclass(frozen=True, eq=False)
class Listed:
    cells: Cells
    values: Sequence[Scalar | Unseen]
    kind: Kind | None

    @classmethod
    def of_number(cls, number: Number) -> Listed:
        steps = range(number.low, number.high + 1)
        values = (
            map(date.fromordinal, steps) if number.is_date else (x * number.step for x in steps)
        )
        null = Unseen.CELL if number.known == TRUE else None
        kind: Kind = "date" if number.is_date else "number"
        return cls(Steps(number), [*values, null], kind)

    @classmethod
    def of_parts(cls, parts: Sequence[tuple[Predicate, Scalar]], kind: Kind | None) -> Listed:
        """Each row in question must meet exactly one."""
        members, values = zip(*[x for x in parts if x[0] != FALSE] or [(TRUE, None)], strict=True)
        first = members[0]
        if not all(isinstance(x, Among) and x.column == first.column for x in members):
            return cls(Parts(members), values, kind)
        by_slot = np.full(len(first.slots), Unseen.CELL, object)
        for member, value in zip(members, values, strict=True):
            by_slot[member.slots] = value
        return cls(Slots(first.column, len(by_slot)), by_slot.tolist(), kind)

    @cached_property
    def matter(self) -> Mask:
        return np.array([value is not Unseen.CELL for value in self.values])

    @cached_property
    def distinct(self) -> list[Scalar]:
        """In order, with NULL last."""
        seen = cast("set[Scalar]", set(self.values) - {Unseen.CELL})
        return [*sorted(cast("set[Fraction]", seen - {None})), *seen & {None}]

    def only(self, possible: Mask) -> Listed:
        pairs = zip(self.values, possible.tolist(), strict=True)
        return replace(self, values=[value if kept else Unseen.CELL for value, kept in pairs])

    def where(self, holds: Callable[[Scalar], bool]) -> Predicate:
        verdicts = {value: holds(value) for value in self.distinct}
        marked = np.array([value is not Unseen.CELL and verdicts[value] for value in self.values])
        return self.cells.where(marked, self.matter)

    def numbered(self, number_of: Callable[[Scalar], int | None]) -> tuple[Whole, Mask]:
        """A whole number for each cell, and which of those matter."""
        numbers: dict[object, int | None] = {value: number_of(value) for value in self.distinct}
        found = [numbers.get(value) for value in self.values]
        return np.array([x or 0 for x in found], object), np.array([x is not None for x in found])

    def parts(self) -> list[tuple[Predicate, Scalar]]:
        """For each distinct value, the rows that have it."""
        if len(self.distinct) > limits.GATES:
            raise too_many_gates()
        places = {value: place for place, value in enumerate(self.distinct)}
        numbers, matter = self.numbered(places.get)
        if not isinstance(self.cells, Steps):
            return [(self.cells.where(numbers == n, matter), value) for value, n in places.items()]
        known, starts = self.cells.number.known, _starts(numbers[:-1], matter[:-1])
        bands = self.cells.bands(starts).members if starts else ()
        found = [
            (gate(True, known, x), self.distinct[numbers[at]])
            for x, at in zip(bands, starts, strict=True)
        ]
        return [*found, (opposite(known), self.distinct[numbers[-1]])] if matter[-1] else found

    def number(self) -> Number:
        """Exact, unless its values have no step in common that is coarse enough."""
        if not (values := [_size(value) for value in self.distinct if value is not None]):
            return replace(NULL, is_date=self.kind == "date")
        step, _ = _step_of(values, self.kind == "date")
        steps, matter = self.numbered(lambda x: None if x is None else round(_size(x) / step))
        return Number(
            self.cells.form(steps, matter),
            steps[matter].min(),
            steps[matter].max(),
            step,
            self.where(lambda value: value is not None),
            self.kind == "date",
        )

    @property
    def rounding(self) -> Fraction:
        """The most by which `number` is off."""
        values = [_size(value) for value in self.distinct if value is not None]
        step, is_exact = _step_of(values, self.kind == "date")
        return Fraction() if is_exact else step / 2


def mapped(
    compute: Callable[..., Scalar], arguments: Sequence[Listed], kind: Kind | None
) -> Listed:
    """All the arguments have the same cells, or are constants."""
    cells = next((each.cells for each in arguments if each.cells != EVERY_ROW), EVERY_ROW)
    size = max(len(each.values) for each in arguments)

    @cache
    def once(*values: Scalar | Unseen) -> Scalar | Unseen:
        checkpoint()
        return Unseen.CELL if Unseen.CELL in values else compute(*values)

    columns = (each.values if each.cells == cells else [*each.values] * size for each in arguments)
    values = list(map(once, *columns, strict=True))
    return Listed(cells, values, kind)


def _size(value: Scalar) -> Fraction:
    assert not isinstance(value, str | None)
    return Fraction(value.toordinal() if isinstance(value, date) else value)


def _step_of(values: Sequence[Fraction], is_date: bool) -> tuple[Fraction, bool]:
    """And whether each value is a multiple of it."""
    largest, bottom = max(map(abs, values), default=Fraction()), 1
    for value in values:
        if (
            largest * (bottom := math.lcm(bottom, value.denominator)) >= _MOST_EXACT_STEPS
            and bottom > 1
        ):
            return power_of_ten_above(largest / FINEST), False
    top = 1 if is_date else math.gcd(*(int(value * bottom) for value in values)) or 1
    return Fraction(top, bottom), True


def power_of_ten_above(size: Fraction | float) -> Fraction:
    return Fraction(10) ** math.ceil(math.log10(size))
