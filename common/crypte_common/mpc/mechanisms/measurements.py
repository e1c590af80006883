"""The measurements: from shares of exact cells to shares of something that may be released."""

import math
from dataclasses import dataclass, field

import numpy as np

from crypte_common.mpc.circuits.argmax import largest, positions
from crypte_common.mpc.circuits.compare import at_least, is_zero
from crypte_common.mpc.circuits.convert import to_bits, to_numbers, weighted_sum
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.exponential import permute_and_flip, rank_scores
from crypte_common.mpc.mechanisms.joint_noise import joint_laplace
from crypte_common.mpc.mechanisms.own_noise import draw_for
from crypte_common.mpc.mechanisms.sparse_vector import is_above
from crypte_common.mpc.mechanisms.stable_histogram import above_or_zero, threshold_for
from crypte_common.mpc.shares import Bits, Numbers
from crypte_common.planner.physical import Step
from crypte_common.planner.tallies import (
    Above,
    Best,
    GroupsWithin,
    NearRank,
    Scores,
    Stable,
    Tally,
    Top,
)
from crypte_common.query.plan import Noise


@dataclass(frozen=True)
class Measurement:
    party: Party
    step: Step
    noise: Noise
    rows: int
    rows_per_person: int = 1
    seed: bytes = field(default=b"", repr=False)  # this server's, for a sparse vector's session

    async def of(self, cells: Numbers) -> Numbers:
        """`cells` holds the step's tallies along its last axis; the result, its results."""
        party, scale, bound = self.party, self.step.scale, self.step.noise_bound
        match measure := self.step.measure:
            case Tally():
                return await self._noised(cells)
            case GroupsWithin():
                grouped = cells.reshape(*cells.shape[:-1], self.step.results, -1)
                return await self._noised(await self._count_groups(grouped, measure))
            case Top():
                winners = await largest(self.party, await self._noisy_scores(cells), measure.k)
            case Best():
                winners = await self._pick_in_turn(cells, measure.k)
            case Scores():
                points = np.array(measure.points).astype(np.uint64)
                scores = cells.map(lambda mine: mine @ points.T)
                winners = await permute_and_flip(party, scores, self.rows * measure.spread, scale)
            case NearRank():
                histograms = cells.reshape(*cells.shape[:-1], self.step.results, -1)
                scores = await rank_scores(party, histograms, measure.fraction, self.rows)
                reach = self.rows * measure.fraction.denominator
                winners = (await permute_and_flip(party, scores, reach, scale))[..., 0]
            case Stable():
                threshold = threshold_for(scale, measure.delta, self.rows_per_person)
                noisy = await self._noised(cells)
                return await above_or_zero(party, cells, noisy, threshold, self.rows, bound)
            case Above():
                assert self.seed
                noisy = await self._noised(cells)
                return await is_above(
                    party, noisy, measure.threshold, scale, self.seed, self.rows, bound
                )
        return await weighted_sum(self.party, winners, [2**bit for bit in range(len(winners))])

    async def _noised(self, values: Numbers) -> Numbers:
        scale, count = self.step.scale, math.prod(values.shape)
        if self.noise == "joint":
            noise = await joint_laplace(self.party, scale, count)
        else:
            noise = Numbers(draw_for(self.step, count), self.party.first)
        return values + noise.reshape(*values.shape)

    async def _count_groups(self, cells: Numbers, measure: GroupsWithin) -> Numbers:
        if measure.at_least == 1:
            inside = ~await is_zero(self.party, cells, self.rows)
        else:
            inside = await at_least(self.party, cells, measure.at_least, self.rows)
        if measure.at_most is not None:
            inside ^= await at_least(self.party, cells, measure.at_most + 1, self.rows)
        return (await to_numbers(self.party, inside)).sum(axis=-1)

    async def _noisy_scores(self, cells: Numbers) -> Bits:
        """Fresh noisy counts, shifted to be positive."""
        shift = self.step.noise_bound
        width = (self.rows + 2 * shift).bit_length()
        return await to_bits(self.party, (await self._noised(cells)).plus(shift), width)

    async def _pick_in_turn(self, cells: Numbers, k: int) -> Bits:
        """Report-noisy-max k times, each time among the candidates that have not yet won."""
        party, winners = self.party, list[Bits]()
        labels = positions(cells.shape, party.first)
        waiting = Bits.public(np.ones(cells.shape), party.first)
        for _ in range(k):
            if winners:
                waiting ^= await party.all_(~(labels ^ winners[-1]))
            scores = Bits.concatenate([await self._noisy_scores(cells), waiting[None]])
            winners.append(await largest(party, scores, 1))
        return Bits.concatenate(winners, axis=-1)
