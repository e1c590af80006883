"""SQL's aggregates, as terms of a plan."""

from sqlglot import exp

from crypte_analytics.sql.conditions import CONDITIONS, Namer, branches, condition, required
from crypte_analytics.sql.syntax import bare, constant, refuse
from crypte_common.query.conditions import ALWAYS, Condition, IsNull, all_of, any_of
from crypte_common.query.matching import is_number
from crypte_common.query.terms import (
    Aggregate,
    Count,
    CountGroups,
    Moment,
    Quantile,
    Share,
    Statistic,
)

_STATISTICS: dict[type[exp.Expr], Statistic] = {
    exp.Sum: "sum",
    exp.Avg: "avg",
    exp.Variance: "var_samp",
    exp.VariancePop: "var_pop",
    exp.Stddev: "stddev_samp",
    exp.StddevSamp: "stddev_samp",
    exp.StddevPop: "stddev_pop",
}
_QUANTILES = {
    "quantile_cont": True,
    "percentile_cont": True,
    "quantile_disc": False,
    "percentile_disc": False,
}


def aggregate(node: exp.Expr, column: Namer) -> Aggregate:
    match node := bare(node):
        case exp.Filter():
            return aggregate(node.this, column).where(condition(node.expression.this, column))
        case exp.Count() if node.this is not None:
            return _count(bare(node.this), column)
        case exp.CountIf():
            return Count(only=condition(node.this, column))
        case _ if type(node) in _STATISTICS:
            return _moment(_STATISTICS[type(node)], bare(node.this), column)
        case exp.Median():
            return _quantile(node.this, exp.Literal.number(0.5), True, column)
        case exp.Anonymous() if node.name.lower() in _QUANTILES and len(node.expressions) == 2:
            return _quantile(
                node.expressions[0], node.expressions[1], _QUANTILES[node.name.lower()], column
            )
        case exp.PercentileCont() | exp.PercentileDisc() if node.expression:
            return _quantile(
                node.this, node.expression, isinstance(node, exp.PercentileCont), column
            )
        case exp.WithinGroup(
            this=exp.PercentileCont() | exp.PercentileDisc() as function, expression=exp.Order()
        ):
            ordered, *more = node.expression.expressions
            if not (more or ordered.args.get("desc")):
                ordered.args.get("nulls_first")  # a quantile leaves NULL out, wherever it sorts
                return _quantile(
                    ordered.this, function.this, isinstance(function, exp.PercentileCont), column
                )
    refuse(node, "the aggregates are COUNT, SUM, AVG, VARIANCE, STDDEV, MEDIAN and QUANTILE_CONT")


def _count(argument: exp.Expr, column: Namer) -> Count | CountGroups:
    if isinstance(argument, exp.Star):
        return Count()
    if isinstance(argument, exp.Distinct):
        names = tuple(map(column, argument.expressions))
        return CountGroups(of=names, only=all_of(*(~IsNull(column=name) for name in names)))
    only, value = _guarded(argument, column)
    return Count(
        only=only if constant(value) is not None else all_of(only, ~IsNull(column=column(value)))
    )


def _moment(statistic: Statistic, argument: exp.Expr, column: Namer) -> Aggregate:
    if isinstance(argument, CONDITIONS) and statistic in ("sum", "avg"):
        test = condition(argument, column)
        return (
            Count(only=test) if statistic == "sum" else Share(test=test, only=any_of(test, ~test))
        )
    if statistic == "avg" and isinstance(argument, exp.Case | exp.If):
        [(test, then), *more], otherwise = branches(argument, column)
        if not more and _is(then, 1) and _is(otherwise, 0):
            return Share(test=test)
    only, value = _guarded(argument, column, zero_is_nothing=statistic == "sum")
    if statistic == "sum" and _is(value, 1):
        return Count(only=only)
    return Moment(statistic=statistic, column=column(value), only=only)


def _quantile(
    argument: exp.Expr, fraction: exp.Expr, interpolated: bool, column: Namer
) -> Quantile:
    if not is_number(place := required(fraction)):
        refuse(fraction, "a quantile is a number from 0 to 1")
    only, value = _guarded(bare(argument), column)
    return Quantile(
        column=column(value), fraction=float(place), interpolated=interpolated, only=only
    )


def _guarded(
    argument: exp.Expr, column: Namer, zero_is_nothing: bool = False
) -> tuple[Condition, exp.Expr]:
    """`CASE WHEN c THEN x END` as c and x."""
    if not isinstance(argument, exp.Case | exp.If):
        return ALWAYS, argument
    [(test, then), *more], otherwise = branches(argument, column)
    if more or not (
        isinstance(bare(otherwise), exp.Null) or (zero_is_nothing and _is(otherwise, 0))
    ):
        refuse(argument, "inside an aggregate, write CASE WHEN ... THEN 1 or a column END")
    return test, then


def _is(node: exp.Expr, number: int) -> bool:
    return isinstance(bare(node), exp.Literal) and constant(node) == number
