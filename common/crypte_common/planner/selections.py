"""Selections: measures that release a choice, and keep the numbers behind it hidden."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import ClassVar, Self, assert_never

import numpy as np
from numpy.typing import NDArray

from crypte_common.errors import InvalidInput
from crypte_common.planner.axes import DigitAxis
from crypte_common.planner.measures import Measure, OfOneTally, Tally
from crypte_common.planner.summands import Summand
from crypte_common.planner.zoom import rank_sensitivity
from crypte_common.query.conditions import ALWAYS, Condition
from crypte_common.query.matching import Label
from crypte_common.query.picks import (
    AboveThreshold,
    BestCounts,
    BestScore,
    NearQuantile,
    Pick,
    StableCounts,
    TopGroups,
)
from crypte_common.query.predicates import Indices
from crypte_common.query.terms import Quantile
from crypte_common.schema import Schema

Winners = tuple[Indices, list[Label]]
"""The group of each row of an answer, and what was selected for it."""


class Selection(Measure):
    is_exponential: ClassVar[bool] = False  # only for how the methods note names its noise

    @abstractmethod
    def decode(self, results: NDArray[np.int64]) -> Winners: ...

    def squared_l2_sensitivity(self, checked: bool) -> int:
        raise InvalidInput("A selection takes epsilon, not rho.")


def bind(
    pick: Pick,
    count: Callable[[Condition], Tally],
    histogram: Callable[[Quantile], Tally],
    schema: Schema,
) -> Selection:
    """`count` gives the plan's rows that meet a further condition, in its groups."""
    everything = count(ALWAYS)
    match pick:
        case TopGroups():
            return BoundTopGroups(everything, min(pick.k, everything.cells))
        case BestCounts():
            counts = tuple(map(count, pick.candidates.values()))
            return BoundBestCounts(counts, tuple(pick.candidates), pick.k)
        case BestScore():
            return BoundBestScore.of(pick, count)
        case NearQuantile():
            tally = histogram(Quantile(column=pick.column, bins=pick.bins))
            return BoundNearQuantile.of(pick, tally, Summand.of(pick.column, schema))
        case StableCounts():
            return BoundStableCounts(everything, pick.delta)
        case AboveThreshold():
            return BoundAboveThreshold(everything, pick.threshold)
        case _:
            assert_never(pick)


@dataclass(frozen=True)
class BoundTopGroups(OfOneTally, Selection):
    k: int

    delta = Decimal()
    needs_joint_noise = needs_checked_rows = False

    @property
    def result_shape(self) -> tuple[int, ...]:
        return (self.k,)

    def sensitivity(self, checked: bool) -> int:
        """The whole noisy histogram could be released at this price. Its ranking is less."""
        return 2

    def largest_term(self) -> int:
        return 1

    def describe(self, schema: Schema) -> str:
        return f"top {self.k} of {self.tally.describe(schema)}"

    def decode(self, results: NDArray[np.int64]) -> Winners:
        return results, []


@dataclass(frozen=True)
class _OfCandidates(Selection):
    counts: tuple[Tally, ...]
    names: tuple[str, ...] = field(compare=False)

    @property
    def tallies(self) -> tuple[Tally, ...]:
        return self.counts

    def decode(self, results: NDArray[np.int64]) -> Winners:
        return np.zeros(len(results), np.intp), [self.names[each] for each in results.tolist()]


@dataclass(frozen=True)
class BoundBestCounts(_OfCandidates):
    k: int

    delta = Decimal()
    needs_joint_noise = needs_checked_rows = False

    @property
    def result_shape(self) -> tuple[int, ...]:
        return (self.k,)

    @property
    def work(self) -> int:
        return self.k * self.cells

    def sensitivity(self, checked: bool) -> int:
        """The winner's count may fall by 1 while the runner-up's rises by 1 (Dwork and Roth,
        section 3.3, without monotonicity). Unchecked counts have no order, so all are paid for."""
        return (2 if checked else len(self.counts)) * self.k

    def largest_term(self) -> int:
        return 1

    def describe(self, schema: Schema) -> str:
        return f"best {self.k} of {len(self.counts)} counts"


@dataclass(frozen=True)
class BoundBestScore(_OfCandidates):
    points: tuple[tuple[int, ...], ...]  # for each candidate, of each count

    result_shape = (1,)
    delta = Decimal()
    needs_joint_noise = needs_checked_rows = is_exponential = True

    @classmethod
    def of(cls, pick: BestScore, count: Callable[[Condition], Tally]) -> Self:
        rows = [Counter[Tally]() for _ in pick.candidates]
        for row, terms in zip(rows, pick.candidates.values(), strict=True):
            for term in terms:
                row[count(term.when)] += term.points
        counts = tuple(dict.fromkeys(tally for row in rows for tally in row))
        points = tuple(tuple(row[tally] for tally in counts) for row in rows)
        return cls(counts, tuple(pick.candidates), points)

    @property
    def reach(self) -> int:
        """The most that replacing a row can move a score."""
        return max(1, *(sum(map(abs, row)) for row in self.points))

    def sensitivity(self, checked: bool) -> int:
        """The winner's score may fall by `reach` while another's rises by as much."""
        return 2 * self.reach

    def largest_term(self) -> int:
        return 4 * self.sensitivity(True)  # scores are shifted to be positive

    def describe(self, schema: Schema) -> str:
        return f"best of {len(self.points)} scores"


@dataclass(frozen=True)
class BoundNearQuantile(OfOneTally, Selection):
    fraction: Fraction
    values: tuple[Label, ...] = field(compare=False)  # of the bins

    delta = Decimal()
    needs_joint_noise = needs_checked_rows = is_exponential = True

    @classmethod
    def of(cls, pick: NearQuantile, tally: Tally, number: Summand) -> Self:
        values = (bins := tally.axes[-1]).labels
        if (known := [each for each in values if each is not None]) != sorted(known):
            raise InvalidInput(f"The values of {pick.column!r} are not declared in order.")
        if isinstance(bins, DigitAxis):  # a wide number's bin stands for its middle
            unit = 2**bins.first_plane
            middles = (number.low + index * unit + unit // 2 for index in range(bins.size))
            values = tuple(number.in_units(min(middle, number.high)) for middle in middles)
        return cls(tally, Fraction(round(1000 * pick.fraction), 1000), values)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.tally.outer_shape

    def sensitivity(self, checked: bool) -> int:
        return rank_sensitivity(self.fraction, bool(self.result_shape))

    def largest_term(self) -> int:
        return 4 * self.sensitivity(True)  # scores are shifted to be positive

    def describe(self, schema: Schema) -> str:
        return f"quantile from {self.tally.describe(schema)}"

    def decode(self, results: NDArray[np.int64]) -> Winners:
        return np.arange(len(results)), [self.values[each] for each in results.tolist()]


@dataclass(frozen=True)
class BoundStableCounts(OfOneTally, Selection):
    risk: Decimal  # of showing a group that only one of two neighbours has

    needs_joint_noise = needs_checked_rows = True

    @property
    def delta(self) -> Decimal:
        return self.risk

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.tally.outer_shape

    def sensitivity(self, checked: bool) -> int:
        """Two counts change by 1. A group that comes or goes is what delta pays for."""
        return 2

    def largest_term(self) -> int:
        return 1

    def describe(self, schema: Schema) -> str:
        return f"stable {self.tally.describe(schema)}"

    def decode(self, results: NDArray[np.int64]) -> Winners:
        return np.flatnonzero(results), list(results[results != 0].tolist())


@dataclass(frozen=True)
class BoundAboveThreshold(OfOneTally, Selection):
    threshold: int

    result_shape = (1,)
    delta = Decimal()
    needs_joint_noise = needs_checked_rows = True

    def sensitivity(self, checked: bool) -> int:
        """Half of epsilon moves the threshold's noise by 1, and half the last count's by 2."""
        return 4

    def largest_term(self) -> int:
        return 4 * self.sensitivity(True)  # the margin is shifted to be positive

    def describe(self, schema: Schema) -> str:
        return f"threshold on {self.tally.describe(schema)}"

    def decode(self, results: NDArray[np.int64]) -> Winners:
        return np.zeros(1, np.intp), [bool(results[0])]
