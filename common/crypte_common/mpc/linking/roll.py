"""The entries of some periods, lined up to be merged: each owner's apart, the earliest first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from crypte_common.model import digest
from crypte_common.mpc.linking.census import Census, Entries
from crypte_common.mpc.linking.holdings import Item
from crypte_common.mpc.linking.network import Run, Unit, tree_of, units_of
from crypte_common.query.predicates import Indices


class Roll:
    """A period merges within itself first, so that its swaps serve every roll that has it."""

    def __init__(self, left: Sequence[Census], right: Census | None = None) -> None:
        """The entries of `right`, which is joined, come before all others."""
        self.censuses = [right, *left] if right else list(left)
        self._has_right = bool(right)
        self.key = digest("crypte roll", *(each.key for each in self.censuses))
        self.entries = sum(each.entries for each in self.censuses)
        by_owner: dict[str, list[tuple[int, Entries]]] = defaultdict(list)
        for number, census in enumerate(self.censuses):
            for upload in sorted(census.uploads, key=lambda each: each.arrival):
                if upload.has_ids:
                    by_owner[upload.owner].append((number, upload))
        self._owners = [uploads for _, uploads in sorted(by_owner.items()) if len(uploads) > 1]
        self.most_lists = max(map(len, self._owners), default=1)  # that can hold one person

    @cached_property
    def order(self) -> Indices:
        """The stored entry at each place. An owner's only upload has no places."""
        starts = np.cumsum([0, *(each.entries for each in self.censuses)])
        lists = (starts[n] + x.start + np.arange(x.count) for own in self._owners for n, x in own)
        return np.concatenate([np.zeros(0, np.intp), *lists])

    @property
    def ranks(self) -> Indices:
        """For each place, that of its upload among its owner's."""
        ranks = [rank for uploads in self._owners for rank in range(len(uploads))]
        return np.repeat(ranks, [x.count for uploads in self._owners for _, x in uploads])

    @property
    def firsts(self) -> Indices:
        """The first place of each owner."""
        sizes = [sum(each.count for _, each in uploads) for uploads in self._owners]
        return np.cumsum([0, *sizes[:-1]])

    @cached_property
    def units(self) -> list[tuple[Unit, Sequence[Census]]]:
        """Each with the periods that its swaps tell of."""
        runs = [[list[Run]() for _ in self._owners] for _ in self.censuses]
        start, found = 0, list[tuple[Unit, Sequence[Census]]]()
        for owner, uploads in enumerate(self._owners):
            for number, upload in uploads:
                runs[number][owner].append(Run(upload.key, start, upload.count))
                start += upload.count

        def merged(of: Sequence[Census], *lists: list[list[Run]]) -> list[list[Run]]:
            each_owner = ([run for own in runs for run in own] for runs in zip(*lists, strict=True))
            trees = [tree_of(own) if own else None for own in each_owner]
            # Other rolls may have the same merge, but store it under the pad of other periods.
            padded = [name for each in of for name in each.period]
            for unit in units_of(filter(None, trees)):
                found.append((replace(unit, key=digest(unit.key, *padded)), of))
            return [[tree.as_sorted()] if tree else [] for tree in trees]

        periods = [merged([each], own) for each, own in zip(self.censuses, runs, strict=True)]
        right = self._has_right
        merged(self.censuses, *periods[:right], merged(self.censuses[right:], *periods[right:]))
        return found

    @property
    def matches(self) -> Item:
        return Item.of(self.key, self.censuses, [(1, len(self.order))])
