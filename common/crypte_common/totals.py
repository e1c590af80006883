"""Where each cell of the totals sits among the ciphertexts, and how a tally is read from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crypte_common import limits
from crypte_common.axes import Indices
from crypte_common.errors import LimitExceeded
from crypte_common.halving import Halving
from crypte_common.paillier import Slots
from crypte_common.planner import PhysicalPlan
from crypte_common.predicates import may_hold
from crypte_common.schema import Schema, Table
from crypte_common.tallies import Tally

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

    def spread(self, values: Slots) -> Slots:
        """Slots that hold each cell's value in the first slot of that cell."""
        slots = np.zeros(self.targets.size, np.uint64)
        cells, first = np.unique(self.targets, return_index=True)
        slots[first[cells != _UNUSED]] = values[cells[cells != _UNUSED]]
        return slots.reshape(self.targets.shape)


class Layout:
    """The schema's tables one after another, each in row-major order.

    A run of a table's last column starts a new ciphertext unless it fits in the current one.
    Equal cells of different runs then share a slot number, so multiplying ciphertexts sums over
    the table's other columns.
    """

    def __init__(self, schema: Schema, slots: int) -> None:
        self.schema, self.slots = schema, slots
        self.positions: dict[Table, Indices] = {}
        end = 0
        for table in schema.tables:
            run, starts = schema.slotted(table[-1]).size, []
            for _ in range(schema.cells(table[:-1])):
                if run > (room := -end % slots):
                    end += room
                starts.append(end)
                end += run
            self.positions[table] = np.add.outer(starts, np.arange(run)).ravel()
        self.ciphertexts = -(-end // slots)

    def gathers(
        self, physical: PhysicalPlan, halvings: Iterable[Halving] = ()
    ) -> dict[Tally, Gather]:
        """The recipe for each tally that the totals cover, in the plan's order."""
        covered = {tally: table for tally, table in physical.tables.items() if table}
        covered |= {halving.both: halving.table for halving in halvings}
        # For each tally, one person changes two cells, and two in each table that shares a
        # ciphertext with its own.
        changed = 2 * min(len(self.schema.tables), 2 * self.slots) * self.schema.rows_per_person
        if len(covered) * changed > _MASKED_CHANGE:
            raise LimitExceeded("With so many rows per person, ask for fewer measures at once.")
        gathers = {tally: self._gather(tally, table) for tally, table in covered.items()}
        if (count := sum(len(each.products) for each in gathers.values())) > limits.DECRYPTIONS:
            raise LimitExceeded(
                f"The query needs {count:,} decryptions; the limit is {limits.DECRYPTIONS:,}."
            )
        return gathers

    def _gather(self, tally: Tally, table: Table) -> Gather:
        cells = self.schema.cells(table)
        slots = dict(
            zip(table, np.indices(self.schema.shape(table)).reshape(-1, cells), strict=True)
        )
        group = np.zeros(cells, np.intp)
        for axis in tally.axes:
            group = group * axis.size + axis.groups(slots)
        passes = np.broadcast_to(may_hold(tally.predicate, slots), cells)
        places = self.positions[table][passes]

        targets = np.full((self.ciphertexts, self.slots), _UNUSED)
        targets.flat[places] = group[passes]
        weights = np.ones(targets.shape, np.uint64)
        if summand := tally.summand:
            weights.flat[places] = summand.slot_weights()[slots[summand.column][passes]]
        alike: dict[bytes, list[int]] = {}
        for index in np.unique(places // self.slots).tolist():
            alike.setdefault(targets[index].tobytes() + weights[index].tobytes(), []).append(index)
        leaders = [each[0] for each in alike.values()]
        return Gather(list(alike.values()), targets[leaders], weights[leaders], tally.cells)


@lru_cache(maxsize=64)
def layout_of(schema: Schema, slots: int) -> Layout:
    return Layout(schema, slots)
