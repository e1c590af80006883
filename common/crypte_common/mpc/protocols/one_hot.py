"""The test that a row sets at most one plane of a column.

Each plane gets a random word. Let S be the XOR of the words of a row's set planes, and S_b the
same over the planes whose number has bit b. Let c_b be that bit of the row's code. The test is
c_b * S = S_b for every b. If c_b is 0 it says that no set plane has bit b, and if c_b is 1 that
all have it. So all set planes have the same number. A row that breaks this passes with
probability 2^-64, the chance that some random words cancel.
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
        grouped = np.pad(words, (0, -len(words) % _GROUP)).reshape(-1, _GROUP, 1)
        counts_for = np.vstack([[True] * _GROUP, binary_digits(np.arange(_GROUP), _LOW_BITS)]).T
        # For each group and each byte: what it adds to S, S_0, S_1 and S_2.
        self._tables = np.zeros((len(grouped), 1, 1 + _LOW_BITS), np.uint64)
        for added in (grouped * counts_for).transpose(1, 0, 2):
            self._tables = np.hstack([self._tables, self._tables ^ added[:, None]])

    def sums(self, block: Block) -> tuple[Words, list[Words]]:
        """This server's shares of S and of each S_b. They are XORs of planes, and so local."""
        low = np.zeros((block.rows, 1 + _LOW_BITS), np.uint64)
        high = np.zeros((max(self._bits - _LOW_BITS, 0), block.rows), np.uint64)
        planes = block.planes[self._planes]
        slabs = (planes[start : start + _SLAB] for start in range(0, len(planes), _SLAB))
        bytes_of_rows = (own[: block.rows] for slab in slabs for own in _by_row(slab))
        for group, (table, own) in enumerate(zip(self._tables, bytes_of_rows, strict=True)):
            # The groups between two changes of a bit add the difference of two running sums.
            high[: (group ^ max(group - 1, 0)).bit_length()] ^= low[:, 0]
            low ^= table.take(own, axis=0)
        whole = low[:, 0].copy()
        high[binary_digits(np.array(len(self._tables) - 1), len(high))] ^= whole
        return whole, [*low.T[1:], *high][: self._bits]


def _by_row(planes: Planes) -> Planes:
    """For each group of planes, a byte for each row: 8 by 8 bits are transposed in a word."""
    groups = np.pad(planes, [(0, -len(planes) % _GROUP), (0, 0)])
    squares = groups.reshape(-1, _GROUP, planes.shape[1]).transpose(0, 2, 1).copy().view("<u8")
    for shift, mask in _SWAPS:
        moved = (squares ^ squares >> np.uint64(shift)) & np.uint64(mask)
        squares ^= moved ^ moved << np.uint64(shift)
    return squares.view(np.uint8).reshape(len(squares), -1)
