"""The law of the noise on one cell: one discrete Laplace draw, or the sum of two."""

import math
import sys
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crypte_common.planner import NOISE_TAIL


@dataclass(frozen=True)
class Law:
    scale: float
    draws: int

    def half_width(self, confidence: float) -> int:
        """The least whole w for which the noise lies within ±w with the given probability."""
        widths = range(min(2 * math.ceil(NOISE_TAIL * self.scale), sys.maxsize))
        return bisect_left(widths, confidence, key=lambda width: 1 - 2 * self._above(width))

    def simulate(self, random: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float64]:
        """Noise like the servers', for intervals only. It never protects anything."""
        noise = np.zeros(shape)
        for sign in (1, -1) * self.draws:
            noise += sign * np.floor(random.standard_exponential(shape) * self.scale)
        return noise

    def _above(self, width: int) -> float:
        q, first = math.exp(-1 / self.scale), width + 1
        one = math.exp(-first / self.scale) / (1 + q)
        if self.draws == 1:
            return one
        return one * (first * -math.expm1(-2 / self.scale) + 1 + q + 2 * q * q) / (1 + q) ** 2
