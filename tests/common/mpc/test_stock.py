from fractions import Fraction

import numpy as np

from crypte_analytics.masking import Randomisers
from crypte_common.mpc.circuits.convert import to_numbers
from crypte_common.mpc.mechanisms.joint_noise import joint_laplace
from crypte_common.mpc.protocols.precompute import add_to_stock, is_stocked
from crypte_csp.keys import Keys
from tests.support.engine import public, share_bits
from tests.support.laws import assert_laplace


async def fill(party):
    while not is_stocked(party.ot):
        await add_to_stock(party.ot)


def test_noise_from_the_stock_fits_the_law_and_takes_three_rounds(pair):
    draws = []
    for _ in range(5):
        pair.run(fill)
        draws += pair.opened(joint_laplace, public(Fraction(2)), public(1000)).tolist()
        assert len(pair.sent[0]) == 3
    assert_laplace(draws, scale=2)


def test_nothing_in_the_stock_serves_twice_and_running_out_is_harmless(pair):
    pair.run(fill)
    bits, seen = np.random.default_rng(10).integers(0, 2, 30_001), set()
    shares = share_bits(bits)
    for _ in range(6):
        a, b = pair.run(to_numbers, shares)
        assert (a.mine + b.mine == bits).all()
        assert seen.isdisjoint(a.mine.tolist())
        seen.update(a.mine.tolist())
    assert pair.run(_stocked) == [False, False]


async def _stocked(party):
    return is_stocked(party.ot)


def test_randomisers_are_bounded_and_handed_out_once():
    key, pool = Keys.generate(2048).public, Randomisers()
    assert not pool.add_one()
    pool.take(key, 0)
    assert sum(iter(pool.add_one, False)) == 64
    assert len(set(pool.take(key, 40) + pool.take(key, 40))) == 80
