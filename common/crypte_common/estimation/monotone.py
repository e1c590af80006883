"""The nearest sequence that never falls."""

import numpy as np
from numpy.typing import NDArray


def isotonic(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The least-squares non-decreasing fit, by pooling adjacent violators."""
    means: list[float] = []
    sizes: list[int] = []
    for mean in values.tolist():
        size = 1
        while means and means[-1] > mean:
            pooled = size + sizes[-1]
            mean, size = (mean * size + means.pop() * sizes.pop()) / pooled, pooled
        means.append(mean)
        sizes.append(size)
    return np.repeat(means, sizes)
