"""A quantile whose error follows the data: zoom in on it, and then count around what was found.

Each look is a histogram of the window that the last one chose, with finer bins. The exponential
mechanism chooses the next window from it, and the last look chooses one value. Those choices take
half of epsilon. The other half buys a noisy histogram whose bins widen fourfold with their distance
from that value, and which gives the interval. Nothing is opened before the one release.
"""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np

from crypte_common.planner.axes import DigitAxis
from crypte_common.planner.measures import OfOneTally, Tally
from crypte_common.planner.summands import Summand
from crypte_common.query.predicates import Indices
from crypte_common.schema import Schema

Rounding = Literal["down", "up", "discrete"]
"""Which row stands for the quantile: the one before it, the one after, or QUANTILE_DISC's."""

FINEST_FRACTION = 10**9
_TAIL = Fraction(1, 5)
_SAFE_SCALES = 4
_COUNTS_SENSITIVITY = 4  # of a histogram, at half of epsilon


def digits_of_looks(digits: int, groups: int) -> tuple[int, ...]:
    """How many binary digits each look after the first adds.

    More bins make fewer looks, and so less noise. But each bin of each group costs bytes.
    """
    most = 5 if groups <= 16 else 4 if groups <= 128 else 3
    later = digits - most - 1
    looks = -(-later // most)
    return tuple((later + number) // looks for number in range(looks))


def rank_sensitivity(fraction: Fraction, is_grouped: bool) -> int:
    """Twice what a score in ranks, times the fraction's denominator, can move.

    A row that stays in its group moves it by the denominator. One that changes groups moves a
    score in each, by the numerator or by the rest.
    """
    part, whole = fraction.as_integer_ratio()
    return 2 * (2 * max(part, whole - part) if is_grouped else whole)


@dataclass(frozen=True)
class Look:
    bins: int
    digit: int  # a bin holds 2^digit values

    @property
    def window(self) -> int:
        """In bins. Windows overlap, so that the quantile is well inside one of them."""
        return 2 if self.digit else 1

    @cached_property
    def rings(self) -> tuple[Indices, Indices]:
        """For each choice, a column of the edges that the final histogram takes from this look:
        those below the window, and those above. Both rise, and the window's own are among them."""
        reaches = np.array([4**n - 1 for n in range(8) if 2 * 4**n < self.bins or not n])[:, None]
        starts = np.arange(self.bins - self.window + 1)
        below, above = starts - reaches[::-1], starts + self.window + reaches
        return below.clip(min=0), above.clip(max=self.bins)


@dataclass(frozen=True)
class Zoom(OfOneTally):
    """For each group it releases each look's choice, and then the counts.

    Of a range, `tally` has a cell for each value, and serves every look. Of a wide number it is
    the first look, and the others read the rows.
    """

    number: Summand
    fraction: Fraction
    rounding: Rounding
    later_digits: tuple[int, ...]

    delta = Decimal()
    needs_joint_noise = False  # it draws joint noise, whatever the query's other noise is
    needs_checked_rows = True

    @cached_property
    def looks(self) -> tuple[Look, ...]:
        later = self.later_digits
        first = (self.number.high - self.number.low >> sum(later)) + 1
        bins = (first, *(2 ** (digits + 1) for digits in later))
        return tuple(Look(each, sum(later[number:])) for number, each in enumerate(bins))

    @property
    def groups(self) -> int:
        return math.prod(self.tally.outer_shape)

    @property
    def counts(self) -> int:
        """The bins of the final histogram."""
        return 1 + 2 * sum(len(look.rings[0]) for look in self.looks)

    @property
    def whole(self) -> int:
        """Ranks are counted in so many parts. With fewer than two, none would be the middle."""
        return max(2, self.fraction.denominator)

    @property
    def part(self) -> int:
        return int(self.fraction * self.whole)

    @property
    def rank_offset(self) -> int:
        """Of n rows, the wanted one has the rank (part * n + this) // whole, from 0."""
        part, whole = self.part, self.whole
        return {"down": -part, "up": whole - 1 - part, "discrete": -min(part, 1)}[self.rounding]

    @property
    def result_shape(self) -> tuple[int, ...]:
        return (*self.tally.outer_shape, len(self.looks) + self.counts)

    @property
    def draws(self) -> int:
        """Of noise."""
        return self.groups * (sum(look.bins for look in self.looks) + self.counts)

    @property
    def work(self) -> int:
        return max(self.cells, self.draws)

    @property
    def reads_rows(self) -> bool:
        return isinstance(self.tally.axes[-1], DigitAxis)

    @cached_property
    def grouping(self) -> Tally:
        """The count of its rows in each group."""
        return replace(self.tally, axes=self.tally.axes[:-1])

    def sensitivity(self, checked: bool) -> int:
        """Of a choice, which has an equal part of half of epsilon."""
        return 2 * len(self.looks) * self.score_sensitivity * self.heaviest

    @property
    def heaviest(self) -> int:
        """With weights, a row counts as so many at most, and the argument is that for a group."""
        return self.tally.largest_term()

    @property
    def score_sensitivity(self) -> int:
        """Where an aim is held back from the last row, a row moves it as it would move that row."""
        if self.is_in_a_tail:
            return self.whole * rank_sensitivity(Fraction(1), self.grouping.is_grouped)
        return rank_sensitivity(self.fraction, self.grouping.is_grouped)

    @property
    def is_in_a_tail(self) -> bool:
        return min(self.fraction, 1 - self.fraction) <= _TAIL

    def safe_distance(self, choices_scale: Fraction) -> int:
        """In ranks. Nearer to the first or last row, a choice could not tell the data from the
        empty windows beyond it. So the looks aim no nearer, and the counts reach the rest."""
        return math.floor(_SAFE_SCALES * choices_scale / self.whole) * self.is_in_a_tail

    def squared_l2_sensitivity(self, checked: bool) -> int:
        """Its noise stays as it is, at the epsilon whose square over 2 is rho (Bun and Steinke,
        TCC 2016). The scale then works out as a Gaussian's sigma does."""
        return self.sensitivity(checked) ** 2

    def counts_scale(self, choices_scale: Fraction) -> Fraction:
        return choices_scale * _COUNTS_SENSITIVITY * self.heaviest / self.sensitivity(True)

    def largest_term(self) -> int:
        return 16 * self.whole * self.heaviest  # scores are subtracted, and shifted

    def describe(self, schema: Schema) -> str:
        looks, start = len(self.looks), self.tally.describe(schema)
        return f"quantile {float(self.fraction):g} in {looks} looks at the {start}"
