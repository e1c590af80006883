"""What the two servers measure: tallies, and the steps that turn them into noisy results."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crypte_common.errors import InvalidInput
from crypte_common.planner.axes import Axis
from crypte_common.query.predicates import Digit, Predicate, among, columns_of
from crypte_common.schema import Schema
from crypte_common.schema.columns import WideColumn


@dataclass(frozen=True)
class Summand:
    """What a row adds to a sum: (x - centre) ** power - shift, for its number x, in steps.

    A centred summand lies evenly around zero, which halves a grouped sum's sensitivity.
    """

    column: str
    low: int
    high: int
    step: Decimal
    slot_values: tuple[int, ...] | None  # None for a wide number
    centred: bool = False
    power: int = 1

    @classmethod
    def of(cls, name: str, schema: Schema) -> Self:
        if isinstance(column := schema.column(name), WideColumn):
            return cls(name, *column.span, column.step, None)
        values = [int(value) for value in column.declared if not isinstance(value, str)]
        if not values:
            raise InvalidInput(f"{name!r} holds no numbers, so it has no sum, mean or quantile.")
        slots = (*values, *[min(values)] * column.nullable)
        return cls(name, min(values), max(values), Decimal(1), slots)

    def centred_power(self, power: int) -> Self:
        return replace(self, centred=True, power=power)

    @property
    def centre(self) -> int:
        return (self.low + self.high) // 2 if self.centred else 0

    @property
    def shift(self) -> int:
        return (self.high - self.centre) ** 2 // 2 if self.power == 2 else 0

    @property
    def bounds(self) -> tuple[int, int]:
        if self.power == 2:
            return -self.shift, (self.high - self.centre) ** 2 - self.shift
        return self.low - self.centre, self.high - self.centre

    def in_units(self, steps: int) -> float:
        """A whole number stays one, with every digit."""
        top, bottom = self.step.as_integer_ratio()
        return steps * top if bottom == 1 else steps * top / bottom

    def slot_weights(self) -> NDArray[np.uint64]:
        terms = [(x - self.centre) ** self.power - self.shift for x in self.slot_values or ()]
        return np.array([term % 2**64 for term in terms], np.uint64)

    def digits(self) -> list[Predicate]:
        """The binary digits of x - low."""
        width = range(max(self.high - self.low, 1).bit_length())
        if self.slot_values is None:
            return [Digit(self.column, bit, True) for bit in width]
        offsets = np.array(self.slot_values) - self.low
        return [among(self.column, offsets >> bit & 1 == 1) for bit in width]


@dataclass(frozen=True)
class Tally:
    """A filtered group-by count or sum: the one thing that a source computes."""

    predicate: Predicate
    axes: tuple[Axis, ...]
    summand: Summand | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    @property
    def columns(self) -> set[str]:
        summed = [self.summand.column] if self.summand else []
        return columns_of(self.predicate).union(summed, *(axis.columns for axis in self.axes))

    @property
    def bounds(self) -> tuple[int, int]:
        """Of what one row adds to its cell."""
        return self.summand.bounds if self.summand else (1, 1)


@dataclass(frozen=True)
class GroupsWithin:
    """For each cell of the groupings, how many of its inner cells hold a count within bounds."""

    tally: Tally
    at_least: int
    at_most: int | None


@dataclass(frozen=True)
class Top:
    """The positions of the k largest noisy cells."""

    tally: Tally
    k: int


@dataclass(frozen=True)
class Best:
    """k picks, one after another, among counts that may overlap."""

    tallies: tuple[Tally, ...]
    k: int


@dataclass(frozen=True)
class Scores:
    """One pick among weighted sums of counts. `points` has a row for each candidate."""

    tallies: tuple[Tally, ...]
    points: tuple[tuple[int, ...], ...]

    @property
    def spread(self) -> int:
        """The most that replacing a row can move a score."""
        return max(1, *(sum(map(abs, row)) for row in self.points))


@dataclass(frozen=True)
class NearRank:
    """For each cell of the groupings, one pick among the bins of its histogram."""

    tally: Tally
    fraction: Fraction


@dataclass(frozen=True)
class Stable:
    """The noisy cells that reach a threshold, and zero for the others."""

    tally: Tally
    delta: Decimal


@dataclass(frozen=True)
class Above:
    tally: Tally
    threshold: int


Selection = Top | Best | Scores | NearRank | Stable | Above
Measure = Tally | GroupsWithin | Selection
"""One thing that gets noise and a share of epsilon. A tally is released cell by cell."""


def tallies_of(measure: Measure) -> tuple[Tally, ...]:
    if isinstance(measure, Best | Scores):
        return measure.tallies
    return (measure if isinstance(measure, Tally) else measure.tally,)


def result_shape(measure: Measure) -> tuple[int, ...]:
    match measure:
        case Tally():
            return measure.shape
        case GroupsWithin() | NearRank() | Stable():
            return tuple(axis.size for axis in measure.tally.axes if not axis.inner)
        case Top() | Best():
            return (measure.k,)
    return (1,)
