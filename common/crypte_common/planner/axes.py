"""Axes: the ways in which rows fall into groups. Groups come from the schema, never the data.

An axis puts every row into exactly one group. It leaves out the groups that a filter rules out,
and may put the rows that fail that filter anywhere.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Self
from zlib import crc32

import numpy as np

from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.planner.row_values import RowValues, Scope
from crypte_common.planner.summands import Summand
from crypte_common.query.bands import bands_of
from crypte_common.query.conditions import ColumnValue, IsNull, each_test
from crypte_common.query.forms import binary
from crypte_common.query.functions import label_of
from crypte_common.query.listed import Listed, Slots
from crypte_common.query.matching import Label, is_number
from crypte_common.query.plan import Cases, Grouping, Place
from crypte_common.query.predicates import (
    FALSE,
    TRUE,
    Indices,
    Predicate,
    among,
    columns_of,
    implies,
    join,
    may_hold,
    negation,
    parity,
    truths,
)
from crypte_common.query.terms import ByValue
from crypte_common.schema import Schema
from crypte_common.schema.columns import (
    BinnedColumn,
    DigitsColumn,
    PeriodColumn,
    RangeColumn,
    WideColumn,
)


@dataclass(frozen=True)
class _Axis:
    labels: tuple[Label, ...]
    inner: bool = field(default=False, kw_only=True)  # part of an aggregate, and not a grouping
    public: bool = field(default=False, kw_only=True)  # no neighbour has a row in another group
    of_dates: bool = field(default=False, kw_only=True, compare=False, repr=False)  # in order

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def width(self) -> int:
        return (self.size - 1).bit_length()


@dataclass(frozen=True)
class SlotAxis(_Axis):
    """The group follows from the row's slot in one column."""

    column: str
    group_of_slot: tuple[int, ...]

    def __hash__(self) -> int:
        return hash((self.column, self._checksum))

    @cached_property
    def _checksum(self) -> int:
        """Unlike the hash of a text, it is the same in a worker's process."""
        return hash(self.group_of_slot)

    @property
    def columns(self) -> set[str]:
        return {self.column}

    def groups(self, slots: Mapping[str, Indices]) -> Indices:
        return np.array(self.group_of_slot, np.intp).take(slots[self.column])

    def code_bits(self) -> list[Predicate]:
        groups = np.array(self.group_of_slot)
        return [among(self.column, groups >> bit & 1 == 1) for bit in range(self.width)]


@dataclass(frozen=True)
class CaseAxis(_Axis):
    """The group is that of the first branch that holds. The last one always does."""

    branches: tuple[tuple[Predicate, int], ...]
    # If the cases test one wide number alone: the column, and each step at which a test may turn.
    wide: tuple[DigitsColumn, tuple[int, ...]] | None = field(
        default=None, compare=False, repr=False
    )

    def __hash__(self) -> int:
        return self._checksum

    @cached_property
    def _checksum(self) -> int:
        return crc32(repr(self.branches).encode())

    @property
    def columns(self) -> set[str]:
        return {name for predicate, _ in self.branches for name in columns_of(predicate)}

    def groups(self, slots: Mapping[str, Indices]) -> Indices:
        groups = np.array(0)
        for predicate, group in reversed(self.branches):
            checkpoint()
            groups = np.where(may_hold(predicate, slots), group, groups)
        return groups

    def code_bits(self) -> list[Predicate]:
        return list(self._code_bits)

    @cached_property
    def _code_bits(self) -> list[Predicate]:
        # The bit of two groups stays a plain condition, which a filter elsewhere may equal.
        if self.wide and self.size > 2:
            return self._bits_of_bands(*self.wide)
        codes: list[Predicate] = [FALSE] * self.width
        for predicate, group in reversed(self.branches):
            fails = negation(predicate)
            codes = [
                join(False, [predicate, rest]) if group >> bit & 1 else join(True, [fails, rest])
                for bit, rest in enumerate(codes)
            ]
        return codes

    def _bits_of_bands(self, column: DigitsColumn, cuts: tuple[int, ...]) -> list[Predicate]:
        [name] = self.columns
        known = column.predicate(IsNull(column=name), False)
        codes = np.array([0, *(start | 1 << column.digits for start in (0, *cuts))])
        of_null, *groups = self.groups({name: codes}).tolist()
        turns = [index for index in range(len(cuts)) if groups[index] != groups[index + 1]]
        bands = bands_of(column.number(name).digits, [cuts[index] for index in turns], known)
        members = [(negation(known), of_null), (bands[0], groups[0])]
        members += [(band, groups[index + 1]) for band, index in zip(bands[1:], turns, strict=True)]
        return [
            parity(*(member for member, group in members if group >> bit & 1))
            for bit in range(self.width)
        ]


@dataclass(frozen=True)
class CodeAxis(_Axis):
    """The group is given by its binary digits."""

    bits: tuple[Predicate, ...]

    def __hash__(self) -> int:
        return crc32(repr(self.bits).encode())

    @property
    def columns(self) -> set[str]:
        return {name for bit in self.bits for name in columns_of(bit)}

    def groups(self, slots: Mapping[str, Indices]) -> Indices:
        facts = truths(self.bits, slots)
        digits = (facts[bit].astype(np.intp) << n for n, bit in enumerate(self.bits))
        return np.minimum(reduce(operator.add, digits, np.array(0)), self.size - 1)

    def code_bits(self) -> list[Predicate]:
        return list(self.bits)


@dataclass(frozen=True, eq=False)
class DigitAxis(CodeAxis):
    """The group is a stretch of a number's binary digits."""

    first_plane: int

    @classmethod
    def of(cls, number: Summand, unit: int, size: int) -> Self:
        """`unit` is a power of two."""
        first = unit.bit_length() - 1
        bits = number.digits()[first:][: (size - 1).bit_length()]
        return cls(tuple(range(size)), tuple(bits), first)


Axis = SlotAxis | CaseAxis | CodeAxis


def axis_of(grouping: Grouping, rows: RowValues, where: Predicate, scope: Scope = ()) -> Axis:
    """If `where` rules out every group, the axis has none. `scope` is what `where` stands for."""
    checkpoint()
    schema = rows.schema
    if isinstance(grouping, Place):
        return _place_axis(grouping, schema, where)
    if isinstance(grouping, Cases):
        axis = _case_axis(grouping, rows, where)
    elif isinstance(grouping, ByValue):
        axis = _value_axis(rows.listed(grouping.of, scope), where)
    elif schema.column(grouping).is_one_hot:
        axis = _slot_axis(grouping, schema.slotted(grouping).labels, where)
    else:
        axis = _value_axis(rows.listed(ColumnValue(name=grouping), scope), where)
    is_public = isinstance(axis, SlotAxis) and axis.column in schema.public_columns
    return replace(axis, public=True) if is_public else axis


def inner_axis(grouping: Grouping, rows: RowValues, where: Predicate, scope: Scope) -> Axis:
    axis = axis_of(grouping, rows, where, scope)
    return replace(axis if axis.size else axis_of(grouping, rows, TRUE), inner=True)


def ranks_of(grouping: Grouping, axis: Axis, schema: Schema) -> Sequence[Label]:
    """What the groups sort by: their labels, but for bins, periods and dates their order."""
    if axis.of_dates or (
        isinstance(grouping, str)
        and isinstance(schema.column(grouping), BinnedColumn | PeriodColumn)
    ):
        return [None if label is None else group for group, label in enumerate(axis.labels)]
    return axis.labels


def _value_axis(listed: Listed, where: Predicate) -> Axis:
    """Values that an answer would show alike are one group."""
    shown = {value: label_of(value) for value in listed.distinct}
    places = {label: place for place, label in enumerate(dict.fromkeys(shown.values()))}
    labels, of_dates = tuple(places), listed.kind == "date"
    if not labels:
        return CodeAxis((), ())
    groups, matter = listed.numbered(lambda value: places[shown[value]])
    if isinstance(cells := listed.cells, Slots):
        of_slots = [labels[group] for group in cells.by_slot(groups, matter)]
        return replace(_slot_axis(cells.column, of_slots, where, labels), of_dates=of_dates)
    bits = binary(cells.form(groups, matter), (len(labels) - 1).bit_length())
    return CodeAxis(labels, bits, of_dates=of_dates)


def _slot_axis(
    column: str, label_of_slot: Sequence[Label], where: Predicate, order: Sequence[Label] = ()
) -> SlotAxis:
    possible = np.broadcast_to(
        may_hold(where, {column: np.arange(len(label_of_slot))}), len(label_of_slot)
    )
    seen = dict.fromkeys(label for label, kept in zip(label_of_slot, possible, strict=True) if kept)
    labels = [label for label in order if label in seen] or seen
    groups = {label: group for group, label in enumerate(labels)}
    return SlotAxis(tuple(groups), column, tuple(groups.get(label, 0) for label in label_of_slot))


def _case_axis(cases: Cases, rows: RowValues, where: Predicate) -> Axis:
    schema, given = rows.schema, [case.then for case in cases.cases] + [cases.otherwise]
    if len({is_number(label) or type(label) for label in given if label is not None}) > 1:
        raise InvalidInput(f"The cases of {cases.name!r} mix texts, numbers or truth values.")
    predicates = [rows.predicate(case.when) for case in cases.cases] + [TRUE]
    reachable = [
        (predicate, label)
        for predicate, label in zip(predicates[: predicates.index(TRUE) + 1], given, strict=False)
        if predicate != FALSE
    ]
    labels = tuple(sorted(dict.fromkeys(label for _, label in reachable), key=lambda x: x is None))
    axis = CaseAxis(labels, tuple((each, labels.index(label)) for each, label in reachable))
    if len(columns := axis.columns) == 1 and (name := min(columns),) in schema.histograms:
        groups = axis.groups({name: np.arange(schema.slotted(name).size)})
        return _slot_axis(name, [labels[group] for group in groups.tolist()], where, labels)
    tests = [test for case in cases.cases for test in each_test(case.when)]
    if any(test.of for test in tests):
        return axis
    if len(columns) == 1 and isinstance(column := schema.column(min(columns)), DigitsColumn):
        cuts = {cut for test in tests if test.column in columns for cut in column.cuts(test)}
        return replace(axis, wide=(column, tuple(sorted(cuts))))
    return axis


def _place_axis(place: Place, schema: Schema, where: Predicate) -> Axis:
    column = schema.column(place.column)
    if not implies(where, column.predicate(IsNull(column=place.column), False)):
        raise InvalidInput(f"NULL has no digits: filter on {place.column!r} IS NOT NULL.")
    if isinstance(column, RangeColumn):
        digits = tuple(slot // place.unit % place.base for slot in range(column.size))
        return SlotAxis(tuple(range(place.base)), place.column, digits)
    if isinstance(column, WideColumn) and place.unit.bit_count() == 1:
        reaches_top = place.unit * place.base > column.span[1] - column.span[0]
        axis = DigitAxis.of(Summand.of(place.column, schema), place.unit, place.base)
        if (
            reaches_top or place.base.bit_count() == 1
        ) and axis.first_plane + axis.width <= column.digits:
            return axis
    raise InvalidInput("A place needs a range column, or binary digits of a wide number.")
