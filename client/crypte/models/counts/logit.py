"""A logistic regression on categories, from noisy counts.

It solves the likelihood's equations, which are linear in the counts, so negative counts are used
as they are. Without noise it is the usual fit, with Wald's intervals. Noise is judged where a
hypothesis puts the term, as in Fieller's interval, so a count that may be nothing leaves an end
open.
"""

import math
from collections.abc import Callable

import numpy as np
lazy from scipy import optimize, special

from crypte.models.counts.odds_tables import FullTable, Margins
from crypte.models.counts.tails import beyond, heaviness_of, variance_of
from crypte.models.measurements import Floats

_ROUNDS = 3  # of a ridge, and a fit with it
_LEAST_PULL = 1e-7  # keeps the fit finite where there is no noise
_USUAL_EFFECT = 2  # in log odds, as are the next two
_REACH = 8  # how far from an estimate noise is followed
_GAPS = np.array([0, 0.25, 1, 2, 4, _REACH, 50])  # an interval that passes the last is open
_LARGEST_VARIANCE = 1e4
_CLEAR = 2  # a value's rows, over the noise on its cells; with fewer, its interval is open
_CLEAR_OUTCOME = 3  # the same for the rarer outcome, and all intervals
_MOST_DOUBT = 0.1  # the variance of a share that could be anything
_TINY = 1e-12


class Logit:
    """The terms are the intercept, and then each value of each predictor but its first."""

    def __init__(self, counts: FullTable | Margins) -> None:
        self._counts, self._rows, self._hits = counts, counts.rows, counts.hits
        places = np.indices(counts.shape).reshape(len(counts.shape), -1)
        dummies = (np.eye(size)[at, 1:] for size, at in zip(counts.shape, places, strict=True))
        self._design = np.column_stack([np.ones(counts.rows.size), *dummies])
        self.estimates = np.zeros(self._design.shape[1])
        for _ in range(_ROUNDS):
            blur = self._blur()
            self._pull = self._ridge(blur)
            self.estimates = optimize.minimize(
                self._loss,
                self.estimates,
                method="trust-ncg",
                jac=self._slope,
                hess=self._curvature,
                tol=_LEAST_PULL / 100,
            ).x
        # Negative counts can bend the likelihood the wrong way. No test then rejects that way.
        values, vectors = np.linalg.eigh(self._information(self.estimates))
        self._inverse = vectors / (np.abs(values) + _LEAST_PULL) @ vectors.T
        noise = variance_of(counts.law)
        self._is_hidden = self._rows @ self._design < _CLEAR * np.sqrt(noise * self._design.sum(0))
        every = np.ones(self._rows.size)
        rarer = min(self._hits.sum(), self._rows.sum() - self._hits.sum())
        self._is_hidden |= rarer < _CLEAR_OUTCOME * math.sqrt(counts.noise(every, 0 * every).sum())
        # The noise on a cell's rows counts by its share of hits, which is itself in doubt.
        doubt = (self._design @ self._inverse) ** 2 @ blur**2 / 16
        self._doubt = noise * np.minimum(doubt, _MOST_DOUBT)

    def is_determined(self, term: int) -> bool:
        """Not if its rows are none or all of one outcome, or if other terms can stand in for it."""
        return bool(self._inverse[term, term] < _LARGEST_VARIANCE)

    def p_value(self, term: int, value: float = 0) -> float:
        """Of the hypothesis that the term has this value."""
        if self._is_hidden[term] or not self.is_determined(term):
            return 1.0
        return self._test_of(term)(value - self.estimates[term])

    def interval(self, term: int, confidence: float) -> tuple[float, float]:
        """Out to the furthest values that are not rejected. An open end is infinite."""
        if self._is_hidden[term] or not self.is_determined(term):
            return -math.inf, math.inf
        test = self._test_of(term)

        def end(gaps: Floats) -> float:
            last = next(n for n in reversed(range(len(gaps))) if test(gaps[n]) > 1 - confidence)
            if last == len(gaps) - 1:
                return math.copysign(math.inf, gaps[-1])
            gap = optimize.brentq(lambda x: test(x) + confidence - 1, gaps[last], gaps[last + 1])
            return float(self.estimates[term] + gap)

        return end(-_GAPS), end(_GAPS)

    def _test_of(self, term: int) -> Callable[[float], float]:
        """The p-value of each gap from the estimate, as the other terms move to make up for it."""
        variance, odds = self._inverse[term, term], self._design @ self.estimates
        path = self._design @ self._inverse[term] / variance

        def test(gap: float) -> float:
            p = special.expit(odds + max(-_REACH, min(gap, _REACH)) * path)
            score = max(path @ (self._rows * p - self._hits) * np.sign(gap), _TINY)
            draws = self._counts.noise(path, -path * p) * (gap / score) ** 2
            total = variance + draws.sum() + self._doubt @ path**2 * (gap / score) ** 2
            share = math.sqrt(heaviness_of(self._counts.law) * np.sum((draws / total) ** 2))
            return float(beyond(gap / math.sqrt(total), share))

        return test

    def _blur(self) -> Floats:
        """The standard deviation of the noise in each term's equation."""
        p = special.expit(self._design @ self.estimates)
        return np.asarray(np.sqrt([self._counts.noise(x, -x * p).sum() for x in self._design.T]))

    def _ridge(self, blur: Floats) -> Floats:
        """Each term is pulled towards 0 as far as its noise warrants, which keeps it finite."""
        odds = self._design @ self.estimates
        information = np.maximum(self._rows * _spread(odds) @ self._design, blur / 2)
        return np.asarray(_LEAST_PULL + (blur / _USUAL_EFFECT) ** 2 / (information + _TINY))

    def _loss(self, at: Floats) -> float:
        odds, misses = self._design @ at, self._rows - self._hits
        loss = misses * np.logaddexp(0, odds) + self._hits * np.logaddexp(0, -odds)
        return float(loss.sum() + self._pull @ at**2 / 2)

    def _slope(self, at: Floats) -> Floats:
        odds, misses = self._design @ at, self._rows - self._hits
        slope = misses * special.expit(odds) - self._hits * special.expit(-odds)
        return np.asarray(slope @ self._design + self._pull * at)

    def _curvature(self, at: Floats) -> Floats:
        return self._information(at) + np.diag(self._pull)

    def _information(self, at: Floats) -> Floats:
        of_cells = self._rows * _spread(self._design @ at)
        return np.asarray(self._design.T * of_cells @ self._design)


def _spread(log_odds: Floats) -> Floats:
    return special.expit(log_odds) * special.expit(-log_odds)
