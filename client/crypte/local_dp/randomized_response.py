"""Randomized response (Warner, 1965), over two values or k.

With probability k / (e^epsilon + k - 1) a person reports a uniform value, and otherwise their own.
So a report is their own value with probability p = e^epsilon / (e^epsilon + k - 1), and any given
other one with q = p / e^epsilon. Whatever two values the person might hold, every report has
probability p or q under each, which is epsilon-differential privacy against whoever sees it.
Each further report of the same person costs epsilon again.
"""

import math
from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crypte.local_dp import checks
from crypte.local_dp.estimates import Estimate
from crypte_common.crypto import randomness
from crypte_common.errors import InvalidInput

# Below this, p and q are so close that rounding them to floats would change the privacy loss.
LEAST_EPSILON = 1e-9


class RandomizedResponse:
    """`values` is public, and must not be taken from the people's data."""

    def __init__(self, epsilon: float, values: Iterable[Hashable] = (False, True)) -> None:
        self.epsilon = checks.number("epsilon", epsilon, above=LEAST_EPSILON)
        self.values = tuple(checks.listed("values", values))
        try:
            self._places = {value: place for place, value in enumerate(self.values)}
        except TypeError:
            raise InvalidInput("Each value must be hashable, like a text or a tuple.") from None
        if not 2 <= len(self._places) == len(self.values):
            raise InvalidInput("Give two or more values, each once.")
        # The floor keeps a huge epsilon from rounding to no noise at all.
        odds = max(math.exp(-self.epsilon), 1 / randomness.WORDS)
        self.p = 1 / (1 + (len(self.values) - 1) * odds)
        self.q = self.p * odds

    def report(self, held: Iterable[Hashable]) -> NDArray[np.int64]:
        """One report for each value held: a position in `values`."""
        try:
            own = np.array([self._places[each] for each in checks.listed("held", held)], np.int64)
        except KeyError, TypeError:
            raise InvalidInput("A person holds something that is not among the values.") from None
        choices = len(self.values)
        at_random = randomness.coins(randomness.words(len(own)), choices * self.q)
        return np.where(at_random, randomness.below(choices, len(own)), own)

    def estimate(self, reports: ArrayLike) -> dict[Hashable, Estimate]:
        """How many people hold each value. The counts add up to the number of reports."""
        places = checks.report_rows(reports, dimensions=1)
        if places.min() < 0 or places.max() >= len(self.values):
            raise InvalidInput(f"A report must be from 0 to {len(self.values) - 1}.")
        people = len(places)
        seen = np.bincount(places.astype(np.intp), minlength=len(self.values))
        counts = (seen - people * self.q) / (self.p - self.q)
        return {
            value: Estimate(count, self.variance(people, min(max(count, 0), people)))
            for value, count in zip(self.values, counts.tolist(), strict=True)
        }

    def variance(self, people: int, holders: float = 0) -> float:
        """Of the estimated count of a value that `holders` of the people hold."""
        people = checks.whole_number("people", people, most=2**63)
        if not 0 <= checks.number("holders", holders, above=-1) <= people:
            raise InvalidInput("holders must be from 0 to the number of people.")
        p, q = self.p, self.q
        return (holders * p * (1 - p) + (people - holders) * q * (1 - q)) / (p - q) ** 2
