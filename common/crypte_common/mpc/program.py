"""A physical plan from shares of its tallies to shares of its noisy answer."""

from collections.abc import AsyncIterator, Callable, Mapping

import numpy as np

from crypte_common.mpc.argmax import largest, positions
from crypte_common.mpc.compare import at_least, is_zero
from crypte_common.mpc.convert import to_bits, to_numbers, weighted_sum
from crypte_common.mpc.gmw import Party
from crypte_common.mpc.joint_noise import joint_laplace
from crypte_common.mpc.row_blocks import Block
from crypte_common.mpc.scan import scan
from crypte_common.mpc.shares import Bits, Numbers
from crypte_common.noise import draw_laplace
from crypte_common.paillier import Slots
from crypte_common.plan import BestCounts, Count, CountGroups, TopGroups
from crypte_common.planner import PhysicalPlan, Step, Tally


async def run_plan(
    party: Party,
    physical: PhysicalPlan,
    from_totals: Mapping[Tally, Slots],
    blocks: AsyncIterator[Block],
    report: Callable[[int], None] = lambda rows: None,
) -> Slots:
    """This server's share of every step's result, one after another."""
    cells = {tally: Numbers(share, party.first) for tally, share in from_totals.items()}
    if scanned := [tally for tally in physical.tallies if tally.table is None]:
        cells |= await scan(party, physical.schema, scanned, blocks, report)
    results = []
    for step in physical.steps:
        counts = Numbers.concatenate([cells[tally] for tally in step.tallies])
        results.append(await _Measurement(party, physical, step).measure(counts))
    return Numbers.concatenate(results).mine


class _Measurement:
    def __init__(self, party: Party, physical: PhysicalPlan, step: Step) -> None:
        self._party, self._physical, self._step = party, physical, step

    async def measure(self, counts: Numbers) -> Numbers:
        match measure := self._step.measure:
            case Count():
                return await self._noised(counts)
            case CountGroups():
                return await self._noised(await self._count_groups(counts, measure))
            case TopGroups():
                k = min(measure.k, len(counts))
                winners = await largest(self._party, await self._noisy_scores(counts), k)
            case BestCounts():
                winners = await self._pick_in_turn(counts, measure.k)
        return await weighted_sum(self._party, winners, [2**bit for bit in range(len(winners))])

    async def _noised(self, values: Numbers) -> Numbers:
        scale, party = self._step.scale, self._party
        if self._physical.noise == "joint":
            return values + await joint_laplace(party, scale, len(values))
        return values + Numbers(draw_laplace(scale, len(values)), party.first)

    async def _count_groups(self, counts: Numbers, measure: CountGroups) -> Numbers:
        party, ceiling = self._party, self._physical.rows
        if measure.at_least == 1:
            inside = ~await is_zero(party, counts, ceiling)
        else:
            inside = await at_least(party, counts, measure.at_least, ceiling)
        if measure.at_most is not None:
            inside ^= await at_least(party, counts, measure.at_most + 1, ceiling)
        return (await to_numbers(party, inside)).reshape(len(self._physical.groups), -1).sum(axis=1)

    async def _noisy_scores(self, counts: Numbers) -> Bits:
        """Fresh noisy counts, shifted to be positive."""
        shift = self._step.noise_bound
        width = (self._physical.rows + 2 * shift).bit_length()
        return await to_bits(self._party, (await self._noised(counts)).plus(shift), width)

    async def _pick_in_turn(self, counts: Numbers, k: int) -> Bits:
        """Report-noisy-max k times, each time among the candidates that have not yet won."""
        party, winners = self._party, list[Bits]()
        labels = positions(len(counts), party.first)
        waiting = Bits.public(np.ones(len(counts)), party.first)
        for _ in range(k):
            if winners:
                waiting ^= await party.all_(~(labels ^ winners[-1]))
            scores = Bits.concatenate([await self._noisy_scores(counts), waiting[None]])
            winners.append(await largest(party, scores, 1))
        return Bits.concatenate(winners, axis=1)
