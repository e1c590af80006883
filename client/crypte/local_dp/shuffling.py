"""The shuffle model: local reports, which a trusted shuffler passes on in a random order.

Whatever an epsilon_0-private report says, each other person could have sent one like it with
probability e^-epsilon_0, so after the shuffle it hides among those clones. Feldman, McMillan and
Talwar ("Hiding Among the Clones", FOCS 2021) turn this into an (epsilon, delta) for replacing one
person's value. The closed form and its condition are those of the authors' own code.

It needs `people` honest reports, one each from the same mechanism, and a shuffler that does not
collude with the collector. Against the shuffler itself, only the local epsilon holds.
"""

import math
from typing import Any

from numpy.typing import ArrayLike, NDArray

from crypte.local_dp import checks
from crypte_common.crypto import randomness
from crypte_common.errors import InvalidInput

MOST_PEOPLE = 2**63
BISECTIONS = 60


def central_epsilon(local_epsilon: float, delta: float, people: int) -> float:
    """What shuffled reports reveal. Where the bound does not apply, it is `local_epsilon`."""
    local_epsilon = checks.number("local_epsilon", local_epsilon)
    delta = checks.number("delta", delta, below=1)
    people = checks.whole_number("people", people, MOST_PEOPLE)
    if local_epsilon > _largest_amplified(delta, people):
        return local_epsilon
    odds = math.exp(local_epsilon)
    spread = 8 * math.sqrt(odds * _tail(delta) / people) + 8 * odds / people
    signal = -math.expm1(-local_epsilon) / (1 + 1 / (odds * (1 + spread)))
    return min(local_epsilon, math.log1p(signal * spread))


class Shuffler:
    """Gives (epsilon, delta) to `people` or more, who each send one report at `local_epsilon`."""

    def __init__(self, epsilon: float, delta: float, people: int) -> None:
        self.epsilon = checks.number("epsilon", epsilon)
        self.delta = checks.number("delta", delta, below=1)
        self.people = checks.whole_number("people", people, MOST_PEOPLE)
        self.local_epsilon = self._calibrated()

    @property
    def amplifies(self) -> bool:
        """Whether shuffling lets each person add less noise than `epsilon` alone would need."""
        return self.local_epsilon > self.epsilon

    def shuffle(self, reports: ArrayLike) -> NDArray[Any]:
        """The reports in a random order. Fewer than `people` are refused."""
        rows = checks.report_rows(reports)
        if len(rows) < self.people:
            raise InvalidInput(
                f"The guarantee needs {self.people:,} reports, and there are {len(rows):,}."
            )
        shuffled: NDArray[Any] = rows[randomness.permutation(len(rows))]
        return shuffled

    def _calibrated(self) -> float:
        # Epsilon itself is safe with no shuffle, and `safe` moves only to where the bound holds.
        safe = self.epsilon
        too_large = max(safe, _largest_amplified(self.delta, self.people))
        for _ in range(BISECTIONS):
            middle = safe + (too_large - safe) / 2
            if central_epsilon(middle, self.delta, self.people) <= self.epsilon:
                safe = middle
            else:
                too_large = middle
        return safe


def _tail(delta: float) -> float:
    return math.log(4) - math.log(delta)


def _largest_amplified(delta: float, people: int) -> float:
    return math.log(people / (16 * _tail(delta)))
