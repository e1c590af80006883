"""Where each cell of the totals sits among the ciphertexts."""

from functools import lru_cache

import numpy as np

from crypte_common.query.predicates import Indices
from crypte_common.schema import Histogram, Schema


class Layout:
    """The schema's histograms one after another, each in row-major order.

    A run of a histogram's last column starts a new ciphertext unless it fits in the current one.
    Equal cells of different runs then share a slot number, so multiplying ciphertexts sums over
    the histogram's other columns.
    """

    def __init__(self, schema: Schema, slots: int) -> None:
        self.schema, self.slots = schema, slots
        self.positions: dict[Histogram, Indices] = {}
        end = 0
        for histogram in schema.histograms:
            run, starts = schema.slotted(histogram[-1]).size, []
            for _ in range(schema.cells(histogram[:-1])):
                if run > (room := -end % slots):
                    end += room
                starts.append(end)
                end += run
            self.positions[histogram] = np.add.outer(starts, np.arange(run)).ravel()
        self.ciphertexts = -(-end // slots)


@lru_cache(maxsize=64)
def layout_of(schema: Schema, slots: int) -> Layout:
    return Layout(schema, slots)
