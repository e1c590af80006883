"""Both sides of the engine in one process, over a bounded channel that records what it carries."""

import asyncio
from dataclasses import replace
from decimal import Decimal

import numpy as np

from crypte.files import load_schema
from crypte.owner.encoding import encode
from crypte.owner.options import ReadOptions
from crypte.owner.readers.sources import TableReader
from crypte_analytics.sql.statement import Statement
from crypte_common.encoding.totals import layout_of
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.ot.stock import Stock
from crypte_common.mpc.protocols.held_rows import HeldRows
from crypte_common.mpc.protocols.query import measure
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.protocols.scan import scan
from crypte_common.mpc.protocols.segment_cells import by_tally
from crypte_common.mpc.shares import Bits, Numbers
from crypte_common.planner.gathers import gathers_of
from crypte_common.planner.physical import plan_tables
from crypte_common.planner.segments import SegmentPlan
from crypte_common.query.plan import TableSet

_random = np.random.default_rng(1)


class Pair:
    """`sent[i]` lists the frames that server i has sent during the last run."""

    def __init__(self):
        self.sent = [], []
        self._connect()

    def _connect(self):
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        queues = asyncio.Queue(1), asyncio.Queue(1)

        def channel(side):
            async def send(frame):
                self.sent[side].append(bytes(frame))
                await queues[side].put(bytes(frame))

            return Channel(send, queues[1 - side].get)

        self._ots = self._both(lambda side: OtExtension.start(channel(side), first=side == 0))

    def run(self, protocol, *arguments):
        """Each argument is a pair, with one element for each server."""
        for frames in self.sent:
            frames.clear()
        try:
            return self._both(
                lambda side: protocol(Party(self._ots[side]), *(each[side] for each in arguments))
            )
        except BaseException:  # as between the servers, an error ends the connection
            self.close()
            self._connect()
            raise

    def opened(self, protocol, *arguments):
        a, b = self.run(protocol, *arguments)
        return a.mine ^ b.mine if isinstance(a, Bits) else (a.mine + b.mine).view(np.int64)

    def empty_the_stock(self):
        for ot in self._ots:
            ot.stock = Stock()

    def close(self):
        self._runner.close()

    def _both(self, start):
        async def gather():
            return await asyncio.gather(start(0), start(1))

        return self._runner.run(gather())


def public(value):
    return value, value


def share_bits(bits):
    mask = _random.integers(0, 2, np.shape(bits)).astype(bool)
    return Bits(mask, True), Bits(mask ^ np.asarray(bits, bool), False)


def share_numbers(numbers):
    numbers = np.asarray(numbers, np.int64).view(np.uint64)
    mask = _random.integers(0, 2**64, numbers.shape, np.uint64)
    return Numbers(mask, True), Numbers(numbers - mask, False)


def digits(numbers, width):
    return np.array([np.asarray(numbers) >> bit & 1 for bit in range(width)], bool)


def from_digits(bits):
    return sum(row.astype(np.int64) << bit for bit, row in enumerate(bits))


def physical_plan(query, schema, rows, epsilon, noise="joint", renyi_order=None):
    schema = load_schema(schema)
    plan = Statement(query).compile(schema) if isinstance(query, str) else query
    plans = plan if isinstance(plan, TableSet) else TableSet.of(plan)
    return replace(plan_tables(plans, schema, Decimal(str(epsilon)), noise, renyi_order), rows=rows)


def segment_plan(physical):
    """Of a dataset with neither periods nor revisions."""
    return SegmentPlan(physical, physical.schema, "")


def answer(pair, query, schema, rows, epsilon, noise="joint"):
    """The opened results of a plan, from the owner's real encoding but with no Paillier."""
    schema, options = load_schema(schema), ReadOptions()
    report, encoded = encode(TableReader(rows, options), schema, options, lambda _: None)
    assert report.ok
    with encoded:
        physical = physical_plan(query, schema, encoded.rows, epsilon, noise)
        layout, parts = layout_of(schema, 31), list(encoded.parts())
        totals = encoded.totals(layout)
    from_totals, plan = ({}, {}), segment_plan(physical)
    for tally, gather in gathers_of(layout, plan).items():
        sums = np.array([totals[each].sum(axis=0) for each in gather.products], np.uint64)
        shares = share_numbers(gather.add_up(sums.reshape(-1, 31)))
        from_totals[0][tally], from_totals[1][tally] = shares
    pads = [_random.integers(0, 256, planes.shape, np.uint8) for planes, _ in parts]

    async def blocks(masked):
        for (planes, count), pad in zip(parts, pads, strict=True):
            yield Block(planes ^ pad if masked else pad, count)

    async def run(party, cells):
        held = HeldRows(plan, party.first)
        if plan.scanned:
            scanned = (await scan(party, schema, plan.scanned, [blocks(party.first)]))[:, 0]
            cells |= by_tally(plan.scanned, scanned)
        if plan.row_facts:
            await held.filled(party, blocks(party.first))
        return await measure(party, physical, cells, held=[held])

    a, b = pair.run(run, from_totals)
    return (a + b).mine.view(np.int64)
