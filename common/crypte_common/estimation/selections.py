"""What a selection's results stand for."""

import numpy as np
from numpy.typing import NDArray

from crypte_common.planner.axes import DigitAxis, Label
from crypte_common.planner.binding import Binding
from crypte_common.planner.tallies import NearRank, Summand
from crypte_common.query.picks import BestCounts, BestScore, NearQuantile, StableCounts
from crypte_common.query.predicates import Indices


def selected(binding: Binding, results: NDArray[np.int64]) -> tuple[Indices, list[Label]]:
    """The group of each row of the answer, and its winner."""
    match pick := binding.plan.pick:
        case BestCounts() | BestScore():
            names = list(pick.candidates)
            return np.zeros(len(results), np.intp), [names[winner] for winner in results.tolist()]
        case StableCounts():
            return np.flatnonzero(results), list(results[results != 0].tolist())
        case NearQuantile():
            assert isinstance(binding.pick, NearRank)
            values = _bin_values(binding.pick, Summand.of(pick.column, binding.schema))
            return np.arange(len(results)), [values[winner] for winner in results.tolist()]
    return np.zeros(1, np.intp), [bool(results[0])]


def _bin_values(measure: NearRank, number: Summand) -> list[Label]:
    """A wide number's bin stands for its middle."""
    if not isinstance(bins := measure.tally.axes[-1], DigitAxis):
        return list(bins.labels)
    unit = 2**bins.first_plane
    middles = (
        min(number.low + index * unit + unit // 2, number.high) for index in range(bins.size)
    )
    return list(map(number.in_units, middles))
