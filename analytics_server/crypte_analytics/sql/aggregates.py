"""Aggregates, as the measures that they ask for."""

from sqlglot import exp

from crypte_analytics.sql.conditions import Namer, condition
from crypte_analytics.sql.syntax import allow_only, bare, constant, refuse, whole_number
from crypte_common.conditions import ALWAYS, Condition, IsNull, all_of
from crypte_common.plan import Count, CountGroups


def aggregate(node: exp.Expr, column: Namer, only: Condition = ALWAYS) -> Count | CountGroups:
    match node := bare(node):
        case exp.Filter():
            allow_only(node, "this", "expression")
            return aggregate(
                node.this, column, all_of(only, condition(node.expression.this, column))
            )
        case exp.Count() if node.this is not None:
            allow_only(node, "this", "big_int")
            return _count(bare(node.this), column, only)
        case exp.Sum() if isinstance(bare(node.this), exp.Case):
            return Count(only=all_of(only, _indicator(bare(node.this), column, summed=True)))
    refuse(node, "the aggregates are COUNT and SUM(CASE WHEN ... THEN 1 ELSE 0 END)")


def _count(argument: exp.Expr, column: Namer, only: Condition) -> Count | CountGroups:
    match argument:
        case exp.Star():
            allow_only(argument)
            return Count(only=only)
        case exp.Distinct():
            allow_only(argument, "expressions")
            names = tuple(map(column, argument.expressions))
            return CountGroups(of=names, only=all_of(only, *(~IsNull(column=n) for n in names)))
        case exp.Case():
            return Count(only=all_of(only, _indicator(argument, column, summed=False)))
        case exp.Literal():
            return Count(only=only)
    return Count(only=all_of(only, ~IsNull(column=column(argument))))


def _indicator(case: exp.Expr, column: Namer, summed: bool) -> Condition:
    """The condition of a CASE that yields 1 for the rows to count, and nothing for the others."""
    allow_only(case, "ifs", "default")
    branches, default = case.args["ifs"], case.args.get("default")
    yields_nothing = isinstance(default, exp.Null | None) or (summed and constant(default) == 0)
    if len(branches) != 1 or whole_number(branches[0].args["true"]) != 1 or not yields_nothing:
        refuse(case, f"write CASE WHEN ... THEN 1 {'ELSE 0 ' if summed else ''}END")
    return condition(branches[0].this, column)
