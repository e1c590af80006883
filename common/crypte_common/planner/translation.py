"""A query's tallies, in terms of what the rows of one segment hold.

Those rows have one known period. They lack the columns, values and digits of later revisions. A
translation keeps each row's cell and term, so it keeps every sensitivity.
"""

from dataclasses import dataclass, replace

import numpy as np

from crypte_common.checkpoints import checkpoint
from crypte_common.planner.axes import Axis, CodeAxis, SlotAxis
from crypte_common.planner.measures import Tally
from crypte_common.query.forms import Form, binary
from crypte_common.query.listed import Slots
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
    opposite,
    parity,
)
from crypte_common.schema import Schema
from crypte_common.schema.columns import CodesColumn, DigitsColumn, SlottedColumn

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
        summand = tally.summand and tally.summand.with_facts(self.predicate)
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
            return plane if part.value else opposite(plane)
        terms = [self._predicates[term] for term in part.terms]
        if not isinstance(part, Junction):
            return parity(*terms)
        return gate(part.conjunctive, *terms) if len(terms) == 2 else join(part.conjunctive, terms)

    def _axis(self, axis: Axis) -> Axis | int:
        if self._holds(*axis.columns):
            return axis
        if isinstance(axis, SlotAxis):
            groups = axis.groups({axis.column: self._slots(axis.column)}).tolist()
            return replace(axis, group_of_slot=tuple(groups)) if len(set(groups)) > 1 else groups[0]
        bits = tuple(map(self.predicate, axis.code_bits()))
        if all(bit in (TRUE, FALSE) for bit in bits):
            return min(sum((bit == TRUE) << n for n, bit in enumerate(bits)), axis.size - 1)
        return CodeAxis(axis.labels, bits, inner=axis.inner)

    def _slots(self, name: str) -> Indices:
        """For each slot of the segment's column, the asked one. A column that it lacks has one."""
        column, held = self._asked.column(name), self._held.columns.get(name)
        assert isinstance(column, SlottedColumn)
        asked = column.labels
        if isinstance(held, SlottedColumn):
            slot_of = {label: slot for slot, label in enumerate(asked)}
            return np.array([slot_of[label] for label in held.labels])
        return np.array([asked.index(self._period if name in self._asked.public_columns else None)])

    def _planes_of(self, name: str) -> list[Predicate]:
        """Each asked plane of a column that is stored in binary digits."""
        if name not in self._planes:
            asked, held = self._asked.column(name), self._held.columns.get(name)
            if isinstance(asked, CodesColumn):
                self._planes[name] = list(binary(self._asked_slot(name), asked.planes))
            elif isinstance(asked, DigitsColumn) and isinstance(held, DigitsColumn):
                number = held.number(name)
                digits = binary(number.form - asked.span[0], asked.digits)
                self._planes[name] = [*digits, number.known]
            else:
                self._planes[name] = [FALSE] * asked.planes
        return self._planes[name]

    def _asked_slot(self, name: str) -> Form:
        slots, held = self._slots(name).astype(object), self._held.columns.get(name)
        every = np.ones(len(slots), np.bool_)
        if isinstance(held, CodesColumn):
            return held.cells(name).form(np.append(slots, 0), np.append(every, False))
        return Slots(name, len(slots)).form(slots, every)
