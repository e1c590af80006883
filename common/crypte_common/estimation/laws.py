"""The law of the noise on one cell: one discrete Laplace draw or the sum of two, or Gaussian."""

import math
import sys
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crypte_common.checkpoints import checkpoint
from crypte_common.planner.physical import NOISE_TAIL


@dataclass(frozen=True)
class Law:
    scale: float
    draws: int
    gaussian: bool = False  # taken as a rounded normal law, which is close from a scale of 1 up
    stretch: float = 1  # of the scale, in simulations only

    def half_width(self, confidence: float) -> int:
        """The least whole w for which the noise lies within ±w with the given probability."""
        widths = range(min(2 * math.ceil(NOISE_TAIL * self.scale), sys.maxsize))
        return bisect_left(widths, confidence, key=lambda width: 1 - 2 * self._above(width))

    def at_most(self, value: int) -> float:
        """The probability that the noise is no larger than `value`."""
        return 1 - self._above(value) if value >= 0 else self._above(-value - 1)

    def simulate(self, random: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float64]:
        """Noise like the servers', for intervals only. It never protects anything."""
        scale = self.scale * self.stretch
        if self.gaussian:
            return random.normal(0, scale * math.sqrt(self.draws), shape).round()
        noise = np.zeros(shape)
        for sign in (1, -1) * self.draws:
            checkpoint()
            noise += sign * np.floor(random.standard_exponential(shape) * scale)
        return noise

    def _above(self, width: int) -> float:
        if self.gaussian:
            return math.erfc((width + 0.5) / (self.scale * math.sqrt(2 * self.draws))) / 2
        q, first = math.exp(-1 / self.scale), width + 1
        one = math.exp(-first / self.scale) / (1 + q)
        if self.draws == 1:
            return one
        return one * (first * -math.expm1(-2 / self.scale) + 1 + q + 2 * q * q) / (1 + q) ** 2
