"""SQL's expressions on rows, as those of a plan."""

from collections.abc import Callable
from functools import reduce

from sqlglot import exp

from crypte_analytics.sql import dates
from crypte_analytics.sql.conditions import CONDITIONS, Conditions, results
from crypte_analytics.sql.names import Scope
from crypte_analytics.sql.syntax import FUNCTIONS, bare, constant, refuse, whole_number
from crypte_common.checkpoints import checkpoint
from crypte_common.planner.row_values import RowValues
from crypte_common.query.conditions import (
    Branch,
    Choice,
    ColumnValue,
    Expression,
    Function,
    Truth,
)
from crypte_common.query.expressions import call, each_part, fixed
from crypte_common.query.listed import Listed
from crypte_common.schema.columns import SlottedColumn

# With the parts of the node that are its arguments.
_CALLS: dict[type[exp.Expr], tuple[Function, tuple[str, ...]]] = {
    exp.Add: ("+", ("this", "expression")),
    exp.Sub: ("-", ("this", "expression")),
    exp.Mul: ("*", ("this", "expression")),
    exp.Abs: ("abs", ("this",)),
    exp.Floor: ("floor", ("this",)),
    exp.Ceil: ("ceil", ("this",)),
    exp.Round: ("round", ("this", "decimals")),
    exp.Nullif: ("nullif", ("this", "expression")),
    exp.Trim: ("trim", ("this",)),
    exp.Substring: ("substr", ("this", "start", "length")),
    exp.Date: ("date", ("this",)),
}
_REAL = {"sqrt", "cbrt", "ln", "log2", "log10", "exp", "power"}
_CASTS: dict[exp.DType, Function] = {
    **dict.fromkeys(exp.DataType.REAL_TYPES, "number"),
    exp.DType.TEXT: "text",
    exp.DType.VARCHAR: "text",
    exp.DType.BOOLEAN: "boolean",
    exp.DType.DATE: "date",
}
_INTEGERS = {exp.DType.TINYINT, exp.DType.SMALLINT, exp.DType.INT, exp.DType.BIGINT}


class Expressions:
    def __init__(self, scope: Scope) -> None:
        self.scope, self._rows = scope, RowValues(scope.schema)
        self.conditions = Conditions(self.read, self._is_flag, id=scope.id)
        # BETWEEN and CASE read their subject again, which would double the work at each nesting.
        self._known: dict[int, tuple[exp.Expr, Expression]] = {}

    def read(self, node: exp.Expr) -> Expression:
        if id(node) not in self._known:
            self._known[id(node)] = node, self._read(node, as_key=False, truncates=False)
        return self._known[id(node)][1]

    def key(self, node: exp.Expr) -> Expression:
        """In GROUP BY, whole numbers divide as in PostgreSQL, and never by zero."""
        return self._read(node, as_key=True, truncates=True)

    def _read(self, node: exp.Expr, as_key: bool, truncates: bool) -> Expression:
        def inner(part: exp.Expr) -> Expression:
            # Whoever writes FLOOR or CEIL means the division below it to be real.
            return self._read(
                part, as_key, truncates and not isinstance(node, exp.Floor | exp.Ceil)
            )

        checkpoint()
        match node := bare(node):
            case exp.Null():
                return fixed(None)
            case _ if (value := constant(node)) is not None:
                return fixed(value)
            case exp.Column():
                return self.scope.value(node).of
            case exp.Case() | exp.If():
                *thens, otherwise = map(inner, results(node))
                pairs = zip(self.conditions.whens(node), thens, strict=True)
                branches = tuple(Branch(when=when, then=then) for when, then in pairs)
                return Choice(branches=branches, otherwise=otherwise)
            case _ if isinstance(node, CONDITIONS):
                return Truth(of=self.conditions.read(node))
            case exp.Neg():
                return call("-", fixed(0), inner(node.this))
            case exp.Add() | exp.Sub() if isinstance(bare(node.expression), exp.Interval):
                sign = 1 if isinstance(node, exp.Add) else -1
                return dates.shifted(inner(node.this), bare(node.expression), sign)
            case exp.Add() if isinstance(bare(node.this), exp.Interval):
                return dates.shifted(inner(node.expression), bare(node.this), 1)
            case exp.Div() | exp.Mod():
                left, right = inner(node.this), inner(node.expression)
                if as_key and self._may_be_zero(right):
                    refuse(node, "it divides by zero; NULLIF(..., 0) gives such rows a NULL")
                if isinstance(node, exp.Mod):
                    return call("%", left, right)
                return call("div" if truncates and self.is_whole(node, True) else "/", left, right)
            case exp.DPipe():
                return call("concat", *(call("text", inner(x)) for x in (node.left, node.right)))
            case exp.Cast():
                return _cast(node, inner(node.this))
            case exp.Extract():
                return dates.part(node.this, inner(node.expression))
            case exp.Anonymous() if node.expressions:
                return _called(node, inner)
            case _ if type(node) in _CALLS:
                function, names = _CALLS[type(node)]
                return call(function, *map(inner, filter(None, map(node.args.get, names))))
            case exp.AggFunc() | exp.Filter() | exp.Window():
                refuse(node, "an aggregate cannot stand in an expression on rows")
            case exp.Subquery():
                refuse(node, "a subquery can stand only in FROM")
        refuse(node, "it is none of the operators and functions on rows")

    def is_whole(self, node: exp.Expr, truncates: bool) -> bool:
        """By its type, as SQL would tell. What is no number counts as whole."""
        checkpoint()
        match node:
            case exp.Column():
                return self.scope.value(node).is_whole
            case exp.Div() if not truncates:
                return False
            case exp.Literal():
                return not isinstance(constant(node), float)
            case exp.Cast():
                return node.to.this not in exp.DataType.REAL_TYPES
            case exp.Case() | exp.If():
                return all(self.is_whole(each, truncates) for each in results(node))
            case exp.Floor() | exp.Ceil() if node.find(exp.Column):
                return False
            case exp.Anonymous() if FUNCTIONS.get(node.name.upper()) in _REAL:
                return False
        parts = () if isinstance(node, CONDITIONS) else node.iter_expressions()
        return all(self.is_whole(each, truncates) for each in parts)

    def _may_be_zero(self, divisor: Expression) -> bool:
        """Where its values can be listed. Otherwise a zero gives NULL, as it does elsewhere."""
        list(each_part(divisor))  # refuses what is too large to work out
        value = self._rows.value(divisor)
        return isinstance(value, Listed) and 0 in value.distinct

    def _is_flag(self, subject: Expression) -> bool:
        if not isinstance(subject, ColumnValue):
            return False
        column = self.scope.schema.column(subject.name)
        return isinstance(column, SlottedColumn) and all(
            label is None or (type(label) is int and label in (0, 1)) for label in column.labels
        )


class OnKeys(Expressions):
    """In the select list, where the groupings take the place of columns."""

    def __init__(self, key: Callable[[exp.Expr], str | None], scope: Scope) -> None:
        super().__init__(scope)
        self._key = key

    def _read(self, node: exp.Expr, as_key: bool, truncates: bool) -> Expression:
        name = self._key(node)
        return ColumnValue(name=name) if name else super()._read(node, as_key, truncates)

    def _is_flag(self, subject: Expression) -> bool:
        return False  # on keys, 0 and 1 equal false and true as they are


def _cast(node: exp.Cast, value: Expression) -> Expression:
    target = node.to.this
    if target in _INTEGERS and not node.to.expressions:
        return call("round", call("number", value))
    match [whole_number(each.this) for each in node.to.expressions]:
        case [] if target in _CASTS:
            return call(_CASTS[target], value)
        case [int(), int(places)] if target is exp.DType.DECIMAL:
            return call("round", call("number", value), fixed(places))
    refuse(node, "cast to INTEGER, DOUBLE, DECIMAL(p, s), TEXT, BOOLEAN or DATE")


def _called(node: exp.Anonymous, read: Callable[[exp.Expr], Expression]) -> Expression:
    match node.name.upper(), node.expressions:
        case "LOG", [base, number]:
            return call("/", call("log10", read(number)), call("log10", read(base)))
        case "CONCAT", parts:  # unlike ||, it skips NULL
            texts = (call("coalesce", call("text", read(part)), fixed("")) for part in parts)
            return reduce(lambda left, right: call("concat", left, right), texts)
        case "DATE_PART", [unit, day]:
            return dates.part(unit, read(day))
        case "DATE_TRUNC", [unit, day]:
            return dates.truncated(unit, read(day))
        case "DATE_DIFF" | "DATEDIFF", [unit, start, end]:
            return dates.difference(unit, read(start), read(end))
        case "DATE_PART" | "DATE_TRUNC" | "DATE_DIFF" | "DATEDIFF", _:
            refuse(node, "it takes a unit such as 'month', and then a date, or two to subtract")
        case name, arguments if function := FUNCTIONS.get(name):
            return call(function, *map(read, arguments))
    refuse(node, "it is none of the operators and functions on rows")
