import itertools

import numpy as np
import pytest

from crypte_common.mpc.circuits.argmax import largest
from crypte_common.mpc.circuits.compare import at_least, is_zero, less_than
from crypte_common.mpc.circuits.convert import to_bits, to_numbers, weighted_sum, widen
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.group_by import code_bits, count_cells
from tests.support.engine import digits, from_digits, public, share_bits, share_numbers

random = np.random.default_rng(3)


@pytest.mark.parametrize("share", [share_bits([1, 0, 1])[0], share_numbers([1234567])[0]])
def test_shares_print_nothing_and_refuse_to_steer_control_flow(share):
    assert repr(share) == str(share) == f"<{type(share).__name__} {share.shape}>"
    with pytest.raises(TypeError, match="no truth value"):
        bool(share)
    with pytest.raises(TypeError, match="protocol"):
        share == share  # noqa: B015


@pytest.mark.parametrize("count", [1, 9, 200_000])
def test_and(pair, count):
    x, y = random.integers(0, 2, (2, count)).astype(bool)
    assert (pair.opened(Party.and_, share_bits(x), share_bits(y)) == x & y).all()


def test_gates_open_only_fresh_random_bits(pair):
    async def twice(party, x):
        await party.and_(x, x)
        return await party.and_(x, x)

    pair.run(twice, share_bits(np.zeros(4096, bool)))
    first, second = (
        np.frombuffer(pair.sent[0][i], np.uint8) ^ np.frombuffer(pair.sent[1][i], np.uint8)
        for i in (-2, -1)
    )
    for opened in (first, second, first ^ second, first[:512] ^ first[512:]):
        assert abs(np.unpackbits(opened).mean() - 0.5) < 0.05


@pytest.mark.parametrize("length", [1, 2, 3, 7, 8, 64])
def test_all_and_running_all(pair, length):
    bits = random.random((length, 300)) < 1 - 1 / (length + 1)
    assert (pair.opened(Party.all_, share_bits(bits)) == bits.all(axis=0)).all()
    prefixes = pair.opened(Party.running_all, share_bits(bits))
    assert (prefixes == np.logical_and.accumulate(bits)).all()


def test_bits_to_numbers(pair):
    bits = random.integers(0, 2, (3, 50))
    assert (pair.opened(to_numbers, share_bits(bits)) == bits).all()
    weighted = pair.opened(weighted_sum, share_bits(bits), public([1, -5, 2**61]))
    assert (weighted == np.array([1, -5, 2**61]) @ bits).all()


@pytest.mark.parametrize("width", [1, 2, 3, 5, 9, 17, 18, 33, 63])
def test_numbers_to_bits(pair, width):
    numbers = np.array([0, 2**width - 1, *random.integers(0, 2**width, 300)])
    assert (
        from_digits(pair.opened(to_bits, share_numbers(numbers), public(width))) == numbers
    ).all()


def test_widening_is_exact_for_every_secret_and_every_share(pair):
    secrets, shares = np.meshgrid(np.arange(129, dtype=np.uint8), np.arange(256).astype(np.uint8))
    assert (pair.opened(widen, (shares, secrets - shares)) == secrets).all()


@pytest.mark.parametrize("width", [1, 2, 5])
def test_less_than_on_all_pairs(pair, width):
    a, b = np.array(list(itertools.product(range(2**width), repeat=2))).T
    shares = share_bits(digits(a, width)), share_bits(digits(b, width))
    assert (pair.opened(less_than, *shares) == (a < b)).all()


@pytest.mark.parametrize(
    ("threshold", "ceiling"),
    [(1, 0), (1, 1), (2, 15), (16, 15), (16, 16), (100, 7), (2**39, 2**40)],
)
def test_threshold_and_zero_test(pair, threshold, ceiling):
    edges = np.clip([0, 1, threshold - 1, threshold, threshold + 1, ceiling], 0, ceiling)
    numbers = np.concatenate([np.repeat(edges, 40), random.integers(0, ceiling + 1, 100)])
    shares = share_numbers(numbers)
    reached = pair.opened(at_least, shares, public(threshold), public(ceiling))
    assert (reached == (numbers >= threshold)).all()
    assert (pair.opened(is_zero, shares, public(ceiling)) == (numbers == 0)).all()


@pytest.mark.parametrize(
    ("count", "k"), [(1, 1), (2, 1), (7, 1), (7, 3), (7, 7), (33, 8), (100, 5)]
)
def test_largest_agrees_with_a_stable_sort(pair, count, k):
    scores = random.integers(1, 16, (20, count))
    winners = from_digits(pair.opened(largest, share_bits(digits(scores, 4)), public(k)))
    assert (winners == np.argsort(-scores, kind="stable")[:, :k]).all()


@pytest.mark.parametrize("sizes", [(), (1,), (2,), (3,), (17,), (5, 3), (2, 100), (3, 1, 7, 2)])
@pytest.mark.parametrize(("filters", "rows"), [(1, 1), (3, 129), (20, 300)])
def test_count_cells(pair, sizes, filters, rows):
    passing = random.random((filters, rows)) < 0.9
    codes = [random.integers(0, size, rows) for size in sizes]
    bits = [bit for c, size in zip(codes, sizes, strict=True) for bit in digits(c, code_bits(size))]
    expected = np.zeros((filters, *sizes), int)
    for row in range(rows):
        expected[:, *(code[row] for code in codes)] += passing[:, row]
    shares = share_bits(passing), share_bits(np.reshape(bits, (-1, rows)))
    assert (pair.opened(count_cells, *shares, public(sizes)) == expected).all()


def test_full_narrow_sums_do_not_wrap(pair):
    shares = share_bits(np.ones((1, 1000))), share_bits(np.ones((1, 1000)))
    assert pair.opened(count_cells, *shares, public([2])).tolist() == [[0, 1000]]


def test_a_row_with_any_code_lands_in_at_most_one_cell(pair):
    for code in range(32):
        shares = share_bits([[True]]), share_bits(digits([code], 5))
        counts = pair.opened(count_cells, *shares, public([5, 3]))
        assert set(counts.ravel()) <= {0, 1}
        assert counts.sum() <= 1
