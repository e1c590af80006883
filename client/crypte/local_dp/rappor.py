"""RAPPOR (Erlingsson, Pihur and Korolova, CCS 2014): strings, reported again and again.

A client hashes its string into its cohort's Bloom filter. The permanent response flips each bit
with probability f / 2, once and for all. A report then sends each 1 of that as 1 with probability
q, and each 0 as 1 with probability p, afresh.

The filters of two strings differ in at most h bits each way, for h hashes. A permanent bit favours
the truth by at most (1 - f/2) / (f/2), and reports are computed from those bits alone, so any
number of reports of one string reveal at most `lifetime_epsilon`. One report passes both steps,
and reveals at most `report_epsilon`. The cohort does not depend on the string.

The permanent flips are a pseudorandom function of the client's secret and the string, so keeping
the secret memoises them for every string. Each different string costs `lifetime_epsilon` again,
and a long series of reports shows when the string changed.
"""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from secrets import token_bytes
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crypte.local_dp import checks
from crypte.local_dp.estimates import Estimate
from crypte_common.crypto import randomness
from crypte_common.errors import InvalidInput

SECRET_BYTES = 32
MOST_BITS = MOST_COHORTS = 4096
MOST_DESIGN_CELLS = 2**26  # cohorts x bits x candidates; 512 MB of floats


@dataclass(frozen=True)
class Decoded(Estimate):
    """`count` is of reports. `found` says that it is significantly above zero."""

    found: bool


class Rappor:
    """A report is a row of whole numbers: the cohort, then each bit."""

    def __init__(
        self,
        *,
        bits: int = 16,
        hashes: int = 2,
        cohorts: int = 64,
        p: float = 0.5,
        q: float = 0.75,
        f: float = 0.5,
    ) -> None:
        self.bits = checks.whole_number("bits", bits, MOST_BITS)
        self.hashes = checks.whole_number("hashes", hashes, self.bits)
        self.cohorts = checks.whole_number("cohorts", cohorts, MOST_COHORTS)
        self.f = checks.number("f", f, above=2**-40, below=1)
        self.p, self.q = checks.number("p", p, -math.inf), checks.number("q", q, -math.inf)
        if not 0 <= self.p < self.q <= 1:
            raise InvalidInput("p and q must be probabilities, with p below q.")
        # The chance that a reported bit is 1 where the filter has 0, and where it has 1.
        blur = self.f / 2 * (self.q - self.p)
        self._if_clear, self._if_set = self.p + blur, self.q - blur

    @property
    def report_epsilon(self) -> float:
        """The privacy loss of one report."""
        return self.hashes * (_log_odds(self._if_set) - _log_odds(self._if_clear))

    @property
    def lifetime_epsilon(self) -> float:
        """The privacy loss of any number of reports from one permanent response."""
        return -2 * self.hashes * _log_odds(self.f / 2)

    @staticmethod
    def new_secret() -> bytes:
        """A client makes one for each question that it answers, keeps it, and never sends it."""
        return token_bytes(SECRET_BYTES)

    def report(self, secrets: Iterable[bytes], held: Iterable[str]) -> NDArray[np.uint16]:
        """A report for each pair of a client's secret and its string."""
        keys, strings = checks.listed("secrets", secrets), _encoded("held", held)
        if not all(isinstance(key, bytes) and len(key) == SECRET_BYTES for key in keys):
            raise InvalidInput("Each secret must come from new_secret().")
        if len(keys) != len(strings):
            raise InvalidInput("Give as many secrets as strings.")
        cohorts = _hashed((b"cohort" + key for key in keys), 1)[:, 0] % self.cohorts
        # The same flips on a filter of another shape would show where the two filters differ.
        label = f"flips {self.bits} {self.hashes} {self.cohorts} {self.f!r} ".encode()
        memo = _hashed((label + k + s for k, s in zip(keys, strings, strict=True)), self.bits)
        permanent = self._filters(cohorts.tolist(), strings) ^ randomness.coins(memo, self.f / 2)
        fresh = randomness.words(permanent.size).reshape(permanent.shape)
        sent = np.where(permanent, randomness.coins(fresh, self.q), randomness.coins(fresh, self.p))
        return np.column_stack([cohorts.astype(np.uint16), sent])

    def decode(
        self, reports: ArrayLike, candidates: Iterable[str], *, significance: float = 0.05
    ) -> dict[str, Decoded]:
        """How many reports hold each candidate, by least squares on the cohorts' bit counts.

        `significance` is about the chance that any absent candidate is found (Bonferroni).
        """
        strings = _encoded("candidates", candidates)
        if not 1 <= len(set(strings)) == len(strings):
            raise InvalidInput("Give one or more candidates, each once.")
        level = checks.number("significance", significance, above=1e-300, below=1) / len(strings)
        cohorts, sizes, ones = self._tally(reports)
        if ones.size * len(strings) > MOST_DESIGN_CELLS:
            raise InvalidInput(f"Cohorts x bits x candidates is above {MOST_DESIGN_CELLS:,}.")

        columns = [self._filters(cohorts, [each] * len(cohorts)).ravel() for each in strings]
        # Strings that are not candidates set bits too. A constant takes up their average.
        design = np.column_stack([*columns, np.ones(ones.size)]).astype(np.float64)
        gap = self._if_set - self._if_clear
        set_shares = (ones / sizes[:, None] - self._if_clear).ravel() / gap
        weights = np.sqrt(sizes).repeat(self.bits)
        least = max(each * (1 - each) for each in (self._if_clear, self._if_set)) / gap**2
        shares, variances = _regression(design * weights[:, None], set_shares * weights, least)

        total, critical = int(sizes.sum()), -NormalDist().inv_cdf(level)
        return {
            string.decode(): Decoded(total * share, total**2 * var, share > critical * var**0.5)
            for string, share, var in zip(
                strings, shares[:-1].tolist(), variances[:-1].tolist(), strict=True
            )
        }

    def _filters(self, cohorts: list[int], strings: list[bytes]) -> NDArray[np.bool_]:
        @cache
        def places(cohort: int, string: bytes) -> list[int]:
            [hashes] = _hashed([b"filter" + cohort.to_bytes(2) + string], self.hashes).tolist()
            return [each % self.bits for each in hashes]

        chosen = np.array(list(map(places, cohorts, strings, strict=True)), np.intp).reshape(
            -1, self.hashes
        )
        filters = np.zeros((len(strings), self.bits), bool)
        np.put_along_axis(filters, chosen, True, axis=1)
        return filters

    def _tally(self, reports: ArrayLike) -> tuple[list[int], NDArray[np.intp], NDArray[np.float64]]:
        """The cohorts that reported, the reports of each, and how often each bit was 1 in them."""
        rows = checks.report_rows(reports, dimensions=2)
        if (
            rows.shape[1] != 1 + self.bits
            or rows.min() < 0
            or rows[:, 0].max() >= self.cohorts
            or rows[:, 1:].max() > 1
        ):
            raise InvalidInput(f"A report is a cohort below {self.cohorts} and {self.bits} bits.")
        cohorts, member, sizes = np.unique(rows[:, 0], return_inverse=True, return_counts=True)
        ones = np.column_stack([np.bincount(member, weights=bit) for bit in rows[:, 1:].T])
        return list(map(int, cohorts)), sizes, ones.astype(np.float64)


def _regression(
    design: NDArray[np.float64], observed: NDArray[np.float64], least_variance: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The coefficients and their variances."""
    equations, unknowns = design.shape
    if equations <= unknowns or np.linalg.matrix_rank(design) < unknowns:
        raise InvalidInput(
            "These reports cannot tell the candidates apart. Use fewer candidates, or more bits "
            "or cohorts."
        )
    inverse = np.linalg.inv(design.T @ design)
    fitted = inverse @ (design.T @ observed)
    # Residuals also show the noise of repeated permanent responses and of unlisted strings.
    scatter = np.sum((observed - design @ fitted) ** 2) / (equations - unknowns)
    return fitted, max(scatter, least_variance) * np.diag(inverse)


def _hashed(messages: Iterable[bytes], words: int) -> NDArray[np.uint64]:
    size = words * randomness.WORD_BYTES
    digests = b"".join(hashlib.shake_256(message).digest(size) for message in messages)
    return np.frombuffer(digests, dtype="<u8").reshape(-1, words)


def _encoded(name: str, strings: Iterable[str]) -> list[bytes]:
    try:
        return list(map(str.encode, checks.listed(name, strings)))
    except TypeError, UnicodeError:
        raise InvalidInput(f"{name} must be a list of Unicode strings.") from None


def _log_odds(probability: float) -> float:
    return math.log(probability) - math.log1p(-probability)
