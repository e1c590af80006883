"""The sums behind CORR, on every row that passes the upload check and every pair of such rows."""

import itertools

import numpy as np
import pytest

from crypte_common.encoding.masked_rows import RowLayout
from crypte_common.mpc.protocols.row_blocks import Block
from crypte_common.mpc.protocols.scan import scan
from crypte_common.mpc.shares import pack
from crypte_common.query.predicates import may_hold, truths
from tests.privacy.test_expression_bounds import SCHEMA, accepted
from tests.support.engine import physical_plan

QUERIES = [
    *(f"SELECT CORR({y}, {x}) FROM t" for y, x in itertools.combinations("rvxyzu", 2)),
    "SELECT CORR(x, x) FROM t",
    "SELECT b, CORR(x, z) FROM t GROUP BY b",
    "SELECT r, CORR(r, u) FROM t WHERE u > 2 GROUP BY r",
    "SELECT x > 0, REGR_SLOPE(x, z) FROM t GROUP BY 1",
    "SELECT CORR(x, u) FROM t WHERE x BETWEEN -1 AND 3 AND u < 4",
    "SELECT CORR(x, u) FROM t WHERE x = 2",
    "SELECT CORR(x, u) FROM t WHERE x = 2 AND u > 7",
    "SELECT CORR(x, z) FROM t WHERE x > 3 OR z IS NULL",
    "SELECT CORR(x, z) FILTER (WHERE x > 3), CORR(z, x) FILTER (WHERE NOT z < -4) FROM t",
    "SELECT b, COVAR_POP(x, r), AVG(x), VAR_POP(r) FROM t WHERE r > 0 GROUP BY ROLLUP (b)",
    "SELECT CORR(x * r, COALESCE(z, 5)) FROM t WHERE r < 2",
    "SELECT CORR(u / x, SQRT(x)) FROM t",
    "SELECT CORR(LEAST(x, 2), CASE WHEN b THEN z END) FROM t",
    "SELECT b, CORR(ABS(x), x * x - u) FROM t WHERE x < 1 GROUP BY b",
]


def every_row(tallies):
    names = sorted(set().union(*(tally.columns for tally in tallies)))
    rows = itertools.product(*([code for code, _ in accepted(name)] for name in names))
    return dict(zip(names, np.array(list(rows)).T, strict=True))


def added_by(tally, slots):
    """What each row adds to each cell."""
    [rows] = set(map(len, slots.values()))
    cell, cells = np.zeros(rows, int), np.zeros((rows, tally.cells), np.int64)
    for axis in tally.axes:
        facts = truths(bits := axis.code_bits(), slots)
        cell = cell * axis.size + sum(facts[bit].astype(int) << n for n, bit in enumerate(bits))
    passes = np.broadcast_to(may_hold(tally.predicate, slots), rows)
    terms = tally.summand.weights(slots).view(np.int64) if tally.summand else 1
    cells[passes, cell[passes]] = np.broadcast_to(terms, rows)[passes]
    return cells


def largest_changes(cells):
    """In L1, and in L2 squared. A blank row adds nothing."""
    cells = np.unique(np.vstack([cells, 0 * cells[0]]), axis=0).astype(object)
    changes = cells[:, None] - cells
    return abs(changes).sum(axis=-1).max(), (changes**2).sum(axis=-1).max()


def plans_of(query):
    return (physical_plan(query, SCHEMA, 2, 1, renyi_order=order) for order in (None, 10))


@pytest.mark.parametrize("query", QUERIES)
def test_no_row_moves_a_release_further_than_its_price_allows(query):
    laplace, gaussian = plans_of(query)
    slots = every_row(laplace.tallies + gaussian.tallies)
    changes = {
        tally: largest_changes(added_by(tally, slots))
        for tally in {*laplace.tallies, *gaussian.tallies}
    }
    assert all(changes[step.measure][0] <= step.sensitivity for step in laplace.steps)
    assert all(changes[step.measure][1] <= step.sensitivity for step in gaussian.steps)
    assert 0 < sum(changes[step.measure][0] / step.scale for step in laplace.steps) <= 1
    rho = sum(changes[step.measure][1] / (2 * step.scale**2) for step in gaussian.steps)
    assert 0 < 10 * rho <= 1


@pytest.mark.parametrize("query", [QUERIES[16], QUERIES[-1]])
def test_the_scan_adds_just_those_terms(pair, query):
    tallies = next(plans_of(query)).tallies
    slots, layout = every_row(tallies), RowLayout(SCHEMA)
    [rows] = set(map(len, slots.values()))
    bits = np.zeros((layout.planes, rows), bool)
    for name, codes in slots.items():
        column = SCHEMA.column(name)
        places = np.arange(column.planes)[:, None]
        bits[layout.columns[name]] = places == codes if column.is_one_hot else codes >> places & 1
    pad = np.random.default_rng(0).integers(0, 256, pack(bits).shape, np.uint8)

    async def scanned(party, planes):
        async def blocks():
            yield Block(planes, rows)

        return await scan(party, SCHEMA, tallies, [blocks()])

    expected = np.concatenate([added_by(tally, slots).sum(axis=0) for tally in tallies])
    assert pair.opened(scanned, (pack(bits) ^ pad, pad))[:, 0].tolist() == expected.tolist()
