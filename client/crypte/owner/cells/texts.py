"""Texts that look like numbers. `042` and `0042` are two codes, though they have one value."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from crypte.owner.cells.spellings import number_readings, without_percent

_PADDED = re.compile(r"0\d")
_WHOLE_FLOAT = re.compile(r"(-?[1-9]\d*|0)[.,]0{1,2}")


class Lookalikes:
    """Finds the declared texts that a cell may have been before it was taken for a number."""

    def __init__(self, words: Iterable[str], has_other: bool) -> None:
        self._has_other = has_other
        self._by_value: dict[Decimal, list[str]] = defaultdict(list)
        for word in words:
            for value in _values(word):
                self._by_value[value].append(word)
        self._has_fractions = any(
            "." in word or "," in word for each in self._by_value.values() for word in each
        )

    def of(self, folded: str) -> list[str]:
        if not self._by_value:
            return []
        found = {word for value in _values(folded) for word in self._by_value.get(value, ())}
        # If both have kept leading zeros, then neither has been a number.
        return sorted(word for word in found if not (_PADDED.match(word) and _PADDED.match(folded)))

    def meant(self, folded: str, is_number: bool) -> list[str]:
        """The texts of which the cell must be one. With `other`, it could also be none of them."""
        found = self.of(folded)
        if is_number:
            closed = not self._has_other and not any(map(without_percent, found))
            if closed or folded in found:
                return found
        # Data frames write 1 as 1.0. Among codes, though, 250.0 is not 250. No code is negative.
        if (match := _WHOLE_FLOAT.fullmatch(folded)) and match[1] in found:
            return found if folded[0] == "-" or not (self._has_other or self._has_fractions) else []
        return []


def _values(folded: str) -> set[Decimal]:
    if bare := without_percent(folded):
        return {n * scale for n in number_readings(bare).values() for scale in (1, Decimal("0.01"))}
    return set(number_readings(folded).values())
