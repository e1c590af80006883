"""Additive shares of a form, for each row, from XOR shares of its facts.

A digit becomes a number by one OT. A product is one factor's value times each digit of the other,
at one correlated OT each way for a digit (Gilboa, CRYPTO 1999). All is modulo 2^64.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from crypte_common.mpc.circuits.convert import weighted_sum
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.group_by import times_bits
from crypte_common.mpc.shares import Bits, Numbers
from crypte_common.query.forms import Form, Product, Word
from crypte_common.query.predicates import FALSE, Predicate


class Polynomials:
    """It works out once what several forms share."""

    def __init__(self, party: Party, facts: Mapping[Predicate, Bits], rows: int) -> None:
        self._party, self._facts, self._rows = party, facts, rows
        self._known: dict[Word | Product, Numbers] = {}

    async def value(self, form: Form) -> Numbers:
        total = Numbers(np.zeros(self._rows, np.uint64), self._party.first).plus(form.constant)
        for factor, term in form.terms:
            if term not in self._known:
                if isinstance(term, Word):
                    self._known[term] = await weighted_sum(self._party, *self._digits(term))
                else:
                    self._known[term] = await self._times(await self.value(term.left), term.right)
            total += self._known[term].times(factor % 2**64)
        return total

    async def _times(self, numbers: Numbers, form: Form) -> Numbers:
        total = numbers.times(form.constant % 2**64)
        for factor, term in form.terms:
            if isinstance(term, Word):
                digits, values = self._digits(term)
                product = (await times_bits(self._party, digits, numbers)).weighted(values)
            else:
                product = await self._times(await self._times(numbers, term.left), term.right)
            total += product.times(factor % 2**64)
        return total

    def _digits(self, word: Word) -> tuple[Bits, list[int]]:
        places = [place for place, digit in enumerate(word.digits) if digit != FALSE]
        return Bits.stack([self._facts[word.digits[n]] for n in places]), [2**n for n in places]


def transfers_for(forms: Iterable[Form]) -> int:
    """For each row, of 64 bits each."""
    waiting, seen, count = list(forms), set[Word | Product](), 0
    while waiting:
        for _, term in waiting.pop().terms:
            if term not in seen:
                seen.add(term)
                count += term.cost if isinstance(term, Word) else 2 * term.right.cost
                waiting += [term.left] if isinstance(term, Product) else []
    return count
