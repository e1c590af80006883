"""The conditions of WHERE, HAVING, FILTER and CASE."""

from collections.abc import Callable, Iterator

from sqlglot import exp

from crypte_analytics.sql.syntax import bare, constant, refuse
from crypte_common.checkpoints import checkpoint
from crypte_common.query.conditions import (
    ALWAYS,
    Comparator,
    Compare,
    Condition,
    Constant,
    In,
    IsNull,
    Like,
    Or,
    all_of,
    any_of,
)
from crypte_common.query.matching import COMPARATORS, is_number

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
CONDITIONS: tuple[type, ...] = (
    exp.Connector,
    exp.Not,
    exp.Is,
    exp.In,
    exp.Between,
    exp.Like,
    exp.ILike,
    *_COMPARATORS,
)


def condition(node: exp.Expr, name: Namer, on_results: bool = False) -> Condition:
    """Only `on_results`, in HAVING, can two subjects be compared with each other."""

    def inner(term: exp.Expr) -> Condition:
        return condition(term, name, on_results)

    checkpoint()
    match node := bare(node):
        case exp.And():
            return all_of(*map(inner, _operands(node)))
        case exp.Or():
            return any_of(*map(inner, _operands(node)))
        case exp.Not():
            return ~inner(node.this)
        case exp.Boolean():
            return _fixed(node.this)
        case exp.Column():
            return Compare(column=name(node), op="=", value=True)
        case exp.Is() if isinstance(node.expression, exp.Null | exp.Boolean):
            null = IsNull(column=name(node.this))
            if isinstance(node.expression, exp.Null):
                return null
            return ~null & Compare(column=null.column, op="=", value=node.expression.this)
        case exp.In():
            return In(column=name(node.this), values=tuple(map(required, node.expressions)))
        case exp.Like() | exp.ILike():
            like = Like(column=name(node.this), pattern=str(required(node.expression)))
            return ~like if node.args.get("negate") else like
        case exp.Between():
            subject, low, high = name(node.this), node.args["low"], node.args["high"]
            return all_of(
                Compare(column=subject, op=">=", value=required(low)),
                Compare(column=subject, op="<=", value=required(high)),
            )
        case _ if type(node) in _COMPARATORS:
            return _comparison(node, name, on_results)
    refuse(node, "a condition is a comparison, IN, BETWEEN, LIKE or IS NULL, with AND, OR and NOT")


def branches(node: exp.Expr, name: Namer) -> tuple[list[tuple[Condition, exp.Expr]], exp.Expr]:
    """A CASE's conditions with their results, and its ELSE."""
    if isinstance(node, exp.If):
        return [(condition(node.this, name), node.args["true"])], node.args.get(
            "false"
        ) or exp.null()
    found = []
    for branch in node.args["ifs"]:
        test = exp.EQ(this=node.this, expression=branch.this) if node.this else branch.this
        found.append((condition(test, name), branch.args["true"]))
    return found, node.args.get("default") or exp.null()


def required(node: exp.Expr) -> Constant:
    if (value := constant(node)) is None:
        refuse(node, "only a constant can stand here")
    return value


def _operands(chain: exp.Expr) -> Iterator[exp.Expr]:
    """Without recursion, since a long chain of AND or OR is as deep as it is long."""
    waiting = [chain]
    while waiting:
        if type(node := waiting.pop()) is type(chain):
            waiting += node.expression, node.this
        else:
            yield node


def _comparison(node: exp.Expr, name: Namer, on_results: bool) -> Condition:
    written, mirrored = _COMPARATORS[type(node)]
    left, right = constant(node.this), constant(node.expression)
    if left is None and right is not None:
        return Compare(column=name(node.this), op=written, value=right)
    if left is not None and right is None:
        return Compare(column=name(node.expression), op=mirrored, value=left)
    if is_number(left) and is_number(right):
        return _fixed(COMPARATORS[written](left, right))
    if on_results:
        difference = exp.Sub(this=node.this, expression=node.expression)
        return Compare(column=name(difference), op=written, value=0)
    refuse(node, "compare a column with a constant, and put text in single quotes")


def _fixed(truth: bool) -> Condition:
    return ALWAYS if truth else Or(terms=())
