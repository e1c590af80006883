"""A tally with a two-valued grouping needs half a scan if the totals hold both groups' sum."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from crypte_common.planner.measures import Tally
from crypte_common.planner.segments import covering_histogram
from crypte_common.query.predicates import join
from crypte_common.schema import Histogram, Schema


@dataclass(frozen=True)
class Halving:
    axis: int
    both: Tally
    histogram: Histogram  # covers `both`
    second: Tally

    def whole(self, halves: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """The tally's cells, from those of its first group and of its second."""
        return np.moveaxis(halves.reshape(2, *self.both.result_shape), 0, self.axis).ravel()


def halving_of(tally: Tally, schema: Schema) -> Halving | None:
    for index, axis in enumerate(tally.axes):
        both = replace(tally, axes=tally.axes[:index] + tally.axes[index + 1 :])
        if axis.size == 2 and (histogram := covering_histogram(both, schema)):
            second = replace(both, predicate=join(True, [both.predicate, *axis.code_bits()]))
            return Halving(index, both, histogram, second)
    return None
