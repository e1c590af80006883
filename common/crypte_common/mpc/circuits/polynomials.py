"""Additive shares of a form, for each row, from XOR shares of its facts.

A digit becomes a number by one OT. A product is one factor's value times each digit of the other,
at one correlated OT each way for a digit (Gilboa, CRYPTO 1999). Products that have that factor in
common share its OTs. All is modulo 2^64.
"""

from collections.abc import Iterable, Mapping, Sequence

from crypte_common.mpc.circuits.convert import weighted_sum
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.group_by import times_word
from crypte_common.mpc.shares import Bits, Numbers
from crypte_common.query.forms import Form, Product, Word
from crypte_common.query.predicates import FALSE, Predicate


class Polynomials:
    """It works out once what several forms share."""

    def __init__(self, party: Party, facts: Mapping[Predicate, Bits], rows: int) -> None:
        self._party, self._facts, self._rows = party, facts, rows
        self._known: dict[Word | Product, Numbers] = {}

    async def values(self, forms: Sequence[Form]) -> Numbers:
        """A row of shares for each."""
        terms = dict.fromkeys(term for form in forms for _, term in form.terms)
        products = [x for x in terms if isinstance(x, Product) and x not in self._known]
        if products:
            lefts = await self.values([each.left for each in products])
            for right in dict.fromkeys(each.right for each in products):
                own = [n for n, each in enumerate(products) if each.right == right]
                for number, value in zip(own, await self._times(lefts[own], right), strict=True):
                    self._known[products[number]] = value
        for word in (x for x in terms if isinstance(x, Word) and x not in self._known):
            self._known[word] = await weighted_sum(self._party, *self._digits(word))
        return Numbers.stack(list(map(self._sum, forms)))

    def _sum(self, form: Form) -> Numbers:
        total = Numbers.zeros(self._rows, self._party.first).plus(form.constant)
        for factor, term in form.terms:
            total += self._known[term].times(factor % 2**64)
        return total

    async def _times(self, numbers: Numbers, form: Form) -> Numbers:
        total = numbers.times(form.constant % 2**64)
        for factor, term in form.terms:
            if isinstance(term, Word):
                product = await times_word(self._party, *self._digits(term), numbers)
            else:
                product = await self._times(await self._times(numbers, term.left), term.right)
            total += product.times(factor % 2**64)
        return total

    def _digits(self, word: Word) -> tuple[Bits, list[int]]:
        places = [place for place, digit in enumerate(word.digits) if digit != FALSE]
        return Bits.stack([self._facts[word.digits[n]] for n in places]), [2**n for n in places]


def transfers_for(forms: Iterable[Form]) -> tuple[int, int]:
    """For each row: the OTs, and the numbers of 64 bits that they carry."""
    waiting, seen, carried = list(forms), set[Word | Product](), 0
    while waiting:
        for _, term in waiting.pop().terms:
            if term not in seen:
                seen.add(term)
                carried += term.cost if isinstance(term, Word) else 2 * term.right.cost
                waiting += [term.left] if isinstance(term, Product) else []
    rights = {term.right for term in seen if isinstance(term, Product)}
    words = sum(term.cost for term in seen if isinstance(term, Word))
    return words + 2 * sum(form.cost for form in rights), carried
