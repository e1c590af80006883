"""Report-noisy-max: the noisy counts stay in shares, and only the winners' positions leave."""

from typing import Any

import numpy as np

from crypte_common.mpc.circuits.argmax import largest, positions
from crypte_common.mpc.circuits.convert import from_bits, to_bits
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.mechanism import GATE_BYTES, Mechanism
from crypte_common.mpc.shares import Bits, Numbers
from crypte_common.planner.selections import BoundBestCounts, BoundTopGroups


class TopK(Mechanism[BoundTopGroups]):
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        scores = await _noisy_scores(self, party, cells)
        return await from_bits(party, await largest(party, scores, self.measure.k))

    def traffic(self) -> float:
        layers = 1 + self.measure.k.bit_length() ** 2 / 3
        return self.measure.cells * (self.draw_bytes + GATE_BYTES * self.width * (8 + 5 * layers))


class PicksInTurn(Mechanism[BoundBestCounts]):
    """k times, each time with fresh noise, among the candidates that have not yet won."""

    async def run(self, party: Party, cells: Numbers) -> Numbers:
        winners, labels = list[Bits](), positions(cells.shape, party.first)
        waiting = Bits.public(np.ones(cells.shape), party.first)
        for _ in range(self.measure.k):
            if winners:
                waiting ^= await party.all_(~(labels ^ winners[-1]))
            scores = Bits.concatenate([await _noisy_scores(self, party, cells), waiting[None]])
            winners.append(await largest(party, scores, 1))
        return await from_bits(party, Bits.concatenate(winners, axis=-1))

    def traffic(self) -> float:
        return self.measure.work * (self.draw_bytes + GATE_BYTES * self.width * 13)


async def _noisy_scores(mechanism: Mechanism[Any], party: Party, cells: Numbers) -> Bits:
    """Fresh noisy counts, shifted to be positive."""
    shift = mechanism.step.noise_bound
    noisy = await mechanism.noised(party, cells)
    return await to_bits(party, noisy.plus(shift), (mechanism.rows + 2 * shift).bit_length())
