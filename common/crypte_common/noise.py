"""One server's own draw of discrete Laplace noise, from OpenDP's exact sampler."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_laplace
from opendp.metrics import l1_distance
from opendp.mod import enable_features

enable_features("contrib")


def draw_laplace(scale: Fraction, count: int) -> NDArray[np.uint64]:
    """`count` integers with P(k) proportional to exp(-|k| / scale), modulo 2^64."""
    rounded = float(scale)
    if rounded < scale:
        rounded = math.nextafter(rounded, math.inf)
    sampler = make_laplace(vector_domain(atom_domain(T="i64")), l1_distance(T="i64"), rounded)
    return np.array(sampler(np.zeros(count, np.int64)), np.int64).view(np.uint64)
