"""What a row adds to a sum."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crypte_common.planner.row_values import RowValues, Scope
from crypte_common.query.conditions import ColumnValue, Expression
from crypte_common.query.expressions import name_for
from crypte_common.query.forms import Form, binary
from crypte_common.query.predicates import Indices, Predicate, columns_of, truths
from crypte_common.schema import Schema
from crypte_common.schema.columns import SlottedColumn


@dataclass(frozen=True)
class Summand:
    """((x - centre) ** power - shift) * weight, for the row's number x, in steps.

    A centred summand lies evenly around zero, which halves a grouped sum's sensitivity. The bounds
    hold of the rows that pass its tally's filter.
    """

    column: str = field(compare=False, repr=False)  # or the name of an expression
    form: Form
    low: int
    high: int
    step: Fraction
    centred: bool = field(default=False, kw_only=True)
    power: int = field(default=1, kw_only=True)
    weight: Summand | None = field(default=None, kw_only=True)  # or, centred, a second number

    @classmethod
    def of(cls, name: str, schema: Schema) -> Self:
        return cls.of_expression(ColumnValue(name=name), RowValues(schema))

    @classmethod
    def of_expression(cls, expression: Expression, rows: RowValues, scope: Scope = ()) -> Self:
        number = rows.number(expression, scope)
        if isinstance(expression, ColumnValue) and isinstance(
            rows.schema.column(expression.name), SlottedColumn
        ):
            number = number.in_steps_of(Fraction(1))
        return cls(name_for(expression), number.form, number.low, number.high, number.step)

    def digits(self) -> list[Predicate]:
        """The binary digits of x - low."""
        return list(binary(self.form - self.low, self.width))

    @cached_property
    def term(self) -> Form:
        x = self.form - self.centre
        unweighted = (x * x if self.power == 2 else x) - self.shift
        return unweighted * self.weight.term if self.weight else unweighted

    def weights(self, slots: Mapping[str, Indices]) -> NDArray[np.uint64]:
        """For the totals and the cache: what rows with these slots add, modulo 2^64."""
        return self.term.evaluate(truths(self.term.facts(), slots))

    def with_facts(self, change: Callable[[Predicate], Predicate]) -> Self:
        weight = self.weight and self.weight.with_facts(change)
        return replace(self, form=self.form.with_facts(change), weight=weight)

    @cached_property
    def columns(self) -> set[str]:
        return {name for fact in self.term.facts() for name in columns_of(fact)}

    @property
    def centre(self) -> int:
        return (self.low + self.high) // 2 if self.centred else 0

    @property
    def shift(self) -> int:
        return (self.high - self.centre) ** 2 // 2 if self.power == 2 else 0

    @property
    def bounds(self) -> tuple[int, int]:
        low, high = self.low - self.centre, self.high - self.centre
        if self.power == 2:
            low, high = -self.shift, high**2 - self.shift
        ends = [x * w for x in (low, high) for w in (self.weight.bounds if self.weight else [1])]
        return min(ends), max(ends)

    @property
    def unit(self) -> Fraction:
        """Of its term."""
        return self.step**self.power * (self.weight.step if self.weight else 1)

    @property
    def width(self) -> int:
        return max(self.high - self.low, 1).bit_length()

    def binned(self, most: int) -> tuple[int, int]:
        """The steps in a bin, a power of two, and the number of bins, which is at most `most`."""
        unit = 1 << max(0, self.width - (most.bit_length() - 1))
        return unit, (self.high - self.low) // unit + 1

    def centred_power(self, power: int) -> Self:
        return replace(self, centred=True, power=power)

    def in_units(self, steps: int) -> float:
        """A whole number stays one, with every digit."""
        top, bottom = self.step.as_integer_ratio()
        return steps * top if bottom == 1 else steps * top / bottom
