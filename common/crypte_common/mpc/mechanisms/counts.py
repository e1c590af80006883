"""Noise on every cell of a tally, or on a count of its cells."""

from crypte_common.mpc.circuits.compare import at_least, is_zero
from crypte_common.mpc.circuits.convert import to_numbers
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.mechanism import GATE_BYTES, OT_BYTES, TO_NUMBER_BYTES, Mechanism
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.measures import BoundCountGroups, BoundCountPeople, Tally


class NoisyCells(Mechanism[Tally]):
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        return await self.noised(party, cells)

    def traffic(self) -> float:
        return self.results_bytes + 11 * self.step.results


class CountedPeople(Mechanism[BoundCountPeople]):
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        count = self.step.results
        if self.measure.at_most is not None:
            cells = cells[..., :count] - cells[..., count:]
        return await self.noised(party, cells)

    def traffic(self) -> float:
        return self.results_bytes + 11 * self.step.results


class CountedGroups(Mechanism[BoundCountGroups]):
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        cells, least, most = self.by_result(cells), self.measure.at_least, self.measure.at_most
        if least == 1:
            inside = ~await is_zero(party, cells, self.rows)
        else:
            inside = await at_least(party, cells, least, self.rows)
        if most is not None:
            inside ^= await at_least(party, cells, most + 1, self.rows)
        return await self.noised(party, (await to_numbers(party, inside)).sum(axis=-1))

    def traffic(self) -> float:
        tests = self.measure.cells * (1 + (self.measure.at_most is not None))
        each = self.width * (OT_BYTES + 4 + GATE_BYTES / 2) + TO_NUMBER_BYTES
        return tests * each + self.results_bytes
