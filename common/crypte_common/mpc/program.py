"""A physical plan from shares of the totals and rows to shares of its noisy answer."""

from collections.abc import AsyncIterator, Callable, Mapping

from crypte_common.mpc.gmw import Party
from crypte_common.mpc.measurements import Measurement
from crypte_common.mpc.row_blocks import Block
from crypte_common.mpc.scan import scan
from crypte_common.mpc.shares import Numbers
from crypte_common.paillier import Slots
from crypte_common.planner import PhysicalPlan
from crypte_common.tallies import Tally


async def run_plan(
    party: Party,
    physical: PhysicalPlan,
    from_totals: Mapping[Tally, Slots],
    blocks: AsyncIterator[Block],
    report: Callable[[int], None] = lambda rows: None,
) -> Slots:
    """This server's share of every step's result, one after another."""
    cells = {tally: Numbers(share, party.first) for tally, share in from_totals.items()}
    if scanned := physical.scanned:
        cells |= await scan(party, physical.schema, scanned, blocks, report)
    results = []
    for step in physical.steps:
        counts = Numbers.concatenate([cells[tally] for tally in step.tallies])
        measurement = Measurement(party, step, physical.noise, physical.rows)
        results.append(await measurement.of(counts))
    return Numbers.concatenate(results).mine
