"""From a model's description to its tables, on public facts alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.planner.axes import axis_of
from crypte_common.planner.row_values import RowValues
from crypte_common.planner.summands import Summand
from crypte_common.query.conditions import (
    ALWAYS,
    Branch,
    Choice,
    ColumnValue,
    Condition,
    Expression,
    Fixed,
    IsNull,
    all_of,
    any_of,
)
from crypte_common.query.expressions import about, call
from crypte_common.query.listed import Listed
from crypte_common.query.matching import Label
from crypte_common.query.narrowing import Given
from crypte_common.query.operations import kind
from crypte_common.query.plan import Cases, Output, Plan, Weighted, name_of
from crypte_common.query.predicates import FALSE, TRUE, among, join
from crypte_common.query.terms import Count, Key, Moment, Term
from crypte_common.schema import Schema
from crypte_common.schema.columns import PERIOD, BinnedColumn
from crypte_common.wire.models import Description, Scale, Variable

_NOISE_IN_ROWS = 2**17  # at an epsilon of 1, above the noise on the sum with the least share
_ROOMS = range(13, 61, 4)  # in bits; few, so that a repeat after an upload asks for the same


@dataclass(frozen=True)
class Design:
    description: Description  # with its scales
    tables: Mapping[str, Weighted]


@dataclass(frozen=True)
class Scaled:
    """A number as it is summed."""

    expression: Expression
    scale: Scale


class CompleteRows:
    """The rows that a model reads: those that pass its filter, and have all of its variables."""

    def __init__(
        self, description: Description, source: Plan, schema: Schema, count: int, epsilon: float = 1
    ) -> None:
        """`source` gives the dataset, the join and the people. `count` is public."""
        self._source, self.schema, self.count, self.epsilon = source, schema, count, epsilon
        self.values = RowValues(schema)
        known = (each for each in map(_known, description.variables) if not self._always(each))
        self.where = all_of(description.where, *known)
        self.scope = () if self.where == ALWAYS else (Given(self.where),)
        with_rows = among(PERIOD, schema.periods.has_rows) if schema.periods else TRUE
        self.predicate = join(True, [self.values.predicate(self.where), with_rows])
        if self.predicate == FALSE or not count:
            raise InvalidInput(
                "There are no rows to fit: none has been uploaded that could meet the filter and "
                "have a value for every variable."
            )

    def table(
        self, by: Sequence[Variable], outputs: Mapping[str, Term], weight: float = 1
    ) -> Weighted:
        """Its weight in the budget is spread evenly over its measures."""
        keys = [Output(name=f"by {n}", term=Key(name=name_of(x))) for n, x in enumerate(by, 1)]
        shown = [Output(name=name, term=term) for name, term in outputs.items()]
        with validating("model"):
            plan = self._source.but(where=self.where, by=by, outputs=(*keys, *shown))
            return Weighted(plan=plan, weight=Decimal(f"{weight:.4g}"))

    def is_category(self, variable: Variable) -> bool:
        if isinstance(variable, Cases):
            return True
        if isinstance(variable, str) and isinstance(self.schema.column(variable), BinnedColumn):
            return True
        return kind(self.values.value(expression_of(variable), self.scope)) in ("text", "boolean")

    def is_listed(self, variable: Variable) -> bool:
        """Whether its values are known one by one, and not by their bounds."""
        return isinstance(self.values.value(expression_of(variable), self.scope), Listed)

    def levels(self, variable: Variable) -> tuple[Label, ...]:
        """The values that it can have as a category: at least two, and never NULL."""
        labels = axis_of(variable, self.values, self.predicate, self.scope).labels
        if len(levels := tuple(each for each in labels if each is not None)) < 2:
            raise _constant(variable)
        return levels

    def number(self, variable: Variable) -> Summand:
        name = name_of(variable)
        if isinstance(variable, Cases):
            raise InvalidInput(f"{name!r} is a set of bands or cases, and here a number is needed.")
        if kind(self.values.value(expression_of(variable), self.scope)) == "text":
            raise InvalidInput(
                f"{name!r} holds texts, and here a number is needed. A comparison, such as "
                f"col({name!r}) == ..., counts as 0 or 1."
            )
        number = Summand.of_expression(expression_of(variable), self.values, self.scope)
        if number.low == number.high:
            raise _constant(variable)
        return number

    @property
    def product_bits(self) -> int:
        """What one row may add to a sum, so that all rows and the noise stay below 2^62."""
        most = max(self.count, _NOISE_IN_ROWS * self.schema.rows_per_person / self.epsilon)
        return 61 - next((bits for bits in _ROOMS if most <= 2**bits), _ROOMS[-1])

    def scaled(self, variable: Variable, bits: int, centred: bool = True) -> Scaled:
        """In whole steps, at most 2^bits from zero. Centring gives its sums the least noise."""
        number, value = self.number(variable), expression_of(variable)
        if self.is_category(variable):
            value = call("number", value)
        reach = (number.high - number.low + 3) // 2 if centred else number.high + 1
        coarser = 1 << max(0, (reach - 1).bit_length() - bits)
        unit = number.step * coarser
        # Rounding down is cheaper, and the origin makes up for it.
        origin = (unit - number.step) / 2 if centred else Fraction()
        value = _times(value, unit.denominator)
        if unit.numerator > 1:
            value = call("/", value, Fixed(value=unit.numerator))
        if coarser > 1 or self.values.roundings:
            value = call("floor" if centred else "round", value)
        whole = Summand.of_expression(value, self.values, self.scope)
        low, high = int(whole.low * whole.step), int(whole.high * whole.step)
        if centred:
            if (low + high) % 2 and high - low < min(2**bits, 128):
                value, unit, low, high = _times(value, 2), unit / 2, 2 * low, 2 * high
            centre = (low + high) // 2
            value = call("-", value, Fixed(value=centre))
            origin, high = origin + unit * centre, high - centre
        return Scaled(value, _scale(origin, unit, high, coarser > 1))

    def _always(self, condition: Condition) -> bool:
        return self.values.predicate(condition) == TRUE


def expression_of(variable: Variable) -> Expression:
    if isinstance(variable, Cases):
        branches = (Branch(when=x.when, then=Fixed(value=x.then)) for x in variable.cases)
        return Choice(branches=tuple(branches), otherwise=Fixed(value=variable.otherwise))
    return ColumnValue(name=variable) if isinstance(variable, str) else variable.of


def sum_of(name: str, *factors: Expression) -> Count | Moment:
    """Of their product in each row. With no factor it is the count."""
    if not factors:
        return Count()
    product = factors[0]
    for factor in factors[1:]:
        product = call("*", product, factor)
    return Moment(statistic="sum", column=name, of=product)


def _known(variable: Variable) -> Condition:
    if isinstance(variable, Cases) and all(case.then is not None for case in variable.cases):
        is_total = variable.otherwise is not None
        return ALWAYS if is_total else any_of(*(case.when for case in variable.cases))
    return ~IsNull(**about(expression_of(variable)))


def _times(value: Expression, factor: int) -> Expression:
    return value if factor == 1 else call("*", value, Fixed(value=factor))


def _scale(origin: Fraction, unit: Fraction, reach: int, rounded: bool) -> Scale:
    return Scale(origin=float(origin), unit=float(unit), reach=max(reach, 1), rounded=rounded)


def _constant(variable: Variable) -> InvalidInput:
    return InvalidInput(
        f"{name_of(variable)!r} can have only one value in these rows, so it tells nothing."
    )
