"""Intervals of rows that HAVING or LIMIT chose by their noisy values, in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from crypte.files import load_schema
from crypte_analytics.sql.statement import Statement
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.forecast import epsilon_for, expected_errors, typical_results
from crypte_common.estimation.tables import tabulate
from crypte_common.query.plan import TableSet, Weighted
from tests.support.engine import answer, physical_plan
from tests.support.simulation import simulated_tables

GROUPS = 100
SCHEMA = {
    "columns": {
        "g": {"range": [1, GROUPS]},
        "sex": {"values": ["F", "M"]},
        "age": {"range": [18, 67]},
    }
}
SIZES = {
    "ties": [200] * GROUPS,
    "near ties": 200 + np.arange(GROUPS) // 10,
    "empties": [1] + [0] * (GROUPS - 1),
    "one giant": [1000] + [0] * (GROUPS - 1),
}
COUNTS = "SELECT g, COUNT(*) AS x FROM t GROUP BY g"


def table(sizes):
    g, random = np.repeat(np.arange(1, GROUPS + 1), sizes), np.random.default_rng(1)
    return {
        "g": g,
        "sex": random.choice(["F", "M"], len(g)),
        "age": random.integers(18, 68, len(g)),
    }


def releases(pair, query, columns, count):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    exact = answer(pair, query, SCHEMA, rows, 10**14, "independent")
    physical, random = physical_plan(query, SCHEMA, len(rows), 1), np.random.default_rng(2)
    return [simulated_tables(physical, exact, random)["query"] for _ in range(count)]


def coverage(found, columns, truth_of=lambda rows: len(rows["g"])):
    hits = []
    for row in (row for rows in found for row in rows):
        own = columns["g"] == (row["g"] or columns["g"])
        own &= columns["sex"] == (row.get("sex") or columns["sex"])
        truth = truth_of({name: values[own] for name, values in columns.items()})
        low, high = row["x_low"], row["x_high"]
        hits.append((low is None or low <= truth) and (high is None or truth <= high))
    assert len(hits) >= 100
    return np.mean(hits)


def table_set(nonnegative=False, **statements):
    schema = load_schema(SCHEMA)
    tables = {
        name: Weighted(plan=Statement(sql).compile(schema)) for name, sql in statements.items()
    }
    return TableSet(tables=tables, nonnegative=nonnegative)


def half_widths(query, measured=None, epsilon=1):
    physical = physical_plan(query, SCHEMA, 100_000, epsilon)
    estimates = Estimates(
        physical, typical_results(physical) if measured is None else measured, 0.95
    )
    grid = tabulate(physical.bindings["query"], estimates)
    low = grid.columns.index("x_low")
    return [(row[low + 1] - row[low]) / 2 for row in grid.rows]


def test_empty_groups_among_the_top_four_are_swamped():
    query = "SELECT code, COUNT(*) AS x FROM t GROUP BY code ORDER BY x DESC LIMIT 4"
    physical = physical_plan(query, {"columns": {"code": {"range": [1, 2000]}}}, 1000, 1)
    exact, random = np.array([1000] + [0] * 1999), np.random.default_rng(3)
    found = [simulated_tables(physical, exact, random)["query"] for _ in range(100)]
    assert all(rows[0]["code"] == 1 and not rows[0]["x_swamped"] for rows in found)
    honest = [all(row["x_swamped"] and row["x_low"] <= 0 for row in rows[1:]) for rows in found]
    assert np.mean(honest) >= 0.93


@pytest.mark.parametrize("data", SIZES)
@pytest.mark.parametrize(
    "choice",
    [
        "ORDER BY x DESC LIMIT 1",
        "ORDER BY x LIMIT 20",
        "ORDER BY x LIMIT 100 OFFSET 97",
        "HAVING x > {usual} + 5",
        "HAVING NOT ABS(x - {usual}) <= 6 ORDER BY g LIMIT 3",
    ],
)
def test_coverage_of_counts(data, choice):
    sizes, random = np.array(SIZES[data]), np.random.default_rng(4)
    query = f"{COUNTS} {choice.format(usual=sizes[-1])}"
    physical = physical_plan(query, SCHEMA, sizes.sum(), 1)
    rows = [row for _ in range(300) for row in simulated_tables(physical, sizes, random)["query"]]
    assert np.mean([row["x_low"] <= sizes[row["g"] - 1] <= row["x_high"] for row in rows]) >= 0.93


def women(rows):
    return (rows["sex"] == "F").sum()


FORMULAS = {
    "2 * COUNT(*) AS x FROM t GROUP BY g HAVING COUNT(*) > 205": lambda t: 2 * len(t["g"]),
    "SUM(age) AS x FROM t GROUP BY g HAVING SUM(age) > 0 ORDER BY x LIMIT 3": lambda t: t[
        "age"
    ].sum(),
    "AVG(age) AS x FROM t GROUP BY g ORDER BY x DESC LIMIT 3": lambda t: t["age"].mean(),
    "COUNT(*) AS x FROM t GROUP BY g ORDER BY 0 - COUNT(*) LIMIT 3": lambda t: len(t["g"]),
    "AVG(sex = 'F') AS x FROM t GROUP BY g ORDER BY x LIMIT 3": lambda t: women(t) / len(t["g"]),
    "STDDEV(age) AS x FROM t GROUP BY g ORDER BY x LIMIT 3": lambda t: t["age"].std(ddof=1),
    "MEDIAN(age) AS x FROM t GROUP BY g ORDER BY x LIMIT 3": lambda t: np.median(t["age"]),
    "sex, COUNT(*) AS x FROM t GROUP BY ROLLUP(g, sex) ORDER BY x DESC LIMIT 4": lambda t: len(
        t["g"]
    ),
    "sex, COUNT(*) AS x FROM t GROUP BY ROLLUP(g, sex) HAVING x > 206": lambda t: len(t["g"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("query", FORMULAS)
def test_coverage_of_formulas(pair, query):
    columns = table(SIZES["ties"])
    found = releases(pair, f"SELECT g, {query}", columns, 40)
    assert coverage(found, columns, FORMULAS[query]) >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("nonnegative", [False, True])
def test_coverage_in_a_table_set(pair, nonnegative):
    finer = "SELECT g, sex, COUNT(*) FROM t GROUP BY g, sex"
    tables = table_set(nonnegative, query=f"{COUNTS} ORDER BY x DESC LIMIT 4", finer=finer)
    columns = table(SIZES["one giant"])
    assert coverage(releases(pair, tables, columns, 40), columns) >= 0.93


@pytest.mark.parametrize("x", ["COUNT(*)", "COUNT(*) + 0"])
def test_coverage_under_gaussian_noise(x):
    query = f"SELECT {x} AS x FROM t GROUP BY g ORDER BY x DESC LIMIT 2"
    physical, random = physical_plan(query, SCHEMA, 0, 1, renyi_order=20), np.random.default_rng(5)
    sigma, rows = float(physical.steps[0].scale), []
    for _ in range(60):
        estimates = Estimates(physical, random.normal(0, sigma, GROUPS).round().astype(int), 0.95)
        rows += tabulate(physical.bindings["query"], estimates).rows
    assert np.mean([low <= 0 <= high for _, low, high, _ in rows]) >= 0.93
    _, low, high, _ = rows[0]
    assert (high - low) / 2 == pytest.approx(stats.norm.isf(0.025 / GROUPS) * sigma, rel=0.15)


@pytest.mark.parametrize(
    "choice",
    [
        "ORDER BY x DESC",
        "ORDER BY x LIMIT 100",
        "LIMIT 3",
        "HAVING g > 90",
        "HAVING g > 97 ORDER BY x LIMIT 3",
        "ORDER BY g DESC, x LIMIT 3",
        "HAVING x > 0",  # which every row passes
    ],
)
def test_nothing_widens_unless_noise_chooses(choice):
    assert set(half_widths(f"{COUNTS} {choice}")) == set(half_widths(COUNTS))


def test_an_output_with_noise_of_its_own_is_not_widened():
    query = "SELECT SUM(age) AS x, COUNT(*) FROM t GROUP BY g"
    assert set(half_widths(f"{query} ORDER BY 2 LIMIT 3")) == set(half_widths(query))


@pytest.mark.parametrize(
    ("choice", "entrants"),
    [("ORDER BY x LIMIT 3", GROUPS), ("HAVING g <= 10 ORDER BY x LIMIT 3", 10)],
)
def test_a_few_rows_get_intervals_that_hold_for_all_entrants_at_once(choice, entrants):
    least = stats.dlaplace.isf(0.025 / entrants, 0.5)
    assert set(half_widths(f"{COUNTS} {choice}")) == {least}
    simulated = half_widths(f"SELECT g, COUNT(*) + 0 AS x FROM t GROUP BY g {choice}")
    assert 0.85 * least <= np.mean(simulated) <= 1.25 * least


def test_dropping_a_few_rows_costs_little():
    measured = np.array([0] * 5 + [100] * (GROUPS - 5))
    assert set(half_widths(f"{COUNTS} HAVING x > 50", measured)) == set(half_widths(COUNTS))


@pytest.mark.parametrize("x", ["COUNT(*)", "AVG(age)"])
def test_the_forecast_allows_for_the_choice(x):
    query = f"SELECT g, {x} AS x FROM t GROUP BY g ORDER BY x LIMIT 3"
    forecast = expected_errors(physical_plan(query, SCHEMA, 100_000, 1))["query", "x"]
    assert 0.75 * forecast <= max(half_widths(query)) <= forecast
    epsilon = epsilon_for(2, physical_plan(query, SCHEMA, 100_000, 1))
    assert 1.5 <= max(half_widths(query, epsilon=epsilon)) <= 2


def test_the_forecast_of_having_is_that_of_an_answer_with_few_rows():
    query, measured = f"{COUNTS} HAVING x > 50", np.array([100] * 3 + [0] * (GROUPS - 3))
    errors = expected_errors(physical_plan(query, SCHEMA, 300, 1))
    assert set(half_widths(query, measured)) == {errors["query", "x"]}
