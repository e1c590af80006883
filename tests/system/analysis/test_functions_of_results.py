"""Functions of noisy results, running totals within groups, and how months are shown."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import crypte
from crypte import col

COLUMNS = {
    "site": {"values": ["North", "South"]},
    "age": {"range": [1, 4]},
    "pay": {"bounds": [0, 999]},
    "day": {"bins": ["2024-01-01", "2024-02-01", "2024-03-01", "2024-04-01", "2024-07-01"]},
}
EXACT = 10**10


@pytest.fixture(scope="module")
def t():
    random = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 180, 300), "D")
    return pd.DataFrame(
        {
            "site": random.choice(["North", "South"], 300),
            "age": random.integers(1, 5, 300),
            "pay": random.integers(0, 1000, 300),
            "day": days.date,
        }
    )


@pytest.fixture(scope="module")
def dataset(new_dataset, t):
    return new_dataset({"columns": COLUMNS}, t.to_dict("records"))


@pytest.mark.parametrize(
    "output",
    [
        "SUM(COUNT(*)) OVER (PARTITION BY site ORDER BY age)",
        "SUM(COUNT(*)) OVER (PARTITION BY site ORDER BY age DESC)",
        "SQRT(AVG(pay)) + LN(COUNT(*))",
        "EXP(AVG(pay) / 500)",
        "FLOOR(AVG(pay)) - CEIL(COUNT(*) / 4)",
        "GREATEST(LEAST(COUNT(*), 40), 35)",
        "UPPER(site) || '-' || CAST(age % 2 AS TEXT)",
        "CASE WHEN site = 'North' AND age > 2 THEN 'a' WHEN age IN (1, 4) THEN site END",
        "age > 2",
        "COUNT(*) * LENGTH(REPLACE(site, 'N', ''))",
        "CASE WHEN COUNT(*) < 36 THEN NULL WHEN site = 'North' THEN AVG(pay) ELSE -age END",
        "CASE WHEN AVG(pay) BETWEEN 450 AND 520 OR COUNT(*) > SUM(age) / 2 THEN 1 ELSE 0 END",
        "COALESCE(AVG(pay) FILTER (WHERE age = 2 AND pay > 0), -1)",
    ],
)
def test_it_agrees_with_duckdb(client, dataset, t, output):
    sql = f"SELECT age, site, {output}, SUM(age) FROM {{}} GROUP BY age, site ORDER BY age, site"
    truth = duckdb.query_df(t, "t", sql.format("t")).fetchall()
    found = client.sql(sql.format(dataset.name), epsilon=EXACT).rows
    assert [row[:2] for row in found] == [row[:2] for row in truth]
    assert [row[2] for row in found] == pytest.approx([row[2] for row in truth])


def test_an_interval_goes_through_a_function(client, dataset):
    sql = f"SELECT AVG(pay) AS a, SQRT(AVG(pay)) AS b FROM {dataset.name} WHERE age > 1"
    [row] = client.sql(sql, epsilon=1).to_pandas(confidence=0.95).to_dict("records")
    assert [row["b_low"] ** 2, row["b_high"] ** 2] == pytest.approx([row["a_low"], row["a_high"]])


def test_a_choice_that_noise_may_turn_has_both_results_in_its_interval(client, dataset, t):
    rows = (t.age > 1).sum()
    sql = f"""SELECT CASE WHEN COUNT(*) > {rows} THEN 7 ELSE 3 END AS near,
        CASE WHEN COUNT(*) > 5 THEN 7 ELSE 3 END AS far FROM {dataset.name} WHERE age > 1"""
    [row] = client.sql(sql, epsilon=0.5).to_dicts(confidence=0.999)
    assert [row[f"{x}_{end}"] for x in ("near", "far") for end in ("low", "high")] == [3, 7, 7, 7]


@pytest.mark.parametrize("output", ["age IS TRUE", "CASE WHEN age THEN COUNT(*) END"])
def test_a_key_of_numbers_is_not_taken_for_a_truth(client, dataset, output):
    with pytest.raises(crypte.InvalidInput, match="holds numbers"):
        client.sql(f"SELECT {output}, SUM(pay) FROM {dataset.name} GROUP BY age", epsilon=1)


def test_a_subtotal_can_be_named(client, dataset, t):
    sql = f"SELECT COALESCE(site, 'All') AS s, COUNT(*) FROM {dataset.name} GROUP BY ROLLUP(site)"
    answer = client.sql(sql + " ORDER BY s", epsilon=EXACT)
    assert dict(answer.rows) == {"All": len(t), **t.site.value_counts()}
    assert "North" in str(answer)


def test_months_and_quarters_are_shown_as_such(dataset):
    assert "2024-02" in (shown := str(dataset.group_by_count("day").laplace(1))).split()
    assert "2024-Q2" in shown.split()
    quarters = dataset.group_by_count(col("day").date_trunc("quarter").named("q")).laplace(1)
    assert [key for key, _ in quarters.rows] == ["2024-01-01", "2024-04-01"]
    assert "2024-Q1" in str(quarters).split()
