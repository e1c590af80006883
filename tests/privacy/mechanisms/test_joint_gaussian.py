"""The joint Gaussian, piece by piece: the law that its coins give, and the circuit on set coins."""

import math
import random
from collections import Counter
from fractions import Fraction

import gmpy2
import numpy as np
import pytest

from crypte_common import limits
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.circuits.group_by import times_word
from crypte_common.mpc.mechanisms import joint_gaussian as gaussian
from crypte_common.mpc.mechanisms.table import mechanism_for
from crypte_common.mpc.ot.aes import Pads
from crypte_common.planner.physical import NOISE_TAIL
from tests.support.engine import digits, physical_plan, public, share_bits, share_numbers

ONE = 2**64
ALLOWED = 2**-40 / limits.CELLS  # for one draw; masks have the other half of a query's 2^-39


def around(*edges):
    return [edge + Fraction(step, 2**50) for edge in edges for step in (-1, 0, 1)]


# Where the sampler gains a digit, a finer step, or another centre.
SMALL = [
    *around(Fraction(1, 10), *(Fraction(2**n, 19) for n in range(1, 10)), Fraction(9, 2)),
    *around(*(Fraction(2**n, 8) for n in range(6))),
    *map(Fraction, ("1e-15", "0.05", "0.14", "0.3", "0.6", "41.7")),
]
LARGE = [
    *(Fraction(7, 5) ** n for n in range(5, 115)),
    *around(*(Fraction(2**n, 19) for n in range(11, 60))),
    Fraction(2**62, 2 * NOISE_TAIL),
]


@pytest.fixture
def precisely():
    with gmpy2.context(precision=300):
        yield


def squared_distance(sampler, size):
    return ((size << sampler.shift) - sampler.centre) ** 2


def chance_to_keep(sampler, size):
    """That a candidate has this size, and passes the coins of its square."""
    square, keeps = squared_distance(sampler, size), sampler.keep_biases
    biases = [x if size >> n & 1 else ONE - x for n, x in enumerate(sampler.size_biases)]
    biases += [x for n, x in enumerate(keeps) if square >> n & 1]
    return math.prod(gmpy2.mpfr(x) / ONE for x in biases) * (square < 2 ** len(keeps))


def exact_distance(sigma):
    """From the discrete Gaussian, and the part of the candidates that is kept."""
    sizes = range(math.ceil(20 * sigma) + 2)
    ideal = [gmpy2.exp(-gmpy2.mpq(a * a / (2 * sigma**2))) * (2 if a else 1) for a in sizes]
    real = [gmpy2.mpfr(a == 0) for a in sizes]
    if gaussian.gaussian_gates(sigma, 1):
        sampler = gaussian._sampler(sigma)
        real = [
            chance_to_keep(sampler, a) * (a < 2 ** len(sampler.size_biases)) / (1 if a else 2)
            for a in sizes
        ]
    mass, kept = sum(ideal), sum(real)
    return sum(abs(x / mass - y / kept) for x, y in zip(ideal, real, strict=True)) / 2, kept


def bounded_distance(sigma):
    """The same, for a sigma above 4. Exact coins would give the Gaussian less its tail, and the
    real ones differ from those in a candidate at most as often as their errors add up to."""
    sampler = gaussian._sampler(sigma)
    variance, centre, reach = gmpy2.mpq(sigma**2), sampler.centre, 2 ** len(sampler.size_biases)
    sizes = [1 / (1 + gmpy2.exp(2**n * centre / variance)) for n in range(reach.bit_length() - 1)]
    keeps = [gmpy2.exp(-(2**n) / (2 * variance)) for n in range(sampler.width)]
    biases = sampler.size_biases + sampler.keep_biases + [0] * sampler.width
    errors = sum(abs(x - gmpy2.mpq(y, ONE)) for x, y in zip(sizes + keeps, biases, strict=False))
    mass = gmpy2.sqrt(2 * gmpy2.const_pi() * variance)
    tail = gmpy2.erfc(reach / gmpy2.sqrt(2 * variance))
    tail += 2 * gmpy2.exp(-(reach**2) / (2 * variance)) / mass
    kept = math.prod(1 - x for x in sizes) * gmpy2.exp(-(centre**2) / (2 * variance)) * mass / 2
    return errors / (kept * (1 - tail)) + tail, kept


@pytest.mark.parametrize(
    ("sigmas", "distance_of"), [(SMALL, exact_distance), (LARGE, bounded_distance)]
)
def test_the_coins_give_the_discrete_gaussian_and_keep_many(precisely, sigmas, distance_of):
    for sigma in sigmas:
        distance, kept = distance_of(sigma)
        assert distance < ALLOWED, float(sigma)
        assert kept > 0.25, float(sigma)


def test_no_size_reaches_the_bound_on_noise_or_overflows_the_square():
    for sigma in filter(lambda each: each >= Fraction(1, 10), SMALL + LARGE):
        sampler = gaussian._sampler(sigma)
        largest = 2 ** len(sampler.size_biases) - 1
        assert largest < NOISE_TAIL * sigma
        assert max(squared_distance(sampler, size) for size in (0, largest)) < 2**sampler.width
        assert all(0 <= bias < ONE for bias in sampler.size_biases + sampler.keep_biases)


def edge_sizes(sampler):
    width, middle = len(sampler.size_biases), sampler.centre >> sampler.shift
    edges = [0, middle, *(2**n for n in range(width + 1)), 2**width // 3]
    return sorted({(edge + step) % 2**width for edge in edges for step in (-1, 0, 1)})


EDGE_SIGMAS = ["0.1", "0.11", "0.6", "3.9", "4", "41.7", "1e9", "5e16"]


@pytest.mark.parametrize("sigma", EDGE_SIGMAS)
def test_the_square_is_pythons(pair, sigma):
    sampler = gaussian._sampler(Fraction(sigma))
    sizes = edge_sizes(sampler)
    shares = share_bits(digits(sizes, len(sampler.size_biases)))
    squares = pair.opened(gaussian._squared_distance, public(sampler), shares)
    found = [sum(int(bit) << n for n, bit in enumerate(column)) for column in squares.T]
    assert found == [squared_distance(sampler, size) for size in sizes]


def set_coins(monkeypatch, sampler, candidates):
    """Each candidate is a size, the keeping coins as a number, and whether it is negative."""
    sizes, keeps, negative = (np.array(each, object) for each in zip(*candidates, strict=True))
    widths = len(sampler.size_biases), len(sampler.keep_biases)
    coins = share_bits(np.vstack(list(map(digits, (sizes, keeps), widths, strict=True))))
    signs = [each.mine for each in share_bits(digits(negative, 1))]

    async def fresh_coins(party, biases, count):
        assert biases == sampler.size_biases + sampler.keep_biases
        return coins[not party.first]

    monkeypatch.setattr(gaussian, "fresh_coins", fresh_coins)
    monkeypatch.setattr(gaussian, "random_bits", lambda *_: signs.pop())
    monkeypatch.setattr(gaussian._Sampler, "candidates_for", lambda *_: len(candidates))


@pytest.mark.parametrize("sigma", ["0.1", "0.6", "41.7", "5e16"])
def test_a_candidate_is_kept_just_if_its_square_has_its_coins(pair, monkeypatch, sigma):
    sampler, chance = gaussian._sampler(Fraction(sigma)), random.Random(0)
    sizes, every = edge_sizes(sampler), 2 ** len(sampler.keep_biases) - 1
    candidates = [
        (size, keeps & every, negative)
        for size in dict.fromkeys([*sizes[:: 1 + len(sizes) // 12], *sizes[-6:]])
        for square in [squared_distance(sampler, size)]
        for keeps in (every, square, square & (square - 1), every ^ 1 << chance.randrange(9))
        for negative in (0, 1)
    ]
    expected = [
        -size if negative else size
        for size, keeps, negative in candidates
        if not squared_distance(sampler, size) & ~keeps and (size or not negative)
    ]
    set_coins(monkeypatch, sampler, candidates)
    draws = pair.opened(gaussian.joint_gaussian, public(Fraction(sigma)), public(len(expected)))
    assert draws.tolist() == expected


def is_balanced(array):
    """Within seven standard errors."""
    bits = array if array.dtype == bool else np.unpackbits(np.ravel(array).view(np.uint8))
    return abs(bits.sum() - bits.size / 2) < 3.5 * math.sqrt(bits.size)


@pytest.mark.parametrize("size", [0, 3])
def test_of_many_equal_draws_only_the_verdicts_show(pair, monkeypatch, size):
    sampler, count, exchange = gaussian._sampler(Fraction(1)), 1024, Channel.exchange
    set_coins(monkeypatch, sampler, [(size, 2 ** len(sampler.keep_biases) - 1, size > 0)] * count)
    seen = []

    async def watched(channel, mine, *shape):
        theirs = await exchange(channel, mine, *shape)
        seen.extend([theirs, mine ^ theirs])
        return theirs

    monkeypatch.setattr(Channel, "exchange", watched)
    a, b = pair.run(gaussian.joint_gaussian, public(Fraction(1)), public(count))
    assert set((a + b).mine.view(np.int64)) == {-size}
    assert len(set(a.mine)) == len(set(b.mine)) == count
    assert [each.tolist() for each in seen if not is_balanced(each)] == [[True] * count] * 2


@pytest.mark.parametrize(("count", "rows"), [(1, 5), (2, 5), (3, 5), (7, 2000)])
def test_products_that_share_their_ots_share_no_pad(pair, monkeypatch, count, rows):
    """With 2,000 rows, the pads are made a few blocks at a time."""
    made, blocks = {}, Pads.blocks

    def watched(pads, start, stop):
        found = blocks(pads, start, stop)
        made.setdefault(pads._hasher, Counter()).update(found.ravel().tolist())
        return found

    monkeypatch.setattr(Pads, "blocks", watched)
    words, numbers = np.arange(rows) % 8, np.arange(count * rows).reshape(count, rows) - 4
    for _ in range(2):
        shares = share_bits(digits(words, 3)), public([1, 2, 4]), share_numbers(numbers)
        assert (pair.opened(times_word, *shares) == numbers * words).all()
    assert [set(uses.values()) for uses in made.values()] == [{1}, {1}]
    # Each server has both pads of one OT and a pad of another, for 3 bits, twice.
    assert all(len(uses) >= 3 * 3 * 2 * count * rows for uses in made.values())


def test_many_products_of_one_factor_are_held_a_few_rows_at_a_time(pair, monkeypatch):
    sizes, exchange = [], Channel.exchange

    def watched(channel, mine, *shape):
        sizes.append(mine.nbytes)
        return exchange(channel, mine, *shape)

    monkeypatch.setattr(Channel, "exchange", watched)
    words, numbers = np.arange(1100), np.arange(64 * 1100).reshape(64, -1)
    weights = public([2**n for n in range(16)])
    products = pair.opened(
        times_word, share_bits(digits(words, 16)), weights, share_numbers(numbers)
    )
    assert (products == numbers * words).all()
    assert max(sizes) <= 2**23


@pytest.mark.parametrize(("cells", "epsilon"), [(300, 40), (300, 1), (100, "1e-4"), (30, "1e-12")])
def test_the_forecast_is_near_what_is_sent(pair, cells, epsilon):
    schema = {"columns": {"a": {"range": [1, cells]}}}
    query = "SELECT a, COUNT(*) FROM t GROUP BY a"
    [step] = physical_plan(query, schema, 10, epsilon, renyi_order=10).steps
    mechanism = mechanism_for(step, "joint", rows=10)
    pair.run(mechanism.run, share_numbers(np.zeros(cells)))
    sent = sum(len(frame) for frames in pair.sent for frame in frames)
    assert mechanism.traffic() == pytest.approx(sent, rel=0.25)
