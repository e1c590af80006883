"""The tails of an error that is sampling and noise together.

Sampling is normal, but Laplace noise has heavier tails, which a normal law would understate. So a
sum of the two is taken as a normal part plus one Laplace part, of the same variance and kurtosis.
That part is at least as wide as the widest draw, so far out it errs on the safe side.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import optimize, special

from crypte.models.measurements import Floats
from crypte_common.estimation.laws import Law

_SHARES = np.linspace(0, 1, 21)
_FURTHEST = 40.0  # standard deviations


def variance_of(law: Law) -> float:
    """Of the continuous law, whose tails hold for the discrete one even at a scale below 1."""
    return law.draws * law.scale**2 * (1 if law.gaussian else 2)


def heaviness_of(law: Law) -> float:
    """The excess kurtosis of a cell's noise, as a fraction of one Laplace draw's."""
    return 0 if law.gaussian else 1 / law.draws


def beyond(z: ArrayLike, share: ArrayLike) -> Floats:
    """P(|X| > z), where X has variance 1, of which `share` is Laplace and the rest normal."""
    z, laplace = np.abs(np.asarray(z, float)), np.clip(np.asarray(share, float), 1e-12, 1 - 1e-12)
    sigma = np.sqrt(1 - laplace)
    far, ratio = z / sigma, sigma / np.sqrt(laplace / 2)

    def tilted(x: Floats) -> Floats:
        """exp(ratio^2 / 2 + ratio x) P(N > ratio + x), in a form that does not overflow."""
        y = ratio + x
        near = np.exp(-(x**2) / 2) * special.erfcx(np.abs(y) / math.sqrt(2)) / 2
        whole = np.exp(np.minimum(ratio * (ratio / 2 + x), 0))
        return np.asarray(np.where(y >= 0, near, whole - near))

    return np.asarray(np.clip(2 * special.ndtr(-far) + tilted(-far) - tilted(far), 0, 1))


def critical(confidence: float, share: ArrayLike) -> Floats:
    """The z within which that X lies with probability `confidence`."""
    return np.asarray(np.interp(np.asarray(share, float), _SHARES, _criticals(confidence)))


@lru_cache
def _criticals(confidence: float) -> list[float]:
    def excess(z: float, share: float) -> float:
        return float(beyond(z, share)) + confidence - 1

    return [optimize.brentq(excess, 0, _FURTHEST, (share,)) for share in _SHARES]
