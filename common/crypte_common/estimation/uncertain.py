"""A number for each group, with the range that it has under each simulated truth."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from crypte_common.checkpoints import checkpoint
from crypte_common.estimation.reconcile import Cells
from crypte_common.query.predicates import Mask
from crypte_common.query.terms import Operator

_OPERATORS: dict[Operator, Callable[[Cells, Cells], Cells]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


def outside_each_end(simulations: int, confidence: float) -> int:
    """The place of an interval's end among the simulations, counted from outside."""
    return max(1, math.floor((simulations + 1) * (1 - confidence) / 2))


@dataclass(frozen=True)
class Uncertain:
    """NaN stands for NULL in `point`. A range is wider than a point where a truth leaves the
    number open: within a bin, or the mean of a group that may be empty."""

    point: Cells  # (groups,)
    low: Cells  # (simulations, groups)
    high: Cells
    whole: bool = False  # of a kind that is a whole number
    limits: tuple[float, float] = (-math.inf, math.inf)
    of_vague: Mask = field(default_factory=lambda: np.array(False))  # made from a vague number

    @classmethod
    def of(cls, versions: Cells, whole: bool = False) -> Uncertain:
        flat = versions.reshape(len(versions), -1)
        return cls(flat[0], truths := flat[1:], truths, whole)

    @classmethod
    def within(cls, versions: Cells, defined: Cells, low: float, high: float) -> Uncertain:
        """A number that lies in [low, high], and exists where `defined` is positive."""
        checkpoint()
        flat = np.where(defined > 0, versions.clip(low, high), np.nan).reshape(len(versions), -1)
        lows, highs = (np.nan_to_num(flat[1:], nan=limit) for limit in (low, high))
        return cls(flat[0], lows, highs, limits=(low, high))

    def rising(self, function: Callable[[Cells], Cells], whole: bool = False) -> Uncertain:
        """Apply a function that never falls."""
        checkpoint()
        low, high = function(np.array(self.limits)).tolist()
        point, lows, highs = map(function, (self.point, self.low, self.high))
        return Uncertain(point, lows, highs, whole, (low, high), self.of_vague)

    def clamped_to(self, low: float, high: float) -> Uncertain:
        """A value at a bound stands for any beyond it, so an end that reaches one is open."""
        checkpoint()
        return replace(
            self,
            low=np.where((self.low <= low) | (self.point <= low), -np.inf, self.low),
            high=np.where((self.high >= high) | (self.point >= high), np.inf, self.high),
        )

    def is_vague(self, confidence: float | None) -> Mask:
        """Whether its interval is half of what is possible, or it rests on such a number."""
        possible = self.limits[1] - self.limits[0]
        if confidence is None or not 0 < possible < math.inf:
            return self.of_vague
        return self.of_vague | (2 * self._width(confidence) >= possible)

    def may_be_zero(self, confidence: float | None) -> NDArray[np.bool_]:
        if confidence is None:
            return np.zeros(len(self.point), np.bool_)
        # Whether `interval` holds zero, by counting, which is far quicker than ranking.
        outside = outside_each_end(len(self.low), confidence)
        unknown = np.isnan(self.high).sum(axis=0)
        checkpoint()
        below = (self.low <= 0).sum(axis=0) >= outside
        above = (unknown < outside) & (unknown + (self.high >= 0).sum(axis=0) >= outside)
        holds: NDArray[np.bool_] = (below | (self.point <= 0)) & (above | (self.point >= 0))
        return holds

    def absolute(self, confidence: float | None) -> Uncertain:
        """Noise folded at zero only ever adds, so a zero must be kept in reach by hand."""
        low = np.maximum(np.maximum(self.low, -self.high), 0) * ~self.may_be_zero(confidence)
        high, vague = np.maximum(-self.low, self.high), self.is_vague(confidence)
        return Uncertain(np.abs(self.point), low, high, self.whole, of_vague=vague)

    def combined(self, op: Operator, other: Uncertain, confidence: float | None) -> Uncertain:
        apply = _OPERATORS[op]
        low, *others = [apply(a, b) for a in self._ends for b in other._ends]
        low, high = reduce(np.minimum, others, low), reduce(np.maximum, others, low)
        checkpoint()
        unbounded = np.isnan(low)
        if op == "/":  # nothing is known of a quotient whose divisor may be zero
            unbounded |= ~((other.low * other.point > 0) & (other.high * other.point > 0))
        if (
            op == "*"
            and (folded := self.may_be_zero(confidence) & other.may_be_zero(confidence)).any()
        ):
            low, high = (
                np.where(folded, low.clip(max=0), low),
                np.where(folded, high.clip(min=0), high),
            )
        if unbounded.any():
            low, high = np.where(unbounded, -np.inf, low), np.where(unbounded, np.inf, high)
        point = apply(self.point, other.point)
        whole = self.whole and other.whole and op != "/"
        mine, theirs = self.is_vague(confidence), other.is_vague(confidence)
        vague = mine | theirs
        if confidence and op in "+-" and vague.any():  # a sum is as vague as its less certain part
            wider = self._width(confidence) - other._width(confidence)
            vague = mine & ~(wider < 0) | theirs & ~(wider > 0)
        point = np.where(np.isfinite(point), point, np.nan)
        return Uncertain(point, low, high, whole, of_vague=vague)

    @property
    def _ends(self) -> list[Cells]:
        return [self.low] if self.low is self.high else [self.low, self.high]

    def _width(self, confidence: float) -> Cells:
        low, high = self.interval(confidence)
        return high - low

    def interval(self, confidence: float) -> tuple[Cells, Cells]:
        """The truth is as likely as any simulation to be among the outermost few."""
        outside = outside_each_end(len(self.low), confidence)
        checkpoint()
        low = np.partition(self.low, outside - 1, axis=0)[outside - 1]
        checkpoint()
        high = np.partition(self.high, -outside, axis=0)[-outside]
        return np.fmin(low, self.point), np.fmax(high, self.point)
