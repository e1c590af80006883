"""An oblivious shuffle: each server in turn sends the shared rows through a network that it sets.

The network is Benes's (1964), which can route any permutation, and a switch costs one correlated
OT (Mohassel and Sadeghian, EUROCRYPT 2013). Neither server knows the two permutations together.
"""

import asyncio

import numpy as np
from numpy.typing import NDArray

from crypte_common.crypto.randomness import permutation
from crypte_common.mpc.ot.aes import Pads, Words
from crypte_common.mpc.ot.extension import OtExtension

Switches = NDArray[np.bool_]


async def shuffle(ot: OtExtension, rows: Words) -> None:
    """In place. `rows` holds XOR shares, with a column for each row, a power of two of them."""
    count = rows.shape[1]
    settings = await asyncio.to_thread(lambda: route(permutation(count)))
    for sets in (ot.first, not ot.first):
        for stride, switches in zip(strides(count), settings, strict=True):
            pairs = rows.reshape(len(rows), -1, 2, stride)
            differences = (pairs[:, :, 0] ^ pairs[:, :, 1]).reshape(len(rows), -1)
            swaps = await (_set(ot, differences, switches) if sets else _follow(ot, differences))
            pairs ^= swaps.reshape(len(rows), -1, 1, stride)


def strides(count: int) -> list[int]:
    """A layer's switches join the positions that differ in one bit."""
    falling = [count >> level for level in range(1, count.bit_length())]
    return falling + falling[-2::-1]


def route(targets: NDArray[np.intp]) -> list[Switches]:
    """The switches of each layer that take position i to `targets[i]`: the looping algorithm."""
    places, entering, leaving = np.arange(len(targets)), [], []
    for stride in strides(len(targets))[: len(targets).bit_length() - 2]:
        sources, upper = np.argsort(targets), places & stride == 0
        # Two rows that share a switch, on the way in or out, must take different halves. Those
        # that must take the same half form a cycle, whose least member is found by doubling.
        least, onward = places, sources[targets ^ stride] ^ stride
        for _ in range(stride.bit_length()):
            least, onward = np.minimum(least, least[onward]), onward[onward]
        lower_half = least > least[places ^ stride]
        entering.append(lower_half[upper])
        leaving.append(lower_half[sources[upper]])
        half = stride * lower_half
        targets = (targets & ~stride | half)[np.argsort(places & ~stride | half)]
    return [*entering, targets[::2] & 1 == 1, *reversed(leaving)]


async def _set(ot: OtExtension, differences: Words, switches: Switches) -> Words:
    chosen, _ = await ot.extend(switches, 0)
    pads = _words(chosen.pads(), len(differences))
    correction = await ot.channel.receive(differences.shape, np.uint64)
    return pads ^ (correction ^ differences) * switches


async def _follow(ot: OtExtension, differences: Words) -> Words:
    _, offered = await ot.extend(np.empty(0, np.bool_), differences.shape[1])
    zero, one = (_words(pads, len(differences)) for pads in offered.pads())
    await ot.channel.send(zero ^ one ^ differences)
    return zero


def _words(pads: Pads, count: int) -> Words:
    blocks = pads.blocks(0, -(-count // 2))
    return blocks.transpose(0, 2, 1).reshape(2 * len(blocks), -1)[:count]
