"""Measures: the things that get noise and a share of epsilon.

Each states its own privacy facts, and none of those has a default. The arguments all rest on one
fact: replacing a row takes it out of at most one cell of a tally, and puts it into at most one.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from decimal import Decimal

from crypte_common.planner.axes import Axis
from crypte_common.planner.summands import Summand
from crypte_common.query.predicates import Among, Predicate, columns_of
from crypte_common.schema import Schema


class Measure(ABC):
    @property
    @abstractmethod
    def tallies(self) -> tuple[Tally, ...]:
        """The exact cells that it starts from."""

    @property
    @abstractmethod
    def result_shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def delta(self) -> Decimal: ...

    @property
    @abstractmethod
    def needs_joint_noise(self) -> bool: ...

    @property
    @abstractmethod
    def needs_checked_rows(self) -> bool:
        """Without rows, a forger can park a cell of the totals where a circuit wraps around."""

    @abstractmethod
    def sensitivity(self, checked: bool) -> int:
        """The noise's scale times epsilon. Unless `checked`, cells may hold anything."""

    @abstractmethod
    def squared_l2_sensitivity(self, checked: bool) -> int:
        """The same for Gaussian noise."""

    @abstractmethod
    def largest_term(self) -> int:
        """The most that one row adds to any number in its circuit, for the check on overflow."""

    @abstractmethod
    def describe(self, schema: Schema) -> str: ...

    @property
    def cells(self) -> int:
        return sum(tally.cells for tally in self.tallies)

    @property
    def work(self) -> int:
        """What it counts for in the limit on cells."""
        return self.cells


@dataclass(frozen=True)
class Tally(Measure):
    """A filtered group-by count or sum: the one thing that a source computes."""

    predicate: Predicate
    axes: tuple[Axis, ...]
    summand: Summand | None = None
    nth: int = 0  # if set, it counts only the nth row that each person has in each cell

    delta = Decimal()
    needs_joint_noise = needs_checked_rows = False

    @property
    def tallies(self) -> tuple[Tally, ...]:
        return (self,)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def outer_shape(self) -> tuple[int, ...]:
        """Of the plan's own groupings."""
        return tuple(axis.size for axis in self.axes if not axis.inner)

    @property
    def cells(self) -> int:
        return math.prod(self.result_shape)

    @property
    def columns(self) -> set[str]:
        summed = self.summand.columns if self.summand else ()
        return set(columns_of(self.predicate)).union(summed, *(axis.columns for axis in self.axes))

    @property
    def is_grouped(self) -> bool:
        """Whether a row that is replaced can change cells. Its period stays what it is."""
        return not all(axis.public for axis in self.axes)

    def counts_all(self, schema: Schema) -> bool:
        """Whether it counts every row, or every row of some periods."""
        return not self.summand and columns_of(self.predicate) <= schema.public_columns

    @property
    def bounds(self) -> tuple[int, int]:
        """Of what one row adds to its cell."""
        return self.summand.bounds if self.summand else (1, 1)

    def sensitivity(self, checked: bool) -> int:
        """The old and the new row may be in two cells, and either may fail the filter."""
        (low, high), largest = self.bounds, self.largest_term()
        return 2 * largest if self.is_grouped else max(high - low, largest)

    def squared_l2_sensitivity(self, checked: bool) -> int:
        (low, high), changed = self.bounds, 2 if self.is_grouped else 1
        return max((high - low) ** 2, changed * self.largest_term() ** 2)

    def largest_term(self) -> int:
        return max(1, *map(abs, self.bounds))

    def describe(self, schema: Schema) -> str:
        what = "count"
        if summand := self.summand:
            what = (
                f"{'centred ' * summand.centred}sum of {summand.column}{'^2' * (summand.power - 1)}"
            )
            if other := summand.weight:
                what += f" {'times' if other.centred else 'weighted by'} {other.column}"
        by = ", ".join("/".join(sorted(axis.columns)) or "all" for axis in self.axes)
        tested = ", ".join(sorted(columns_of(test := self.predicate)))
        if isinstance(test, Among) and test.slots.sum() == 1:
            label = schema.slotted(test.column).labels[test.slots.argmax()]
            tested += " is NULL" if label is None else f" = {label}"
        return what + f" by {by}" * bool(by) + f", filtered on {tested}" * bool(tested)


@dataclass(frozen=True)
class OfOneTally(Measure):
    """A measure of the cells of one tally of counts."""

    tally: Tally

    @property
    def tallies(self) -> tuple[Tally, ...]:
        return (self.tally,)


@dataclass(frozen=True)
class BoundCountGroups(OfOneTally):
    """For each cell of the groupings, how many of its inner cells hold a count within bounds."""

    at_least: int
    at_most: int | None

    delta = Decimal()
    needs_joint_noise = needs_checked_rows = False

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.tally.outer_shape

    def sensitivity(self, checked: bool) -> int:
        """Under one threshold, the cell that falls can only leave, and the one that rises can only
        enter. So within one result the two cancel. Between two bounds both may leave."""
        return 2 if self.result_shape or self.at_most is not None or not checked else 1

    def squared_l2_sensitivity(self, checked: bool) -> int:
        return self.sensitivity(checked) ** 2

    def largest_term(self) -> int:
        return 1

    def describe(self, schema: Schema) -> str:
        return f"groups in {self.tally.describe(schema)}"


@dataclass(frozen=True)
class BoundCountPeople(BoundCountGroups):
    """For each cell, how many people have a number of rows in it that lies within bounds."""

    needs_checked_rows = True

    @property
    def tallies(self) -> tuple[Tally, ...]:
        """The people who reach the lower bound, and those who pass the upper one."""
        ranks = [self.at_least, *([] if self.at_most is None else [self.at_most + 1])]
        return tuple(replace(self.tally, nth=rank) for rank in ranks)

    def sensitivity(self, checked: bool) -> int:
        """A row bears on its own cell alone, before and after it is replaced."""
        return 2 if self.tally.is_grouped else 1

    def cells_within_reach(self, of_all_periods: bool) -> int:
        """However many rows one person has, each of these changes by at most 1."""
        return math.prod(x.size for x in self.tally.axes if of_all_periods or not x.public)

    def describe(self, schema: Schema) -> str:
        return f"people in {self.tally.describe(schema)}"
