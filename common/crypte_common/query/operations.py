"""Functions on the values of rows: by a table where the values can be listed, or else by digits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from fractions import Fraction
from functools import reduce

from crypte_common import limits
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.query import arithmetic
from crypte_common.query.conditions import Function
from crypte_common.query.curves import curve
from crypte_common.query.forms import too_many_gates
from crypte_common.query.functions import (
    LARGEST,
    Kind,
    Scalar,
    as_date,
    common_kind,
    kind_of,
    resolve,
    too_large,
)
from crypte_common.query.listed import EVERY_ROW, Listed, mapped
from crypte_common.query.numbers import NULL, Number, chosen
from crypte_common.query.predicates import TRUE, Predicate, gate, gates_of, opposite

RowValue = Listed | Number

_EXACT_TABLE = 512  # values of a number, up to which a table beats straight pieces
_FEW_VALUES = 128
_GATE_WORK = 16
_CALL_WORK = 4  # of a function on one value
_READ_TEXT_AS_DATE = "compare", "least", "greatest", "coalesce", "nullif", "-"
# The least number of steps that each takes, if it has a least.
_CURVES: dict[Function, int | None] = {
    "sqrt": 0, "cbrt": None, "ln": 1, "log2": 1, "log10": 1, "exp": None
}  # fmt: skip


@dataclass(frozen=True)
class Rounding:
    """In each row, what is called `name` is off by at most `error`."""

    name: str
    error: Fraction


def constant(value: Scalar) -> Listed:
    return Listed(EVERY_ROW, [value], kind_of(value))


def kind(value: RowValue) -> Kind | None:
    return value.kind if isinstance(value, Listed) else "date" if value.is_date else "number"


class Operations:
    """For one query. It counts the work, and keeps track of what it has rounded."""

    def __init__(self) -> None:
        self.roundings: set[Rounding] = set()
        self._work = 0

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > limits.EXPRESSION_WORK:
            raise LimitExceeded("The expressions are too much work to plan. Split the query.")

    def spend_on_digits(self, *numbers: Number) -> None:
        """A product or a quotient takes a gate or two for each pair of digits."""
        digits = sum(max(each.width, each.form.cost) for each in numbers)
        self.spend(_GATE_WORK * digits * (1 + digits // 4))

    def spend_on_circuit(self, outputs: Iterable[Predicate]) -> None:
        """For one whose size shows only once it is built. Each gate comes with a few parities."""
        self.spend(4 * _GATE_WORK * gates_of(outputs))

    def number(self, value: RowValue, name: str) -> Number:
        if isinstance(value, Number):
            return value
        self.spend(_CALL_WORK * len(value.values))
        if error := value.rounding:
            self.roundings.add(Rounding(name, error))
        number = value.number()
        self.spend_on_circuit(number.form.facts())
        return number

    def listed(self, value: RowValue, name: str, most: int = limits.DAYS) -> Listed:
        if isinstance(value, Listed):
            return value
        if (size := value.high - value.low + 1) > most:
            raise LimitExceeded(
                f"{name!r} can have {size:,} values, and here the limit is {most:,}. Narrow it "
                "with a filter, or band it, as in FLOOR(x / 1000), or with CASE."
            )
        self.spend(size)
        return Listed.of_number(value)

    def apply(self, function: Function, given: Sequence[RowValue], name: str) -> RowValue:
        values = _with_dates(given) if function in _READ_TEXT_AS_DATE else given
        gives, compute = resolve(function, list(map(kind, values)))
        if function == "compare":
            return self.apply("sign", [self.difference(values, name)], name)
        if lists := _on_the_same_cells(values):
            return self._mapped(compute, lists, gives)
        if gives == "boolean" and function == "boolean" and isinstance(values[0], Number):
            return self.truth(arithmetic.is_zero(values[0], False), arithmetic.is_zero(values[0]))
        if gives in ("number", "date") and "text" not in map(kind, values):
            found = self._by_digits(function, values, compute, name)
            if found is not None:
                if function in (*_CURVES, "power", "/", "%", "div"):
                    self.spend_on_circuit(found.form.facts())
                return _as_kind(found, gives)
        lists = [self.listed(each, name) for each in values]
        return self._mapped(compute, _on_the_same_cells(lists) or self._crossed(lists), gives)

    def difference(self, given: Sequence[RowValue], name: str) -> RowValue:
        """A number that has the sign of their comparison."""
        values = _with_dates(given)
        _, compare = resolve("compare", list(map(kind, values)))
        if lists := _on_the_same_cells(values):
            return self._mapped(compare, lists, "number")
        if texts := [each for each in values if isinstance(each, Listed) and each.kind == "text"]:
            ordered = sorted({str(x) for each in texts for x in each.distinct if x is not None})
            ranks: dict[Scalar, Scalar] = {x: Fraction(rank) for rank, x in enumerate(ordered)}
            values = [self._mapped(ranks.get, [self.listed(x, name)], "number") for x in values]
        left, right = (self.number(each, name) for each in values)
        return left - right

    def truth(self, holds: Predicate, fails: Predicate, is_total: bool = False) -> Listed:
        """Unless `is_total`, a row that meets neither has NULL."""
        unknown = [] if is_total else [(gate(True, opposite(holds), opposite(fails)), None)]
        return Listed.of_parts([(fails, False), (holds, True), *unknown], "boolean")

    def choice(self, whens: Sequence[Predicate], given: Sequence[RowValue], name: str) -> RowValue:
        """Each row meets exactly one of `whens`, and takes the value that goes with it."""
        values = _with_dates(given)
        gives = common_kind(list(map(kind, values)), "CASE")
        lists = [each for each in values if isinstance(each, Listed)]
        size = sum(len(each.distinct) for each in lists)
        if len(lists) == len(values) and (gives not in ("number", "date") or size <= _FEW_VALUES):
            self.spend(sum(len(x.distinct) * (len(x.values) + _GATE_WORK) for x in lists))
            pairs = zip(whens, lists, strict=True)
            parts = [(gate(True, when, own), x) for when, each in pairs for own, x in each.parts()]
            return Listed.of_parts(parts, gives)
        numbers = (self.number(each, name) for each in values)
        return _as_kind(chosen(list(zip(whens, numbers, strict=True))), gives)

    def _mapped(
        self, compute: Callable[..., Scalar], lists: Sequence[Listed], gives: Kind | None
    ) -> Listed:
        self.spend(_CALL_WORK * max(len(each.values) for each in lists))
        return mapped(compute, lists, gives)

    def _crossed(self, lists: Sequence[Listed]) -> list[Listed]:
        """On cells that have one for each combination of their values."""
        rows: list[tuple[Predicate, tuple[Scalar, ...]]] = [(TRUE, ())]
        for each in lists:
            if (size := len(rows) * len(each.distinct)) > limits.GATES:
                raise too_many_gates()
            self.spend(size * _GATE_WORK + len(each.distinct) * len(each.values))
            parts = each.parts()
            rows = [(gate(True, a, b), (*known, x)) for a, known in rows for b, x in parts]
        return [
            Listed.of_parts([(member, known[place]) for member, known in rows], each.kind)
            for place, each in enumerate(lists)
        ]

    def _by_digits(
        self,
        function: Function,
        values: Sequence[RowValue],
        compute: Callable[..., Scalar],
        name: str,
    ) -> Number | None:
        """None if it needs a table."""
        if function not in (*arithmetic.OPERATIONS, *_CURVES, "/", "power", "round"):
            return None
        numbers = [self.number(each, name) for each in values]
        self.spend_on_digits(*numbers)
        if function == "/":
            found, error = arithmetic.quotient(*numbers)
            if error:
                self.roundings.add(Rounding(name, error))
            return found
        if function == "round":
            digits = _fixed(values[1]) if values[1:] else Fraction()
            return None if digits is None else arithmetic.rounded(numbers[0], digits)
        if function == "power":
            return self._power(values, numbers, compute, name)
        if function in _CURVES:
            return self._curve(compute, numbers[0], _CURVES[function], name)
        if function in ("+", "-") and [each.is_date for each in numbers].count(True) == 1:
            return arithmetic.later(numbers[0], numbers[1], is_earlier=function == "-")
        return arithmetic.OPERATIONS[function](*numbers)

    def _power(
        self,
        values: Sequence[RowValue],
        numbers: Sequence[Number],
        compute: Callable[..., Scalar],
        name: str,
    ) -> Number | None:
        base, exponent = map(_fixed, values)
        if exponent is not None and exponent % 1 == 0 and abs(exponent) <= LARGEST.bit_length():
            one = replace(Number.fixed(1), known=numbers[0].known)
            power = reduce(Number.__mul__, [numbers[0]] * abs(int(exponent)), one)
            return (
                power if exponent >= 0 else self.number(self.apply("/", [one, power], name), name)
            )
        if exponent is not None and exponent % 1:
            return self._curve(lambda x: compute(x, exponent), numbers[0], int(exponent < 0), name)
        if base is not None and base > 0:
            return self._curve(lambda x: compute(base, x), numbers[1], None, name)
        return None

    def _curve(
        self, compute: Callable[[Fraction], Scalar], number: Number, least: int | None, name: str
    ) -> Number | None:
        if number.high - number.low < _EXACT_TABLE:
            return None
        if least is not None:
            if number.high < least:
                return NULL
            known = gate(True, number.known, number.at_least(least))
            number = replace(number.within(least, number.high), known=known)

        def function(x: Fraction) -> float:
            self.spend(_CALL_WORK)
            if not isinstance(value := compute(x), Fraction | float):
                raise too_large()
            return float(value)

        found, error = curve(function, number)
        self.roundings.add(Rounding(name, error))
        return found


def _fixed(value: RowValue) -> Fraction | None:
    """If it is the same number in every row."""
    if isinstance(value, Listed) and value.cells == EVERY_ROW:
        return Fraction(x) if isinstance(x := value.values[0], Fraction | float | bool) else None
    return None


def _on_the_same_cells(values: Sequence[RowValue]) -> list[Listed]:
    """Empty unless they are."""
    lists = [each for each in values if isinstance(each, Listed)]
    varying = [each.cells for each in lists if each.cells != EVERY_ROW]
    return lists if len(lists) == len(values) and all(x == varying[0] for x in varying) else []


def _with_dates(values: Sequence[RowValue]) -> Sequence[RowValue]:
    """Beside a date, a constant text is one too."""
    if "date" not in map(kind, values):
        return values
    return [
        constant(as_date(each.values[0]))
        if isinstance(each, Listed) and (each.kind, each.cells) == ("text", EVERY_ROW)
        else each
        for each in values
    ]


def _as_kind(number: Number, gives: Kind | None) -> Number:
    if gives != "date":
        return replace(number, is_date=False)
    if number.known == NULL.known:
        return replace(NULL, form=NULL.form + 1, low=1, high=1, is_date=True)
    if not 1 <= number.low <= number.high <= date.max.toordinal():
        raise InvalidInput("An expression can give a date outside the years 1 to 9999.")
    return replace(number, is_date=True)
