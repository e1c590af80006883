"""Conditions and expressions, bound to a schema: as predicates, tables and numbers with bounds."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, assert_never

import numpy as np

from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.query.conditions import (
    Call,
    Choice,
    ColumnValue,
    Compare,
    Condition,
    Expression,
    Fixed,
    In,
    IsNull,
    Like,
    Test,
    Truth,
    each_test,
)
from crypte_common.query.expressions import constant_of, name_for
from crypte_common.query.functions import kind_of, label_of, scalar_of
from crypte_common.query.listed import Listed, Slots, Steps, Unseen
from crypte_common.query.matching import labels_where, resolve_with
from crypte_common.query.narrowing import Given, Stretch, merged, of_slots, verdicts
from crypte_common.query.numbers import Number
from crypte_common.query.operations import Operations, Rounding, RowValue, constant, kind
from crypte_common.query.predicates import TRUE, Mask, Predicate, gate, parity
from crypte_common.schema import Schema
from crypte_common.schema.columns import BinnedColumn, CodesColumn, DigitsColumn, SlottedColumn

Scope = tuple[Given, ...]
"""What is known of the rows in question. For any other row, a result can be anything."""


class RowValues:
    def __init__(self, schema: Schema) -> None:
        self.schema, self._operations = schema, Operations()
        self._known: dict[Hashable, tuple[Any, frozenset[Rounding]]] = {}

    @property
    def roundings(self) -> set[Rounding]:
        return {each for _, roundings in self._known.values() for each in roundings}

    def predicate(self, condition: Condition, scope: Scope = (), truth: bool = True) -> Predicate:
        return resolve_with(condition, lambda test, wanted: self._test(test, wanted, scope), truth)

    def value(self, expression: Expression, scope: Scope = ()) -> RowValue:
        if found := constant_of(expression):
            return constant(found[0])
        return self._once((expression, scope), lambda: self._narrowed(expression, scope))

    def number(self, expression: Expression, scope: Scope = ()) -> Number:
        """For a sum or a quantile."""
        value, name = self.value(expression, scope), name_for(expression)
        if kind(value) == "text":
            raise InvalidInput(f"{name!r} holds no numbers, so it has no sum, mean or quantile.")
        if kind(value) == "date":
            raise InvalidInput(
                f"{name!r} holds dates, which have no sum, mean or quantile. Subtract a date "
                "from it, to get a number of days."
            )
        return self._once(
            ("number", expression, scope), lambda: self._operations.number(value, name)
        )

    def listed(self, expression: Expression, scope: Scope = ()) -> Listed:
        """For a grouping."""
        value = self.value(expression, scope)
        most = limits.CELLS if kind(value) == "date" else limits.VALUES_PER_COLUMN
        return self._operations.listed(value, name_for(expression), most)

    def _once[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """With what was rounded for it, so that nothing depends on the order of the calls."""
        checkpoint()
        if key not in self._known:
            with self._apart() as roundings:
                self._known[key] = compute(), frozenset(roundings)
        self._operations.roundings |= self._known[key][1]
        found: T = self._known[key][0]
        return found

    @contextmanager
    def _apart(self) -> Iterator[set[Rounding]]:
        outer, self._operations.roundings = self._operations.roundings, set()
        try:
            yield self._operations.roundings
        finally:
            self._operations.roundings = outer

    def _test(self, test: Test, truth: bool, scope: Scope) -> Predicate:
        if test.of is None:
            return self.schema.column(test.column).predicate(test, truth)
        return self._once((test, truth, scope), lambda: self._on_expression(test, truth, scope))

    def _on_expression(self, test: Test, truth: bool, scope: Scope) -> Predicate:
        if isinstance(value := self._subject(test, scope), Number):
            self._operations.spend_on_digits(value)
            return value.predicate(test, truth)
        self._operations.spend(len(value.values))
        marked = verdicts(value, test, truth)
        is_choice = isinstance(test, In | Like) or test.op in ("=", "<>")
        if value.kind == "text" and is_choice and not scope and value.distinct != [None]:
            labels_where(test, list(map(label_of, value.distinct)), truth)  # refuses a slip
        predicate = value.cells.where(marked, value.matter)
        self._operations.spend_on_circuit([predicate])
        return predicate

    def _subject(self, test: Test, scope: Scope) -> RowValue:
        if (sides := _sides(test)) is None:
            return self.value(test.subject, scope)

        def difference() -> RowValue:
            return self._operations.difference([self.value(x, scope) for x in sides], test.column)

        return self._once(("difference", sides, scope), difference)

    def _computed(self, expression: Expression, scope: Scope) -> RowValue:
        match expression:
            case ColumnValue():
                return self._column(expression.name)
            case Call():
                values = [self.value(each, scope) for each in expression.arguments]
                return self._operations.apply(expression.function, values, name_for(expression))
            case Choice():
                return self._choice(expression, scope)
            case Truth():
                holds, fails = (self.predicate(expression.of, scope, x) for x in (True, False))
                tests = each_test(expression.of)
                is_total = not any(self._may_be_unknown(test, scope) for test in tests)
                return self._operations.truth(holds, fails, is_total)
            case Fixed():
                raise AssertionError("a constant needs no binding")
            case _:
                assert_never(expression)

    def _may_be_unknown(self, test: Test, scope: Scope) -> bool:
        if isinstance(test, IsNull):
            return False
        if test.of is None:
            return self.schema.column(test.column).nullable
        value = self._subject(test, scope)
        return None in value.distinct if isinstance(value, Listed) else value.known != TRUE

    def _column(self, name: str) -> RowValue:
        if isinstance(column := self.schema.column(name), DigitsColumn):
            return column.number(name)
        self._operations.spend(column.size)
        if isinstance(column, BinnedColumn) and column.holds_dates:
            days, slots = column.days()
            return Listed(Slots(name, column.size, slots), days, "date")
        values = list(map(scalar_of, column.labels))
        if isinstance(column, CodesColumn):
            return Listed(column.cells(name), [*values, Unseen.CELL], kind_of(values[0]))
        return Listed(Slots(name, column.size), values, kind_of(values[0]))

    def _choice(self, choice: Choice, scope: Scope) -> RowValue:
        whens, values, earlier = [], [], scope
        rest: Predicate = TRUE
        for branch in choice.branches:
            given = Given(branch.when, depth=len(scope))
            whens.append(gate(True, rest, self.predicate(branch.when, scope)))
            values.append(self.value(branch.then, (*earlier, given)))
            rest, earlier = parity(rest, whens[-1]), (*earlier, replace(given, holds=False))
        values.append(self.value(choice.otherwise, earlier))
        return self._operations.choice([*whens, rest], values, name_for(choice))

    def _narrowed(self, expression: Expression, scope: Scope) -> RowValue:
        """What is rounded may come out otherwise in another scope, so no test tells of that."""
        value = self._computed(expression, scope)
        for given in () if self._operations.roundings else scope:
            with self._apart():
                outer = scope[: given.depth]
                if isinstance(value, Listed):
                    cells = given.fold(
                        partial(self._cells, expression, value, given, outer), merged
                    )
                    value = value if cells.all() else value.only(cells)
                else:
                    leaf = partial(self._steps, expression, value, given, outer)
                    value = given.fold(leaf, Stretch(value.low, value.high).merged).applied_to(
                        value
                    )
        return value

    def _cells(
        self, of: Expression, value: Listed, given: Given, outer: Scope, test: Test, truth: bool
    ) -> Mask:
        """Those that the test leaves."""
        if not self._may_tell(test, of):
            return np.array(True)
        self._operations.spend(len(value.values))
        if test.of is None:
            column = self.schema.column(test.column)
            assert isinstance(column, SlottedColumn)
            return of_slots(value, given.left(partial(column.slots_where, test), truth))
        own, is_exact = self._tested(test, outer)
        if isinstance(own, Listed) and own.cells == value.cells:
            return given.left(partial(verdicts, own, test), truth)
        if isinstance(own, Listed) and is_exact and test.of == of:
            return given.left(partial(verdicts, value, test), truth)
        return np.array(True)

    def _steps(
        self, of: Expression, value: Number, given: Given, outer: Scope, test: Test, truth: bool
    ) -> Stretch:
        if self._may_tell(test, of):
            own, is_exact = self._tested(test, outer)
            if isinstance(own, Number) and is_exact and _is_on(test, of):
                return Stretch.of_test(value, test, truth, or_null=not given.holds)
            if isinstance(own, Listed) and isinstance(own.cells, Steps):
                self._operations.spend(len(own.values))
                if isinstance(of, ColumnValue) and own.cells.number == self.value(of, outer):
                    left = given.left(partial(verdicts, own, test), truth)
                    return Stretch.of_cells(own.cells.number, left)
        return Stretch(value.low, value.high)

    def _may_tell(self, test: Test, of: Expression) -> bool:
        self._operations.spend(1)
        return _is_on(test, of) or (test.of is not None and isinstance(of, ColumnValue))

    def _tested(self, test: Test, scope: Scope) -> tuple[RowValue, bool]:
        """Its subject, and whether nothing in that is rounded."""
        with self._apart() as roundings:
            return self._subject(test, scope), not roundings


def _sides(test: Test) -> tuple[Expression, ...] | None:
    """Of a comparison between two expressions."""
    match test:
        case Compare(of=Call(function="compare", arguments=sides), value=0):
            return sides
    return None


def _is_on(test: Test, expression: Expression) -> bool:
    """A comparison of two is a test on their difference."""
    if (sides := _sides(test)) is None:
        return test.subject == expression
    return expression == Call(function="-", arguments=sides)
