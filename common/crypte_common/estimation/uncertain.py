"""A number for each group, with the range that it has under each simulated truth."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crypte_common.estimation.reconcile import Cells
from crypte_common.terms import Operator

_OPERATORS: dict[Operator, Callable[[Cells, Cells], Cells]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


@dataclass(frozen=True)
class Uncertain:
    """NaN stands for NULL in `point`. A range is wider than a point where a truth leaves the
    number open: within a bin, or the mean of a group that may be empty."""

    point: Cells  # (groups,)
    low: Cells  # (simulations, groups)
    high: Cells
    whole: bool = False  # of a kind that is a whole number
    limits: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def of(cls, versions: Cells, whole: bool = False) -> "Uncertain":
        flat = versions.reshape(len(versions), -1)
        return cls(flat[0], flat[1:], flat[1:], whole)

    @classmethod
    def within(cls, versions: Cells, defined: Cells, low: float, high: float) -> "Uncertain":
        """A number that lies in [low, high], and exists where `defined` is positive."""
        flat = np.where(defined > 0, versions.clip(low, high), np.nan).reshape(len(versions), -1)
        lows, highs = (np.nan_to_num(flat[1:], nan=limit) for limit in (low, high))
        return cls(flat[0], lows, highs, limits=(low, high))

    def rising(self, function: Callable[[Cells], Cells], whole: bool = False) -> "Uncertain":
        """Apply a function that never falls."""
        low, high = function(np.array(self.limits)).tolist()
        point, lows, highs = map(function, (self.point, self.low, self.high))
        return Uncertain(point, lows, highs, whole, (low, high))

    def absolute(self) -> "Uncertain":
        low = np.maximum(np.maximum(self.low, -self.high), 0)
        return Uncertain(np.abs(self.point), low, np.maximum(-self.low, self.high), self.whole)

    def combined(self, op: Operator, other: "Uncertain") -> "Uncertain":
        apply = _OPERATORS[op]
        ends = np.array(
            [apply(a, b) for a in (self.low, self.high) for b in (other.low, other.high)]
        )
        unbounded = np.isnan(ends).any(axis=0)
        if op == "/":  # nothing is known of a quotient whose divisor may be zero
            unbounded |= ~((other.low * other.point > 0) & (other.high * other.point > 0))
        point = apply(self.point, other.point)
        return Uncertain(
            np.where(np.isfinite(point), point, np.nan),
            np.where(unbounded, -np.inf, ends.min(axis=0)),
            np.where(unbounded, np.inf, ends.max(axis=0)),
            self.whole and other.whole and op != "/",
        )

    def interval(self, confidence: float) -> tuple[Cells, Cells]:
        """The truth is as likely as any simulation to be among the outermost few."""
        outside = max(1, math.floor((len(self.low) + 1) * (1 - confidence) / 2))
        low = np.partition(self.low, outside - 1, axis=0)[outside - 1]
        high = np.partition(self.high, -outside, axis=0)[-outside]
        return np.fmin(low, self.point), np.fmax(high, self.point)
