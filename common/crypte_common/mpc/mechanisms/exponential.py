"""The exponential mechanism, in its permute-and-flip variant (McKenna and Sheldon, NeurIPS 2020).

Each score gets geometric noise and a random tie-breaker, and the largest wins. On whole scores
that is report-noisy-max with exponential noise, which is permute-and-flip (Ding and others, 2021).
If one row moves each score by at most s, a winner keeps winning when its noise is 2s larger, and at
scale 2s/epsilon that is at most e^epsilon times less likely.
"""

import math
from fractions import Fraction

import numpy as np

from crypte_common.mpc.circuits.argmax import largest
from crypte_common.mpc.circuits.compare import at_least
from crypte_common.mpc.circuits.convert import from_bits, to_bits
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.group_by import times_bits
from crypte_common.mpc.mechanisms.joint_noise import joint_geometric
from crypte_common.mpc.mechanisms.mechanism import GATE_BYTES, Mechanism
from crypte_common.mpc.shares import Bits, Numbers, random_bits
from crypte_common.planner.physical import NOISE_TAIL
from crypte_common.planner.selections import BoundBestScore, BoundNearQuantile

_TIE_BITS = 32


class BestOfScores(Mechanism[BoundBestScore]):
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        points = np.array(self.measure.points).astype(np.uint64)
        scores, reach = cells.map(lambda mine: mine @ points.T), self.rows * self.measure.reach
        return await from_bits(party, await permute_and_flip(party, scores, reach, self.step.scale))

    def traffic(self) -> float:
        return len(self.measure.points) * (self.draw_bytes + GATE_BYTES * (self.width * 13 + 130))


class NearestRank(Mechanism[BoundNearQuantile]):
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        fraction = self.measure.fraction
        scores = await rank_scores(party, self.by_result(cells), fraction, self.rows)
        reach = self.rows * fraction.denominator
        winners = await permute_and_flip(party, scores, reach, self.step.scale)
        return await from_bits(party, winners[..., 0])

    def traffic(self) -> float:
        return self.measure.cells * (self.draw_bytes + GATE_BYTES * (self.width * 17 + 130))


async def permute_and_flip(party: Party, scores: Numbers, reach: int, scale: Fraction) -> Bits:
    """The winner along the last axis, among scores from -reach to reach."""
    noise = await joint_geometric(party, scale, math.prod(scores.shape))
    width = (2 * reach + 2 * math.ceil(NOISE_TAIL * scale) + 1).bit_length()
    noisy = await to_bits(party, (scores + noise.reshape(*scores.shape)).plus(reach + 1), width)
    ties = Bits(random_bits(_TIE_BITS, *scores.shape), party.first)
    return await largest(party, Bits.concatenate([ties, noisy]), 1)


async def rank_scores(party: Party, histograms: Numbers, fraction: Fraction, rows: int) -> Numbers:
    """Minus the rows by which each bin misses the quantile, times the fraction's denominator."""
    above, below = np.uint64(fraction.numerator), np.uint64(fraction.denominator)
    through = histograms.map(lambda mine: mine.cumsum(-1, np.uint64))
    wanted = through[..., -1:].map(lambda mine: mine * above)
    # Too many rows lie before the bin, or too few up to its end. At most one of these is positive.
    before = (through - histograms).map(lambda mine: mine * below)
    misses = Numbers.stack([before - wanted, wanted - through.map(lambda mine: mine * below)])
    reach = rows * fraction.denominator
    positive = await at_least(party, misses.plus(reach), reach + 1, 2 * reach)
    return (await times_bits(party, positive, misses)).weighted([-1, -1])
