"""The upload check: is every row well formed, and do the claimed totals agree with the rows?

Each histogram's cells are taken as the coefficients of a polynomial in the bits of a row's code,
and both sides are evaluated at a random point. That costs two OTs for each bit of a row, however
large the histogram. Unused slots get random weights, so they must be zero. One bit is opened, to
the AS, and for honest uploads it is always 1. A forgery passes with probability below 2^-40.
"""

import hashlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import numpy as np

from crypte_common.crypto.paillier import Slots
from crypte_common.encoding.masked_rows import REAL_ROW, RowLayout
from crypte_common.encoding.totals import Layout
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.circuits import field
from crypte_common.mpc.circuits.compare import is_zero
from crypte_common.mpc.circuits.convert import to_bits, to_numbers
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.ot.aes import Generators, Words
from crypte_common.mpc.ot.extension import Chosen, Offered
from crypte_common.mpc.protocols.one_hot import OneHotTest
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.protocols.row_circuit import Circuit, Facts
from crypte_common.mpc.shares import Bits, Numbers, binary_digits, pack
from crypte_common.planner.axes import axis_of
from crypte_common.planner.row_values import RowValues
from crypte_common.query.predicates import FALSE, TRUE, Among, Mask, Predicate, join

_SUBSETS = 48
_SMALL_BITS = 58  # above any honest sum of slots, and far below the prime
_ROW_BYTES = 256
_P = np.uint64(field.PRIME)


@dataclass(frozen=True)
class _Polynomial:
    """A row adds `lead` times the factor of each of its bits that is set."""

    lead: np.uint64
    bits: list[Predicate]
    factors: Words
    one_hot: OneHotTest | None  # for a single column, whose test shares the OTs on `bits`


async def check_uploads(
    party: Party, layout: Layout, seed: bytes, slots: Slots, blocks: AsyncIterator[Block]
) -> bool:
    """`slots` holds the AS's masks or the CSP's masked totals, the spare top slots included.

    The AS draws `seed` once the uploads are fixed. The result is meaningful to the AS alone.
    """
    schema, random = layout.schema, Generators([seed])
    slots, spare = slots[:, :-1].ravel(), slots[:, -1]
    weights, polynomials = _random_point(layout, random)
    # The masked totals minus the masks, minus the two shares of the rows, should come to zero.
    balance = field.total(field.times(field.reduced(slots), weights))
    sign = 1 if party.first else -1

    real = REAL_ROW if schema.person else TRUE
    parities = [
        Among(name, b"\1" * schema.slotted(name).size)
        for name, *more in schema.histograms
        if not more
    ]
    beyond = join(False, [column.invalid_rows(name) for name, column in schema.columns.items()])
    bits = (bit for each in polynomials for bit in each.bits)
    circuit = Circuit([real, beyond, *parities, *bits], schema)
    # Shares of zero are equal, so the servers compare one hash of all that should be zero.
    agreed, outside = hashlib.sha256(spare.tobytes()), 0
    async for block in blocks:
        for chunk in block.chunks(circuit.chunk_rows(_ROW_BYTES)):
            facts = await circuit.facts(party, circuit.leaves(chunk, party.first))
            for polynomial in polynomials:
                value = await _evaluate(party, polynomial, facts, chunk, real, agreed.update)
                balance += sign * value
            # At most one plane is set. An odd number makes it one, as a real row needs.
            for parity in parities:
                agreed.update(pack((facts[parity] ^ facts[real]).mine).tobytes())
            if beyond != FALSE:
                outside += sign * int((await to_numbers(party, facts[beyond])).mine.sum())
    agreed.update(f"{balance % field.PRIME} {outside % 2**64}".encode())

    hashed = np.frombuffer(agreed.digest(), np.uint64)[:1]
    equal = await is_zero(
        party, Numbers(hashed if party.first else -hashed, party.first), 2**64 - 1
    )
    small = await _all_small(party, Numbers(-slots if party.first else slots, party.first), random)
    return await party.tell_first(await party.and_(equal, small))


def _random_point(layout: Layout, random: Generators) -> tuple[Words, list[_Polynomial]]:
    """The weight of each slot of the totals, and the same as a polynomial for each histogram."""

    def draw(count: int) -> Words:
        return field.reduced(random.next_words(count + 1)[0])

    weights, polynomials = draw(layout.ciphertexts * layout.slots)[:-1], []
    planes = RowLayout(layout.schema).columns
    for histogram, positions in layout.positions.items():
        axes = [axis_of(name, RowValues(layout.schema), TRUE) for name in histogram]
        bits = [bit for axis in axes for bit in axis.code_bits()]
        lead, *factors = draw(len(bits))
        slots = np.indices(layout.schema.shape(histogram)).reshape(len(histogram), -1)
        digits = [
            d for axis, own in zip(axes, slots, strict=True) for d in binary_digits(own, axis.width)
        ]
        products = np.full(len(positions), lead)
        for is_set, factor in zip(digits, factors, strict=True):
            products = np.where(is_set, field.times(products, factor), products)
        weights[positions] = products
        one_hot = None
        if len(histogram) == 1:
            one_hot = OneHotTest(planes[histogram[0]], random.next_words(len(positions))[0])
        polynomials.append(_Polynomial(lead, bits, np.array(factors, np.uint64), one_hot))
    return weights, polynomials


async def _evaluate(
    party: Party,
    polynomial: _Polynomial,
    facts: Facts,
    chunk: Block,
    real: Predicate,
    expect_zero: Callable[[bytes], None],
) -> int:
    """This server's share of the polynomial's sum over a chunk of rows."""
    has_blanks, rows = real != TRUE, chunk.rows
    bits = [facts[each].mine for each in [real] * has_blanks + polynomial.bits]
    chosen, offered = await party.ot.extend(np.array(bits, np.bool_).ravel(), len(bits) * rows)

    async def times_bit(level: int, x: Words, word: Words | None = None) -> list[Words]:
        transfers = chosen.run(level * rows, rows), offered.run(level * rows, rows)
        return await _times_bit(party.ot.channel, bits[level], x, word, *transfers)

    values = np.full(rows, polynomial.lead if party.first else 0, np.uint64)
    if has_blanks:
        [values] = await times_bit(0, values)
    sums = polynomial.one_hot.sums(chunk) if polynomial.one_hot else []
    for bit, factor in enumerate(polynomial.factors.tolist()):
        growth = field.times(values, np.uint64((factor - 1) % field.PRIME))
        added, *tested = await times_bit(bit + has_blanks, growth, sums[bit][0] if sums else None)
        values = field.reduced(values + added)
        for product in tested:
            expect_zero((product ^ sums[bit][1]).tobytes())
    return field.total(values)


async def _times_bit(
    channel: Channel, bit: Mask, x: Words, word: Words | None, chosen: Chosen, offered: Offered
) -> list[Words]:
    """An XOR-shared bit times `x` in the field, and times an XOR-shared `word` if there is one.

    That takes one correlated OT each way: each product uses one half of its pad.
    """
    zero, one, taken = (pads.blocks(0, 1)[0].T for pads in (*offered.pads(), chosen.pads()))
    own, negated = x * bit, ~zero[0] & _P
    corrections = [field.reduced((_P - negated) + (~one[0] & _P) + x + 2 * (_P - own))]
    if word is not None:
        corrections.append(zero[1] ^ one[1] ^ word)
    theirs = await channel.exchange(np.stack(corrections))
    products = [field.reduced(own + negated + (taken[0] & _P) + theirs[0] * bit)]
    if word is not None:
        products.append(zero[1] ^ taken[1] ^ (theirs[1] ^ word) * bit)
    return products


async def _all_small(party: Party, slots: Numbers, random: Generators) -> Bits:
    """A slot that is off by a multiple of the prime would fool the polynomial. But it is huge,
    and so then is at least every other sum of a random subset of the slots."""
    choices = random.next_words(len(slots) + 1)[0, :-1]
    sums = slots.map(
        lambda mine: np.array([mine[subset].sum() for subset in binary_digits(choices, _SUBSETS)])
    )
    high = (await to_bits(party, sums, 64))[_SMALL_BITS:]
    return await party.all_((~high).reshape(-1, 1))
