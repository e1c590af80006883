"""Aggregates of expressions, through both sides of the engine and with no noise, against DuckDB."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.tables import tabulate
from crypte_common.query.conditions import ColumnValue
from crypte_common.query.expressions import about, call, compared, fixed
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Moment, Quantile, Share
from tests.support.engine import answer, physical_plan

SCHEMA = {
    "columns": {
        "g": {"values": ["a", "b"]},
        "r": {"range": [-20, 279], "missing": []},
        "k": {"range": [0, 5]},
        "x": {"bounds": [-300, 2000], "missing": []},
        "y": {"bounds": [0, 20], "step": "0.25"},
        "w": {"bounds": [0, 50], "step": "0.5", "missing": []},
    }
}
COUNT, NOISELESS = 60, 10**12
r, k, x, y, w = (ColumnValue(name=name) for name in "rkxyw")
PRODUCT, LARGE = call("*", x, y), compared(x, ">", fixed(500))


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(3)
    table = pd.DataFrame(
        {
            "g": random.choice(["a", "b"], COUNT),
            "r": random.integers(-20, 280, COUNT),
            "k": random.integers(0, 6, COUNT),
            "x": random.integers(-300, 2001, COUNT),
            "y": random.integers(0, 81, COUNT) / 4,
            "w": random.integers(0, 11, COUNT) ** 2 / 2,
        }
    ).convert_dtypes()
    for name in "rxw":
        table[name] = table[name].mask(random.random(COUNT) < 0.1)
    return table


def moment(statistic, of, weight=None):
    return Moment(statistic=statistic, **about(of), weight=weight)


def quantile(of, fraction, weight=None, **more):
    return Quantile(**about(of), fraction=fraction, weight=weight, interpolated=False, **more)


def repeated(aggregate, weight="2 * w"):
    """With each row as many times as its weight says."""
    return f"SELECT {aggregate} FROM (SELECT *, UNNEST(range(({weight})::INT)) FROM t)"


CASES = [
    (moment("sum", PRODUCT), "SELECT SUM(x * y) FROM t"),
    (moment("sum", call("*", r, k)), "SELECT SUM(r * k) FROM t"),
    (moment("sum", call("*", r, r)), "SELECT SUM(r * r) FROM t"),
    (moment("sum", call("+", x, fixed(0.5))), "SELECT SUM(x + 0.5) FROM t"),
    (moment("avg", call("abs", x)), "SELECT AVG(ABS(x)) FROM t"),
    (moment("sum", x).where(LARGE), "SELECT SUM(x) FILTER (x > 500) FROM t"),
    (moment("var_samp", call("-", x, r)), "SELECT VAR_SAMP(x - r) FROM t"),
    (moment("avg", x, w), repeated("AVG(x)")),
    (moment("avg", k, k), repeated("AVG(k)", "k")),
    (moment("avg", y, call("*", k, fixed(10))), repeated("AVG(y)", "k")),
    (moment("var_pop", y, w), repeated("VAR_POP(y)")),
    (moment("stddev_pop", r, k), repeated("STDDEV_POP(r)", "k")),
    (Share(test=LARGE, weight=w), repeated("AVG(COALESCE(x > 500, false)::INT)")),
    (quantile(PRODUCT, 0.5), "SELECT QUANTILE_DISC(x * y, 0.5) FROM t"),
    (Quantile(**about(PRODUCT), fraction=0.3), "SELECT QUANTILE_CONT(x * y, 0.3) FROM t"),
    (quantile(call("*", r, fixed(3)), 0.5), "SELECT QUANTILE_DISC(r * 3, 0.5) FROM t"),
    (quantile(call("-", y, k), 0.5, histogram=True), "SELECT QUANTILE_DISC(y - k, 0.5) FROM t"),
    (quantile(y, 0.5, w), repeated("QUANTILE_DISC(y, 0.5)")),
    (quantile(k, 0.7, w), repeated("QUANTILE_DISC(k, 0.7)")),
    (quantile(r, 0.5, w), repeated("QUANTILE_DISC(r, 0.5)")),
    (quantile(x, 0.5, w), repeated("QUANTILE_DISC(x, 0.5)")),
    (quantile(PRODUCT, 0.9, k), repeated("QUANTILE_DISC(x * y, 0.9)", "k")),
]


@pytest.mark.slow
@pytest.mark.parametrize("by", [(), ("g",)])
@pytest.mark.parametrize(("term", "sql"), CASES, ids=[sql for _, sql in CASES])
def test_an_answer_equals_the_plaintext(pair, rows, term, sql, by):
    plan = Plan(dataset="t", by=by, outputs=[Output(name="a", term=term)])
    physical = physical_plan(plan, SCHEMA, COUNT, NOISELESS)
    estimates = Estimates(physical, answer(pair, plan, SCHEMA, rows, NOISELESS), 0.95)
    [binding] = physical.bindings.values()
    with duckdb.connect() as database:
        database.register("t", rows)
        expected = database.execute(sql + " GROUP BY g ORDER BY g" * len(by)).fetchall()
    found = [row[0] for row in tabulate(binding, estimates).rows]
    assert found == pytest.approx([row[0] for row in expected])
