"""The merging network against `sorted`, and linking's circuits against Python's integers."""

import itertools
import operator
import random

import numpy as np
import pytest

from crypte_common.mpc.circuits import integers
from crypte_common.mpc.circuits.records import bits_of, records_of, selected
from crypte_common.mpc.linking.network import Run, tree_of, units_of
from tests.support.engine import digits, from_digits, public, share_bits

WIDTH = 5
OPERATIONS = [
    (integers.plus, lambda a, b: (a + b) % 2**WIDTH),
    (integers.larger, max),
    (integers.either, operator.or_),
]


def units_for(sizes):
    starts = itertools.accumulate(sizes, initial=0)
    runs = [Run(str(n), *place) for n, place in enumerate(zip(starts, sizes, strict=False))]
    return units_of([tree_of(runs)])


def merged(units, keys):
    """Along axis 0. The swaps, undone along the way back, must restore the lists."""
    moved, swaps = np.array(keys), []

    def swap(lows, highs, chosen):
        low, high = moved[lows], moved[highs]
        moved[lows], moved[highs] = np.where(chosen, high, low), np.where(chosen, low, high)

    for unit in units:
        for lows, highs in unit.layers():
            assert len({*lows.tolist(), *highs.tolist()}) == 2 * len(lows)
            swaps.append(moved[lows] > moved[highs])
            swap(lows, highs, swaps[-1])
    result = moved.copy()
    for unit in reversed(units):
        for layer in unit.layers(back=True):
            swap(*layer, swaps.pop())
    assert np.array_equal(moved, keys)
    return result


def test_two_lists_of_any_small_sizes_merge():
    """A network that merges all lists of zeros and ones merges any lists."""
    for a, b in itertools.product(range(1, 20), repeat=2):
        zeros = itertools.product(range(a + 1), range(b + 1))
        lists = [[0] * i + [1] * (a - i) + [0] * j + [1] * (b - j) for i, j in zeros]
        found = merged(units_for([a, b]), np.transpose(lists))
        assert found.T.tolist() == list(map(sorted, lists))


@pytest.mark.parametrize(("lists", "longest"), [(3, 9), (40, 30), (300, 2), (7, 9000), (30, 1500)])
def test_many_lists_merge_and_ties_keep_their_order(lists, longest):
    draw = random.Random(lists)
    for _ in range(5):
        sizes = [draw.choice([1, draw.randint(1, longest), longest]) for _ in range(lists)]
        keys = [
            person * lists + rank
            for rank, size in enumerate(sizes)
            for person in sorted(draw.sample(range(2 * longest), size))
        ]
        assert merged(units_for(sizes), keys).tolist() == sorted(keys)


def test_a_short_list_more_changes_only_the_merges_above_it():
    before, after = ({x.key for x in units_for([5000] * 16 + more)} for more in ([], [3]))
    assert len(before) == 15
    assert len(after - before) <= 5


@pytest.mark.parametrize("width", [1, 3, WIDTH])  # only the last has enough pairs for the ripple
def test_comparing_agrees_with_python(pair, width):
    a, b = np.indices((2**width, 2**width)).reshape(2, -1)
    found = pair.opened(integers.exceeds, *(share_bits(digits(x, width)) for x in (a, b)))
    assert found.tolist() == (a > b).tolist()


@pytest.mark.parametrize("copies", [1, 8])
def test_comparing_reads_all_64_digits(pair, copies):
    edges = np.array([0, 1, 2**32, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1], np.uint64)
    a, b = np.transpose(list(itertools.product(edges, repeat=2)) * copies)
    found = pair.opened(integers.exceeds, *(share_bits(digits(x, 64)) for x in (a, b)))
    assert found.tolist() == (a > b).tolist()


@pytest.mark.parametrize(("operation", "truth"), OPERATIONS)
def test_an_operation_agrees_with_python(pair, operation, truth):
    a, b = np.indices((2**WIDTH, 2**WIDTH)).reshape(2, -1)
    found = pair.opened(operation, *(share_bits(digits(x, WIDTH)) for x in (a, b)))
    assert from_digits(found).tolist() == list(map(truth, a, b, strict=True))


@pytest.mark.parametrize(("operation", "truth"), OPERATIONS)
def test_folds_and_their_prefixes_agree_with_python(pair, operation, truth):
    for length in range(1, 12):
        values = np.random.default_rng(length).integers(0, 2**WIDTH, (6, length))
        arguments = public(operation), share_bits(digits(values, WIDTH))
        prefixes = [list(itertools.accumulate(row, truth)) for row in values]
        assert from_digits(pair.opened(integers.running, *arguments)).tolist() == prefixes
        totals = from_digits(pair.opened(integers.folded, *arguments))
        assert totals.tolist() == [row[-1] for row in prefixes]


def test_constants_wrap_around():
    a, b = (integers.constants([-1, 3, 9], like) for like in share_bits(np.zeros((3, 2, 3))))
    assert from_digits(a.mine ^ b.mine).tolist() == [[7, 3, 1]] * 2


@pytest.mark.parametrize("sizes", [(), (1,), (2,), (5,), (3, 1, 6)])
def test_a_counted_row_is_in_one_cell_whatever_its_codes(pair, sizes):
    widths = [(size - 1).bit_length() for size in sizes]
    counted, *codes = np.indices([2, *(2**width for width in widths)]).reshape(len(sizes) + 1, -1)
    bits = [bit for code, width in zip(codes, widths, strict=True) for bit in digits(code, width)]
    shared = share_bits(counted), share_bits(np.reshape(bits, (len(bits), len(counted))))
    cells = pair.opened(integers.one_hot, *shared, public(sizes))
    assert cells.sum(axis=0).tolist() == counted.tolist()
    for row in np.flatnonzero(counted):
        if all(code[row] < size for code, size in zip(codes, sizes, strict=True)):
            assert cells[:, row].reshape(sizes, order="F")[*(code[row] for code in codes)]


@pytest.mark.parametrize("width", [1, 8, 128, 129, 300])
def test_a_record_is_selected_whole_or_not_at_all(pair, width):
    bits = np.random.default_rng(width).integers(0, 2, (width + 1, 50)).astype(bool)

    async def select(party, shared):
        records = await selected(party, shared[0], records_of(shared[1:]))
        return bits_of(records, width, party.first)

    assert np.array_equal(pair.opened(select, share_bits(bits)), bits[1:] & bits[0])
