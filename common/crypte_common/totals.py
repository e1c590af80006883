"""Where each cell of the totals sits among the ciphertexts, and how a tally is read from them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crypte_common import limits
from crypte_common.errors import LimitExceeded
from crypte_common.paillier import Slots
from crypte_common.planner import Indices, PhysicalPlan, Tally, cell_slots, cells_where
from crypte_common.schema import Schema, Table

_UNUSED = -1


@dataclass(frozen=True, eq=False)
class Gather:
    """The recipe for one tally, which both servers derive from the plan.

    The AS multiplies the ciphertexts of each list in `products` into one. Slot j of product i
    then counts towards the tally's cell `targets[i, j]`, or towards none.
    """

    products: list[list[int]]
    targets: Indices
    cells: int

    def add_up(self, slots: Slots) -> Slots:
        """Each cell's sum of its slots, modulo 2^64."""
        sums = np.zeros(self.cells, np.uint64)
        used = self.targets != _UNUSED
        np.add.at(sums, self.targets[used], slots[used])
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

    def gathers(self, physical: PhysicalPlan) -> dict[Tally, Gather]:
        """The recipe for each tally that the totals cover, in the plan's order."""
        gathers = {t: self._gather(t, t.table) for t in physical.tallies if t.table is not None}
        if (count := sum(len(each.products) for each in gathers.values())) > limits.DECRYPTIONS:
            raise LimitExceeded(
                f"The query needs {count:,} decryptions; the limit is {limits.DECRYPTIONS:,}."
            )
        return gathers

    def _gather(self, tally: Tally, table: Table) -> Gather:
        slots = cell_slots(table, self.schema)
        group = np.zeros(self.schema.cells(table), np.intp)
        for name in tally.by:
            group = group * self.schema.slotted(name).size + slots[name]
        rank = np.full(self.schema.cells(tally.by), _UNUSED)
        rank[tally.cells] = np.arange(len(tally.cells))
        passes = cells_where(tally.predicate, table, self.schema)

        targets = np.full((self.ciphertexts, self.slots), _UNUSED)
        targets.reshape(-1)[self.positions[table][passes]] = rank[group[passes]]
        alike: dict[bytes, list[int]] = {}
        for index in np.flatnonzero((targets != _UNUSED).any(axis=1)).tolist():
            alike.setdefault(targets[index].tobytes(), []).append(index)
        products = list(alike.values())
        return Gather(products, targets[[each[0] for each in products]], len(tally.cells))


@lru_cache(maxsize=64)
def layout_of(schema: Schema, slots: int) -> Layout:
    return Layout(schema, slots)
