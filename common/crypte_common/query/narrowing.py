"""What a condition tells of a value: the cells that it can be in, or the steps that it can take.

Sensitivities rest on this. Each result holds at least every row that meets the condition.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

import numpy as np

from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.query.conditions import And, Compare, Condition, In, IsNull, Like, Not, Or, Test
from crypte_common.query.functions import Scalar, as_date, scalar_of
from crypte_common.query.listed import Listed, Slots, Steps, Unseen
from crypte_common.query.matching import COMPARATORS, constants_of, require_numbers, values_where
from crypte_common.query.numbers import Number
from crypte_common.query.predicates import TRUE, Mask


@dataclass(frozen=True)
class Given:
    """That a condition is true of a row, or else that it is false or NULL."""

    condition: Condition
    holds: bool = True
    depth: int = 0  # how many of the earlier ones were given when its predicate was made

    def fold[T](
        self, leaf: Callable[[Test, bool], T], merge: Callable[[bool, Sequence[T]], T]
    ) -> T:
        """`leaf` is told the truth that a test must have. Unless this `holds`, NULL will do too."""

        def visit(condition: Condition, truth: bool) -> T:
            checkpoint()
            if isinstance(condition, Not):
                return visit(condition.term, not truth)
            if isinstance(condition, And | Or):
                terms = [visit(term, truth) for term in condition.terms]
                return merge(isinstance(condition, And) == truth, terms)
            return leaf(condition, truth)

        return visit(self.condition, self.holds)

    def left(self, where: Callable[[bool], Mask], truth: bool) -> Mask:
        """The cells that a test leaves, from those where it is true and where it is false."""
        return where(truth) if self.holds else ~where(not truth)


@dataclass(frozen=True)
class Stretch:
    """Of a number's steps. It has none if `high` is below `low`."""

    low: int
    high: int
    may_be_null: bool = True

    @classmethod
    def of_cells(cls, number: Number, cells: Mask) -> Stretch:
        steps = np.flatnonzero(cells[:-1]).tolist() or [1, 0]
        return cls(number.low + steps[0], number.low + steps[-1], bool(cells[-1]))

    @classmethod
    def of_test(cls, number: Number, test: Test, truth: bool, or_null: bool) -> Stretch:
        low, high = number.low, number.high
        if isinstance(test, IsNull):
            return cls(low, low - 1 if truth else high, truth)
        around = [number.steps_around(each) for each in constants_of(test)]
        op = test.op if isinstance(test, Compare) else "="
        if op not in ("=", "<>"):
            cut = around[0][op in (">", "<=")]
            low, high = (cut, high) if truth == (op[0] == ">") else (low, cut - 1)
        elif truth == (op == "=") and around:
            low, high = min(first for first, _ in around), max(above for _, above in around) - 1
        return cls(low, high, or_null)

    def applied_to(self, number: Number) -> Number:
        narrow = number.within(self.low, self.high)
        return narrow if self.may_be_null else replace(narrow, known=TRUE)

    def merged(self, conjunctive: bool, parts: Sequence[Stretch]) -> Stretch:
        """This one is the whole."""
        if conjunctive:
            lows, highs = zip(*((each.low, each.high) for each in (self, *parts)), strict=True)
            return Stretch(max(lows), min(highs), all(each.may_be_null for each in parts))
        some = [each for each in parts if each.low <= each.high]
        low, high = min((x.low for x in some), default=1), max((x.high for x in some), default=0)
        return Stretch(low, high, any(each.may_be_null for each in parts))


def of_slots(column: Listed, slots: Mask) -> Mask:
    """For each cell of a listed column, what holds of its slot."""
    if isinstance(column.cells, Steps):
        return np.append(slots, False)
    assert isinstance(column.cells, Slots)
    return slots[list(column.cells.slot_of_cell) or slice(None)]


def merged(conjunctive: bool, masks: Sequence[Mask]) -> Mask:
    return reduce(np.logical_and if conjunctive else np.logical_or, masks, np.array(conjunctive))


def verdicts(listed: Listed, test: Test, truth: bool) -> Mask:
    """The cells in which a test of it comes out as `truth`."""
    known = [value for value in listed.distinct if value is not None]
    found: dict[Scalar | Unseen, bool] = {None: isinstance(test, IsNull) and truth}
    found |= {
        x: holds == truth for x, holds in zip(known, _holds(listed, known, test), strict=True)
    }
    return np.array([found.get(value, False) for value in listed.values])


def _holds(listed: Listed, values: Sequence[Scalar], test: Test) -> Sequence[bool]:
    if isinstance(test, IsNull) or listed.kind is None:
        return [False] * len(values)
    is_flag = all(isinstance(x, bool) for x in constants_of(test)) and {*values} <= {0, 1}
    if listed.kind == "number" and not is_flag:
        require_numbers(test)
    constants = [as_date(x) if listed.kind == "date" else scalar_of(x) for x in constants_of(test)]
    if any(isinstance(each, str) != (listed.kind == "text") for each in constants):
        raise InvalidInput(
            f"{test.column!r} is a {listed.kind}, so it cannot be compared with "
            f"{constants_of(test)[0]!r}. Only texts and dates take quotes."
        )
    if isinstance(test, Like):
        return list(values_where(test, [str(each) for each in values], True).tolist())
    # A root or a logarithm is a float, and meets a constant as the float nearest to that.
    nearest = [float(x) if isinstance(x, Fraction) else x for x in constants]
    if isinstance(test, In):
        exact, rough = set(constants), set(nearest)
        return [x in (rough if isinstance(x, float) else exact) for x in values]
    compare = COMPARATORS[test.op]
    return [compare(x, (nearest if isinstance(x, float) else constants)[0]) for x in values]
