"""A query's tallies, in terms of what the rows of one segment hold.

Those rows have one known period. They lack the columns, values and digits of later revisions. A
translation keeps each row's cell and term, so it keeps every sensitivity.
"""

from dataclasses import dataclass, replace

import numpy as np

from crypte_common.checkpoints import checkpoint
from crypte_common.planner.axes import Axis, CodeAxis, SlotAxis
from crypte_common.planner.measures import Tally
from crypte_common.planner.summands import OfDigits, OfSlots, Summand
from crypte_common.query.predicates import (
    FALSE,
    TRUE,
    Among,
    Digit,
    Indices,
    Junction,
    Predicate,
    among,
    columns_of,
    gate,
    join,
    layers,
    negation,
    parity,
)
from crypte_common.schema import Schema
from crypte_common.schema.columns import WideColumn

Place = tuple[int | slice, ...]


@dataclass(frozen=True)
class Placed:
    """A segment's tally, and where its cells go among those that were asked for."""

    tally: Tally
    place: Place  # for each axis: the one group of all the segment's rows, or else all groups


class Translation:
    def __init__(self, asked: Schema, held: Schema, period: str) -> None:
        self._asked, self._held, self._period = asked, held, period
        self._predicates: dict[Predicate, Predicate] = {}
        self._planes: dict[str, list[Predicate]] = {}

    def tally(self, tally: Tally) -> Placed | None:
        """None if no row of the segment can be in it."""
        if (predicate := self.predicate(tally.predicate)) == FALSE:
            return None
        axes = list(map(self._axis, tally.axes))
        summand = tally.summand and self._summand(tally.summand)
        own = Tally(predicate, tuple(axis for axis in axes if not isinstance(axis, int)), summand)
        return Placed(own, tuple(axis if isinstance(axis, int) else slice(None) for axis in axes))

    def predicate(self, predicate: Predicate) -> Predicate:
        if self._holds(*columns_of(predicate)):
            return predicate
        if predicate not in self._predicates:
            for layer in layers([predicate]):
                checkpoint()
                self._predicates |= {x: self._part(x) for x in layer if x not in self._predicates}
        return self._predicates[predicate]

    def _holds(self, *names: str) -> bool:
        """Whether the segment has those columns just as they are asked for."""
        return all(self._asked.columns[name] == self._held.columns.get(name) for name in names)

    def _part(self, part: Predicate) -> Predicate:
        """Its terms have been translated."""
        if self._holds(*columns_of(part)):
            return part
        if isinstance(part, Among):
            return among(part.column, part.slots[self._slots(part.column)])
        if isinstance(part, Digit):
            plane = self._planes_of(part.column)[part.plane]
            if part.value:
                return plane
            return negation(plane) if isinstance(plane, Digit) else parity(plane, TRUE)
        terms = [self._predicates[term] for term in part.terms]
        return join(part.conjunctive, terms) if isinstance(part, Junction) else parity(*terms)

    def _axis(self, axis: Axis) -> Axis | int:
        if self._holds(*axis.columns):
            return axis
        if isinstance(axis, SlotAxis):
            groups = axis.groups({axis.column: self._slots(axis.column)}).tolist()
            return replace(axis, group_of_slot=tuple(groups)) if len(set(groups)) > 1 else groups[0]
        bits = tuple(map(self.predicate, axis.code_bits()))
        if all(bit in (TRUE, FALSE) for bit in bits):
            return sum((bit == TRUE) << number for number, bit in enumerate(bits))
        return CodeAxis(axis.labels, bits, inner=axis.inner)

    def _summand(self, summand: Summand) -> Summand:
        if self._holds(summand.column):
            return summand
        if isinstance(summand, OfSlots):
            values = np.array(summand.values)[self._slots(summand.column)]
            return replace(summand, values=tuple(values.tolist()))
        assert isinstance(summand, OfDigits)
        return replace(summand, bits=tuple(map(self.predicate, summand.digits())))

    def _slots(self, name: str) -> Indices:
        """For each slot of the segment's column, the asked one. A column that it lacks has one."""
        asked = self._asked.slotted(name).labels
        if name in self._held.columns:
            slot_of = {label: slot for slot, label in enumerate(asked)}
            return np.array([slot_of[label] for label in self._held.slotted(name).labels])
        return np.array([asked.index(self._period if name in self._asked.public_columns else None)])

    def _planes_of(self, name: str) -> list[Predicate]:
        """Each asked plane of a wide number: its digits, and then whether it is known."""
        if name not in self._planes:
            asked, held = self._asked.column(name), self._held.columns.get(name)
            assert isinstance(asked, WideColumn)
            if isinstance(held, WideColumn):
                known = Digit(name, held.digits, True) if held.nullable else TRUE
                self._planes[name] = [*_raised(name, held, asked), known]
            else:
                self._planes[name] = [FALSE] * asked.planes
        return self._planes[name]


def _raised(name: str, held: WideColumn, asked: WideColumn) -> list[Predicate]:
    """The held digits plus the steps by which the lower bound has since moved down."""
    addend, digits = held.span[0] - asked.span[0], []
    carry: Predicate = FALSE
    for plane in range(asked.digits):
        digit = Digit(name, plane, True) if plane < held.digits else FALSE
        is_set = bool(addend >> plane & 1)
        digits.append(parity(digit, carry, TRUE if is_set else FALSE))
        carry = gate(not is_set, digit, carry)
    return digits
