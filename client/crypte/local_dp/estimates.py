"""What a collector learns of one value."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """An unbiased count, which may therefore be negative or a fraction."""

    count: float
    variance: float

    @property
    def standard_error(self) -> float:
        """The square root of the variance."""
        return math.sqrt(self.variance)
