"""A link: the swaps that sort a roll by id, and which neighbours then have the same id.

Both are secret. With them, a value of each entry can travel to its person's later entries.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from crypte_common.encoding.masked_rows import ID_BYTES
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.integers import exceeds
from crypte_common.mpc.circuits.records import Records, bits_of, records_of, selected, stretches
from crypte_common.mpc.linking.census import Census
from crypte_common.mpc.linking.holdings import Holdings, Item
from crypte_common.mpc.linking.network import Layer, Unit
from crypte_common.mpc.linking.roll import Roll
from crypte_common.mpc.shares import Bits, pack, unpack
from crypte_common.query.predicates import Indices

Combine = Callable[[Records, Records], Awaitable[Records]]
"""Associative, and zero changes nothing."""

ID_BITS = 8 * ID_BYTES


@dataclass(frozen=True, repr=False, eq=False)
class Link:
    party: Party
    roll: Roll
    swaps: Sequence[tuple[Unit, Bits]]
    follows: Bits  # for each place: the one before it has the same person

    @classmethod
    async def of(
        cls, party: Party, roll: Roll, holdings: Holdings, advance: Callable[[int], None]
    ) -> Self:
        """From what is stored. It works out the rest, and `advance` hears of the pairs compared."""

        async def recalled(item: Item) -> Bits | None:
            found = await holdings.recall(item)
            return Bits(unpack(found[0], item.shapes[0][1])[0], party.first) if found else None

        if not roll.units:
            return cls(party, roll, [], Bits.public([], party.first))
        items = [Item.of(unit.key, sources, [(1, unit.pairs)]) for unit, sources in roll.units]
        known, follows = [await recalled(item) for item in items], await recalled(roll.matches)
        is_whole = all(each is not None for each in (*known, follows))
        keys = None if is_whole else await _keys(party, roll, holdings)
        swaps = []
        for (unit, _), item, own in zip(roll.units, items, known, strict=True):
            if own is None:
                assert keys is not None
                own = await _merge(party, unit, keys, _rank_bits(roll), advance)
                await holdings.keep(item, [pack(own.mine)[None]])
            elif keys is not None:
                await _route(party, unit, own, keys)
            swaps.append((unit, own))
        if follows is None:
            assert keys is not None
            follows = await _equal_neighbours(party, roll, keys)
            await holdings.keep(roll.matches, [pack(follows.mine)[None]])
        return cls(party, roll, swaps, follows)

    async def earlier(self, values: Records, combine: Combine) -> Records:
        """For each entry, the values of its person's earlier entries, combined."""
        if not self.swaps:
            return np.zeros_like(values)
        party, records = self.party, values[self.roll.order]
        for unit, swaps in self.swaps:
            await _route(party, unit, swaps, records)
        records = await selected(party, self.follows, np.roll(records, 1, axis=0))
        # Hillis and Steele's scan (1986). `within` says that `reach` places back is one's own.
        within, reach = self.follows[1:], 1
        while reach < self.roll.most_lists - 1:
            passed = await selected(party, within, records[:-reach])
            records[reach:] = await combine(passed, records[reach:])
            within, reach = await party.and_(within[reach:], within[:-reach]), 2 * reach
        return await self._as_stored(records)

    async def lasts(self) -> Bits:
        """For each entry: its person has no later one."""
        is_followed = records_of(self.follows.map(lambda mine: np.roll(mine, -1))[None])
        return ~bits_of(await self._as_stored(is_followed), 1, self.party.first)[0]

    async def _as_stored(self, records: Records) -> Records:
        for unit, swaps in reversed(self.swaps):
            await _route(self.party, unit, swaps, records, back=True)
        stored = np.zeros((self.roll.entries, records.shape[1]), np.uint8)
        stored[self.roll.order] = records
        return stored


async def ids_of(censuses: Sequence[Census], holdings: Holdings) -> Records:
    """For each entry, as they are stored. It is zero in an upload without ids."""
    uploads = [upload for census in censuses for upload in census.uploads]
    has_id = np.repeat([x.has_ids for x in uploads], [x.count for x in uploads])
    ids = np.zeros(len(has_id), "<u8")
    ids[has_id] = np.concatenate([await holdings.ids(x) for each in censuses for x in each.blocks])
    return ids.view(np.uint8).reshape(-1, ID_BYTES)


def _rank_bits(roll: Roll) -> int:
    return (roll.most_lists - 1).bit_length()


async def _keys(party: Party, roll: Roll, holdings: Holdings) -> Records:
    """An id, and then its upload's rank. That breaks ties, so the swaps have one true value."""
    ranks = (roll.ranks * party.first).astype("<u8").view(np.uint8).reshape(-1, 8)
    ids = (await ids_of(roll.censuses, holdings))[roll.order]
    return np.hstack([ids, ranks[:, : -(-_rank_bits(roll) // 8)]])


async def _merge(
    party: Party, unit: Unit, keys: Records, rank_bits: int, advance: Callable[[int], None]
) -> Bits:
    def number(places: Indices) -> Bits:
        bits = bits_of(keys.take(places, axis=0), ID_BITS + rank_bits, party.first)
        return Bits.concatenate([bits[ID_BITS:], bits[:ID_BITS]])

    swaps = []
    for lows, highs in unit.layers():
        for stretch in stretches(len(lows)):
            low, high = lows[stretch], highs[stretch]
            swaps.append(await exceeds(party, number(low), number(high)))
            await _swap(party, (low, high), swaps[-1], keys)
            advance(len(low))
    return Bits.concatenate(swaps)


async def _route(
    party: Party, unit: Unit, swaps: Bits, records: Records, back: bool = False
) -> None:
    done = 0
    for layer in unit.layers(back):
        count = len(layer[0])
        start = len(swaps) - done - count if back else done
        await _swap(party, layer, swaps[start : start + count], records)
        done += count


async def _swap(party: Party, layer: Layer, swaps: Bits, records: Records) -> None:
    low, high = (records.take(places, axis=0) for places in layer)
    moved = await selected(party, swaps, low ^ high)
    records[layer[0]], records[layer[1]] = low ^ moved, high ^ moved


async def _equal_neighbours(party: Party, roll: Roll, keys: Records) -> Bits:
    differences = keys ^ np.roll(keys, 1, axis=0)
    follows = Bits.concatenate(
        [
            await party.all_(~bits_of(differences[stretch], ID_BITS, party.first))
            for stretch in stretches(len(keys))
        ]
    )
    follows.mine[roll.firsts] = False
    return follows
