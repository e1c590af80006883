"""The positions of the k largest of some secret scores, by a fixed network of comparisons.

Runs of k are sorted with Batcher's bitonic network and merged in pairs, each merge keeping the
larger half (Shanbhag, Pirk and Madden, SIGMOD 2018). For k = 1 that is a knock-out tournament.
"""

import numpy as np

from crypte_common.mpc.circuits.compare import less_than
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.shares import Bits, binary_digits


def positions(shape: tuple[int, ...], first: bool) -> Bits:
    """0, 1, 2 and so on along the last axis of `shape`, in as few bits as they need."""
    numbers = np.broadcast_to(np.arange(shape[-1]), shape)
    return Bits.public(binary_digits(numbers, max(shape[-1] - 1, 1).bit_length()), first)


async def largest(party: Party, scores: Bits, k: int) -> Bits:
    """The winners along the last axis, best first. Scores are positive; the earlier wins a tie."""
    labels = positions(scores.shape[1:], party.first)
    run = 1 << (k - 1).bit_length()
    keys = _padded(Bits.concatenate([~labels, scores]), run)
    size = 2
    while size <= run:
        keys = await _finish_merge(party, await _layer(party, keys, size - 1), size // 2)
        size *= 2
    while keys.shape[-1] > run:
        pairs = _padded(keys, 2 * run).reshape(*keys.shape[:-1], -1, 2, run)
        larger, _ = await _ordered(party, pairs[..., 0, :], pairs[..., 1, ::-1])
        keys = await _finish_merge(party, larger.reshape(*keys.shape[:-1], -1), run)
    return ~keys[: len(labels), ..., :k]


def _padded(keys: Bits, multiple: int) -> Bits:
    spare = np.zeros((*keys.shape[:-1], -keys.shape[-1] % multiple))
    return Bits.concatenate([keys, Bits.public(spare, keys.first)], axis=-1)


async def _finish_merge(party: Party, keys: Bits, run: int) -> Bits:
    """Sort bitonic runs, largest first."""
    while (run := run // 2) > 0:
        keys = await _layer(party, keys, run)
    return keys


async def _layer(party: Party, keys: Bits, flip: int) -> Bits:
    """Order each key with the one whose position differs by XOR `flip`."""
    places = np.arange(keys.shape[-1])
    left = places[places < places ^ flip]
    ordered = await _ordered(party, keys[..., left], keys[..., left ^ flip])
    return Bits.concatenate(ordered, axis=-1)[..., np.argsort(np.concatenate([left, left ^ flip]))]


async def _ordered(party: Party, a: Bits, b: Bits) -> tuple[Bits, Bits]:
    swap = await party.and_(await less_than(party, a, b), a ^ b)
    return a ^ swap, b ^ swap
