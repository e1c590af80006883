"""A tally with a two-valued grouping needs half a scan if the totals hold both groups' sum."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from crypte_common.crypto.paillier import Slots
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan, covering_histogram
from crypte_common.query.predicates import join
from crypte_common.schema import Histogram, Schema


@dataclass(frozen=True)
class Halving:
    axis: int
    both: Tally
    histogram: Histogram  # covers `both`
    second: Tally

    def whole(self, both: Slots, second: Slots) -> Slots:
        groups = [each.reshape(self.both.result_shape) for each in (both - second, second)]
        return np.stack(groups, self.axis).ravel()


def halving_of(tally: Tally, schema: Schema) -> Halving | None:
    for index, axis in enumerate(tally.axes):
        both = replace(tally, axes=tally.axes[:index] + tally.axes[index + 1 :])
        if axis.size == 2 and (histogram := covering_histogram(both, schema)):
            second = replace(both, predicate=join(True, [both.predicate, *axis.code_bits()]))
            return Halving(index, both, histogram, second)
    return None


def halvings_of(physical: PhysicalPlan, halved: Iterable[bool]) -> dict[Tally, Halving]:
    """For the scanned tallies that are marked, and can be halved."""
    marked = compress(physical.scanned, halved)
    return {tally: found for tally in marked if (found := halving_of(tally, physical.schema))}
