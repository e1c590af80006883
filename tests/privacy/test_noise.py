import random
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from crypte_common.mpc.mechanisms.joint_noise import coin_biases, joint_laplace
from crypte_common.mpc.mechanisms.own_noise import draw_laplace
from tests.support.engine import public
from tests.support.laws import assert_laplace


@pytest.mark.parametrize("scale", [Fraction(1), Fraction(20), Fraction(1000, 3)])
def test_one_servers_noise_fits_the_law(scale):
    assert_laplace(draw_laplace(scale, 10_000).view(np.int64), float(scale))


@pytest.mark.parametrize("scale", [Fraction(7, 10), Fraction(20)])
def test_joint_noise_fits_the_law(pair, scale):
    assert_laplace(pair.opened(joint_laplace, public(scale), public(6000)), float(scale))


def test_joint_noise_has_a_trusted_curators_variance(pair):
    noise = pair.opened(joint_laplace, public(Fraction(1)), public(70_000))
    assert np.mean(noise**2) == pytest.approx(stats.dlaplace.var(1), rel=0.05)


@pytest.mark.parametrize("scale", [Fraction(1, 3), Fraction(2), Fraction(200, 7)])
def test_the_coins_add_up_to_the_law_exactly(scale):
    nonzero, *digits = (bias / 2**64 for bias in coin_biases(scale))
    geometric = np.ones(1)
    for chance in digits:
        geometric = np.concatenate([geometric * (1 - chance), geometric * chance])
    law = stats.dlaplace.pmf(np.arange(len(geometric) + 1), float(1 / scale))
    assert np.abs([1 - nonzero, *(nonzero / 2 * geometric)] - law).max() < 1e-15
    assert np.exp(-len(geometric) / float(scale)) < 2**-64


def test_extreme_scales(pair):
    assert not pair.opened(joint_laplace, public(Fraction(1, 10**15)), public(100)).any()
    huge = pair.opened(joint_laplace, public(Fraction(10**15)), public(500))
    assert np.abs(huge).mean() == pytest.approx(1e15, rel=0.3)


def test_neither_share_tells_anything_of_joint_noise(pair):
    for share in pair.run(joint_laplace, public(Fraction(1, 10**7)), public(2000)):
        assert abs(np.unpackbits(share.mine.view(np.uint8)).mean() - 0.5) < 0.02


def test_seeding_python_or_numpy_repeats_nothing(pair):
    def draws():
        random.seed(0)
        np.random.seed(0)
        joint = pair.opened(joint_laplace, public(Fraction(100)), public(20))
        return joint.tolist(), draw_laplace(Fraction(100), 20).tolist()

    for first, second in zip(draws(), draws(), strict=True):
        assert first != second
