"""SQL's statistics of two numbers."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import crypte
from crypte_common.query.terms import PAIR_SUMS

COLUMNS = {
    "g": {"values": ["many", "one row", "x level", "y level", "no pairs"]},
    "x": {"range": [-3, 12], "missing": []},
    "y": {"bounds": [-50, 900], "step": 0.25, "missing": []},
    "z": {"range": [0, 5]},
}
EXACT = 10**13
NAMES = [*PAIR_SUMS, "regr_count"]


@pytest.fixture(scope="module")
def t():
    random = np.random.default_rng(22)
    x = random.integers(-3, 13, 200)
    y = 30 * x + random.integers(200, 1000, 200) / 4
    many = zip(x.tolist(), y.tolist(), random.random(200), strict=True)
    rows = [("many", None if u < 0.1 else a, None if u > 0.9 else b) for a, b, u in many]
    rows += [("one row", 2, 7.5), ("no pairs", None, 1.0), ("no pairs", 1, None)]
    rows += [("x level", 11, value) for value in (1.0, 2.25, 800.0)]
    rows += [("y level", value, 899.75) for value in (1, 5, 6)]
    frame = pd.DataFrame(rows, columns=["g", "x", "y"]).astype({"x": "Int64", "y": "Float64"})
    return frame.assign(z=np.arange(len(frame)) % 6)


@pytest.fixture(scope="module")
def dataset(new_dataset, t):
    dataset = new_dataset({"columns": COLUMNS, "views": [["x", "z"]]}, budget=10**14)
    dataset.upload(t)
    return dataset


def assert_agrees(client, dataset, t, sql):
    """Where it has no value, DuckDB gives NaN for some and NULL for others."""
    found = client.sql(sql.format(dataset.name), epsilon=EXACT)
    truth = duckdb.query_df(t, "t", sql.format("t")).fetchall()
    np.testing.assert_allclose(np.array(found.rows, float), np.array(truth, float), 1e-9, 1e-9)
    return found


@pytest.mark.parametrize("arguments", ["y, x", "x, y", "y - 3 * x, x * z"])
def test_each_agrees_with_duckdb_in_groups_that_leave_it_undefined_too(
    client, dataset, t, arguments
):
    outputs = ", ".join(f"{name}({arguments})" for name in NAMES)
    assert_agrees(client, dataset, t, f"SELECT {outputs} FROM {{}} GROUP BY g ORDER BY g")


def test_under_filters_and_beside_other_aggregates(client, dataset, t):
    outputs = (
        "CORR(y, x) FILTER (WHERE x > 2), SUM(y), AVG(x), 2 * REGR_SLOPE(y, x), COVAR_POP(x, x)"
    )
    assert_agrees(client, dataset, t, f"SELECT {outputs} FROM {{}} WHERE y < 400")


def test_a_view_answers_without_a_scan_and_related_statistics_share_their_sums(client, dataset, t):
    sql = "SELECT CORR(z, x), REGR_SLOPE(z, x), REGR_INTERCEPT(z, x), REGR_COUNT(z, x) FROM {}"
    assert assert_agrees(client, dataset, t, sql).source == "totals"
    assert len(client.explain(sql.format(dataset.name), epsilon=1).measures) == 6


@pytest.mark.parametrize("call", ["CORR(g, x)", "CORR(x, g)", "CORR(x)", "CORR(DISTINCT x, y)"])
def test_bad_arguments_are_refused(client, dataset, call):
    with pytest.raises(crypte.InvalidInput):
        client.explain(f"SELECT {call} FROM {dataset.name}", epsilon=1)
