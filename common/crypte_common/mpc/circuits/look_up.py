"""For each row, the entry of a secret table that the row's secret code names.

Every row starts with shares of the whole table. Each bit of its code then keeps one half, at the
cost of one correlated OT each way.
"""

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.ot.aes import BLOCK_BYTES, Pads
from crypte_common.mpc.shares import Bits, pack, unpack

Bytes = NDArray[np.uint8]


async def look_up(party: Party, table: Bits, codes: Bits) -> Bits:
    """`table` has a column for each code, and `codes` and the result one for each row."""
    rows, entries = codes.shape[1], pack(table.mine.T).ravel()
    chosen, offered = await party.ot.extend(codes.mine.ravel(), codes.mine.size)
    kept = np.broadcast_to(entries, (rows, len(entries)))
    for level in reversed(range(len(codes))):
        bit = codes.mine[level, :, None]
        low, high = np.hsplit(kept, 2)
        change, size = low ^ high, low.shape[1]
        zero, one = (_bytes(pads, size) for pads in offered.run(level * rows, rows).pads())
        theirs = await party.ot.channel.exchange(zero ^ one ^ change)
        taken = _bytes(chosen.run(level * rows, rows).pads(), size)
        kept = low ^ (change ^ theirs) * bit ^ zero ^ taken
    return Bits(unpack(kept, len(table)).T, party.first)


def _bytes(pads: Pads, size: int) -> Bytes:
    blocks = pads.blocks(0, -(-size // BLOCK_BYTES)).view(np.uint8)
    return np.hstack(list(blocks))[:, :size]
