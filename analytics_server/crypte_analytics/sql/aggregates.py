"""SQL's aggregates, as terms of a plan."""

from sqlglot import exp

from crypte_analytics.sql.conditions import CONDITIONS, required, results
from crypte_analytics.sql.expressions import Expressions
from crypte_analytics.sql.syntax import bare, constant, refuse
from crypte_common.query.conditions import ALWAYS, Condition, Expression, IsNull, all_of, any_of
from crypte_common.query.expressions import about
from crypte_common.query.matching import is_number
from crypte_common.query.terms import (
    PAIR_SUMS,
    Aggregate,
    ByValue,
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
_HALF = exp.Literal.number(0.5)
_QUANTILES = {
    "quantile_cont": True,
    "percentile_cont": True,
    "quantile_disc": False,
    "percentile_disc": False,
}


def aggregate(node: exp.Expr, rows: Expressions) -> Aggregate:
    match node := bare(node):
        case exp.Filter():
            return aggregate(node.this, rows).where(rows.conditions.read(node.expression.this))
        case exp.Count() if node.this is not None:
            return _count(bare(node.this), rows)
        case exp.CountIf():
            return Count(only=rows.conditions.read(node.this))
        case _ if type(node) in _STATISTICS:
            return _moment(_STATISTICS[type(node)], node.this, rows)
        case exp.AggFunc() if (name := node.sql_name().lower()) in (*PAIR_SUMS, "regr_count"):
            y, x = rows.read(node.this), rows.read(node.expression)
            if name == "regr_count":
                return Count(only=~IsNull(**about(y)) & ~IsNull(**about(x)))
            return Moment.model_validate({"statistic": name, **about(y), "beside": x})
        case exp.Median():
            return _quantile(node.this, _HALF, True, rows)
        case exp.Anonymous() if found := _by_name(node, rows):
            return found
        case exp.PercentileCont() | exp.PercentileDisc() if node.expression:
            return _quantile(node.this, node.expression, isinstance(node, exp.PercentileCont), rows)
        case exp.WithinGroup(
            this=exp.PercentileCont() | exp.PercentileDisc() as function, expression=exp.Order()
        ):
            ordered, *more = node.expression.expressions
            if not (more or ordered.args.get("desc")):
                ordered.args.get("nulls_first")  # a quantile leaves NULL out, wherever it sorts
                return _quantile(
                    ordered.this, function.this, isinstance(function, exp.PercentileCont), rows
                )
        case exp.Min() | exp.Max():
            near = f"QUANTILE_CONT({node.this.sql()[:40]}, {0.01 if node.key == 'min' else 0.99})"
            refuse(node, f"one row decides it, so ask for a quantile such as {near}")
    refuse(
        node,
        "the aggregates are COUNT, SUM, AVG, VARIANCE, STDDEV, MEDIAN, QUANTILE_CONT, CORR, "
        "COVAR_POP, COVAR_SAMP, REGR_SLOPE and its kin, "
        "WEIGHTED_AVG(x, w), WEIGHTED_MEDIAN(x, w) and WEIGHTED_QUANTILE(x, w, p)",
    )


def _by_name(node: exp.Anonymous, rows: Expressions) -> Aggregate | None:
    """Those that sqlglot has no node for."""
    match node.name.lower(), node.expressions:
        case name, [value, fraction] if name in _QUANTILES:
            return _quantile(value, fraction, _QUANTILES[name], rows)
        case "var", [value]:
            return _moment("var_samp", value, rows)
        case "std", [value]:
            return _moment("stddev_samp", value, rows)
        case "weighted_avg", [value, weight]:
            return _moment("avg", value, rows, rows.read(weight))
        case "weighted_median", [value, weight]:
            return _quantile(value, _HALF, False, rows, rows.read(weight))
        case "weighted_quantile", [value, weight, fraction]:
            return _quantile(value, fraction, False, rows, rows.read(weight))
    return None


def counted_rows(argument: exp.Expr, rows: Expressions) -> Condition:
    """Those that COUNT of it counts."""
    if isinstance(argument := bare(argument), exp.Star):
        return ALWAYS
    only, value = _guarded(argument, rows)
    if found := rows.scope.id(value):
        return all_of(only, found.known)
    return all_of(only, ~IsNull(**about(rows.read(value)))) if constant(value) is None else only


def _count(argument: exp.Expr, rows: Expressions) -> Count | CountGroups:
    if not isinstance(argument, exp.Distinct):
        return Count(only=counted_rows(argument, rows))
    if len(argument.expressions) == 1:
        only, value = _guarded(bare(argument.expressions[0]), rows)
        if found := rows.scope.id(value):
            only = all_of(only, found.known)
            people = CountGroups(of=(rows.scope.id_column,), only=only)
            return Count(only=only) if found.is_unique else people
    nulls = [IsNull(**about(rows.read(each))) for each in argument.expressions]
    return CountGroups(
        of=tuple(null.column for null in nulls),
        computed=tuple(ByValue(name=null.column, of=null.of) for null in nulls if null.of),
        only=all_of(*(~null for null in nulls)),
    )


def _moment(
    statistic: Statistic, argument: exp.Expr, rows: Expressions, weight: Expression | None = None
) -> Aggregate:
    if isinstance(argument := bare(argument), CONDITIONS) and statistic in ("sum", "avg"):
        test = rows.conditions.read(argument)
        if statistic == "sum":
            return Count(only=test)
        return Share(test=test, only=any_of(test, ~test), weight=weight)
    if statistic == "avg" and isinstance(argument, exp.Case | exp.If):
        then, *more, otherwise = results(argument)
        if not more and _is(then, 1) and _is(otherwise, 0):
            return Share(test=rows.conditions.whens(argument)[0], weight=weight)
    only, value = _guarded(argument, rows, zero_is_nothing=statistic == "sum")
    if statistic == "sum" and _is(value, 1):
        return Count(only=only)
    return Moment(statistic=statistic, **about(rows.read(value)), only=only, weight=weight)


def _quantile(
    argument: exp.Expr,
    fraction: exp.Expr,
    interpolated: bool,
    rows: Expressions,
    weight: Expression | None = None,
) -> Quantile:
    if not is_number(place := required(fraction)):
        refuse(fraction, "a quantile is a number from 0 to 1")
    only, value = _guarded(bare(argument), rows)
    return Quantile(
        **about(rows.read(value)),
        fraction=float(place),
        interpolated=interpolated,
        only=only,
        weight=weight,
    )


def _guarded(
    argument: exp.Expr, rows: Expressions, zero_is_nothing: bool = False
) -> tuple[Condition, exp.Expr]:
    """`CASE WHEN c THEN x END` as c and x."""
    if isinstance(argument, exp.Case | exp.If):
        then, *more, otherwise = results(argument)
        if not more and (
            isinstance(bare(otherwise), exp.Null) or (zero_is_nothing and _is(otherwise, 0))
        ):
            return rows.conditions.whens(argument)[0], then
    return ALWAYS, argument


def _is(node: exp.Expr, number: int) -> bool:
    return isinstance(bare(node), exp.Literal) and constant(node) == number
