"""The sparse vector technique: AboveThreshold, in Dwork and Roth's form (2014, section 3.6).

The threshold gets noise of scale 2/epsilon once for a session, and each count fresh noise of scale
4/epsilon. Only the comparison is opened, and the session ends at its first "above". Raising the
threshold's noise by 1 keeps every "below", and raising that one count's by 2 keeps the "above".

The threshold's noise is a function of one seed at each server. Those are its shares between
questions: each question works it out again, and neither server ever learns it.
"""

from crypte_common.mpc.circuits.compare import at_least
from crypte_common.mpc.circuits.convert import to_numbers
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.joint_noise import seeded_laplace
from crypte_common.mpc.mechanisms.mechanism import GATE_BYTES, Mechanism
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.selections import BoundAboveThreshold


class ThresholdTest(Mechanism[BoundAboveThreshold]):
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        assert self.seed
        noisy, shift = await self.noised(party, cells), 2 * self.step.noise_bound
        wobble = await seeded_laplace(party, self.step.scale / 2, noisy.mine.size, self.seed)
        margin = (noisy - wobble.reshape(*noisy.shape)).plus(shift)
        above = await at_least(party, margin, self.measure.threshold + shift, self.rows + 2 * shift)
        return await to_numbers(party, above)

    def traffic(self) -> float:
        return 2 * self.draw_bytes + GATE_BYTES * self.width * 3
