"""Constants beyond the bounds, bands, and slips whose message says how to mend them."""

import re
from collections import Counter
from decimal import Decimal

import pytest

import crypte
from crypte import col
from crypte_common.planner.physical import plan_tables
from crypte_common.query.plan import Output, Plan, TableSet
from crypte_common.schema import Schema
from tests.support.cli import run_cli
from tests.support.data import EXACT
from tests.support.plaintext import plaintext

COLUMNS = {
    "x": {"bounds": [0, 100], "missing": [-1, 77]},
    "age": {"range": [0, 100], "missing": [-1]},
    "y": {"boolean": True},
    "code": {"values": ["1", "2"], "missing": ["?"]},
    "big": {"bounds": [0, 2**40 - 1]},
}
ROWS = [
    {"x": x, "age": x, "y": i % 2 == 0, "code": "1", "big": i * 157_000_000_001}
    for i, x in enumerate([0, 3, 30, 50, 99, 100, None])
]
PLACES = [
    "SELECT COUNT(*) FROM {t} WHERE {c}",
    "SELECT COUNT(*) FROM {t} WHERE y AND {c}",
    "SELECT SUM(x) FILTER (WHERE {c}) FROM {t}",
    "SELECT AVG({c}) FROM {t}",
    "SELECT COUNT(CASE WHEN {c} THEN 1 END) FROM {t}",
    "SELECT COUNT(*) FROM {t} GROUP BY {c}",
    "SELECT COUNT(*) FROM (SELECT age FROM {t} WHERE {c} GROUP BY age)",
]


@pytest.fixture(scope="module")
def dataset(new_dataset):
    return new_dataset({"columns": COLUMNS}, ROWS)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        *((each, "clamped") for each in ("x > 200", "x < 200", "x = 200", "x <> 200", "x > 100")),
        *((each, "clamped") for each in ("x IN (3, 101)", "x >= -5", "200 < x", "x = 100.5")),
        *((each, "IS NULL") for each in ("x = -1", "x = 77.0", "x < 0", "x IN (3, -1)")),
        *((each, "IS NULL") for each in ("age = -1", "age < 0", "age <> -1", "code = '?'")),
        ("age = '30'", "without quotes"),
        ("x > '30'", "without quotes"),
        ("y = 'yes'", "TRUE or FALSE"),
        ("code = 1", "'1' in quotes"),
    ],
)
def test_a_misleading_constant_is_refused_wherever_it_stands(client, dataset, condition, cause):
    before = dataset.budget()
    for place in PLACES:
        with pytest.raises(crypte.InvalidInput, match=re.escape(cause)):
            client.sql(place.format(t=dataset.name, c=condition), epsilon=1)
    assert dataset.budget() == before


@pytest.mark.parametrize(
    "condition",
    [
        *("x >= 0", "x <= 100", "x > -1", "x <> -1", "x >= 100", "x < 30.25", "age < 200"),
        *("x NOT BETWEEN 0 AND 50", "age > 200 OR age < 30", "x = 100"),
    ],
)
def test_a_harmless_constant_is_answered(client, dataset, condition):
    query = f"SELECT COUNT(*) FROM {{}} WHERE {condition}"
    truth = plaintext("t", COLUMNS, ROWS).execute(query.format("t")).fetchall()
    assert list(client.sql(query.format(dataset.name), epsilon=EXACT).rows) == truth


def test_the_sdk_is_refused_alike_but_may_have_outer_edges(dataset):
    for beyond in (col("x") > 200, col("x").between(50, 200), ~col("x").between(0, 100)):
        with pytest.raises(crypte.InvalidInput, match="clamped"):
            dataset.filter(beyond).count().laplace(1)
    for name in ("x", "age"):
        rows = dataset.group_by_count(col(name).bands(-10, 30, 200)).laplace(EXACT).rows
        assert tuple(row for row in rows if row[1]) == (
            ("[-10, 30)", 2),
            ("[30, 200)", 4),
            (None, 1),
        )


def test_a_filter_beyond_a_range_is_refused_but_a_grouping_is_not(dataset):
    with pytest.raises(crypte.InvalidInput, match="outside 0 to 100"):
        dataset.filter(col("age") > 200).count().laplace(1)
    ages = crypte.cases("old", {True: col("age") > 200}, otherwise=False)
    assert dataset.group_by_count(ages).laplace(EXACT).rows == ((False, len(ROWS)),)


def test_a_stored_answer_with_such_a_constant_is_still_planned():
    count = Output(name="n", term=crypte.count())
    plan = Plan(dataset="t", where=col("x") < 200, outputs=(count,))
    schema = Schema.model_validate({"columns": COLUMNS})
    assert plan_tables(TableSet.of(plan), schema, Decimal(1), "joint").steps


@pytest.mark.parametrize(("bands", "width"), [(121, 9_100_000_001), (128, 2**33 + 1)])
def test_the_most_bands_of_the_widest_number(client, dataset, bands, width):
    query = f"SELECT FLOOR(big / {width}), COUNT(*) FROM {dataset.name} WHERE x >= 3 GROUP BY 1"
    truth = Counter(row["big"] // width for row in ROWS if (row["x"] or 0) >= 3)
    assert client.sql(query, epsilon=EXACT).rows == tuple((n, truth[n]) for n in range(bands))


def test_a_misspelt_dataset_reads_the_same_as_one_that_is_hidden(servers):
    dataset, hidden = (servers.new_dataset({"columns": COLUMNS}) for _ in range(2))
    analyst = servers.connect(servers.client.create_token("ada", "analyst", [dataset.name]).token)
    messages = set()
    for name in ("staf", hidden.name):
        with pytest.raises(crypte.Forbidden, match=f"are: {dataset.name}.*spelling") as refusal:
            analyst.sql(f"SELECT COUNT(*) FROM {name}", epsilon=1)
        messages.add(str(refusal.value))
    assert len(messages) == 1


def test_a_decimal_comma_gets_the_same_advice_everywhere(servers):
    dataset = servers.new_dataset({"columns": COLUMNS})
    query, client = f"SELECT COUNT(*) FROM {dataset.name}", servers.client
    advice = ": epsilon: must be a decimal number such as 0.1, with a point and no comma"
    with pytest.raises(crypte.InvalidInput, match=advice):
        client.sql(query, epsilon="0,5")
    printed = run_cli(client.profile, "query", query, "--epsilon", "0,5", status=1)
    assert advice in printed.stderr
    token = client.create_token("bea", "analyst", [dataset.name]).token
    body = {"sql": query, "epsilon": "0,5"}
    reply = servers.analytics.request("POST", "/v1/queries", token=token, json=body)
    assert reply.json()["detail"] == f"Invalid request{advice}"
