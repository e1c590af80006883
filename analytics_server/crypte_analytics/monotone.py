"""A cumulative distribution from one noisy histogram."""

import numpy as np
from numpy.typing import NDArray


def running_total(counts: NDArray[np.int64], rows: int, counts_all: bool) -> NDArray[np.int64]:
    """The nearest non-decreasing totals within [0, rows].

    If the histogram counts every row, its true sum is the public `rows`. Spreading the difference
    evenly is then the least-squares estimate, with a third of the squared error.
    """
    estimates = counts.astype(np.float64)
    if counts_all:
        estimates += (rows - estimates.sum()) / len(estimates)
    return isotonic(np.cumsum(estimates)).clip(0, rows).round().astype(np.int64)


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
