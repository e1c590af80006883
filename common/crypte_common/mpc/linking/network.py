"""The merging network for some sorted lists. It follows from their sizes alone.

Two lists merge through Batcher's odd-even network (1968). More merge along the tree of powersort
(Munro and Wild, ESA 2018), in which a list that is added changes only the merges above it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crypte_common.model import digest
from crypte_common.query.predicates import Indices

Layer = tuple[Indices, Indices]
"""Pairs of places, no two of which meet. The lesser record of each pair goes to the first."""

_SMALL, _BUNDLE = 2**12, 2**14  # records; small merges share their rounds, up to a bundle


@dataclass(frozen=True)
class Run:
    """A stretch of records that is sorted, or will be once its halves are merged."""

    key: str
    start: int
    size: int
    halves: tuple[Run, Run] | None = None

    def as_sorted(self) -> Run:
        return Run(digest("sorted", self.key) if self.halves else self.key, self.start, self.size)


@dataclass(frozen=True, eq=False)
class Unit:
    """Merges whose swaps are stored together. Those of one stage run side by side."""

    key: str
    stages: Sequence[Sequence[tuple[Run, Run]]]

    def layers(self, back: bool = False) -> Iterator[Layer]:
        for stage in self.stages[:: -1 if back else 1]:
            levels = range(max(_levels(*halves) for halves in stage))
            for level in levels if back else reversed(levels):
                own = [_lows(a, b, level) for a, b in stage if level < _levels(a, b)]
                if len(lows := np.concatenate(own)):
                    yield lows, lows + (1 << level)

    @cached_property
    def pairs(self) -> int:
        return sum(len(low) for low, _ in self.layers())

    @cached_property
    def about_pairs(self) -> int:
        """Without laying them out."""
        sizes = (sorted((a.size, b.size)) for stage in self.stages for a, b in stage)
        return sum((less + more) * less.bit_length() // 2 + more - less for less, more in sizes)


def tree_of(runs: Sequence[Run]) -> Run:
    """They are sorted, and follow each other without gaps."""
    middles = [2 * (run.start - runs[0].start) + run.size for run in runs]

    def build(start: int, stop: int) -> Run:
        if stop - start == 1:
            return runs[start]
        level = (middles[start] ^ middles[stop - 1]).bit_length() - 1
        cut = bisect_left(middles, middles[stop - 1] >> level << level, start, stop)
        a, b = build(start, cut), build(cut, stop)
        return Run(digest(a.key, b.key), a.start, a.size + b.size, (a, b))

    return build(0, len(runs))


def units_of(trees: Iterable[Run]) -> list[Unit]:
    """In an order in which they can run."""
    bundles: list[list[Run]] = []
    large: list[Unit] = []
    room = 0

    def visit(run: Run) -> None:
        nonlocal room
        if run.halves and run.size > _SMALL:
            for half in run.halves:
                visit(half)
            large.append(Unit(digest("merge", run.key), [[run.halves]]))
        elif run.halves:
            if run.size > room:
                bundles.append([])
                room = _BUNDLE
            bundles[-1].append(run)
            room -= run.size

    for tree in trees:
        visit(tree)
    return [*map(_bundled, bundles), *large]


def _bundled(trees: Sequence[Run]) -> Unit:
    stages: dict[int, list[tuple[Run, Run]]] = defaultdict(list)

    def height(run: Run) -> int:
        if run.halves is None:
            return 0
        stages[below := max(map(height, run.halves))].append(run.halves)
        return below + 1

    for tree in trees:
        height(tree)
    return Unit(digest("bundle", *(tree.key for tree in trees)), list(stages.values()))


def _levels(a: Run, b: Run) -> int:
    return (max(a.size, b.size) - 1).bit_length() + 1


def _lows(a: Run, b: Run, level: int) -> Indices:
    """In the network for twice a power of two, with `a` just before its middle and `b` just after.

    The other places stand for minus and plus infinity, which never move. The places that agree
    modulo a stride form a merge of their own, which is idle unless it has some of both lists.
    """
    middle, stride = 1 << _levels(a, b) - 1, 1 << level
    places = np.arange(middle - a.size, middle + b.size - stride)
    residues, is_low = places & stride - 1, (places & stride == 0) == (stride == middle)
    return a.start + np.flatnonzero(is_low & (residues >= stride - a.size) & (residues < b.size))
