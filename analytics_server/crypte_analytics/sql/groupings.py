"""GROUP BY an expression: it is worked out for every value that its column can have."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from sqlglot import exp

from crypte_analytics.sql.conditions import CONDITIONS, Namer, branches, condition, required
from crypte_analytics.sql.syntax import bare, constant, refuse
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import LimitExceeded
from crypte_common.query.conditions import Compare, Constant, In, IsNull
from crypte_common.query.matching import is_number
from crypte_common.query.plan import Case, Cases, Grouping
from crypte_common.schema import Schema
from crypte_common.schema.columns import WideColumn

Exact = int | Fraction
Formula = Callable[[Exact], Exact]

_WIDE_BANDS = 128
_MOST_NODES = 40
_LARGEST = 2**53
_HOW = "group by a column, a condition, a CASE, or arithmetic such as FLOOR(age / 10) * 10"


def _divide(a: Exact, b: Exact) -> Exact:
    """Whole numbers divide as in PostgreSQL and SQLite, towards zero."""
    return math.trunc(Fraction(a, b)) if type(a) is type(b) is int else Fraction(a) / b


_BINARY: dict[type[exp.Expr], Callable[[Any, Any], Exact]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: _divide,
    exp.Mod: lambda a, b: a - b * math.trunc(Fraction(a) / b),
}
_UNARY: dict[type[exp.Expr], Callable[[Any], Exact]] = {
    exp.Neg: operator.neg,
    exp.Abs: operator.abs,
    exp.Floor: lambda x: type(x)(math.floor(x)),
    exp.Ceil: lambda x: type(x)(math.ceil(x)),
}


def grouping(node: exp.Expr, name: str, column: Namer, schema: Schema) -> Grouping:
    match node := bare(node):
        case exp.Column():
            return column(node)
        case exp.Case() | exp.If():
            found, otherwise = branches(node, column)
            cases = tuple(Case(when=when, then=_label(then)) for when, then in found)
            return Cases(name=name, cases=cases, otherwise=_label(otherwise))
        case _ if isinstance(node, CONDITIONS):
            test = condition(node, column)
            return Cases(
                name=name, cases=(Case(when=~test, then=False), Case(when=test, then=True))
            )
    if sum(1 for _ in node.walk()) > _MOST_NODES:
        raise LimitExceeded(f"A grouping's arithmetic may have at most {_MOST_NODES} parts.")
    if len(sources := set(map(column, node.find_all(exp.Column)))) != 1:
        refuse(node, _HOW)
    if isinstance(declared := schema.column(source := sources.pop()), WideColumn):
        return _wide_bands(node, name, source, declared)
    if not is_number(declared.declared[0]):
        refuse(node, f"{source!r} holds no numbers")
    formula = _formula(node)
    members: dict[Constant, list[Constant]] = {}
    for value in sorted(map(int, declared.declared)):
        members.setdefault(_result(node, formula, value), []).append(value)
    cases = tuple(Case(when=In(column=source, values=tuple(v)), then=k) for k, v in members.items())
    return Cases(name=name, cases=cases)


def _wide_bands(node: exp.Expr, name: str, source: str, column: WideColumn) -> Cases:
    """The column must appear once, as FLOOR(column / width), which is constant on each band."""
    first, *others = node.find_all(exp.Column)
    division = first.parent
    if not (
        not others
        and isinstance(division, exp.Div)
        and division.this is first
        and isinstance(division.parent, exp.Floor)
        and isinstance(given := constant(division.expression), int | float)
        and given > 0
    ):
        refuse(node, f"band the wide number with FLOOR({source} / 1000), or with CASE")
    width = Fraction(str(given))
    lowest, highest = (math.floor(Fraction(bound) / width) for bound in column.bounds)
    if highest - lowest >= _WIDE_BANDS:
        raise LimitExceeded(f"A wide number can be cut into at most {_WIDE_BANDS} bands.")
    formula = _formula(node)
    cases = [
        Case(
            when=Compare(column=source, op="<", value=float((band + 1) * width)),
            then=_result(node, formula, band * width),
        )
        for band in range(lowest, highest)
    ]
    null = Case(when=IsNull(column=source), then=None)
    return Cases(name=name, cases=(null, *cases), otherwise=_result(node, formula, highest * width))


def _label(node: exp.Expr) -> Constant | None:
    return None if isinstance(bare(node), exp.Null) else required(node)


def _result(node: exp.Expr, formula: Formula, value: Exact) -> int | float:
    checkpoint()
    try:
        result = formula(value)
    except ZeroDivisionError:
        refuse(node, "it divides by zero")
    return int(result) if result % 1 == 0 else float(result)


def _formula(node: exp.Expr) -> Formula:
    """The tree is read once, and not for each value."""
    unchecked = _operation(node := bare(node))

    def checked(value: Exact) -> Exact:
        top, bottom = (result := unchecked(value)).as_integer_ratio()
        if bottom >= _LARGEST or abs(top) >= _LARGEST * bottom:
            refuse(node, "its numbers are too large or too fine")
        return result

    return checked


def _operation(node: exp.Expr) -> Formula:
    match node:
        case exp.Column():
            # Whoever writes FLOOR or CEIL means the division below it to be real.
            return Fraction if node.find_ancestor(exp.Floor, exp.Ceil) else lambda value: value
        case exp.Literal() if is_number(number := constant(node)):
            exact = number if type(number) is int else Fraction(str(number))
            return lambda _: exact
        case _ if type(node) in _UNARY:
            unary, inner = _UNARY[type(node)], _formula(node.this)
            return lambda value: unary(inner(value))
        case _ if type(node) in _BINARY:
            binary = _BINARY[type(node)]
            left, right = _formula(node.this), _formula(node.expression)
            return lambda value: binary(left(value), right(value))
    refuse(node, _HOW)
