"""The test that a row sets at most one plane of a column.

Each plane gets a random word. Let S be the XOR of the words of a row's set planes, and S_b the
same over the planes whose number has bit b. Let c_b be that bit of the row's code. The test is
c_b * S = S_b for every b. If c_b is 0 it says that no set plane has bit b, and if c_b is 1 that
all have it. So all set planes have the same number. A row that breaks this passes with
probability 2^-64, the chance that some random words cancel.

The high bits are tested on all planes, which shows that the set ones lie in one group of eight.
The XOR of all groups then equals that group, so the three low bits are tested on it alone.
"""

import numpy as np

from crypte_common.encoding.masked_rows import Planes
from crypte_common.mpc.ot.aes import Words
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.shares import binary_digits

_GROUP = 8  # planes that are looked up together, as one byte
_LOW_BITS = 3
_SLAB = 16 * _GROUP  # planes that are transposed at once, to stay in the processor's cache
_SWAPS = ((7, 0x00AA00AA00AA00AA), (14, 0x0000CCCC0000CCCC), (28, 0x00000000F0F0F0F0))


class OneHotTest:
    def __init__(self, planes: slice, words: Words) -> None:
        """`words` has one for each of the column's planes."""
        self._planes, self._bits = planes, (len(words) - 1).bit_length()
        grouped = np.pad(words, (0, -len(words) % _GROUP)).reshape(-1, _GROUP)
        self._tables = _xors(grouped)
        self._low_tables = _xors(grouped[0] * binary_digits(np.arange(_GROUP), _LOW_BITS))

    def sums(self, block: Block) -> list[tuple[Words, Words]]:
        """For each bit, this server's shares of S and S_b. They are XORs of planes, so local."""
        planes = block.planes[self._planes]
        planes = np.pad(planes, [(0, -len(planes) % _GROUP), (0, 0)])
        folded = np.bitwise_xor.reduce(planes.reshape(-1, _GROUP, planes.shape[1]))
        own = _by_row(folded)[0, : block.rows]
        whole = self._tables[0].take(own)
        low = [(whole, table.take(own)) for table in self._low_tables[: self._bits]]
        return low + self._high_sums(planes, block.rows) if self._bits > _LOW_BITS else low

    def _high_sums(self, planes: Planes, rows: int) -> list[tuple[Words, Words]]:
        whole, high = np.zeros(rows, np.uint64), np.zeros((self._bits - _LOW_BITS, rows), np.uint64)
        slabs = (planes[start : start + _SLAB] for start in range(0, len(planes), _SLAB))
        bytes_of_rows = (own[:rows] for slab in slabs for own in _by_row(slab))
        for group, (table, own) in enumerate(zip(self._tables, bytes_of_rows, strict=True)):
            # The groups between two changes of a bit add the difference of two running sums.
            high[: (group ^ max(group - 1, 0)).bit_length()] ^= whole
            whole ^= table.take(own)
        high[binary_digits(np.array(len(self._tables) - 1), len(high))] ^= whole
        return [(whole, each) for each in high]


def _xors(grouped: Words) -> Words:
    """For each eight words and each byte, the XOR of the words that the byte's bits choose."""
    tables = np.zeros((len(grouped), 1), np.uint64)
    for words in grouped.T:
        tables = np.hstack([tables, tables ^ words[:, None]])
    return tables


def _by_row(planes: Planes) -> Planes:
    """For each group of planes, a byte for each row: 8 by 8 bits are transposed in a word."""
    squares = planes.reshape(-1, _GROUP, planes.shape[1]).transpose(0, 2, 1).copy().view("<u8")
    for shift, mask in _SWAPS:
        moved = (squares ^ squares >> np.uint64(shift)) & np.uint64(mask)
        squares ^= moved ^ moved << np.uint64(shift)
    return squares.view(np.uint8).reshape(len(squares), -1)
