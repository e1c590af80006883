"""AND gates on XOR-shared bits, and the small circuits made straight from them.

Goldreich, Micali and Wigderson (STOC 1987), with Beaver's triples (CRYPTO 1991). A triple takes
one random OT each way (Asharov, Lindell, Schneider and Zohner, CCS 2013), so there is no dealer.
"""

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.ot.stock import Pool
from crypte_common.mpc.ot.transfers import first_elements
from crypte_common.mpc.shares import Bits, pack, random_bits, unpack

_FEWEST_TRIPLES = 2**14  # spreads an extension's fixed cost over many small rounds
_MOST_TRIPLES = 2**17  # bounds memory, and the time for which the event loop is held


class Party:
    """One server's side of one query."""

    def __init__(self, ot: OtExtension) -> None:
        self.ot, self.first = ot, ot.first
        self._spare = Pool((3,), np.uint8)
        self._expected = 0  # bytes of triples

    def expect(self, gates: int) -> None:
        """Lets the triples for many rounds be made together, which is cheaper for each."""
        self._expected = gates // 8

    async def and_(self, x: Bits, y: Bits) -> Bits:
        """Element-wise, with broadcasting, in one round. Only x ^ a and y ^ b are opened."""
        left, right = np.broadcast_arrays(x.mine, y.mine)
        inputs = np.stack([pack(left.ravel()), pack(right.ravel())])
        a, b, c = triples = await self._take_triples(inputs.shape[1])
        masked = inputs ^ triples[:2]
        d, e = masked ^ await self.ot.channel.exchange(masked)
        product = c ^ (d & b) ^ (e & (a ^ d if self.first else a))
        return Bits(unpack(product, left.size).reshape(left.shape), self.first)

    async def all_(self, bits: Bits) -> Bits:
        """The AND along axis 0, in logarithmically many rounds."""
        while (half := len(bits) // 2) > 0:
            paired = await self.and_(bits[:half], bits[half : 2 * half])
            bits = Bits.concatenate([paired, bits[2 * half :]])
        return bits[0]

    async def running_all(self, bits: Bits) -> Bits:
        """Every prefix's AND along axis 0, at under two gates a bit (Brent and Kung, 1982)."""
        if len(bits) < 2:
            return bits
        odd = await self.running_all(await self.and_(bits[:-1:2], bits[1::2]))
        even = await self.and_(odd[: len(bits[2::2])], bits[2::2])
        prefixes = bits.mine.copy()
        prefixes[1::2], prefixes[2::2] = odd.mine, even.mine
        return Bits(prefixes, self.first)

    async def tell_first(self, bit: Bits) -> bool:
        """Opens it to the first server alone. The other gets False."""
        if not self.first:
            await self.ot.channel.send(bit.mine)
            return False
        return bool((bit.mine ^ await self.ot.channel.receive((1,), np.bool_))[0])

    async def _take_triples(self, size: int) -> NDArray[np.uint8]:
        found = [self.ot.stock.triples.take(size)]
        while (lacking := size - sum(each.shape[1] for each in found)) > 0:
            if not len(self._spare):
                count = min(max(8 * lacking, 8 * self._expected, _FEWEST_TRIPLES), _MOST_TRIPLES)
                self._spare.add(await self.make_triples(count))
            found.append(self._spare.take(lacking))
        self._expected -= size
        return np.concatenate(found, axis=1)

    async def make_triples(self, count: int) -> NDArray[np.uint8]:
        choices = random_bits(count)
        chosen, offered = await self.ot.extend(choices, count)
        taken, zero, one = (
            pack((first_elements(pads.blocks(0, 1), np.uint8) & 1).view(np.bool_))
            for pads in (chosen.pads(), *offered.pads())
        )
        # `zero` here and `taken` at the peer differ by this b times the peer's a.
        a, b = pack(choices), zero ^ one
        return np.stack([a, b, (a & b) ^ zero ^ taken])
