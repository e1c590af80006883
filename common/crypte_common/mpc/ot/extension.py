"""OT extension: any number of OTs from 128 base OTs each way.

Roy, "SoftSpokenOT: quieter OT extension from small-field silent VOLE in the Minicrypt model"
(CRYPTO 2022), which generalises IKNP (Ishai, Kilian, Nissim and Petrank, CRYPTO 2003) from one
bit of the sender's secret at a time to a digit of four. An OT then costs 4 bytes, not 16.

For each digit the chooser holds 16 seeds, and the sender all but the one that the digit names.
The missing stream hides the choices. The sender ends with a key q for each OT, and the chooser
with q, or q ^ delta if it chose 1.
"""

import hashlib
import secrets
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.channel import Channel
from crypte_common.mpc.ot.aes import BLOCK_BYTES, BlockHash, Generators, Pads, Words, transpose
from crypte_common.mpc.ot.base_ot import base_ot
from crypte_common.mpc.ot.stock import Stock
from crypte_common.mpc.shares import pack, random_bits, unpack

_DIGIT_BITS = 4
_DIGITS = 128 // _DIGIT_BITS
_TILE_WORDS = 1000  # at a power of two, the rows of a tile would alias in the cache
_MOST_FROM_STOCK = 2**14  # a larger run is cheap for each OT, and would drain the stock


@dataclass(frozen=True, repr=False, eq=False)
class Transfers:
    """One side's keys of a run of OTs."""

    hasher: BlockHash
    keys: Words
    first_number: int

    def run(self, start: int, count: int) -> Self:
        keys = self.keys[start : start + count]
        return replace(self, keys=keys, first_number=self.first_number + start)


@dataclass(frozen=True, repr=False, eq=False)
class Chosen(Transfers):
    def pads(self) -> Pads:
        return Pads(self.hasher, self.keys, self.first_number)


@dataclass(frozen=True, repr=False, eq=False)
class Offered(Transfers):
    delta: Words

    def pads(self) -> tuple[Pads, Pads]:
        """The pads for choice 0 and for choice 1."""
        # Tiled, because numpy is slow to broadcast along an axis of two.
        others = self.keys ^ np.tile(self.delta, (len(self.keys), 1))
        return Pads(self.hasher, self.keys, self.first_number), Pads(
            self.hasher, others, self.first_number
        )


class OtExtension:
    """The state of one connection. After any error it must be thrown away."""

    def __init__(
        self,
        channel: Channel,
        first: bool,
        hasher: BlockHash,
        all_seeds: list[list[bytes]],
        punctured_seeds: list[list[bytes]],
        delta: NDArray[np.bool_],
    ) -> None:
        self.channel, self.first, self._hasher = channel, first, hasher
        self._choosing, self._offering = (
            Generators([tree[leaf] for leaf in range(2**_DIGIT_BITS) for tree in trees])
            for trees in (all_seeds, punctured_seeds)
        )
        self._delta = pack(delta).view(np.uint64)
        self._delta_masks = (-delta.astype(np.int64)).view(np.uint64).reshape(-1, _DIGITS, 1)
        self.stock = Stock()
        # The two directions number their OTs apart.
        self._chosen_count, self._offered_count = (0, 2**63) if first else (2**63, 0)

    @classmethod
    async def start(cls, channel: Channel, first: bool) -> Self:
        delta = random_bits(_DIGIT_BITS, _DIGITS)
        # Level by level, from a digit's top bit down, learn the side that it does not take.
        paths = delta[::-1].T
        chosen, offered = await base_ot(channel, (~paths).ravel().tolist())

        grown = [_grow_tree() for _ in range(_DIGITS)]
        sums = np.array([level_sums for _, level_sums in grown])
        their_sums = await channel.exchange(sums ^ _as_array(offered).reshape(sums.shape))
        learnt = np.where(paths[..., None], their_sums[:, :, 0], their_sums[:, :, 1])
        learnt ^= _as_array(chosen).reshape(learnt.shape)
        punctured = [_regrow_tree(*each) for each in zip(paths.tolist(), learnt, strict=True)]

        salt = _as_array([secrets.token_bytes(BLOCK_BYTES)])
        hasher = BlockHash((salt ^ await channel.exchange(salt)).tobytes())
        return cls(
            channel, first, hasher, [leaves for leaves, _ in grown], punctured, delta.ravel()
        )

    async def extend(self, choices: NDArray[np.bool_], offers: int) -> tuple[Chosen, Offered]:
        """In one round, choose in `len(choices)` OTs and be the sender in `offers` others."""
        if max(len(choices), offers) <= min(len(self.stock.choices), _MOST_FROM_STOCK):
            chosen_keys, offered_keys = await self._keys_from_stock(choices, offers)
        else:
            chosen_keys, offered_keys = await self.make_keys(choices, offers)
        chosen = Chosen(self._hasher, chosen_keys, self._chosen_count)
        offered = Offered(self._hasher, offered_keys, self._offered_count, self._delta)
        self._chosen_count += len(choices)
        self._offered_count += offers
        return chosen, offered

    async def make_keys(self, choices: NDArray[np.bool_], offers: int) -> tuple[Words, Words]:
        words, their_words = -(-len(choices) // 64), -(-offers // 64)
        packed = np.zeros(words, np.uint64)
        packed.view(np.uint8)[: -(-len(choices) // 8)] = pack(choices)
        hidden = np.empty((_DIGITS, words), np.uint64)
        chosen_keys = np.empty((words, 128), np.uint64)
        for tile in _tiles(words):
            mask, matrix = _fold(self._choosing.next_words(tile.stop - tile.start))
            np.bitwise_xor(mask, packed[tile], out=hidden[:, tile])
            transpose(matrix.reshape(128, -1), chosen_keys[tile])

        theirs = await self.channel.exchange(hidden, (_DIGITS, their_words))
        offered_keys = np.empty((their_words, 128), np.uint64)
        for tile in _tiles(their_words):
            _, matrix = _fold(self._offering.next_words(tile.stop - tile.start))
            matrix ^= self._delta_masks & theirs[:, tile]
            transpose(matrix.reshape(128, -1), offered_keys[tile])

        return chosen_keys.reshape(-1, 2)[: len(choices)], offered_keys.reshape(-1, 2)[:offers]

    async def _keys_from_stock(
        self, choices: NDArray[np.bool_], offers: int
    ) -> tuple[Words, Words]:
        """A random OT becomes a chosen one by a bit that says whether to swap (Beaver, 1995)."""
        stock, count = self.stock, max(len(choices), offers)  # keeps both directions level
        swaps = pack(choices ^ stock.choices.take(count)[: len(choices)])
        theirs = unpack(await self.channel.exchange(swaps, (-(-offers // 8),)), offers)
        chosen, offered = (p.take(2 * count).reshape(-1, 2) for p in (stock.chosen, stock.offered))
        shifts = np.stack([np.zeros_like(self._delta), self._delta]).take(theirs, axis=0)
        return chosen[: len(choices)], offered[:offers] ^ shifts


def _tiles(words: int) -> list[slice]:
    return [slice(start, min(start + _TILE_WORDS, words)) for start in range(0, words, _TILE_WORDS)]


def _fold(streams: Words) -> tuple[Words, Words]:
    """For each digit, the XOR of all its streams, and for each bit, of those that have it set."""
    streams = streams.reshape(2**_DIGIT_BITS, _DIGITS, -1)
    matrix = np.empty((_DIGIT_BITS, *streams.shape[1:]), np.uint64)
    for bit in reversed(range(_DIGIT_BITS)):
        streams, upper = streams[: 1 << bit], streams[1 << bit :]
        np.bitwise_xor.reduce(upper, axis=0, out=matrix[bit])
        streams ^= upper
    return streams[0], matrix


def _children(nodes: list[bytes]) -> list[bytes]:
    digests = (hashlib.sha256(b"crypte seed tree" + node).digest() for node in nodes)
    return [half for both in digests for half in (both[:BLOCK_BYTES], both[BLOCK_BYTES:])]


def _grow_tree() -> tuple[list[bytes], list[list[NDArray[np.uint8]]]]:
    """A GGM tree's leaves, and for each level the XOR of its left and of its right children."""
    nodes, sums = [secrets.token_bytes(BLOCK_BYTES)], []
    for _ in range(_DIGIT_BITS):
        nodes = _children(nodes)
        sums.append([_xor(nodes[0::2]), _xor(nodes[1::2])])
    return nodes, sums


def _regrow_tree(path: list[bool], sums: NDArray[np.uint8]) -> list[bytes]:
    """Every leaf but the one at `path`, renumbered by XOR so that the unknown one is leaf 0."""
    nodes, unknown = [bytes(BLOCK_BYTES)], 0
    for bit, level_sum in zip(path, sums, strict=True):
        nodes, unknown = _children(nodes), 2 * unknown + bit
        sibling = unknown ^ 1
        nodes[sibling] = bytes(BLOCK_BYTES)
        nodes[sibling] = (level_sum ^ _xor(nodes[sibling % 2 :: 2])).tobytes()
    return [nodes[leaf ^ unknown] for leaf in range(len(nodes))]


def _as_array(seeds: list[bytes] | list[tuple[bytes, bytes]]) -> NDArray[np.uint8]:
    return np.array(seeds, f"V{BLOCK_BYTES}").view(np.uint8).reshape(-1, BLOCK_BYTES)


def _xor(seeds: list[bytes]) -> NDArray[np.uint8]:
    total: NDArray[np.uint8] = reduce(np.bitwise_xor, _as_array(seeds))
    return total
