"""Linking in one process, on uploads whose ids and blanks a test chooses. Both servers store its
results as they really do, but in memory."""

import secrets
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache, cached_property
from types import SimpleNamespace

import numpy as np

from crypte.files import load_schema
from crypte.owner.encoding import encode
from crypte.owner.options import ReadOptions
from crypte.owner.readers.sources import TableReader
from crypte_analytics.sql.statement import Statement
from crypte_analytics.store import link_shares as at_analytics
from crypte_common.encoding.masked_rows import RowLayout
from crypte_common.mpc.linking.census import Census, ListedBlock, PeriodOf
from crypte_common.mpc.linking.id_check import people_are_in_order
from crypte_common.mpc.linking.linkage import Linkage, Recipe
from crypte_common.mpc.protocols.query import added_up, measure
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.protocols.scan import scan
from crypte_common.mpc.protocols.segment_cells import by_tally
from crypte_common.mpc.shares import pack, unpack
from crypte_common.planner.linked_rows import View
from crypte_common.planner.physical import plan_tables
from crypte_common.planner.segments import SegmentPlan
from crypte_common.query.plan import TableSet
from crypte_common.schema.revisions import asked_schema
from crypte_common.wire.orders import Listing, Seal
from crypte_common.wire.periods import Segment
from crypte_csp import link_shares as at_csp
from tests.support.data import EXACT

LAST_ID = 2**64 - 1
_random = np.random.default_rng(2)


@dataclass(frozen=True)
class Upload:
    """Each entry is a hashed id and its rows, of which None is a blank. Nothing is sorted."""

    entries: list
    period: str = ""
    owner: str = ""  # all have the same under a register
    id: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True, repr=False, eq=False)
class _SharedBlock(ListedBlock):
    shares: tuple = ()  # each server's planes and ids


class Table:
    """A dataset, with its uploads in order of arrival."""

    def __init__(self, name, schema, uploads):
        self.name, self.schema, self.uploads = name, load_schema(schema), uploads
        self.periods = sorted({each.period for each in uploads}) or [""]
        self.asked = asked_schema((self.schema,), tuple(filter(None, self.periods)))

    @cached_property
    def censuses(self):
        return [
            Census(
                PeriodOf(self.name, period, self.name + period),
                [self._block(n, x) for n, x in enumerate(self.uploads) if x.period == period],
            )
            for period in self.periods
        ]

    def _block(self, arrival, upload):
        cap, period = self.schema.rows_per_person, upload.period
        rows = [row for _, own in upload.entries for row in (*own, *[None] * (cap - len(own)))]
        bits = [_bits(self.schema, row and tuple(row.items())) for row in rows]
        planes = pack(np.ascontiguousarray(np.transpose(bits)))
        ids = np.array([person for person, _ in upload.entries], np.uint64)
        pads = [
            _random.integers(np.iinfo(x.dtype).max, size=x.shape, dtype=x.dtype)
            for x in (planes, ids)
        ]
        seal = Seal(
            upload_id=upload.id, sender=None, index=0, rows=len(rows), sealed_seed=b"", ids=len(ids)
        )
        listing = Listing(
            period=period, dataset_id=self.name, seals=[seal], arrivals=[(upload.owner, arrival)]
        )
        segment = Segment(
            self.name, self.name, period, self.name + period, 0, self.schema, None, b""
        )
        return _SharedBlock(segment, listing, shares=((planes ^ pads[0], ids ^ pads[1]), pads))


@cache
def _bits(schema, row):
    if row is None:
        return np.zeros(RowLayout(schema).planes, bool)
    options, rows = ReadOptions(), [dict(row) | {schema.person.id: "anyone"}]
    report, encoded = encode(TableReader(rows, options), schema, options, lambda _: None)
    assert report.ok
    with encoded:
        [(planes, _)] = encoded.parts()
    return unpack(planes, 1)[:, 0]


class Links(dict):
    """In place of the AS's table of results."""

    read = dict.get

    def keep(self, item, nonce, blocks, generations):
        self[item.key] = nonce, blocks


class _InMemory:
    async def rows(self, block):
        return Block(block.shares[self.side][0], block.rows)

    async def ids(self, block):
        return block.shares[self.side][1]


class _AtAnalytics(_InMemory, at_analytics.LinkShares):
    side = 0


class _AtCsp(_InMemory, at_csp.LinkShares):
    side = 1


def _holdings(party, censuses, links):
    if party.first:
        return _AtAnalytics(party.ot.channel, SimpleNamespace(links=links), {})
    keys = {x.period: SimpleNamespace(unsealing=repr(x.period).encode()) for x in censuses}
    return _AtCsp(party.ot.channel, keys)


def passes_the_check(pair, table):
    """The test of ids and blanks, on all its uploads as one batch."""
    [census] = table.censuses

    async def check(party):
        return await people_are_in_order(party, census, _holdings(party, [census], Links()))

    return pair.run(check)[0]


def planned(sql, left, right=None, epsilon=EXACT, noise="independent", renyi_order=None):
    other = right and right.asked
    plan = Statement(sql).compile(left.asked, other)
    view = View.of([plan], left.asked, other)
    physical = plan_tables(TableSet.of(plan), view.schema, Decimal(epsilon), noise, renyi_order)
    rows = sum(block.rows for census in left.censuses for block in census.blocks)
    return view, replace(physical, rows=rows)


def exact_results(pair, sql, left, right=None, links=None):
    """Of each step, without noise. `links` has what earlier queries have stored."""
    view, physical = planned(sql, left, right)
    read = [each for each in left.censuses if each.period.period in physical.periods_read]
    linkage = Linkage(Recipe.of(view, physical), read, right.censuses[0] if view.join else None)
    blocks = [block for census in read for block in census.blocks]
    plans = [SegmentPlan(physical, left.schema, x.period.period, is_linked=True) for x in read]
    links = Links() if links is None else links

    async def run(party):
        holdings = _holdings(party, linkage.censuses, links)
        await linkage.run(party, holdings, lambda _: None)
        added = {}
        for item in linkage.wanted:
            own = [x for x in blocks if PeriodOf.holding(x.segment) in item.periods]
            added.update(zip(own, await holdings.recall(item), strict=True))

        async def linked(census):
            for block in census.blocks:
                if linkage.recipe.makes_new_rows:
                    yield Block(added[block], block.rows)
                else:
                    own = await holdings.rows(block)
                    yield own.linked(added[block]) if block in added else own

        cells = []
        for census, plan in zip(read, plans, strict=True):
            scanned = await scan(party, plan.schema, plan.scanned, [linked(census)])
            cells.append(by_tally(plan.scanned, scanned[:, 0]))
        return await measure(party, physical, added_up(physical, plans, cells, party.first))

    ends = np.cumsum([step.results for step in physical.steps])
    return [each.tolist() for each in np.split(pair.opened(run), ends[:-1])]
