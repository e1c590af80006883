"""Means, variances, shares and running totals, from noisy counts and sums."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crypte_common.estimation.reconcile import Cells
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.planner.summands import Summand
from crypte_common.query.terms import Rising

_FUNCTIONS = {"sqrt": np.sqrt, "ln": np.log, "exp": np.exp, "floor": np.floor, "ceil": np.ceil}


def in_units(steps: Cells, summand: Summand, power: int = 1) -> Cells:
    """Dividing last keeps 3 steps of 0.1 at 0.3."""
    top, bottom = (summand.step**power).as_integer_ratio()
    return steps * float(top) / float(bottom)


def moment(
    statistic: str, cells: Sequence[Cells], summand: Summand, confidence: float | None
) -> Uncertain:
    """`cells` holds a plain sum, or the count, the centred sum and perhaps the centred squares."""
    whole = summand.step % 1 == 0
    if len(cells) == 1:
        return Uncertain.of(in_units(cells[0], summand), whole)
    count, centred, *squares = cells
    total = centred + summand.centre * count
    if statistic == "sum":
        return Uncertain.of(in_units(total, summand), whole)
    if statistic == "avg":
        mean = Uncertain.within(total / count, count - 0.5, summand.low, summand.high)
        return mean.rising(lambda steps: in_units(steps, summand))
    lost = statistic.endswith("samp")  # degrees of freedom
    # No population is more spread than one at the two bounds, and no sample more than two rows.
    widest = (summand.high - summand.low) ** 2 / (2 if lost else 4)

    def spread(mean_part: Cells) -> Uncertain:
        deviations = squares[0] + summand.shift * count - mean_part
        return Uncertain.within(deviations / (count - lost), count - lost - 0.5, 0, widest)

    # Near the centre, noise in the squared mean only ever lowers the variance.
    central = Uncertain.of(centred).may_be_zero(confidence).reshape(centred.shape[1:])
    variance = replace(spread(centred**2 / count), high=spread(centred**2 / count * ~central).high)
    variance = variance.rising(lambda steps: in_units(steps, summand, power=2))
    return variance.rising(np.sqrt) if statistic.startswith("stddev") else variance


def rising(number: Uncertain, term: Rising) -> Uncertain:
    """Where the function has no value, the result is NULL, and an interval is open below."""
    if term.function in ("least", "greatest"):
        pick = np.fmin if term.function == "least" else np.fmax
        return number.rising(lambda x: pick(x, term.bound), number.whole and term.bound % 1 == 0)
    function = _FUNCTIONS[term.function]
    if term.function in ("floor", "ceil"):  # a hair below a whole number is that number
        return number.rising(lambda x: function(x.round(9)), whole=True)
    least = -np.inf if term.function == "exp" else 0
    return replace(
        number.rising(lambda x: function(x.clip(min=least))), point=function(number.point)
    )


def share(rows: Cells, passing: Cells) -> Uncertain:
    return Uncertain.within(passing / rows, rows - 0.5, 0, 1)


def sums_of_two_values(rows: Cells, larger: Cells, number: Summand) -> list[Cells]:
    """What `moment` takes, from how many of the rows have the larger value."""
    sums = []
    for summand in (number.centred_power(1), number.centred_power(2)):
        low, high = ((x - summand.centre) ** summand.power - summand.shift for x in number.bounds)
        sums.append(low * (rows - larger) + high * larger)
    return [rows, *sums]


def running_total(counts: Cells, rows: int, counts_all: bool) -> Uncertain:
    """Totals that never fall and lie within [0, rows].

    If the histogram counts every row, its true sum is the public `rows`. Spreading the difference
    evenly is then the least-squares estimate, with a third of the squared error.
    """
    if counts_all:
        counts = counts + (rows - counts.sum(axis=1, keepdims=True)) / counts.shape[1]
    totals = Uncertain.of(counts.cumsum(axis=1))
    fitted = replace(totals, point=isotonic(totals.point))
    return fitted.rising(lambda each: each.clip(0, rows).round(), whole=True)


def isotonic(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The least-squares non-decreasing fit, by pooling adjacent violators."""
    means: list[float] = []
    sizes: list[int] = []
    for mean in values.tolist():
        size = 1
        while means and means[-1] > mean:
            pooled = size + sizes[-1]
            mean, size = (mean * size + means.pop() * sizes.pop()) / pooled, pooled
        means.append(mean)
        sizes.append(size)
    return np.repeat(means, sizes)
