"""Intervals that still hold for rows that noise helped to choose.

If r of m rows are shown, each interval may miss with probability alpha * max(1/m, (r/m)^2).

- Up to r = sqrt(m) that is Bonferroni's bound: all hold at once, however the rows were chosen.
- It is never above alpha * r/m. For a fixed r, at most alpha * r of all m intervals miss on
  average, so at most the part alpha of those shown. Under HAVING r varies, and the same holds if
  rows have independent noise: given that a row is shown, r depends only on the others. This is the
  false coverage rate of Benjamini and Yekutieli (JASA 2005).

Simulations are too few to reach such tails, so their noise is stretched. A sum of Laplace draws is
symmetric and log-concave, so if it leaves ±w with probability p, it leaves ±cw with at most p^c.
That covers linear formulas, and ratios and ranks too, whose tests are linear in the noise.
"""

import math
from bisect import bisect_left
from functools import cached_property
from statistics import NormalDist

import numpy as np

from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.uncertain import outside_each_end
from crypte_common.planner.allocation import same_family
from crypte_common.planner.binding import Binding
from crypte_common.planner.measures import Measure, Tally
from crypte_common.query.terms import Term

_STEADY = 20  # simulations outside an interval, for ends that vary little
_LOOSEST = 0.05  # a looser interval says too little about the tails
_STRETCHES = np.geomspace(1, 64, 1000).tolist()
_MISSES = np.geomspace(1e-6, 1, 400, endpoint=False)


class Widening:
    def __init__(self, estimates: Estimates, shown: int, entrants: int) -> None:
        assert estimates.confidence
        self._plain, self._plain_miss = estimates, 1 - estimates.confidence
        self._miss = self._plain_miss * max(1 / entrants, (shown / entrants) ** 2)
        self.confidence = 1 - self._miss

    @cached_property
    def estimates(self) -> Estimates:
        """Those whose simulated intervals have `confidence`."""
        steady = _STEADY / (self._plain.simulations + 1)
        reached = 1 - max(self._miss, min(steady, self._plain_miss, _LOOSEST))
        estimates = self._plain.again(reached)
        gaussian = bool(estimates.physical.renyi_order)
        estimates.stretch(_stretch(self._miss, reached, estimates.simulations, gaussian))
        return estimates


def _stretch(wanted_miss: float, confidence: float, simulations: int, gaussian: bool) -> float:
    """The least factor that brings a simulated interval's misses down to `wanted_miss`.

    The tail beyond an end is itself random, with the beta law of an order statistic.
    """
    outside, tails = outside_each_end(simulations, confidence), _MISSES / 2
    logs = outside * np.log(tails) + (simulations - outside) * np.log1p(-tails)
    weights = np.exp(logs - logs.max())
    normal = NormalDist()
    ends = list(map(normal.inv_cdf, tails))

    def is_enough(factor: float) -> bool:
        misses = (
            np.array([math.erfc(-factor * end / math.sqrt(2)) for end in ends])
            if gaussian
            else _MISSES**factor
        )
        return bool(np.average(misses, weights=weights) <= wanted_miss)

    return float(_STRETCHES[bisect_left(_STRETCHES, True, hi=len(_STRETCHES) - 1, key=is_enough)])


def sharing_noise(binding: Binding, deciders: set[str]) -> list[str]:
    """The shown outputs whose noise is not independent of the deciders'."""
    outputs = binding.plan.outputs
    deciding = _measures(binding, *(each.term for each in outputs if each.name in deciders))
    return [
        output.name
        for output in outputs
        if not output.hidden
        and any(_are_related(a, b) for a in _measures(binding, output.term) for b in deciding)
    ]


def _measures(binding: Binding, *terms: Term) -> set[Measure]:
    return {measure for term in terms for measure in binding.measures_in(term, binding.axes)}


def _are_related(one: Measure, other: Measure) -> bool:
    if isinstance(one, Tally) and isinstance(other, Tally):
        return same_family(one, other)
    return one == other
