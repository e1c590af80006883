"""A cell's code is its slot, or a wide number's planes. Higher bits are notes for the owner."""

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int64]

BAD, CLAMPED, ROUNDED, OTHER, UNSURE = (1 << bit for bit in range(48, 53))
CODE_BITS = BAD - 1
