"""A join: each person's one row on the right is copied to their rows on the left."""

import numpy as np

from crypte_common.encoding.masked_rows import Planes
from crypte_common.model import digest
from crypte_common.mpc.circuits.records import Records, records_of, selected
from crypte_common.mpc.linking.link import Link
from crypte_common.mpc.linking.rows import Rows
from crypte_common.mpc.linking.stage import Stage
from crypte_common.mpc.shares import Bits, pack
from crypte_common.planner.linked_rows import joined_columns
from crypte_common.query.people import Join
from crypte_common.query.predicates import FALSE, TRUE, Digit, Mask, Predicate, among
from crypte_common.schema import Schema
from crypte_common.schema.columns import Column, SlottedColumn


class Joining(Stage):
    reads_right = True

    def __init__(self, right: Schema, by: Join) -> None:
        columns = joined_columns(right, by)
        *own, _ = columns.items()
        self._asked, self._is_outer = right.but(columns=dict(own)), by.outer
        self.joined = {by.name_of(name): column for name, column in columns.items()}
        self.fingerprint = digest("join", self._asked.digest, str(by.outer))
        self.carried = sum(column.planes for column in columns.values())
        self.planes, self.gates = self.carried + 1, 1
        self._unmatched = np.zeros(self.carried, np.bool_)
        if by.outer:
            self._unmatched = np.concatenate(list(map(_null_planes, columns.values())))

    async def add(self, rows: Rows, link: Link, right: Rows | None) -> list[Planes]:
        """What travels is a row's difference from no match, so that zero arrives where none is."""
        assert right
        party, count = rows.party, right.censuses[0].entries
        unmatched = pack(self._unmatched & party.first)
        values = np.zeros((link.roll.entries, len(unmatched)), np.uint8)
        planes = [x for name, own in self._asked.columns.items() for x in _planes(name, own)]
        planes += [FALSE, TRUE, FALSE]  # of the match: not false, but true, and not NULL
        async for entries, facts in right.facts(self._asked, [TRUE], planes, 0):
            own = records_of(facts[1:, :, 0]) ^ unmatched
            values[entries] = await selected(party, facts[0, :, 0], own)
        copies = (await link.earlier(values, _the_one))[count:] ^ unmatched
        counting = rows.counting
        if not self._is_outer:
            place = self.carried - 2
            matched = Bits(copies[:, place // 8] >> place % 8 & 1 == 1, party.first)
            counting = await party.and_(counting, matched[:, None])
        return rows.planes(copies, self.carried, counting[None])


async def _the_one(a: Records, b: Records) -> Records:
    """The cap has left a person at most one row on the right."""
    return a ^ b


def _planes(name: str, column: Column) -> list[Predicate]:
    if column.is_one_hot:
        return [among(name, np.arange(column.planes) == slot) for slot in range(column.planes)]
    return [Digit(name, plane, True) for plane in range(column.planes)]


def _null_planes(column: Column) -> Mask:
    code = column.size - 1 if isinstance(column, SlottedColumn) else 0
    return column.planes_of(np.array([code]))[:, 0]
