"""The stable histogram: noisy counts of the groups that occur, if they reach a threshold.

Replacing a row changes two counts by 1. Where both tables have the group, noise of scale
2/epsilon covers that. A group that only one has is shown with probability below delta/2 (Korolova,
Kenthapadi, Mishra and Ntoulas, WWW 2009; Bun, Nissim and Stemmer, ITCS 2016).
"""

import math
from decimal import Decimal
from fractions import Fraction

from crypte_common.mpc.circuits.compare import at_least, is_zero
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.group_by import times_bits
from crypte_common.mpc.mechanisms.mechanism import GATE_BYTES, Mechanism
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.selections import BoundStableCounts


def threshold_for(scale: Fraction, delta: Decimal, rows_per_person: int) -> int:
    """Discrete noise reaches k with probability q^k / (1 + q), where q = exp(-1/scale)."""
    allowed = float(delta) / (2 * rows_per_person) * (1 + math.exp(-1 / scale))
    return rows_per_person + max(1, math.ceil(scale * Fraction(-math.log(allowed) + 1e-9)))


class StableHistogram(Mechanism[BoundStableCounts]):
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        threshold = threshold_for(self.step.scale, self.measure.delta, self.rows_per_person)
        noisy, shift = await self.noised(party, cells), self.step.noise_bound
        occurs = ~await is_zero(party, cells, self.rows)
        reaches = await at_least(party, noisy.plus(shift), threshold + shift, self.rows + 2 * shift)
        return await times_bits(party, await party.and_(occurs, reaches), noisy)

    def traffic(self) -> float:
        return self.measure.cells * (self.draw_bytes + GATE_BYTES * self.width * 3)
