"""The best estimate of any tally that a release covers, with other truths that could explain it.

Such a truth is the measurement minus simulated noise. A formula's spread over many of them is its
confidence interval.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crypte_common.checkpoints import checkpoint
from crypte_common.errors import LimitExceeded
from crypte_common.estimation.laws import Law
from crypte_common.estimation.reconcile import (
    Cells,
    NoisyTable,
    make_nonnegative,
    reconcile,
    to_whole_numbers,
)
from crypte_common.planner.allocation import covers, same_family
from crypte_common.planner.measures import BoundCountGroups, Measure, Tally
from crypte_common.planner.physical import PhysicalPlan, Step
from crypte_common.planner.zoom import Zoom

_MOST_SIMULATIONS = 4000
_SIMULATED_CELLS = (2**21, 2**23)  # as a rule, and at the most
_SIMULATED_VALUES = (2**26, 2**28)  # the same, for all that the formulas work out from them


_NO_NOISE = Law(0, 1)


def law_of(step: Step, physical: PhysicalPlan) -> Law:
    if isinstance(step.measure, Zoom):
        return Law(float(step.measure.counts_scale(step.scale)), 1)
    return Law(float(step.scale), physical.draws, bool(step.renyi_order))


class Estimates:
    def __init__(
        self, physical: PhysicalPlan, measured: NDArray[np.int64], confidence: float | None
    ) -> None:
        self.physical, self.confidence = physical, confidence
        self.measured: dict[Measure, NDArray[np.int64]] = {}
        self.laws: dict[Measure, Law] = {}
        ends = np.cumsum([step.results for step in physical.steps], dtype=int)
        for step, values in zip(physical.steps, np.split(measured, ends), strict=False):
            self.measured[step.measure] = values.reshape(step.measure.result_shape)
            self.laws[step.measure] = law_of(step, physical)
        for measure in physical.public:
            if isinstance(measure, Tally) and measure.counts_all(physical.schema) and physical.rows:
                self.measured[measure] = physical.rows_in(measure)
            else:
                self.measured[measure] = np.zeros(measure.result_shape, np.int64)
            self.laws[measure] = _NO_NOISE
        self._cells = sum(values.size for values in self.measured.values())
        self._results = measured
        self._seeds: dict[Measure, int] = {}
        self._random = np.random.default_rng(0)  # the same answer always gets the same intervals
        self._families: dict[Measure, dict[Tally, NoisyTable]] = {}
        self._versions: dict[Measure, Cells] = {}
        self._margins: dict[Tally, Cells] = {}

    @cached_property
    def simulations(self) -> int:
        """Fewer make an interval's ends vary more, but do not lower its coverage."""
        if self.confidence is None:
            return 0
        fewest = math.ceil(4 / (1 - self.confidence))
        values = sum(binding.worked_values for binding in self.physical.bindings.values())
        if fewest * self._cells > _SIMULATED_CELLS[1] or fewest * values > _SIMULATED_VALUES[1]:
            raise LimitExceeded("For a formula over so many cells, ask for a lower confidence.")
        affordable = min(_SIMULATED_CELLS[0] // self._cells, _SIMULATED_VALUES[0] // values)
        return max(fewest, min(_MOST_SIMULATIONS, affordable))

    def again(self, confidence: float) -> Estimates:
        """At another confidence. Its noise does not depend on the order in which it is drawn."""
        other = Estimates(self.physical, self._results, confidence)
        other._seeds = {measure: seed for seed, measure in enumerate(self.measured)}
        return other

    def stretch(self, factor: float) -> None:
        """From now on, simulate noise of `factor` times the true scale."""
        self.laws = {measure: replace(law, stretch=factor) for measure, law in self.laws.items()}

    @property
    def simulated(self) -> list[Measure]:
        """So far, in the order in which their noise was drawn."""
        return list(self._versions)

    def simulate(self, measures: Iterable[Measure]) -> None:
        for measure in measures:
            self._with_simulations(measure)

    def untouched(self, measure: Tally | BoundCountGroups) -> tuple[NDArray[np.int64], Law] | None:
        """The measurement itself and its noise, if nothing else bears on it."""
        if measure in self.physical.public:
            is_adjusted = False
        elif isinstance(measure, BoundCountGroups):
            is_adjusted = self.physical.plans.nonnegative
        else:
            is_alone = self._relatives(measure) == [measure]
            is_adjusted = not is_alone or self._floors(measure) or self._meets_rows(measure)
        return None if is_adjusted else (self.measured[measure], self.laws[measure])

    def cells(self, measure: Measure) -> Cells:
        """Along the first dimension: the estimate, and then each simulated truth."""
        if not isinstance(measure, Tally) or measure in self.physical.public:
            return self._with_simulations(measure)
        if measure not in self._margins:
            self._margins[measure] = self._margin(measure)
        return self._margins[measure]

    def _margin(self, measure: Tally) -> Cells:
        relatives = self._relatives(measure)
        if relatives[0] not in self._families:
            self._families[relatives[0]] = self._fit(relatives)
        finer = max((t for t in relatives if covers(t, measure)), key=lambda t: len(t.axes))
        return self._families[relatives[0]][finer].margin(measure.axes)

    def _floors(self, tally: Tally) -> bool:
        """Whether the tally is wanted non-negative, and truly is."""
        return self.physical.plans.nonnegative and tally.bounds[0] >= 0

    def _meets_rows(self, tally: Tally) -> bool:
        """Whether its cells are made to add up to the public number of rows."""
        physical = self.physical
        is_known = physical.plans.planner > 1 and physical.schema.has_public_count
        is_compared = len(physical.bindings) > 1 or any(
            isinstance(each, Tally) and same_family(each, tally) for each in physical.public
        )
        return tally.counts_all(physical.schema) and is_known and is_compared

    def _relatives(self, tally: Tally) -> list[Tally]:
        noisy = (step.measure for step in self.physical.steps)
        return [t for t in noisy if isinstance(t, Tally) and same_family(t, tally)]

    def _with_simulations(self, measure: Measure) -> Cells:
        checkpoint()
        if measure not in self._versions:
            values = self.measured[measure]
            random = np.random.default_rng(self._seeds[measure]) if self._seeds else self._random
            noise = self.laws[measure].simulate(random, (self.simulations, *values.shape))
            self._versions[measure] = np.concatenate([values[None], values - noise])
        return self._versions[measure]

    def _fit(self, family: list[Tally]) -> dict[Tally, NoisyTable]:
        tables = {
            tally: NoisyTable(
                tally.axes, self._with_simulations(tally), self.laws[tally].scale ** 2
            )
            for tally in family
        }
        reconcile(list(tables.values()))
        if self._meets_rows(family[0]):
            for tally, table in tables.items():
                known = replace(tally, axes=tuple(axis for axis in tally.axes if axis.public))
                table.spread(known.axes, self.physical.rows_in(known) - table.margin(known.axes))
        # The simulated truths stay linear in the noise, which keeps their intervals honest.
        best = {tally: replace(table, cells=table.cells[:1]) for tally, table in tables.items()}
        if self._floors(family[0]):
            make_nonnegative(list(best.values()))
        # If one table is finer than all others, they are its sums, and whole numbers add up.
        has_finest = any(all(covers(tally, other) for other in family) for tally in family)
        for tally, table in tables.items():
            cells = to_whole_numbers(best[tally].cells) if has_finest else best[tally].cells
            table.cells = np.concatenate([cells, table.cells[1:]])
        return tables
