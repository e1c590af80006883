"""Unsigned integers in XOR shares, at a gate for each digit. Their digits lie along axis 0.

Most take a round for each digit too, so they suit many integers at once.
"""

from collections.abc import Awaitable, Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from crypte_common.mpc.circuits.compare import less_than
from crypte_common.mpc.circuits.convert import quick_sum
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.shares import Bits

Operation = Callable[[Party, Bits, Bits], Awaitable[Bits]]
"""Associative, and zero changes nothing."""

_FEW = 256  # integers, whose rounds cost more than three times their gates


def constants(values: ArrayLike, like: Bits) -> Bits:
    """Public integers, modulo the range of `like`, and broadcast to its shape."""
    shifts = np.arange(len(like)).reshape(-1, *[1] * (len(like.shape) - 1))
    return Bits.public(np.broadcast_to(np.asarray(values) >> shifts & 1, like.shape), like.first)


async def exceeds(party: Party, a: Bits, b: Bits) -> Bits:
    if a.mine[0].size <= _FEW:
        return await less_than(party, b, a)
    verdict = a[0] ^ a[0]
    party.expect(a.mine.size)
    for x, y in zip(a, b, strict=True):
        verdict = x ^ await party.and_(x ^ verdict, y ^ verdict)
    return verdict


async def plus(party: Party, a: Bits, b: Bits) -> Bits:
    """Modulo 2 to the number of digits."""
    carries = [a[0] ^ a[0]]
    party.expect(a[:-1].mine.size)
    for x, y in zip(a[:-1], b[:-1], strict=True):
        carry = carries[-1]
        carries.append(carry ^ await party.and_(x ^ carry, y ^ carry))
    return a ^ b ^ Bits.stack(carries)


async def larger(party: Party, a: Bits, b: Bits) -> Bits:
    return b ^ await party.and_(await exceeds(party, a, b), a ^ b)


async def either(party: Party, a: Bits, b: Bits) -> Bits:
    """Digit by digit."""
    return ~await party.and_(~a, ~b)


async def folded(party: Party, operation: Operation, values: Bits) -> Bits:
    """Along the last axis."""
    while half := values.shape[-1] // 2:
        paired = await operation(party, values[..., :half], values[..., half : 2 * half])
        values = Bits.concatenate([paired, values[..., 2 * half :]], axis=-1)
    return values[..., 0]


async def running(party: Party, operation: Operation, values: Bits) -> Bits:
    """Each prefix of the last axis, folded, at two operations each (Brent and Kung, 1982)."""
    if values.shape[-1] < 2:
        return values
    prefixes, rest = values.mine.copy(), values[..., 2::2]
    pairs = await operation(party, values[..., :-1:2], values[..., 1::2])
    odd = await running(party, operation, pairs)
    prefixes[..., 1::2] = odd.mine
    if count := rest.shape[-1]:
        prefixes[..., 2::2] = (await operation(party, odd[..., :count], rest)).mine
    return Bits(prefixes, party.first)


async def one_hot(party: Party, counted: Bits, codes: Bits, sizes: Sequence[int]) -> Bits:
    """A bit for each cell. `codes` holds the digits of one code after another.

    Whatever those are, exactly one bit is set where `counted` is, and none elsewhere.
    """
    cells, digits = counted[None], iter(codes)
    for size in sizes:
        split = cells[None]
        while len(split) < size:
            moved = await party.and_(split[: size - len(split)], next(digits))
            split = Bits.concatenate([split[: len(moved)] ^ moved, split[len(moved) :], moved])
        cells = split.reshape(-1, *counted.shape)
    return cells


async def total(party: Party, terms: Bits) -> Bits:
    """Along axis 1, in few rounds: three terms become two until two are left (Wallace, 1964)."""
    while third := terms.shape[1] // 3:
        a, b, c = (terms[:, part * third : (part + 1) * third] for part in range(3))
        carries = c[:-1] ^ await party.and_((a ^ c)[:-1], (b ^ c)[:-1])
        doubled = Bits.concatenate([c[:1] ^ c[:1], carries])
        terms = Bits.concatenate([a ^ b ^ c, doubled, terms[:, 3 * third :]], axis=1)
    return await quick_sum(party, terms[:, 0], terms[:, 1])
