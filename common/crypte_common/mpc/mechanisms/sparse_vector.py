"""The sparse vector technique: AboveThreshold, in Dwork and Roth's form (2014, section 3.6).

The threshold gets noise of scale 2/epsilon once for a session, and each count fresh noise of scale
4/epsilon. Only the comparison is opened, and the session ends at its first "above". Raising the
threshold's noise by 1 keeps every "below", and raising that one count's by 2 keeps the "above".

The threshold's noise is a function of one seed at each server. Those are its shares between
questions: each question works it out again, and neither server ever learns it.
"""

from fractions import Fraction

from crypte_common.mpc.circuits.compare import at_least
from crypte_common.mpc.circuits.convert import to_numbers
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.joint_noise import seeded_laplace
from crypte_common.mpc.shares import Numbers


async def is_above(
    party: Party,
    noisy: Numbers,
    threshold: int,
    scale: Fraction,
    seed: bytes,
    rows: int,
    noise_bound: int,
) -> Numbers:
    """`noisy` has its noise of `scale` already."""
    wobble = await seeded_laplace(party, scale / 2, noisy.mine.size, seed)
    shift = 2 * noise_bound
    margin = (noisy - wobble.reshape(*noisy.shape)).plus(shift)
    return await to_numbers(
        party, await at_least(party, margin, threshold + shift, rows + 2 * shift)
    )
