"""Covariance, correlation and the line of best fit, from noisy sums of two centred numbers."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from crypte_common.estimation.reconcile import Cells
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.planner.summands import Summand

_ROUNDING = 2**-50  # of a float, with a margin


def of_pair(
    statistic: str,
    sums: Mapping[str, Cells],
    y: Summand,
    x: Summand,
    confidence: float | None,
) -> Uncertain:
    """`sums` has those that `PAIR_SUMS` names for the statistic."""
    count, numbers = sums["n"], {"x": x.centred_power(1), "y": y.centred_power(1)}

    def mean(of: str) -> Cells:
        return sums[of] / count + numbers[of].centre

    def deviations(of: str) -> Cells:
        """The sum of the products of two numbers' distances from their means."""
        shift = numbers[of[0]].centred_power(2).shift * (of[0] == of[1])
        return sums[of] + shift * count - sums[of[0]] * sums[of[1]] / count

    def varies(of: str) -> Cells:
        """Positive unless all rows agree. Whole numbers that differ deviate by a half or more."""
        beyond_doubt = 0.25 + _ROUNDING * count * (numbers[of].high - numbers[of].low) ** 2
        return np.minimum(deviations(2 * of) - beyond_doubt, count - 1.5)

    def in_units(steps: Cells, defined: Cells, low: float, high: float, unit: float) -> Uncertain:
        return Uncertain.within(steps, defined, low, high).rising(lambda each: each * unit)

    match statistic:
        case "regr_avgx" | "regr_avgy":
            own = numbers[statistic[-1]]
            return in_units(mean(statistic[-1]), count - 0.5, own.low, own.high, float(own.step))
        case "regr_sxx" | "regr_syy" | "regr_sxy":
            a, b = statistic[-2], statistic[-1]
            least, unit = 0 if a == b else -np.inf, float(numbers[a].step * numbers[b].step)
            return in_units(deviations(a + b), count - 0.5, least, np.inf, unit)
        case "covar_pop" | "covar_samp":
            lost = statistic == "covar_samp"  # degrees of freedom
            most = (x.high - x.low) * (y.high - y.low) / (2 if lost else 4)
            steps = deviations("xy") / (count - lost)
            return in_units(steps, count - lost - 0.5, -most, most, float(x.step * y.step))
        case "regr_slope" | "regr_intercept":
            slope, unit = deviations("xy") / deviations("xx"), float(y.step / x.step)
            if statistic == "regr_intercept":
                slope, unit = mean("y") - slope * mean("x"), float(y.step)
            return in_units(slope, varies("x"), -np.inf, np.inf, unit)
    ratio = deviations("xy") / np.sqrt(deviations("xx") * deviations("yy"))
    correlation = Uncertain.within(ratio, np.minimum(varies("x"), varies("y")), -1, 1)
    if statistic == "corr":
        return correlation
    squared = replace(correlation.absolute(confidence), limits=(0, 1)).rising(np.square)
    is_level = (varies("x") > 0) & (np.abs(deviations("yy")) < 0.25)  # SQL calls that a perfect fit
    return replace(squared, point=np.where(is_level[0].ravel(), 1, squared.point))
