"""What GROUP BY names: a column, labelled cases, or the value of an expression."""

from sqlglot import exp

from crypte_analytics.sql.conditions import CONDITIONS, results
from crypte_analytics.sql.expressions import Expressions
from crypte_analytics.sql.names import Scope, plain_name
from crypte_analytics.sql.syntax import bare, constant, refuse, whole_number
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.query.conditions import ColumnValue, Constant
from crypte_common.query.plan import Case, Cases, Grouping
from crypte_common.query.terms import ByValue
from crypte_common.schema.columns import fold


def keys_of(subquery: exp.Select) -> list[exp.Expr]:
    """What it is grouped by. SELECT DISTINCT groups by all that it selects."""
    if group := subquery.args.get("group"):
        return list(group.expressions)
    is_distinct = not subquery.args.get("having") and subquery.args.get("distinct")
    return [exp.convert(n + 1) for n in range(len(subquery.expressions)) if is_distinct]


def selected(node: exp.Expr, select: exp.Select, scope: Scope) -> exp.Expr:
    """The expression behind a position or an alias. A column of that name comes first."""
    items: list[exp.Expr] = select.expressions
    if (position := whole_number(node)) is not None:
        if not 1 <= position <= len(items):
            raise InvalidInput(f"The select list has no position {position}.")
        return items[position - 1].unalias()
    if not (name := plain_name(node)) or scope.candidates(node):
        return node
    checkpoint()
    return next((item.unalias() for item in items if fold(item.alias) == name), node)


def grouping(node: exp.Expr, name: str, rows: Expressions) -> Grouping:
    match node := bare(node):
        case exp.Case() | exp.If() if all(map(_is_label, results(node))):
            *labels, otherwise = map(_label, results(node))
            pairs = zip(rows.conditions.whens(node), labels, strict=True)
            cases = tuple(Case(when=when, then=label) for when, label in pairs)
            return Cases(name=name, cases=cases, otherwise=otherwise)
        case _ if isinstance(node, CONDITIONS):
            test = rows.conditions.read(node)
            return Cases(
                name=name, cases=(Case(when=~test, then=False), Case(when=test, then=True))
            )
    if not node.find(exp.Column):
        refuse(node, "group by a column, or by an expression such as FLOOR(age / 10) * 10")
    key = rows.key(node)
    return key.name if isinstance(key, ColumnValue) else ByValue(name=name, of=key)


def _is_label(node: exp.Expr) -> bool:
    return isinstance(bare(node), exp.Null) or constant(node) is not None


def _label(node: exp.Expr) -> Constant | None:
    return None if isinstance(bare(node), exp.Null) else constant(node)
