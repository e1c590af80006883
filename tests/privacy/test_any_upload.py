"""Whatever bits and totals pass the upload check, all sources agree and each sensitivity holds."""

import itertools
from decimal import Decimal

import numpy as np
import pytest

from crypte.files import load_schema
from crypte_common.encoding.masked_rows import RowLayout
from crypte_common.encoding.totals import layout_of
from crypte_common.mpc.mechanisms.table import mechanism_for
from crypte_common.mpc.protocols.cached_cells import Cached
from crypte_common.mpc.protocols.index import IndexDesign, index_blocks, selected_rows
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.protocols.scan import scan
from crypte_common.mpc.protocols.upload_check import check_uploads
from crypte_common.mpc.shares import Numbers, pack
from crypte_common.planner.gathers import gathers_of
from crypte_common.planner.halving import halving_of
from crypte_common.schema.columns import WideColumn
from tests.support.data import EXACT
from tests.support.engine import physical_plan, segment_plan, share_numbers

COLUMNS = {
    "sex": {"boolean": True},
    "job": {"range": [0, 7]},
    "grade": {"values": [0, 511, 512, 1], "missing": []},
    "pay": {"bounds": [0, 5], "missing": []},
}
QUERIES = [
    "SELECT COUNT(*) FROM (SELECT sex, job FROM t WHERE job IN (0, 1) GROUP BY sex, job)",
    "SELECT sex, job, COUNT(*) FROM t WHERE job < 6 GROUP BY sex, job",
    "SELECT job, COUNT(*) FROM t WHERE job IN (1, 2, 4) GROUP BY job",
    "SELECT SUM(grade) FROM t",
    "SELECT sex, SUM(pay) FROM t WHERE job = 2 GROUP BY sex",
    "SELECT COUNT(*) FROM (SELECT grade FROM t GROUP BY grade HAVING COUNT(*) BETWEEN 1 AND 2)",
]


class Owner:
    """Makes rows as columns of bits, and the totals that their codes would give."""

    def __init__(self, columns, person=None, seed=0):
        self.schema = load_schema({"columns": columns, "person": person})
        self.layout, self.rows = layout_of(self.schema, 31), RowLayout(self.schema)
        self.random = np.random.default_rng(seed)

    def honest(self, codes):
        bits = np.ones((self.rows.planes, 1), bool)
        for (name, column), code in zip(self.schema.columns.items(), codes, strict=True):
            places = np.arange(column.planes)
            is_wide = isinstance(column, WideColumn)
            bits[self.rows.columns[name], 0] = code >> places & 1 if is_wide else places == code
        return bits

    def totals(self, bits):
        slots = np.zeros((self.layout.ciphertexts, 32), np.uint64)
        for row in bits.T:
            for (name,), positions in self.layout.positions.items():
                code = np.bitwise_xor.reduce(np.flatnonzero(row[self.rows.columns[name]]))
                if code < len(positions) and (row[-1] or not self.schema.person):
                    slots[divmod(positions[code], 31)] += 1
        return slots

    def blocks(self, bits):
        async def one(planes):
            yield Block(planes, bits.shape[1])

        pad = self.random.integers(0, 256, pack(bits).shape, np.uint8)
        return one(pack(bits) ^ pad), one(pad)

    def passes(self, pair, bits, totals):
        def check(party, slots, blocks):
            return check_uploads(party, self.layout, seed, slots, blocks)

        seed = self.random.bytes(16)
        return pair.run(check, (np.zeros_like(totals), totals), self.blocks(bits))[0]

    def scanned(self, pair, tally, blocks):
        return pair.opened(lambda party, own: scan(party, self.schema, [tally], [own]), blocks)[
            :, 0
        ]


@pytest.mark.parametrize("person", [None, {"id": "id", "max_rows": 2}])
def test_of_all_patterns_of_a_short_column_only_real_rows_and_blanks_pass(pair, person):
    owner = Owner({"x": {"range": [0, 4]}}, person)
    for pattern in itertools.product([False, True], repeat=owner.rows.planes):
        bits, is_real = np.array(pattern)[:, None], pattern[-1] or not person
        assert owner.passes(pair, bits, owner.totals(bits)) == (sum(pattern[:5]) == is_real)


@pytest.mark.parametrize("size", [8, 9, 129, 300])
def test_three_values_fail_wherever_they_lie_in_a_long_column(pair, size):
    owner = Owner({"x": {"range": [1, size]}})
    every = np.eye(size, dtype=bool)
    assert owner.passes(pair, every, owner.totals(every))
    drawn = [owner.random.choice(1 << size.bit_length() - 1, 3, replace=False) for _ in range(6)]
    # In one group of eight; and two that cancel when the groups are folded into one.
    for a, b, c in drawn + [(3, 5, 6), (0, 8, 1), (9, 10, 12), (2, 122, 66)][: 1 + size // 9]:
        bits = every.copy()
        bits[:, owner.random.integers(size)] = every[a] | every[b] | every[c]
        assert not owner.passes(pair, bits, owner.totals(bits))


def lying_uploads(owner, pair):
    """The rows and totals of those that pass, among honest rows with a few bits flipped."""
    sizes, kept = [2, 8, 5, 16], []
    for _ in range(40):
        bits = owner.honest(owner.random.integers(0, sizes))
        if owner.schema.person and owner.random.random() < 0.2:
            bits[:] = False
        own = owner.rows.columns[owner.random.choice(list(owner.rows.columns))]
        flips = owner.random.choice([0, 0, 1, 2, 2, 4])
        np.logical_xor.at(bits, owner.random.integers(own.start, own.stop, flips), True)
        totals = owner.totals(bits)
        if owner.random.random() < 0.2:
            totals[0, owner.random.integers(32)] += owner.random.integers(1, 2**64, dtype=np.uint64)
        if owner.passes(pair, bits, totals):
            kept.append((bits, totals))
    assert 5 < len(kept) < 35
    return np.hstack([bits for bits, _ in kept]), sum(totals for _, totals in kept)


def from_totals(owner, physical, tally, totals, halvings=()):
    gather = gathers_of(owner.layout, segment_plan(physical), halvings)[tally]
    return gather.add_up(
        np.array([totals[each, :-1].sum(axis=0) for each in gather.products])
    ).view(np.int64)


def from_every_source(owner, pair, physical, bits, totals, index):
    [tally] = physical.steps[0].tallies
    found = {"scan": owner.scanned(pair, tally, owner.blocks(bits))}
    if not segment_plan(physical).reads_rows:
        found["totals"] = from_totals(owner, physical, tally, totals)
    if halving := halving_of(tally, owner.schema):
        both = from_totals(owner, physical, halving.both, totals, [halving])
        second = owner.scanned(pair, halving.second, owner.blocks(bits))
        found["halving"] = halving.whole(np.stack([both - second, second]))
    everything = "SELECT COUNT(*) FROM t GROUP BY sex, job, grade"
    [finest] = physical_plan(everything, owner.schema, 1, 1).steps[0].tallies
    cells = owner.scanned(pair, finest, owner.blocks(bits))
    cached = Cached("t", "t", finest, ((),), Numbers(cells.view(np.uint64)[:, None], True))
    if cached.can_give(tally, owner.schema):
        found["cache"] = cached.give(tally, owner.schema).mine.view(np.int64)
    if index and "job" in tally.columns:
        found["index"] = owner.scanned(pair, tally, index(tally))
    return found


def indexed(owner, pair, bits):
    async def build(party, blocks):
        design = IndexDesign(owner.schema, "job", Decimal(50), Decimal("0.1"))
        return await anext(index_blocks(party.ot, design, blocks))

    async def one(table, chosen):
        yield selected_rows(table, chosen, owner.rows.planes)

    def blocks_for(tally):
        terms = getattr(tally.predicate, "terms", [tally.predicate])
        [bins] = [term.slots for term in terms if term.column == "job"]
        return [one(table, np.append(bins, False)[ours ^ theirs]) for table in (first, second)]

    (_, first, ours), (_, second, theirs) = pair.run(build, owner.blocks(bits))
    return blocks_for


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("person", [None, {"id": "id", "max_rows": 1}])
def test_what_passes_reads_alike_from_every_source_and_keeps_each_sensitivity(pair, person, seed):
    owner, used = Owner(COLUMNS, person, seed), set()
    bits, totals = lying_uploads(owner, pair)
    index = None if person else indexed(owner, pair, bits)
    victims = [owner.honest((n % 2, n // 2, n % 5, (0, 8, 13)[n % 3])) for n in range(16)]
    for query in QUERIES:
        physical = physical_plan(query, owner.schema, bits.shape[1] + 1, EXACT)
        found, [step] = (
            from_every_source(owner, pair, physical, bits, totals, index),
            physical.steps,
        )
        assert all((cells == found["scan"]).all() for cells in found.values()), found
        used |= found.keys()

        async def measure(party, cells, step=step, rows=physical.rows):
            return await mechanism_for(step, "independent", rows).run(party, cells)

        tables = [
            owner.scanned(pair, *step.tallies, owner.blocks(np.hstack([bits, v]))) for v in victims
        ]
        results = pair.opened(measure, share_numbers(np.array(tables).view(np.int64)))
        assert np.abs(results[:, None] - results).sum(axis=-1).max() <= step.sensitivity
    assert used == {"scan", "totals", "halving", "cache"} | ({"index"} if index else set())
