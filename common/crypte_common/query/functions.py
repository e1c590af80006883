"""What each function means, on plain values. All else that computes one must agree with this.

Numbers are exact fractions, but for logarithms and roots. No value makes a function fail, since
that would tell of a row: where SQL might raise an error, the result is NULL.
"""

import calendar
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.query.conditions import Constant, Function

Scalar = Fraction | float | str | bool | date | None
Kind = Literal["number", "text", "boolean", "date"]

LARGEST = 2**80
_LONGEST_TEXT = 200
_EXACT_POWERS = 64
MONTHS_IN = {"year": 12, "quarter": 3, "month": 1}
DATE_UNITS = (*MONTHS_IN, "week", "day")


def kind_of(value: Scalar) -> Kind | None:
    match value:
        case None:
            return None
        case bool():
            return "boolean"
        case str():
            return "text"
        case date():
            return "date"
    return "number"


def scalar_of(constant: Constant | None) -> Scalar:
    if constant is None or isinstance(constant, str | bool):
        return constant
    return Fraction(constant if isinstance(constant, int) else str(constant))


def label_of(value: Scalar) -> Constant | None:
    """As an answer shows it."""
    if isinstance(value, date):
        return value.isoformat()
    if value is None or isinstance(value, str | bool):
        return value
    return int(value) if value % 1 == 0 else float(value)


def decimal_of(number: Fraction) -> Decimal:
    return Decimal(number.numerator) / number.denominator


def as_date(text: object) -> date:
    try:
        return date.fromisoformat(text if isinstance(text, str) else "")
    except ValueError:
        raise InvalidInput(f"{text!r} is not a date. Write one as '2024-01-31'.") from None


def unit_of_rounding(digits: Fraction) -> Fraction:
    return Fraction(10) ** -max(-20, min(int(digits), 20))


def _round(x: Fraction | float, digits: Fraction = Fraction()) -> Fraction:
    """Halves go away from zero."""
    unit = unit_of_rounding(digits)
    return _sign(x) * math.floor(abs(Fraction(x)) / unit + Fraction(1, 2)) * unit


def _sign(x: Fraction | float) -> int:
    return (x > 0) - (x < 0)


def _power(base: Fraction | float, exponent: Fraction | float) -> Fraction | float:
    if (
        isinstance(base, Fraction)
        and exponent % 1 == 0
        and -_EXACT_POWERS <= exponent <= _EXACT_POWERS
    ):
        return base ** int(exponent)
    return math.pow(base, exponent)


def _number(value: Scalar) -> Fraction | float:
    if isinstance(value, str):
        return Fraction(str(float(value)))
    assert not isinstance(value, date | None)
    return Fraction(value) if isinstance(value, bool) else value


def _substr(text: str, start: Fraction, length: Fraction | None = None) -> str:
    first = len(text) + int(start) if start < 0 else int(start) - 1
    last = len(text) if length is None else first + int(length)
    return text[max(min(first, last), 0) : max(first, last, 0)]


def _split_part(text: str, separator: str, place: Fraction) -> str:
    parts, index = text.split(separator), int(place) - (place > 0)
    return parts[index] if place and -len(parts) <= index < len(parts) else ""


def _add_months(day: date, months: Fraction) -> date:
    year, month = divmod(12 * day.year + day.month - 1 + int(months), 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def _date_trunc(unit: str, day: date) -> date:
    if unit in MONTHS_IN:
        return date(day.year, day.month - (day.month - 1) % MONTHS_IN[unit], 1)
    if unit not in DATE_UNITS:
        raise InvalidInput(f"A date can be cut to a {', '.join(DATE_UNITS)}, but not a {unit!r}.")
    return day - timedelta(days=day.weekday() * (unit == "week"))


def _later(day: date, days: Fraction) -> date:
    return day + timedelta(days=math.floor(days))


@dataclass(frozen=True)
class Meaning:
    takes: tuple[Kind, ...]
    gives: Kind
    compute: Callable[..., Any]
    optional: int = 0  # how many of the last arguments


def _on_numbers(compute: Callable[..., Any], count: int = 1, optional: int = 0) -> list[Meaning]:
    takes: Kind = "number"
    return [Meaning((takes,) * count, "number", compute, optional)]


def _of_a_date(compute: Callable[[date], int]) -> list[Meaning]:
    return [Meaning(("date",), "number", compute)]


_KINDS: tuple[Kind, ...] = "number", "text", "boolean", "date"
_MEANINGS: dict[Function, list[Meaning]] = {
    "+": [
        *_on_numbers(operator.add, 2),
        Meaning(("date", "number"), "date", _later),
        Meaning(("number", "date"), "date", lambda days, day: _later(day, days)),
    ],
    "-": [
        *_on_numbers(operator.sub, 2),
        Meaning(("date", "number"), "date", lambda day, days: _later(day, -days)),
        Meaning(("date", "date"), "number", lambda a, b: (a - b).days),
    ],
    "*": _on_numbers(operator.mul, 2),
    "/": _on_numbers(operator.truediv, 2),
    "%": _on_numbers(lambda a, b: a - b * math.trunc(a / b), 2),
    "div": _on_numbers(lambda a, b: math.trunc(a / b), 2),
    "abs": _on_numbers(abs),
    "sign": _on_numbers(_sign),
    "floor": _on_numbers(math.floor),
    "ceil": _on_numbers(math.ceil),
    "round": _on_numbers(_round, 2, optional=1),
    "trunc": _on_numbers(math.trunc),
    "sqrt": _on_numbers(math.sqrt),
    "cbrt": _on_numbers(math.cbrt),
    "ln": _on_numbers(math.log),
    "log2": _on_numbers(math.log2),
    "log10": _on_numbers(math.log10),
    "exp": _on_numbers(math.exp),
    "power": _on_numbers(_power, 2),
    "compare": [Meaning((k, k), "number", lambda a, b: (a > b) - (a < b)) for k in _KINDS],
    "number": [Meaning((kind,), "number", _number) for kind in _KINDS[:3]],
    "text": [
        Meaning(("boolean",), "text", lambda x: str(x).lower()),
        *(Meaning((kind,), "text", lambda x: str(label_of(x))) for kind in _KINDS),
    ],
    "boolean": [Meaning((kind,), "boolean", bool) for kind in ("boolean", "number")],
    "date": [
        Meaning(("date",), "date", lambda x: x),
        Meaning(("text",), "date", date.fromisoformat),
    ],
    "lower": [Meaning(("text",), "text", str.lower)],
    "upper": [Meaning(("text",), "text", str.upper)],
    "length": [Meaning(("text",), "number", len)],
    "trim": [Meaning(("text",), "text", lambda text: text.strip(" "))],
    "substr": [Meaning(("text", "number", "number"), "text", _substr, optional=1)],
    "left": [Meaning(("text", "number"), "text", lambda text, n: text[: int(n)])],
    "right": [Meaning(("text", "number"), "text", lambda text, n: text[-int(n) :] if n else "")],
    "concat": [Meaning(("text", "text"), "text", operator.add)],
    "replace": [
        Meaning(("text",) * 3, "text", lambda text, a, b: text.replace(a, b) if a else text)
    ],
    "split_part": [Meaning(("text", "text", "number"), "text", _split_part)],
    "year": _of_a_date(lambda day: day.year),
    "quarter": _of_a_date(lambda day: (day.month + 2) // 3),
    "month": _of_a_date(lambda day: day.month),
    "week": _of_a_date(lambda day: day.isocalendar().week),
    "day": _of_a_date(lambda day: day.day),
    "weekday": _of_a_date(lambda day: day.isoweekday() % 7),
    "day_of_year": _of_a_date(lambda day: day.timetuple().tm_yday),
    "date_trunc": [Meaning(("text", "date"), "date", _date_trunc)],
    "add_months": [Meaning(("date", "number"), "date", _add_months)],
}
# These take values of any one kind, and see NULL. All others give NULL for it.
_AMONG_VALUES: dict[Function, Callable[..., Scalar]] = {
    "least": lambda *values: min((x for x in values if x is not None), default=None),
    "greatest": lambda *values: max((x for x in values if x is not None), default=None),
    "coalesce": lambda *values: next((x for x in values if x is not None), None),
    "nullif": lambda *pair: None if pair[0] == pair[1] else pair[0],
}


def common_kind(kinds: Sequence[Kind | None], what: str) -> Kind | None:
    if len(known := sorted({kind for kind in kinds if kind})) > 1:
        raise InvalidInput(f"{what} mixes a {known[0]} and a {known[1]}.")
    return known[0] if known else None


def resolve(
    function: Function, kinds: Sequence[Kind | None]
) -> tuple[Kind | None, Callable[..., Scalar]]:
    """The kind of its result on arguments of those kinds, and how to compute that."""
    if function in _AMONG_VALUES and (function != "nullif" or len(kinds) == 2):
        return common_kind(kinds, function.upper()), _AMONG_VALUES[function]
    # Where a number is wanted, true and false count as 1 and 0.
    for given in (kinds, ["number" if kind == "boolean" else kind for kind in kinds]):
        for meaning in _MEANINGS.get(function, ()):
            fits = all(
                kind in (None, taken) for kind, taken in zip(given, meaning.takes, strict=False)
            )
            if fits and 0 <= len(meaning.takes) - len(given) <= meaning.optional:
                return meaning.gives, _total(meaning)
    name = {"compare": "A comparison", "div": "/"}.get(function, function.upper())
    raise InvalidInput(f"{name} cannot take ({', '.join(kind or 'NULL' for kind in kinds)}).")


def _total(meaning: Meaning) -> Callable[..., Scalar]:
    def compute(*values: Scalar) -> Scalar:
        if None not in values:
            pairs = zip(values, meaning.takes, strict=False)
            given = (_number(value) if kind == "number" else value for value, kind in pairs)
            with suppress(ArithmeticError, ValueError):
                return _checked(meaning.compute(*given))
        return None

    return compute


def _checked(result: Scalar | int) -> Scalar:
    if isinstance(result, int) and not isinstance(result, bool):
        result = Fraction(result)
    if isinstance(result, Fraction) and result.denominator > LARGEST:
        result = float(result)
    if isinstance(result, Fraction | float) and not -LARGEST < result < LARGEST:
        raise too_large()
    if isinstance(result, str) and len(result) > _LONGEST_TEXT:
        raise LimitExceeded(f"A function's text may have at most {_LONGEST_TEXT} characters.")
    return result


def too_large() -> LimitExceeded:
    return LimitExceeded(
        "An expression can reach 2^80 steps. Bound it with LEAST or a filter, or round it."
    )
