"""The sums of products behind a linear regression, as one matrix for each draw of the noise."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from crypte.models.linear_design import OUTCOME, ROWS, TOTAL, symbols
from crypte.models.measurements import Floats, Measurements
from crypte_common.query.matching import Label
from crypte_common.query.plan import name_of
from crypte_common.wire.models import LinearRegression


@dataclass(frozen=True)
class Gram:
    """Its columns are a constant, each term in turn, and the outcome. A number is scaled to lie
    from -1 to 1, and a weight to at most 1. A category has a column for every value."""

    sums: Floats  # the estimate, and then each simulated truth
    rows: Floats  # the same
    places: dict[str, slice]  # of the terms
    levels: dict[str, tuple[Label, ...]]  # of the categories

    @classmethod
    def of(cls, description: LinearRegression, measured: Measurements) -> Self:
        tables, scales = measured.tables.values(), description.scales
        levels = {name: each for table in tables for name, each in table.levels.items()}
        places, size = {}, 1
        for name in map(name_of, description.terms):
            places[name] = slice(size, size := size + (1 if name in scales else len(levels[name])))
        numbers = {x: (places[name].start, name) for name, x in symbols(description).items()}
        numbers[OUTCOME] = size, name_of(description.outcome)
        unit = scales[name_of(description.weights)].reach if description.weights else 1
        sums = np.zeros((1 + measured.simulations, size + 1, size + 1))

        def put(first: int | slice, second: int | slice, values: Floats) -> None:
            sums[:, first, second] = values
            sums[:, second, first] = values.swapaxes(1, 2) if values.ndim == 3 else values

        for table in tables:
            groups = [places[name] for name in table.levels]
            for name, cells in table.outputs.items():
                if name == ROWS:
                    continue
                factors = [numbers[x] for x in name.split("*") if x != TOTAL]
                cells = cells / unit / np.prod([float(scales[x].reach) for _, x in factors])
                first, second, *_ = [*(place for place, _ in factors), 0, 0]
                put(first, second, _margin(cells))
                for axis, own in enumerate(groups):
                    put(first, own, margin := _margin(cells, axis))
                    if not factors:
                        put(own, own, margin[:, :, None] * np.eye(margin.shape[1]))
                for a, b in combinations(range(len(groups)), 2) if not factors else ():
                    put(groups[a], groups[b], _margin(cells, a, b))
        rows = measured.tables[ROWS].outputs[ROWS] if description.weights else sums[:, 0, 0]
        return cls(sums, rows, places, {name: levels[name] for name in places if name in levels})


def _margin(cells: Floats, *kept: int) -> Floats:
    margin: Floats = cells.sum(tuple(n + 1 for n in range(cells.ndim - 1) if n not in kept))
    return margin
