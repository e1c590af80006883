"""A cell's code is its slot, or a number's or date's planes. Higher bits are the owner's notes."""

import numpy as np
from numpy.typing import NDArray

from crypte_common.schema.columns import Column, DigitsColumn

Codes = NDArray[np.int64]

BAD, CLAMPED, ROUNDED, OTHER, UNSURE = (1 << bit for bit in range(48, 53))
PERCENT, BARE_SMALL, BARE_LARGE = (1 << bit for bit in range(53, 56))  # where the unit is percent
CODE_BITS = BAD - 1


def null_code(column: Column) -> int:
    return 0 if isinstance(column, DigitsColumn) else column.size - 1
