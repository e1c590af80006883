"""The cap over all of a person's uploads in a period. The earliest upload's rows stay."""

from functools import partial

import numpy as np

from crypte_common.encoding.masked_rows import Planes
from crypte_common.mpc.circuits.integers import constants, exceeds, plus
from crypte_common.mpc.circuits.records import bits_of, combined, records_of, stretches
from crypte_common.mpc.linking.link import Link
from crypte_common.mpc.linking.rows import Rows
from crypte_common.mpc.shares import Bits


async def within_cap(rows: Rows, link: Link) -> list[Planes]:
    """The upload check has shown that an entry's real rows come first, so they count in unary."""
    party, real, cap = rows.party, rows.counting, rows.cap
    width = (cap * link.roll.most_lists).bit_length()
    # A digit turns at each multiple of its value.
    digits = [np.bitwise_xor.reduce(real.mine[:, 2**n - 1 :: 2**n], axis=1) for n in range(width)]
    counts = records_of(Bits(np.array(digits), party.first))
    before = await link.earlier(counts, partial(combined, party, [(plus, width)]))
    kept = []
    for stretch in stretches(len(real), cap * width):
        used = bits_of(before[stretch], width, party.first)
        used = used.map(lambda mine: np.repeat(mine[..., None], cap, axis=-1))
        has_room = await exceeds(party, constants(cap - np.arange(cap), used), used)
        kept.append(await party.and_(real[stretch], has_room))
    return rows.flags(Bits.concatenate(kept)[None])
