"""A row for each person: the first row of their last entry gets their values, and alone counts."""

from functools import partial

import numpy as np

from crypte_common.encoding.masked_rows import Planes
from crypte_common.model import digest
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.integers import (
    Operation,
    constants,
    either,
    folded,
    larger,
    one_hot,
    plus,
)
from crypte_common.mpc.circuits.records import bits_of, by_field, combined, records_of, stretches
from crypte_common.mpc.linking.link import Link
from crypte_common.mpc.linking.rows import Rows
from crypte_common.mpc.linking.stage import Stage
from crypte_common.mpc.shares import Bits
from crypte_common.planner.linked_rows import BoundValue, PersonTable
from crypte_common.query.predicates import gates_of
from crypte_common.schema.columns import BooleanColumn


class Summing(Stage):
    def __init__(self, table: PersonTable) -> None:
        self._asked, self._values = table.row_values.schema, list(table.values.values())
        self._filters = [table.where, *(each.counted for each in self._values)]
        self._digits = [digit for each in self._values for digit in each.digits]
        # The first says, for each filter, whether some row of the person meets it.
        self._fields = [(either, len(self._filters)), *map(_field, self._values)]
        self.carried = sum(width for _, width in self._fields)
        self.planes = sum(each.column.planes for each in self._values) + 1
        self.gates = gates_of(self._filters + self._digits) + 4 * self.carried
        bound = repr((self._filters, table.values))  # with the names, which cached cells go by
        self.fingerprint = digest("people", self._asked.digest, bound)

    async def add(self, rows: Rows, link: Link, right: Rows | None) -> list[Planes]:
        party, fields = rows.party, self._fields
        chunks = rows.facts(self._asked, self._filters, self._digits, 4 * self.carried)
        own = np.concatenate(
            [records_of(await self._of_entries(party, x)) async for _, x in chunks]
        )
        if link.swaps:
            before = await link.earlier(own, combine := partial(combined, party, fields))
            own = await combine(before, own)
        lasts, columns, counting = await link.lasts(), [], []
        for stretch in stretches(len(own), 4 * own.shape[1]):
            met, *totals = by_field(bits_of(own[stretch], self.carried, party.first), fields)
            each = zip(self._values, totals, met[1:], strict=True)
            columns.append(records_of(Bits.concatenate([await _stored(party, *x) for x in each])))
            counting.append(await party.and_(met[0], lasts[stretch]))
        firsts = Bits.concatenate(counting).map(lambda x: x[:, None] & (np.arange(rows.cap) == 0))
        return rows.planes(np.concatenate(columns), self.planes - 1, firsts[None])

    async def _of_entries(self, party: Party, facts: Bits) -> Bits:
        filters, start = facts[: len(self._filters)], len(self._filters)
        parts = [filters]
        for value, counted in zip(self._values, filters[1:], strict=True):
            digits = facts[start : (start := start + len(value.digits))]
            if value.statistic == "distinct":
                parts.append(await one_hot(party, counted, digits, [value.codes]))
            else:  # the least is the complement of the greatest complement
                parts.append(await party.and_(counted, _turned(value, digits)))
        pairs = zip(self._fields, parts, strict=True)
        return Bits.concatenate([await folded(party, how, part) for (how, _), part in pairs])


def _field(value: BoundValue) -> tuple[Operation, int]:
    if value.statistic == "distinct":
        return either, value.codes
    return plus if value.statistic in ("count", "sum") else larger, len(value.digits)


def _turned(value: BoundValue, digits: Bits) -> Bits:
    return ~digits if value.statistic == "least" else digits


async def _stored(party: Party, value: BoundValue, total: Bits, known: Bits) -> Bits:
    """The planes of its column, which are valid whether or not it is known."""
    if isinstance(column := value.column, BooleanColumn):
        true = await party.and_(known, _turned(value, total)[0])
        return Bits.stack([known ^ true, true, ~known][: column.planes])
    if value.statistic == "distinct":
        ones = total.map(
            lambda mine: np.pad(mine.T[None], [(0, column.digits - 1), (0, 0), (0, 0)])
        )
        total = await folded(party, plus, ones)
    if value.statistic not in ("least", "greatest"):
        total = await plus(party, total, constants(-column.span[0], total))
    digits = await party.and_(known, _turned(value, total))
    return Bits.concatenate([digits, known[None]])[: column.planes]
