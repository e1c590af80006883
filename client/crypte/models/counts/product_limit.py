"""A Kaplan-Meier curve from noisy counts of events and of censored rows, in bins of time.

Counts are used as they are, negative ones too, so that noise adds no bias. Only the finished curve
is made to fall. Each end of an interval joins the exponential Greenwood interval with that of the
noise, by adding the squares of their distances from the curve.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
lazy from scipy import optimize, special

from crypte.models.counts.tails import critical, heaviness_of, variance_of
from crypte.models.measurements import Floats
from crypte_common.estimation.laws import Law

_CLEAR = 3  # standard deviations of noise, by which the rows at risk must show through it
_TINY = 1e-12


@dataclass(frozen=True)
class Curve:
    """Each at the end of a bin, but `at_risk`, which is at its start."""

    survival: Floats
    low: Floats
    high: Floats
    blur: Floats  # how far noise alone may have moved it
    at_risk: Floats
    swamped: NDArray[np.bool_]  # noise hides the rows at risk, so the curve is only carried on


def bins_for(rows: float, law: Law) -> float:
    """About the number of bins that gives the narrowest intervals. Noise widens them with the root
    of that number, and the unknown order within a bin with its inverse."""
    return max(4, (rows / (2 * np.sqrt(variance_of(law)) + _TINY)) ** (2 / 3) / 1.5)


def product_limit(
    events: Floats, censored: Floats, is_coarse: NDArray[np.bool_], law: Law, confidence: float
) -> Curve:
    """In a bin of several times, the order of its rows is unknown. The curve takes half of the
    censored to leave before the events, and the interval covers both none and all."""
    noise = variance_of(law)
    at_risk = np.cumsum((events + censored)[::-1])[::-1]
    hidden = _CLEAR * np.sqrt(2 * noise * np.arange(len(events), 0, -1))
    left_early = np.array([[0.5], [1], [0]]) * is_coarse  # for the curve, its low and its high end
    exposed = at_risk - left_early * censored
    clear = np.logical_and.accumulate(exposed > hidden, 1)
    exposed = np.where(clear, exposed, 1)
    lived = np.where(clear, np.maximum(exposed - events, _TINY * exposed), 1)
    raw = np.cumprod(lived / exposed, 1)
    fitted = [optimize.isotonic_regression(each, increasing=False).x for each in raw]
    curves = np.clip(fitted, 0, 1).round(11)
    below, above = _greenwood(curves, exposed, confidence)
    squares, fourths = (_effects(lived, exposed, left_early, clear, power) for power in (2, 4))
    share = np.sqrt(heaviness_of(law) * fourths) / np.maximum(squares, _TINY**2)
    blur = critical(confidence, share) * raw * np.sqrt(noise * squares)
    survival = curves[0]
    low = np.clip((curves - np.hypot(below, blur))[1], 0, survival)
    high = np.clip((curves + np.hypot(above, blur))[2], survival, 1)
    swamped, bottomless, _ = ~clear & (hidden[0] > 0.5)
    low[swamped | bottomless] = 0
    if not clear[0, 0]:
        low[:], high[:], swamped[:] = 0, 1, True
    return Curve(survival, low, high, blur[0], np.maximum(at_risk, 0), swamped)


def _greenwood(curves: Floats, exposed: Floats, confidence: float) -> tuple[Floats, Floats]:
    """How far sampling alone puts the interval below and above each curve."""
    is_inside = (curves > 0) & (curves < 1)
    logs = np.log(np.where(curves > 0, curves, _TINY))
    variance = np.cumsum(np.expm1(-np.diff(logs, prepend=0)) / exposed, 1)
    spread = special.ndtri((1 + confidence) / 2) * np.sqrt(np.maximum(variance, 0))
    factor = np.exp(np.minimum(spread * is_inside / np.where(is_inside, -logs, 1), 50))
    return curves - curves**factor, curves ** (1 / factor) - curves


def _effects(
    lived: Floats, exposed: Floats, left_early: Floats, clear: NDArray[np.bool_], power: int
) -> Floats:
    """For each time, the sum over all cells of a power of their effect on the log of the curve."""
    step = 1 / lived - 1 / exposed
    so_far = np.cumsum(step, 1)
    of_event = so_far - step - clear / exposed
    of_censored = so_far - left_early * step
    later = 2 * np.arange(lived.shape[1])[::-1] * so_far**power
    return np.asarray(np.cumsum(of_event**power + of_censored**power, 1) + later)
