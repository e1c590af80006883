"""Records: XOR shares of a few bytes for each of many things, which move as one."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.integers import Operation
from crypte_common.mpc.ot.aes import BLOCK_BYTES, Pads
from crypte_common.mpc.shares import Bits, pack, unpack

Records = NDArray[np.uint8]
"""A row of bytes for each record."""
Fields = Sequence[tuple[Operation, int]]
"""The integers in a record: how two of each combine, and its digits."""

_CHUNK_RECORDS, _CHUNK_BYTES = 2**16, 2**20


def stretches(count: int, size: int = 1) -> Iterator[slice]:
    """As many records of `size` bytes as are worked on at once."""
    step = max(1, min(_CHUNK_RECORDS, _CHUNK_BYTES // size))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def records_of(bits: Bits) -> Records:
    return pack(np.ascontiguousarray(bits.mine.T))


def bits_of(records: Records, width: int, first: bool) -> Bits:
    return Bits(np.ascontiguousarray(unpack(records, width).T), first)


def by_field(bits: Bits, fields: Fields) -> list[Bits]:
    ends = list(accumulate(width for _, width in fields))
    return [bits[end - width : end] for (_, width), end in zip(fields, ends, strict=True)]


async def selected(party: Party, bits: Bits, records: Records) -> Records:
    """Each record where its bit is set, and zero elsewhere: one correlated OT each way."""
    result, size = np.empty_like(records), records.shape[1]

    def cut(pads: Pads) -> Records:
        blocks = pads.blocks(0, -(-size // BLOCK_BYTES)).transpose(1, 0, 2)
        return np.ascontiguousarray(blocks.reshape(len(blocks), -1).view(np.uint8)[:, :size])

    for stretch in stretches(*records.shape):
        own, choices = records[stretch], bits.mine[stretch]
        chosen, offered = await party.ot.extend(choices, len(choices))
        zero, one = map(cut, offered.pads())
        theirs = await party.ot.channel.exchange(zero ^ one ^ own)
        result[stretch] = zero ^ cut(chosen.pads()) ^ (theirs ^ own) * choices[:, None]
    return result


async def combined(party: Party, fields: Fields, a: Records, b: Records) -> Records:
    result, width = np.empty_like(a), sum(width for _, width in fields)
    for stretch in stretches(*a.shape):
        sides = (by_field(bits_of(x[stretch], width, party.first), fields) for x in (a, b))
        pairs = zip(fields, *sides, strict=True)
        parts = [await operation(party, x, y) for (operation, _), x, y in pairs]
        result[stretch] = records_of(Bits.concatenate(parts))
    return result
