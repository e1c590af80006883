"""Intervals and p-values that cover sampling and noise together.

Each draw of the noise gives tables that could be the true ones, and so an ordinary estimate with
its t distribution. The mixture of those is inverted. A draw that no data could have given counts
against both ends, so an interval opens where noise may have hidden everything. For a ratio that
is Fieller's interval, and without noise it is the textbook's.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy import optimize, special

from crypte.models.measurements import Floats


@dataclass(frozen=True)
class Mixture:
    estimate: float | None
    # For each draw that is possible:
    centres: Floats
    errors: Floats
    freedoms: Floats
    draws: int  # possible or not

    @classmethod
    def unknown(cls) -> Mixture:
        return cls(None, np.zeros(0), np.zeros(0), np.zeros(0), 1)

    def p_value(self, value: float = 0) -> float:
        """Two-sided, of the hypothesis that the truth is `value`."""
        p = min(1.0, 2 * self._beyond(value, 1), 2 * self._beyond(value, -1))
        if p < (resolution := min(1, 2 / self.draws)) and (noise := float(self.centres.std())):
            # The draws cannot show so far a tail. That of Laplace noise stands in for it.
            distance = abs(float(self.centres.mean()) - value) / noise
            return max(p, min(resolution, math.exp(-math.sqrt(2) * distance)))
        return p

    def interval(self, confidence: float) -> tuple[float, float]:
        tail = (1 - confidence) / 2
        if not self.is_bounded(confidence):
            return -math.inf, math.inf
        return self._end(tail, -1), self._end(tail, 1)

    def is_bounded(self, confidence: float = 0.95) -> bool:
        return self._impossible < (1 - confidence) / 2 * 0.999

    @property
    def standard_error(self) -> float:
        if not self.is_bounded():
            return math.inf
        # A draw that is nearly impossible can lie anywhere, so the farthest are pulled in.
        centres = self.centres.clip(*np.quantile(self.centres, [0.002, 0.998]))
        errors = self.errors.clip(max=np.quantile(self.errors, 0.99))
        return math.sqrt(centres.var() + np.mean(errors**2))

    def row(self, term: str, confidence: float, swamped: bool) -> dict[str, Any]:
        low, high = self.interval(confidence)
        return {
            "term": term,
            "estimate": self.estimate,
            "standard_error": self.standard_error,
            "p_value": self.p_value(),
            "estimate_low": low,
            "estimate_high": high,
            "swamped": swamped,
        }

    def is_swamped(self, span: float) -> bool:
        """Whether its 95% interval is unbounded, or noise alone spreads it over all of `span`."""
        if not self.is_bounded():
            return True
        low, high = np.quantile(self.centres, [0.025, 0.975])
        return bool(high - low >= span)

    @property
    def _impossible(self) -> float:
        return 1 - self.centres.size / self.draws

    def _beyond(self, value: float, side: int) -> float:
        """How much lies above `value`, or with a `side` of -1 below it."""
        gaps = side * (self.centres - value)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(
                self.errors > 0, gaps / self.errors, np.where(gaps < 0, -np.inf, np.inf)
            )
        chances = special.stdtr(self.freedoms, ratios)
        return self._impossible + float(chances.sum()) / self.draws

    def _end(self, tail: float, side: int) -> float:
        start = float(np.median(self.centres))
        step = float(np.median(abs(self.centres - start) + self.errors)) or abs(start) * 1e-15
        if not step:
            return start

        def excess(steps: float) -> float:
            return self._beyond(start + side * steps * step, side) - tail

        near, far = -1.0, 4.0
        while excess(near) < 0:
            near *= 4
        while excess(far) > 0:
            near, far = far, far * 4
        return start + side * step * optimize.brentq(excess, near, far, xtol=1e-9)
