"""The DP index: shuffled rows whose bin in one column is public, so a filter scans its bins alone.

Each server hides the bins' true sizes from the other with blank rows: for each bin, `shift` plus a
draw of noise that is cut off at ±shift. Blanks pass no filter, and no real row is lost.

Replacing a row changes two sizes by 1, which costs epsilon at scale 2/epsilon unless a draw is
at its cut-off. That happens with probability below delta. Blocks hold different rows, so one
charge covers them all.
"""

import itertools
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from crypte_common.encoding.masked_rows import RowLayout, pad
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.mpc.circuits.shuffle import shuffle
from crypte_common.mpc.mechanisms.own_noise import draw_laplace
from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.protocols.row_blocks import Block, rechunk
from crypte_common.mpc.shares import binary_digits, pack, unpack
from crypte_common.schema import Schema

Labels = NDArray[np.uint16]

_BLOCK_ROWS = 2**17
_BLOCK_BITS = 2**28


@dataclass(frozen=True)
class IndexDesign:
    schema: Schema
    column: str
    epsilon: Decimal
    delta: Decimal

    def __post_init__(self) -> None:
        if not self.schema.rows:
            raise InvalidInput("An index needs rows, and this dataset keeps none (rows = false).")
        if self.schema.person:
            # A person with a row fewer would shift all later rows across the blocks' boundaries.
            raise InvalidInput(
                "An index cannot be built under `person`. Use a view or `cache` instead."
            )
        if self.block_size * RowLayout(self.schema).planes > _BLOCK_BITS:
            raise LimitExceeded(
                f"This index needs up to {2 * self.blanks:,} blank rows in each block, which makes "
                "a block too large. Give it more epsilon, or index a column with fewer values."
            )

    @property
    def bins(self) -> int:
        return self.schema.slotted(self.column).size

    @property
    def scale(self) -> Fraction:
        return 2 / Fraction(self.epsilon)

    @property
    def shift(self) -> int:
        """Two sizes change by 1, and a draw has two cut-offs."""
        return 1 + math.ceil(self.scale * math.log(4 / self.delta))

    @property
    def blanks(self) -> int:
        """Each server always adds this many. Those that no bin gets carry a label of their own."""
        return 2 * self.shift * self.bins

    @property
    def block_size(self) -> int:
        roomy = min(
            _BLOCK_ROWS, 1 << (_BLOCK_BITS // RowLayout(self.schema).planes).bit_length() - 1
        )
        return max(roomy, 1 << (3 * self.blanks).bit_length())

    def draw_blank_labels(self) -> Labels:
        noise = draw_laplace(self.scale, self.bins).view(np.int64).clip(-self.shift, self.shift)
        sizes = noise + self.shift
        return np.repeat(
            np.arange(self.bins + 1, dtype=np.uint16), [*sizes, self.blanks - sizes.sum()]
        )


async def index_blocks(
    ot: OtExtension, design: IndexDesign, blocks: AsyncIterator[Block]
) -> AsyncIterator[tuple[int, bytes, Labels]]:
    """This server's shares of each shuffled block, after its number: its rows, and their labels."""
    layout, width = RowLayout(design.schema), design.bins.bit_length()
    digits = binary_digits(np.arange(design.bins), width)
    numbers = itertools.count()
    unpacked = (unpack(block.planes, block.rows) async for block in blocks)
    async for real in rechunk(unpacked, design.block_size - 2 * design.blanks):
        count, own = real.shape[1], real[layout.columns[design.column]]
        size = 1 << (count + 2 * design.blanks - 1).bit_length()
        labels = np.zeros(size, np.uint16)
        labels[count + 2 * design.blanks :] = design.bins * ot.first  # fills up the network
        start = count + design.blanks * ot.first
        labels[start : start + design.blanks] = design.draw_blank_labels()
        for bit, slots in enumerate(digits):
            labels[:count] |= np.bitwise_xor.reduce(own[slots]).astype(np.uint16) << bit

        row_bytes = -(-layout.planes // 8)
        table = np.zeros((size, (row_bytes + 2 + 7) // 8 * 8), np.uint8)
        table[:count, :row_bytes] = pack(np.ascontiguousarray(real.T))
        table.view(np.uint16)[:, -1] = labels
        words = np.ascontiguousarray(table.view(np.uint64).T)
        await shuffle(ot, words)
        table = np.ascontiguousarray(words.T).view(np.uint8)
        yield next(numbers), table[:, :row_bytes].tobytes(), table.view(np.uint16)[:, -1]


def cover(key: bytes, block: int, count: int) -> Labels:
    """Hides the CSP's share of the labels from the AS, until the ledger releases the key."""
    return pad(key, b"index labels" + block.to_bytes(8), 1, 16 * count).ravel().view(np.uint16)


def selected_rows(table: bytes, chosen: NDArray[np.bool_], width: int) -> Block:
    rows = np.frombuffer(table, np.uint8).reshape(len(chosen), -1)[chosen]
    planes = np.ascontiguousarray(unpack(rows, width).T)
    return Block(pack(planes), len(rows))
