"""SQL's units of time: intervals, parts of dates and their differences."""

import re
from collections.abc import Mapping

from sqlglot import exp

from crypte_analytics.sql.syntax import refuse
from crypte_common.query.conditions import Expression, Function
from crypte_common.query.expressions import call, fixed
from crypte_common.query.functions import DATE_UNITS

_STEPS: dict[str, tuple[Function, int]] = {
    "year": ("add_months", 12),
    "quarter": ("add_months", 3),
    "month": ("add_months", 1),
    "week": ("+", 7),
    "day": ("+", 1),
}
_PARTS: dict[str, Function] = {
    "year": "year",
    "quarter": "quarter",
    "month": "month",
    "week": "week",
    "day": "day",
    "dow": "weekday",
    "doy": "day_of_year",
}
_PER_YEAR = {"year": 1, "quarter": 4, "month": 12, "day": None}


def shifted(day: Expression, interval: exp.Expr, sign: int) -> Expression:
    count, unit = interval.this, interval.args.get("unit")
    if not (unit and _is_text(count) and re.fullmatch(r"-?[0-9]{1,7}", count.name)):
        refuse(interval, "write a whole number and a unit, as in INTERVAL 3 MONTH")
    function, size = _for_unit(unit, _STEPS)
    return call(function, call("date", day), fixed(sign * size * int(count.name)))


def part(unit: exp.Expr, day: Expression) -> Expression:
    return call(_for_unit(unit, _PARTS), day)


def truncated(unit: exp.Expr, day: Expression) -> Expression:
    return call("date_trunc", fixed(_for_unit(unit, {name: name for name in DATE_UNITS})), day)


def difference(unit: exp.Expr, start: Expression, end: Expression) -> Expression:
    """How many boundaries of the unit lie between them."""
    per_year = _for_unit(unit, _PER_YEAR)

    def number(day: Expression) -> Expression:
        if per_year is None:
            return day
        if per_year == 1:
            return part(unit, day)
        return call("+", call("*", call("year", day), fixed(per_year)), part(unit, day))

    return call("-", number(call("date", end)), number(call("date", start)))


def _for_unit[T](unit: exp.Expr, choices: Mapping[str, T]) -> T:
    is_word = isinstance(unit, exp.Var) or _is_text(unit)
    if not is_word or (name := unit.name.lower().removesuffix("s")) not in choices:
        refuse(unit, f"the units here are {', '.join(map(repr, choices))}")
    return choices[name]


def _is_text(node: exp.Expr) -> bool:
    return isinstance(node, exp.Literal) and node.is_string
