"""The levels of a range tree, with the branching that gives the least error over all ranges."""

import math
from collections.abc import Iterator

import numpy as np

from crypte_common import limits
from crypte_common.errors import InvalidInput
from crypte_common.planner.summands import Summand
from crypte_common.query.plan import Place
from crypte_common.schema import Schema
from crypte_common.schema.columns import RangeColumn, WideColumn

_MOST_LEVELS = 4


def tree_levels(name: str, schema: Schema, leaves: int) -> list[list[Place]]:
    """The groupings of each level, from the coarsest."""
    column, unit = schema.column(name), 1
    if isinstance(column, WideColumn):
        if leaves not in range(2, limits.VALUES_PER_COLUMN + 1):
            raise InvalidInput(f"A tree has from 2 to {limits.VALUES_PER_COLUMN} leaves.")
        unit, size = Summand.of(name, schema).binned(int(leaves))
    elif isinstance(column, RangeColumn):
        size = len(column.declared)
    else:
        raise InvalidInput(f"A range tree needs a range or a wide number, and {name!r} is neither.")
    binary = isinstance(column, WideColumn)
    bases = min(_branchings(size, binary), key=lambda each: range_variance(each, size))
    places = [
        Place(name=f"digit {index}", column=name, unit=unit * math.prod(bases[index:]), base=base)
        for index, base in enumerate(bases, 1)
    ]
    return [places[:depth] for depth in range(1, len(places) + 1)]


def range_variance(bases: tuple[int, ...], size: int) -> float:
    """The mean variance of all ranges after least squares, up to a common factor.

    The differences that a level adds to the one above are seen by it and by every finer level,
    and they are orthogonal to those of other levels.
    """
    spans = [math.prod(bases[depth:]) for depth in range(1, len(bases) + 1)]  # leaves of a node
    variance = coarser = 0.0
    for depth, span in enumerate(spans):
        squares = _mean_square_of_projection(span, size)
        variance += (squares - coarser) / sum(spans[depth:])
        coarser = squares
    return variance * len(bases) ** 2


def _mean_square_of_projection(span: int, size: int) -> float:
    """Over all ranges: the squared length of a range, averaged within nodes of `span` leaves."""
    ends = np.arange(size + 1)
    total = 0.0
    for start in range(0, size, span):
        covered = (ends - start).clip(0, span)
        total += 2 * covered.var() / span
    return total


def _branchings(size: int, binary: bool) -> Iterator[tuple[int, ...]]:
    yield (size,)
    for levels in range(2, _MOST_LEVELS + 1):
        middle = size ** (1 / levels)
        bases = (
            {2**bits for bits in range(1, 8)}
            if binary
            else set(range(math.floor(middle), math.ceil(middle) + 3))
        )
        for base in sorted(bases):
            if base > 1 and (top := -(-size // base ** (levels - 1))) > 1:
                yield (top, *[base] * (levels - 1))
