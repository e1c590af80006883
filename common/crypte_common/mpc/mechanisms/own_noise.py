"""One server's own draw of discrete Laplace or Gaussian noise, from OpenDP's exact samplers."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_gaussian, make_laplace
from opendp.metrics import l1_distance, l2_distance
from opendp.mod import Domain, Measurement, enable_features

from crypte_common.planner.physical import Step

enable_features("contrib")


def draw_laplace(scale: Fraction, count: int) -> NDArray[np.uint64]:
    """`count` integers with P(k) proportional to exp(-|k| / scale), modulo 2^64."""
    return _draw(make_laplace(_integers(), l1_distance(T="i64"), _at_least(scale)), count)


def draw_for(step: Step, count: int) -> NDArray[np.uint64]:
    if step.renyi_order is None:
        return draw_laplace(step.scale, count)
    return _draw(make_gaussian(_integers(), l2_distance(T="i64"), _at_least(step.scale)), count)


def _integers() -> Domain:
    return vector_domain(atom_domain(T="i64"))


def _at_least(scale: Fraction) -> float:
    rounded = float(scale)
    return math.nextafter(rounded, math.inf) if rounded < scale else rounded


def _draw(sampler: Measurement, count: int) -> NDArray[np.uint64]:
    return np.array(sampler(np.zeros(count, np.int64)), np.int64).view(np.uint64)
