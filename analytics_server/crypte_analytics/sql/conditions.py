"""The conditions of WHERE, HAVING, FILTER and CASE."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sqlglot import exp

from crypte_analytics.sql.names import Id
from crypte_analytics.sql.syntax import bare, constant, refuse
from crypte_common.checkpoints import checkpoint
from crypte_common.query.conditions import (
    ALWAYS,
    ColumnValue,
    Comparator,
    Compare,
    Condition,
    Constant,
    Expression,
    In,
    IsNull,
    Like,
    Or,
    all_of,
    any_of,
)
from crypte_common.query.expressions import MIRRORED, about, call, compared, constant_of
from crypte_common.query.functions import label_of
from crypte_common.query.matching import COMPARATORS, is_number

_COMPARATORS: dict[type[exp.Expr], Comparator] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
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


@dataclass(frozen=True)
class Conditions:
    subject: Callable[[exp.Expr], Expression]
    is_flag: Callable[[Expression], bool] = lambda _: False  # whether 0 and 1 stand for booleans
    on_results: bool = False  # in HAVING, where each subject is an output
    id: Callable[[exp.Expr], Id | None] = lambda _: None

    def read(self, node: exp.Expr) -> Condition:
        checkpoint()
        match node := bare(node):
            case exp.And():
                return all_of(*map(self.read, operands(node)))
            case exp.Or():
                return any_of(*map(self.read, operands(node)))
            case exp.Not():
                return ~self.read(node.this)
            case exp.Boolean():
                return _fixed(node.this)
            case exp.Is(expression=exp.Null()) if found := self.id(node.this):
                return IsNull(column=found.match) if found.match else _fixed(False)
            case exp.Is() if isinstance(node.expression, exp.Null | exp.Boolean):
                null = IsNull(**about(self.subject(node.this)))
                if isinstance(node.expression, exp.Null):
                    return null
                return ~null & self._is(node.this, node.expression.this)
            case exp.In():
                values = tuple(map(self._listed, node.expressions))
                return In(**about(self.subject(node.this)), values=values)
            case exp.Like() | exp.ILike():
                pattern = str(required(node.expression))
                like = Like(**about(self.subject(node.this)), pattern=pattern)
                return ~like if node.args.get("negate") else like
            case exp.Between():
                return all_of(
                    self._comparison(node.this, ">=", node.args["low"]),
                    self._comparison(node.this, "<=", node.args["high"]),
                )
            case _ if type(node) in _COMPARATORS:
                return self._comparison(node.this, _COMPARATORS[type(node)], node.expression)
            case exp.Column():
                return self._is(node, True)
            case exp.Func() | exp.Filter() if not (self.on_results or isinstance(node, CONDITIONS)):
                return self._is(node, True)
        refuse(
            node, "a condition is a comparison, IN, BETWEEN, LIKE or IS NULL, with AND, OR and NOT"
        )

    def whens(self, node: exp.Expr) -> list[Condition]:
        """Of a CASE or an IF."""
        if isinstance(node, exp.If):
            return [self.read(node.this)]
        return [
            self._comparison(node.this, "=", branch.this) if node.this else self.read(branch.this)
            for branch in node.args["ifs"]
        ]

    def _comparison(self, left: exp.Expr, op: Comparator, right: exp.Expr) -> Condition:
        first, second = constant(left), constant(right)
        if is_number(first) and is_number(second):
            return _fixed(COMPARATORS[op](first, second))
        if second is not None:
            return self._against(left, op, second)
        if first is not None:
            return self._against(right, MIRRORED.get(op, op), first)
        if self.on_results:
            return self._against(exp.Sub(this=left, expression=right), op, 0)
        return compared(self.subject(left), op, self.subject(right))

    def _against(self, node: exp.Expr, op: Comparator, value: Constant) -> Condition:
        subject = self.subject(node)
        if isinstance(value, bool) and self.is_flag(subject):
            value = int(value)
        return Compare(**about(subject), op=op, value=value)

    def _is(self, node: exp.Expr, truth: bool) -> Condition:
        """A computed number is true unless it is 0."""
        if isinstance(subject := self.subject(node), ColumnValue):
            return self._against(node, "=", truth)
        return Compare(**about(call("boolean", subject)), op="=", value=truth)

    def _listed(self, node: exp.Expr) -> Constant:
        """Such as a date, or arithmetic on constants."""
        if constant(node) is None and not self.on_results:
            found = constant_of(self.subject(node))
            if found and (label := label_of(found[0])) is not None:
                return label
        return required(node)


def results(node: exp.Expr) -> list[exp.Expr]:
    """Of a CASE or an IF: one for each condition, and last the ELSE."""
    if isinstance(node, exp.If):
        return [node.args["true"], node.args.get("false") or exp.null()]
    thens = (branch.args["true"] for branch in node.args["ifs"])
    return [*thens, node.args.get("default") or exp.null()]


def required(node: exp.Expr) -> Constant:
    if (value := constant(node)) is None:
        refuse(node, "only a constant can stand here")
    return value


def operands(chain: exp.Expr) -> Iterator[exp.Expr]:
    """Without recursion, since a long chain of AND or OR is as deep as it is long."""
    waiting = [chain]
    while waiting:
        if type(node := waiting.pop()) is type(chain):
            waiting += node.expression, node.this
        else:
            yield node


def _fixed(truth: bool) -> Condition:
    return ALWAYS if truth else Or(terms=())
