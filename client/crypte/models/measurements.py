"""A model's noisy tables, and simulated noise like theirs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crypte_common.errors import InvalidInput
from crypte_common.estimation.estimates import Estimates
from crypte_common.model import digest
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.query.matching import Label
from crypte_common.query.terms import Count, Key, Moment

Floats = NDArray[np.float64]

DRAWS = 2000
_SIMULATED_CELLS = 2**24


@dataclass(frozen=True)
class Table:
    """Without the groups for NULL, which no complete row is in."""

    levels: dict[str, tuple[Label, ...]]  # of each grouping, in order
    # For each output: the best estimate, and then truths that could explain it. Each of those is
    # the estimate less a draw of its noise. The other dimensions are the groupings.
    outputs: dict[str, Floats]


class Measurements(Estimates):
    """The same answer always gets the same draws."""

    def __init__(self, physical: PhysicalPlan, measured: NDArray[np.int64]) -> None:
        super().__init__(physical, measured, 0.95)
        self.seed = int(digest(measured.tobytes()), 16)
        self._random = np.random.default_rng(self.seed)
        self.simulations = min(DRAWS, _SIMULATED_CELLS // max(measured.size, 1))
        self.tables = {name: self._table(name) for name in physical.bindings}

    @classmethod
    def of_zeros(cls, physical: PhysicalPlan) -> Self:
        """For a forecast: its draws are noise alone."""
        return cls(physical, np.zeros(sum(step.results for step in physical.steps), np.int64))

    def random(self) -> np.random.Generator:
        """For what else a model simulates, such as sampling."""
        return np.random.default_rng([self.seed, 1])

    def _table(self, name: str) -> Table:
        binding = self.physical.bindings[name]
        kept = [[n for n, x in enumerate(axis.labels) if x is not None] for axis in binding.axes]
        outputs = {}
        for output in binding.plan.outputs:
            if isinstance(term := output.term, Key):
                continue
            is_sum = isinstance(term, Count | Moment)
            match binding.readings(term, binding.axes) if is_sum else []:  # type: ignore[arg-type]
                case [reading] if reading.weights is None:
                    summand = reading.tally.summand
                    cells = self.cells(reading.tally) * (float(summand.unit) if summand else 1)
                    for dimension, groups in enumerate(kept, 1):
                        cells = cells.take(groups, dimension)
                    outputs[output.name] = cells
                case _:
                    raise InvalidInput(f"The table {name!r} is no model's counts and sums.")
        levels = (tuple(x for x in axis.labels if x is not None) for axis in binding.axes)
        return Table(dict(zip(binding.plan.key_names, levels, strict=True)), outputs)
