"""The conditions of WHERE, HAVING, FILTER and CASE."""

from collections.abc import Callable

from sqlglot import exp

from crypte_analytics.sql.syntax import allow_only, bare, constant, refuse
from crypte_common.conditions import (
    ALWAYS,
    Comparator,
    Compare,
    Condition,
    Constant,
    In,
    IsNull,
    Or,
    all_of,
    any_of,
)
from crypte_common.resolution import COMPARATORS, is_number

Namer = Callable[[exp.Expr], str]
"""Gives the column or output that the subject of a comparison stands for."""

_COMPARATORS: dict[type[exp.Expr], tuple[Comparator, Comparator]] = {  # as written, and mirrored
    exp.EQ: ("=", "="),
    exp.NEQ: ("<>", "<>"),
    exp.LT: ("<", ">"),
    exp.LTE: ("<=", ">="),
    exp.GT: (">", "<"),
    exp.GTE: (">=", "<="),
}


def condition(node: exp.Expr, name: Namer) -> Condition:
    match node := bare(node):
        case exp.And():
            return all_of(*(condition(term, name) for term in node.flatten(unnest=False)))
        case exp.Or():
            return any_of(*(condition(term, name) for term in node.flatten(unnest=False)))
        case exp.Not():
            return ~condition(node.this, name)
        case exp.Boolean():
            return _fixed(node.this)
        case exp.Is() if isinstance(node.expression, exp.Null):
            allow_only(node, "this", "expression")
            return IsNull(column=name(node.this))
        case exp.In():
            allow_only(node, "this", "expressions")
            return In(column=name(node.this), values=tuple(map(_required, node.expressions)))
        case exp.Between():
            allow_only(node, "this", "low", "high")
            subject, low, high = name(node.this), node.args["low"], node.args["high"]
            return all_of(
                Compare(column=subject, op=">=", value=_required(low)),
                Compare(column=subject, op="<=", value=_required(high)),
            )
        case _ if type(node) in _COMPARATORS:
            return _comparison(node, name)
    refuse(node, "a condition uses =, <>, <, <=, >, >=, IN, BETWEEN, IS NULL, AND, OR and NOT")


def _comparison(node: exp.Expr, name: Namer) -> Condition:
    allow_only(node, "this", "expression")
    written, mirrored = _COMPARATORS[type(node)]
    left, right = constant(node.this), constant(node.expression)
    if left is None and right is not None:
        return Compare(column=name(node.this), op=written, value=right)
    if left is not None and right is None:
        return Compare(column=name(node.expression), op=mirrored, value=left)
    if is_number(left) and is_number(right):
        return _fixed(COMPARATORS[written](left, right))
    refuse(node, "compare a column with a constant, and put text in single quotes")


def _fixed(truth: bool) -> Condition:
    return ALWAYS if truth else Or(terms=())


def _required(node: exp.Expr) -> Constant:
    if (value := constant(node)) is None:
        refuse(node, "only a constant can stand here")
    return value
