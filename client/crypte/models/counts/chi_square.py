"""Pearson's test of independence, on a table with noise.

The statistic is the squared distance from the nearest independent table, with each cell weighted
by its variance from sampling and noise together (after Kifer and Rogers, AISTATS 2017). Without
noise it is Pearson's.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
lazy from scipy import special

from crypte.models.counts.tails import beyond, heaviness_of, variance_of
from crypte.models.measurements import Floats
from crypte_common.estimation.laws import Law

_NODES = 32


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    degrees_of_freedom: int
    p_value: float
    rows: NDArray[np.bool_]  # those with a total above 0; the others are left out
    columns: NDArray[np.bool_]
    residuals: Floats  # of the cells that are kept, in standard deviations
    noise_share: float  # of the variance, in the mean over the degrees of freedom
    least_variance: float  # of a cell, from sampling and noise


def chi_square(counts: Floats, law: Law) -> ChiSquare:
    noise = variance_of(law)
    rows, columns = _occupied(counts)
    kept = counts[np.ix_(rows, columns)]
    if min(kept.shape) < 2:
        return ChiSquare(0, 0, 1, rows, columns, np.zeros(kept.shape), float(noise > 0), 0)
    expected = np.outer(kept.sum(1), kept.sum(0)) / kept.sum()
    deviation = np.sqrt(expected + noise)
    residuals, freedom = _projected(kept - expected, expected, deviation)
    statistic, degrees = float(np.sum(residuals**2)), (len(kept) - 1) * (kept.shape[1] - 1)
    shares = freedom * noise / deviation**2
    p_value = _tail(statistic, degrees, shares.ravel() * heaviness_of(law) ** 0.5)
    share, least = float(shares.sum() / degrees), float(expected.min() + noise)
    return ChiSquare(statistic, degrees, p_value, rows, columns, residuals, share, least)


def _occupied(counts: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The rows and columns with totals above 0. A higher bar would keep, of the empty ones, just
    those with wild noise, and so reject too often."""
    rows, columns = (np.ones(size, bool) for size in counts.shape)
    while True:
        before = rows.sum() + columns.sum()
        rows &= counts[:, columns].sum(1) > 0
        columns &= counts[rows].sum(0) > 0
        if rows.sum() + columns.sum() == before:
            return rows, columns


def _projected(gaps: Floats, expected: Floats, deviation: Floats) -> tuple[Floats, Floats]:
    """What no change of the margins explains of the gaps, and 1 minus each cell's leverage.

    It is a weighted two-way fit, with the longer side solved first, so that it stays small.
    """
    if gaps.shape[0] < gaps.shape[1]:
        residuals, freedom = _projected(gaps.T, expected.T, deviation.T)
        return residuals.T, freedom.T
    root = expected / deviation
    unit = root / np.linalg.norm(root, axis=1, keepdims=True)
    normal = np.diag(np.sum(root**2, 0)) - (root**2).T @ unit**2
    inverse = np.zeros_like(normal)
    inverse[1:, 1:] = np.linalg.inv(normal[1:, 1:])  # the first column's effect is the rows'

    def within_rows(cells: Floats) -> Floats:
        return np.asarray(cells - unit * np.sum(unit * cells, 1, keepdims=True))

    rest = within_rows(gaps / deviation)
    rest -= within_rows(root * (inverse @ np.sum(root * rest, 0)))
    mixed = unit**2 @ inverse
    spread = np.diag(inverse) - 2 * mixed + np.sum(mixed * unit**2, 1, keepdims=True)
    return rest, np.clip(1 - unit**2 - root**2 * spread, 0, 1)


def _tail(statistic: float, degrees: int, shares: Floats) -> float:
    """Of a chi-square law, in which each cell adds a Laplace part of the given variance.

    In the bulk, many small parts widen the law. Far out, one large draw is what gets there.
    """
    stretch = 1 + 1.5 * np.sum(shares**2) / degrees
    bulk = special.chdtrc(degrees / stretch, statistic / stretch)
    others = special.chdtri(degrees - 1, (np.arange(_NODES) + 0.5) / _NODES) if degrees > 1 else 0
    needed = np.sqrt(np.maximum(statistic - np.reshape(others, (-1, 1)), 0))
    gain = np.mean(beyond(needed, shares) - beyond(needed, 0), 0).sum()
    return float(max(bulk, special.chdtrc(degrees, statistic) + gain))
