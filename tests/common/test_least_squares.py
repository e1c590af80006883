import math
from itertools import combinations

import numpy as np
import pytest
from scipy import optimize

from crypte.files import load_schema
from crypte.query.branching import range_variance, tree_levels
from crypte_common.estimation.reconcile import (
    NoisyTable,
    make_nonnegative,
    reconcile,
    to_whole_numbers,
)
from crypte_common.estimation.statistics import isotonic
from crypte_common.planner.axes import SlotAxis

SIZES = {"a": 2, "b": 3, "c": 4}
AXES = {name: SlotAxis(tuple(range(size)), name, ()) for name, size in SIZES.items()}


def summing_matrix(names):
    cells = np.eye(24).reshape(2, 3, 4, 24)
    return np.einsum(f"abcx->{names}x", cells).reshape(-1, 24)


def noisy_tables(sets, seed):
    random = np.random.default_rng(seed)
    truth, tables = random.poisson(1, 24), []
    for names in sets:
        variance, shape = random.uniform(1, 9), [SIZES[name] for name in names]
        cells = summing_matrix(names) @ truth + random.normal(0, variance**0.5, math.prod(shape))
        tables.append(NoisyTable(tuple(AXES[n] for n in names), cells.reshape(1, *shape), variance))
    weights = np.concatenate([np.full(t.cells.size, t.variance**-0.5) for t in tables])
    return tables, np.vstack(list(map(summing_matrix, sets))), weights


def flat(tables):
    return np.concatenate([table.cells.ravel() for table in tables])


@pytest.mark.parametrize(
    "sets", [["ab", "bc", "ca"], ["cab", "b", "", "ac"], ["a", "b"], ["ab", "ba"]]
)
def test_reconciling_is_weighted_least_squares(sets):
    tables, design, weights = noisy_tables(sets, seed=1)
    best = np.linalg.lstsq(design * weights[:, None], flat(tables) * weights)[0]
    reconcile(tables)
    assert flat(tables) == pytest.approx(design @ best)


@pytest.mark.parametrize("sets", [["abc"], ["ab", "bc"], ["abc", "a", "bc"]])
def test_nonnegative_tables_are_the_nearest_that_keep_the_total(sets):
    tables, design, weights = noisy_tables(sets, seed=2)
    measured = flat(tables)
    reconcile(tables)
    assert flat(tables).min() < 0
    system = np.vstack([design * weights[:, None], np.full(24, 1e5)])
    best = optimize.nnls(system, np.append(measured * weights, 1e5 * tables[0].cells.sum()))[0]
    make_nonnegative(tables)
    assert flat(tables).min() >= 0
    assert flat(tables) == pytest.approx(design @ best, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("nonnegative", [False, True])
def test_tables_with_very_many_common_margins_are_fitted_alike(seed, nonnegative):
    random, sizes = np.random.default_rng(seed), (2, 3, 1, 2, 2, 4, 2)
    axes = [SlotAxis(tuple(range(size)), f"c{i}", ()) for i, size in enumerate(sizes)]
    cells, tables, rows = np.eye(192).reshape(*sizes, 192), [], []
    for kept in [*combinations(range(7), 6), (1, 5), (), tuple(range(7))]:
        order = random.permutation(kept).astype(int).tolist()
        rows.append(np.einsum(cells, list(range(8)), [*order, 7]).reshape(-1, 192))
        shape = (1 if nonnegative else 3, *(sizes[i] for i in order))
        noisy = random.normal(200 / len(rows[-1]), 3, shape)
        tables.append(NoisyTable(tuple(axes[i] for i in order), noisy, random.uniform(1, 9)))

    def versions():
        return np.hstack([table.cells.reshape(len(table.cells), -1) for table in tables]).T

    weights = np.concatenate([np.full(t.cells[0].size, t.variance**-0.5) for t in tables])[:, None]
    design, measured = np.vstack(rows), versions() * weights
    best = np.linalg.lstsq(design * weights, measured)[0]
    reconcile(tables)
    assert versions() == pytest.approx(design @ best, abs=1e-9)
    if nonnegative:
        system = np.vstack([design * weights, np.full(192, 1e5)])
        nearest = optimize.nnls(system, np.append(measured, 1e5 * best.sum()))[0]
        make_nonnegative(tables)
        assert versions().min() >= 0
        assert versions().ravel() == pytest.approx(design @ nearest, abs=0.02)


def test_isotonic_agrees_with_scipy():
    values = np.cumsum(np.random.default_rng(3).normal(0.2, 1, 300))
    assert isotonic(values) == pytest.approx(optimize.isotonic_regression(values).x)


@pytest.mark.parametrize(("bases", "size"), [((12,), 12), ((3, 4), 12), ((2, 3, 3), 16)])
def test_the_range_trees_variance_is_that_of_least_squares(bases, size):
    leaves = math.prod(bases)
    nodes = [math.prod(bases[:depth]) for depth in range(1, len(bases) + 1)]
    design = np.vstack([np.repeat(np.eye(count), leaves // count, axis=1) for count in nodes])
    covariance = np.linalg.inv(design.T @ design) * len(bases) ** 2
    prefixes = np.tril(np.ones((size + 1, leaves)), -1)
    ranges = (prefixes[:, None] - prefixes[None]).reshape(-1, leaves)
    mean = np.einsum("ri,ij,rj->r", ranges, covariance, ranges).mean()
    assert range_variance(bases, size) == pytest.approx(mean)


def test_the_tree_is_flat_for_few_values_and_deep_for_many():
    columns = {"few": {"range": [1, 30]}, "many": {"range": [1, 4096]}}
    schema = load_schema({"columns": columns})
    assert len(tree_levels("few", schema, 1024)) == 1
    bases = tuple(place.base for place in tree_levels("many", schema, 1024)[-1])
    assert range_variance(bases, 4096) <= min(
        range_variance(b, 4096) for b in [(4096,), (2,) * 12, (16,) * 3]
    )


def test_rounding_keeps_the_total_and_does_not_push_a_margin():
    cells = np.tile([10.45, 20.55], (1, 100, 1))
    rounded = to_whole_numbers(cells)
    assert np.abs(rounded - cells).max() < 1
    assert rounded.sum(axis=1).tolist() == [[1045, 2055]]
