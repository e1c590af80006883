"""Closed-form noise laws, and a test of fit that fails by chance once in 10^9 runs."""

import numpy as np
from scipy import stats

FALSE_ALARM = 1e-9


def laplace_pmf(scale, draws=1):
    """The support and probabilities of a sum of discrete Laplace draws."""
    reach = int(40 * scale) + 2
    one = pmf = stats.dlaplace.pmf(np.arange(-reach, reach + 1), 1 / scale)
    for _ in range(draws - 1):
        pmf = np.convolve(pmf, one)
    return np.arange(len(pmf)) - len(pmf) // 2, pmf


def fits(samples, scale, draws=1):
    support, pmf = laplace_pmf(scale, draws)
    cdf = np.cumsum(pmf)
    cuts = np.unique(np.searchsorted(cdf, [0.02, 0.07, 0.2, 0.35, 0.5, 0.65, 0.8, 0.93, 0.98]))
    expected = np.diff([0, *cdf[cuts], 1]) * len(samples)
    observed = np.bincount(np.searchsorted(support[cuts], samples), minlength=len(expected))
    return stats.chisquare(observed, expected).pvalue > FALSE_ALARM


def assert_laplace(samples, scale, draws=1):
    """The samples fit the law, and are enough to tell it from a scale that is 30% off."""
    assert fits(samples, scale, draws)
    assert not fits(samples, scale * 1.3, draws)
    assert not fits(samples, scale * 0.7, draws)
