"""How a tally is read from the totals."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from crypte_common.crypto.paillier import Slots
from crypte_common.encoding.totals import Layout
from crypte_common.errors import LimitExceeded
from crypte_common.planner.axes import Axis
from crypte_common.planner.halving import Halving
from crypte_common.planner.measures import Tally
from crypte_common.planner.segments import SegmentPlan
from crypte_common.query.predicates import Indices, may_hold
from crypte_common.schema import Histogram, Schema

_MASKED_CHANGE = 2**20  # over masks of 62 bits, a statistical distance of 2^-42


_UNUSED = -1


@dataclass(frozen=True, eq=False)
class Gather:
    """The recipe for one tally, which both servers derive from the plan.

    The AS multiplies the ciphertexts of each list in `products` into one. Slot j of product i
    then counts towards the tally's cell `targets[i, j]`, or towards none, `weights[i, j]`
    times.
    """

    products: list[list[int]]
    targets: Indices
    weights: Slots
    cells: int

    def add_up(self, slots: Slots) -> Slots:
        """Each cell's sum of its slots, modulo 2^64."""
        sums = np.zeros(self.cells, np.uint64)
        used = self.targets != _UNUSED
        np.add.at(sums, self.targets[used], (slots * self.weights)[used])
        return sums


def gathers_of(
    layout: Layout, plan: SegmentPlan, halvings: Iterable[Halving] = (), earlier: int = 0
) -> dict[Tally, Gather]:
    """The recipe for each tally that the totals cover, in the plan's order.

    `earlier` counts the ciphertexts that the query reads from other segments.
    """
    covered = {tally: histogram for tally, histogram in plan.covering.items() if histogram}
    covered |= {halving.both: halving.histogram for halving in halvings}
    # For each tally, one person changes two cells, and two in each histogram that shares a
    # ciphertext with its own.
    changed = (
        2 * min(len(layout.schema.histograms), 2 * layout.slots) * layout.schema.rows_per_person
    )
    if len(covered) * changed > _MASKED_CHANGE:
        raise LimitExceeded("With so many rows per person, ask for fewer measures at once.")
    gathers: dict[Tally, Gather] = {}
    groups_of = lru_cache(2 * limits.GROUPINGS)(partial(_groups, layout.schema))
    for tally, histogram in covered.items():
        checkpoint()
        groups = [groups_of(axis, histogram) for axis in tally.axes]
        gathers[tally] = _gather(layout, tally, histogram, groups)
        if (count := earlier + ciphertexts_of(gathers)) > limits.DECRYPTIONS:
            raise LimitExceeded(
                f"The query needs at least {count:,} decryptions; "
                f"the limit is {limits.DECRYPTIONS:,}."
            )
    return gathers


def ciphertexts_of(gathers: Mapping[Tally, Gather]) -> int:
    return sum(len(gather.products) for gather in gathers.values())


def _slots(schema: Schema, histogram: Histogram) -> dict[str, Indices]:
    """Each column's slots, along a dimension of its own. They broadcast to the histogram."""
    return dict(zip(histogram, np.indices(schema.shape(histogram), sparse=True), strict=True))


def _groups(schema: Schema, axis: Axis, histogram: Histogram) -> Indices:
    return axis.groups(_slots(schema, histogram))


def _gather(layout: Layout, tally: Tally, histogram: Histogram, groups: list[Indices]) -> Gather:
    shape, slots = layout.schema.shape(histogram), _slots(layout.schema, histogram)
    group = np.zeros(shape, np.intp)
    for axis, own in zip(tally.axes, groups, strict=True):
        group = group * axis.size + own
    passes = np.broadcast_to(may_hold(tally.predicate, slots), shape)
    places = layout.positions[histogram][passes.ravel()]

    targets = np.full((layout.ciphertexts, layout.slots), _UNUSED)
    targets.flat[places] = group[passes]
    weights = np.ones(targets.shape, np.uint64)
    if summand := tally.summand:
        weights.flat[places] = np.broadcast_to(summand.weights(slots), shape)[passes]
    alike: dict[bytes, list[int]] = {}
    for index in np.unique(places // layout.slots).tolist():
        alike.setdefault(targets[index].tobytes() + weights[index].tobytes(), []).append(index)
    leaders = [each[0] for each in alike.values()]
    return Gather(list(alike.values()), targets[leaders], weights[leaders], tally.cells)
