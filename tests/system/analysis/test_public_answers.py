"""What is public is free and exact, and spellings of one statistic are measured alike."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import crypte
from crypte import col
from crypte.files import load_schema
from crypte_common.planner.certainty import decided
from crypte_common.planner.row_values import RowValues
from crypte_common.query.predicates import FALSE, TRUE
from tests.support.data import EXACT

SCHEMA = {
    "columns": {
        "job": {"values": ["Care", "Sales", "IT"]},
        "y": {"boolean": True},
        "maybe": {"values": [2, 5], "missing": []},
        "pay": {"bounds": [0, 10**7]},
        "year": {"bounds": [2000, 2030]},
    }
}
ROWS = pd.DataFrame(
    {
        "job": (["Care", "Sales", "IT"] * 34)[:101],
        "y": np.arange(101) % 4 == 0,
        "maybe": ([2, 5, 5, None, 2] * 21)[:101],
        "pay": np.arange(20_000, 30_001, 100),
        "year": 2000 + np.arange(101) % 31,
    }
)


@pytest.fixture(scope="module")
def staff(new_dataset):
    (dataset := new_dataset(SCHEMA)).upload(ROWS)
    return dataset


def in_duckdb(sql):
    return duckdb.from_df(ROWS).query("t", sql.format("t")).fetchall()


def errors_of(client, staff, select, rest=""):
    explanation = client.explain(f"SELECT {select} FROM {staff.name} {rest}", epsilon=1)
    return [each.error for each in explanation.errors]


def test_a_median_far_inside_its_bounds(client, staff):
    sql = f"SELECT MEDIAN(pay) FROM {staff.name}"
    entries = len(staff.ledger().entries)
    assert client.sql(sql, epsilon=EXACT).grid(0.95).rows == ((25_000, 25_000, 25_000, False),)
    assert len(staff.ledger().entries) == entries + 1
    for noise in ("joint", "independent"):
        assert client.sql(sql, epsilon=50, noise=noise).value == pytest.approx(25_000, abs=1500)


def test_a_quantile_from_bins_says_how_wide_they_are(staff):
    coarse = staff.agg(pay=col("pay").median(bins=128)).laplace(EXACT)
    assert coarse.value == 65_536
    assert "131,072 wide" in coarse.notes[0]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM {}",
        "SELECT COUNT(pay), 2 * COUNT(*) FROM {} WHERE pay < 500 OR pay >= 500",
        "SELECT COUNT(*), AVG(pay), MEDIAN(pay) FROM {} WHERE job = 'Care' AND job = 'Sales'",
        "SELECT COUNT(*), COUNT(DISTINCT job) FROM {} WHERE pay > 900 AND y AND pay <= 900",
        "SELECT COUNT(*) FROM {} WHERE pay > 900 AND pay < 901",
        "SELECT COUNT(*) FROM {} WHERE (y AND job = 'IT') AND (NOT y OR job <> 'IT')",
        "SELECT COUNT(*) FROM {} WHERE pay IS NULL",
    ],
)
def test_a_public_answer_is_exact_and_free(client, staff, sql):
    before = staff.budget().spent, len(staff.ledger().entries)
    answer = client.sql(sql.format(staff.name), epsilon=0.01)
    assert list(answer.rows) == in_duckdb(sql)
    assert (answer.epsilon, answer.source) == (0, "public")
    assert "exact, and cost nothing" in answer.notes[0]
    assert (staff.budget().spent, len(staff.ledger().entries)) == before
    [row] = answer.to_dicts(0.95)
    for name in answer.columns:
        assert row[f"{name}_low"] == row[name] == row[f"{name}_high"]
        assert not row[f"{name}_swamped"]
    assert client.explain(sql.format(staff.name), error=1).epsilon == 0


def test_every_group_of_an_impossible_filter_is_empty(staff):
    nobody = staff.filter((col("job") == "Care") & (col("job") == "Sales"))
    assert nobody.group_by_count("y").laplace(1).rows == ((False, 0), (True, 0))
    with pytest.raises(crypte.InvalidInput, match="nothing to choose from"):
        nobody.group_by_count("y").noisy_max(epsilon=1)


def test_an_empty_dataset_is_public_and_its_id_keeps_that_answer(client, new_dataset):
    dataset = new_dataset(SCHEMA, budget=1)
    query = dataset.group_by("y").agg(n=crypte.count(), pay=col("pay").median())
    empty = query.laplace(1, query_id=f"{dataset.name}.early")
    assert empty.rows == ((False, 0, None), (True, 0, None))
    dataset.upload(ROWS)
    assert query.laplace(1, query_id=empty.id).grid(0.95) == empty.grid(0.95)
    assert dataset.budget().spent == 0
    dataset.group_by_count("y").laplace(1)
    assert dataset.count().laplace(1).value == len(ROWS)  # although the budget is spent


@pytest.mark.parametrize("more", [{"rows": False}, {"person": {"id": "id", "max_rows": 2}}])
def test_a_count_that_is_unchecked_or_padded_is_not_public(new_dataset, more):
    dataset = new_dataset({"columns": {"y": {"boolean": True}}, **more}, [{"id": 1, "y": True}])
    assert dataset.count().laplace(1).epsilon == 1


def test_the_public_count_divides_a_mean_and_centres_a_sum(client, staff):
    [mean], [total] = errors_of(client, staff, "AVG(pay)"), errors_of(client, staff, "SUM(year)")
    # A 95% interval of Laplace noise is three scales wide each way.
    assert mean == pytest.approx(3 * 10**7 / len(ROWS), rel=0.1)
    assert total == pytest.approx(3 * 30, rel=0.1)


def test_tables_of_all_rows_add_up_to_the_public_count(client, staff):
    tables = {name: staff.group_by_count(name) for name in ("job", "y")}
    for table in client.release(tables, epsilon=0.5).values():
        assert sum(count for _, count in table.rows) == pytest.approx(len(ROWS))
    rollup = staff.group_by("job", rollup=True).agg(n=crypte.count()).laplace(0.5)
    *groups, total = (count for _, count in rollup.rows)
    assert sum(groups) == total == len(ROWS)


@pytest.mark.parametrize("rest", ["", "WHERE job = 'IT'", "GROUP BY job", "GROUP BY ROLLUP (job)"])
@pytest.mark.parametrize(
    "spellings",
    [
        [
            "AVG(y = TRUE)",
            "AVG(y)",
            "SUM(y) / COUNT(*)",
            "COUNT_IF(y) / COUNT(y)",
            "1.0 * SUM(CASE WHEN y THEN 1 ELSE 0 END) / COUNT(*)",
        ],
        ["AVG(year)", "SUM(year) / COUNT(*)"],
        ["2 + 3 * AVG(maybe = 5)", "AVG(maybe)"],
    ],
)
def test_spellings_get_the_same_measures(client, staff, spellings, rest):
    plans = (client.explain(f"SELECT {x} FROM {staff.name} {rest}", epsilon=1) for x in spellings)
    assert len({tuple((m.cells, m.scale) for m in plan.measures) for plan in plans}) == 1


@pytest.mark.parametrize("rest", ["", "WHERE job <> 'IT'", "GROUP BY job ORDER BY job"])
def test_spellings_agree_with_duckdb(client, staff, rest):
    sql = (
        "SELECT AVG(maybe), VAR_SAMP(maybe), SUM(maybe), COUNT(maybe), SUM(year), COUNT(*), "
        "SUM(year) / COUNT(*), COUNT_IF(y) / COUNT(*), SUM(y), COUNT_IF(pay > 22222) / COUNT(*) "
        "FROM {} " + rest
    )
    found = client.sql(sql.format(staff.name), epsilon=10**12).rows
    assert np.array(found) == pytest.approx(np.array(in_duckdb(sql), float))


@pytest.mark.parametrize("seed", range(4))
def test_a_filter_is_decided_exactly_when_every_row_agrees(seed):
    schema = load_schema(
        {"columns": {"a": {"range": [0, 2]}, "x": {"bounds": [-1, 2], "step": 0.5, "missing": []}}}
    )
    random, outcomes = np.random.default_rng(seed), set()
    values = [*np.arange(-1, 2.1, 0.5), None]
    every = pd.DataFrame([(a, x) for a in range(3) for x in values], columns=["a", "x"])

    def drawn(depth):
        if not depth:
            name = random.choice(["a", "x"])
            value = int(random.integers(3)) if name == "a" else float(random.integers(-3, 8) / 4)
            op, method = [("<", "lt"), (">=", "ge"), ("=", "eq"), ("<>", "ne")][random.integers(4)]
            return getattr(col(str(name)), f"__{method}__")(value), f"{name} {op} {value}"
        (a, first), (b, second) = drawn(depth - 1), drawn(depth - 1)
        if random.random() < 0.5:
            return a & b, f"({first} AND {second})"
        return a | ~b, f"({first} OR NOT {second})"

    for _ in range(60):
        condition, sql = drawn(int(random.integers(1, 4)))
        passing = len(duckdb.from_df(every).filter(sql))
        found = decided(RowValues(schema).predicate(condition), condition, schema)
        assert (found == FALSE, found == TRUE) == (passing == 0, passing == len(every)), sql
        outcomes.add(found == FALSE)
    assert outcomes == {True, False}
