"""Whole numbers that follow from a row: polynomials in its facts.

A form can be worked out in two ways. For a sum, the scan multiplies and adds on additive shares,
at an OT or two for each digit. For a test or a group, `binary` gives its digits as gates.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import LimitExceeded
from crypte_common.query.predicates import (
    FALSE,
    TRUE,
    Mask,
    Predicate,
    gate,
    join,
    opposite,
    parity,
)

Digits = tuple[Predicate, ...]
"""Lowest first."""


@dataclass(frozen=True)
class Word:
    digits: Digits

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The least and the most that any bits can give."""
        return 0, sum(1 << place for place, digit in enumerate(self.digits) if digit != FALSE)

    @property
    def cost(self) -> int:
        """The digits by which something is multiplied to multiply it by this."""
        return sum(digit != FALSE for digit in self.digits)


@dataclass(frozen=True)
class Product:
    """`left` has the more digits, and so is the one to work out first."""

    left: Form
    right: Form

    @cached_property
    def extent(self) -> tuple[int, int]:
        ends = [a * b for a in self.left.extent for b in self.right.extent]
        return min(ends), max(ends)

    @cached_property
    def cost(self) -> int:
        return self.left.cost + self.right.cost


@dataclass(frozen=True)
class Form:
    """A constant, plus words and products that each have a factor."""

    constant: int = 0
    terms: tuple[tuple[int, Word | Product], ...] = ()

    @classmethod
    def of(cls, digits: Sequence[Predicate], base: int = 0) -> Form:
        is_zero = all(digit == FALSE for digit in digits)
        return cls(base, () if is_zero else ((1, Word(tuple(digits))),))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Unlike the hash of a text, it is the same in a worker's process."""
        return crc32(repr(self).encode())

    def __add__(self, other: Form | int) -> Form:
        other = Form(other) if isinstance(other, int) else other
        factors: dict[Word | Product, int] = {}
        for factor, term in (*self.terms, *other.terms):
            factors[term] = factors.get(term, 0) + factor
        terms = tuple((factor, term) for term, factor in factors.items() if factor)
        return Form(self.constant + other.constant, terms)

    def __sub__(self, other: Form | int) -> Form:
        return self + other * -1

    def __mul__(self, other: Form | int) -> Form:
        if isinstance(other, int):
            terms = tuple((factor * other, term) for factor, term in self.terms if other)
            return Form(self.constant * other, terms)
        if not (self.terms and other.terms):
            return self * other.constant if self.terms else other * self.constant
        if self.cost + other.cost > limits.GATES:
            raise too_many_gates()
        return Form(0, ((1, Product(*sorted((self, other), key=lambda each: -each.cost))),))

    @cached_property
    def extent(self) -> tuple[int, int]:
        ends = [sorted(factor * end for end in term.extent) for factor, term in self.terms]
        return (
            self.constant + sum(low for low, _ in ends),
            self.constant + sum(high for _, high in ends),
        )

    @cached_property
    def cost(self) -> int:
        return sum(term.cost for _, term in self.terms)

    @property
    def word(self) -> Word | None:
        """If it is one, plus a constant."""
        match self.terms:
            case ((1, Word() as word),):
                return word
        return None

    def facts(self) -> Iterator[Predicate]:
        for _, term in self.terms:
            if isinstance(term, Word):
                yield from term.digits
            else:
                yield from (*term.left.facts(), *term.right.facts())

    def with_facts(self, change: Callable[[Predicate], Predicate]) -> Form:
        total = Form(self.constant)
        for factor, term in self.terms:
            if isinstance(term, Word):
                total += Form.of(list(map(change, term.digits))) * factor
            else:
                total += term.left.with_facts(change) * term.right.with_facts(change) * factor
        return total

    def evaluate(self, truths: Mapping[Predicate, Mask]) -> NDArray[np.uint64]:
        """In the clear, modulo 2^64."""
        total = np.array([self.constant % 2**64], np.uint64)
        for factor, term in self.terms:
            if isinstance(term, Word):
                for place, digit in enumerate(term.digits):
                    total = total + np.array([(factor << place) % 2**64], np.uint64) * truths[digit]
            else:
                both = term.left.evaluate(truths) * term.right.evaluate(truths)
                total = total + both * np.uint64(factor % 2**64)
        return total


def too_many_gates() -> LimitExceeded:
    return LimitExceeded(
        f"The conditions and expressions need more than {limits.GATES:,} gates for each row."
    )


def binary(form: Form, width: int) -> Digits:
    """Its digits modulo 2^width: all its bits are added up, column by column, by full adders."""
    columns, constant = [deque[Predicate]() for _ in range(width + 1)], form.constant
    for count, (weight, bit) in enumerate(_weighted_bits(form, width)):
        if count > 2 * limits.GATES:
            raise too_many_gates()
        if weight < 0:  # -w * bit is w * (not bit) - w
            constant, weight, bit = constant + weight, -weight, opposite(bit)
        if bit in (TRUE, FALSE):
            constant += weight * (bit == TRUE)
            continue
        for place in range(min(width, weight.bit_length())):
            if weight >> place & 1:
                columns[place].append(bit)
    if sum(map(len, columns)) > 2 * limits.GATES:
        raise too_many_gates()
    for place, column in enumerate(columns[:-1]):
        checkpoint()
        column.extend([TRUE] * (constant >> place & 1))
        while len(column) > 1:
            added = [column.popleft() for _ in range(min(3, len(column)))]
            column.append(parity(*added))
            if (carry := _majority(*added)) != FALSE:
                columns[place + 1].append(carry)
    return tuple(column[0] if column else FALSE for column in columns[:-1])


def _weighted_bits(form: Form, width: int) -> Iterator[tuple[int, Predicate]]:
    """They add up to the form, less its constant."""
    for factor, term in form.terms:
        if isinstance(term, Word):
            yield from ((factor << place, digit) for place, digit in enumerate(term.digits))
            continue
        left, right = (_from_zero(each, width) for each in (term.left, term.right))
        for a, a_bit in left:
            wanted = ((a * b, b_bit) for b, b_bit in right if a * b % 2**width)
            yield from ((factor * both, gate(True, a_bit, b_bit)) for both, b_bit in wanted)


def _from_zero(form: Form, width: int) -> list[tuple[int, Predicate]]:
    """Its digits above the least that it can be, and that least, each with its weight."""
    low, high = form.extent
    digits = binary(form - low, min(width, (high - low).bit_length()))
    return [(low, TRUE), *((1 << place, x) for place, x in enumerate(digits) if x != FALSE)]


def _majority(a: Predicate, b: Predicate, c: Predicate = FALSE) -> Predicate:
    """One gate."""
    for constant, left, right in ((c, a, b), (b, a, c), (a, b, c)):
        if constant in (TRUE, FALSE):
            return gate(constant == FALSE, left, right)
    return parity(c, gate(True, parity(a, c), parity(b, c)))


def reaches(digits: Digits, threshold: int, wanted: bool = True) -> Predicate:
    """Whether the digits amount to at least `threshold` (or else to less), by a gate for each."""
    so_far: Predicate = TRUE if wanted else FALSE
    runs = groupby(range(len(digits)), lambda place: bool(threshold >> place & 1) == wanted)
    for conjunctive, places in runs:
        own = [digits[place] if wanted else opposite(digits[place]) for place in places]
        so_far = join(conjunctive, [*reversed(own), so_far])
    return (FALSE if wanted else TRUE) if threshold >> len(digits) else so_far


def divide(dividend: Digits, divisor: Digits, width: int) -> tuple[Digits, Digits]:
    """The quotient, which must be below 2^width, and the remainder, by long division."""
    if 2 * width * len(divisor) > 2 * limits.GATES:
        raise too_many_gates()
    size, quotient = len(divisor), list[Predicate]()
    dividend += (FALSE,) * (width - len(dividend))
    rest = dividend[width:][:size]
    for digit in reversed(dividend[:width]):
        rest = (digit, *rest, *[FALSE] * (size - len(rest)))
        *less, fits = binary(Form.of(rest, 2 << size) - Form.of(divisor), size + 2)
        quotient.insert(0, fits)
        pairs = zip(rest[:size], less, strict=False)
        rest = tuple(parity(kept, gate(True, fits, parity(kept, new))) for kept, new in pairs)
    return tuple(quotient), rest
