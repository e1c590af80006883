import asyncio
from decimal import Decimal

import numpy as np
import pytest

import crypte
from crypte import col
from tests.support.data import EVERYONE, EXACT, PEOPLE, people

ROWS = people(60)


@pytest.fixture(scope="module")
def dataset(new_dataset):
    return new_dataset(PEOPLE, ROWS)


def test_filters_follow_python_operators(dataset):
    condition = ((col("age") >= np.int64(24)) | col("country").is_null()) & ~(col("sex") != "Male")
    expected = sum((r["age"] >= 24 or not r["country"]) and r["sex"] == "Male" for r in ROWS)
    assert dataset.filter(condition).count().laplace(epsilon=EXACT).value == expected


def test_null_groups_are_none(dataset):
    kept = dataset.filter(col("country").is_in(["Peru"]) | col("country").is_null())
    assert kept.group_by_count("country").laplace(EXACT).to_dicts() == [
        {"country": "Peru", "count": 8},
        {"country": None, "count": 9},
    ]


def test_best_of_overlapping_counts_names_only_the_winners(dataset):
    candidates = {
        "peru": col("country") == "Peru",
        "men": col("sex") == "Male",
        "mexican men": (col("sex") == "Male") & (col("country") == "Mexico"),
        "all": col("age") >= 20,
    }
    result = dataset.count_each(candidates).noisy_max(k=3, epsilon=EXACT)
    assert result.to_dicts() == [{"candidate": name} for name in ("all", "men", "mexican men")]
    with pytest.raises(crypte.InvalidInput, match="5 of 4"):
        dataset.count_each(candidates).noisy_max(k=5, epsilon=1)


def test_a_filtered_cdf_is_monotone_and_within_the_rows(dataset):
    men = dataset.filter(col("sex") == "Male")
    exact = [sum(r["sex"] == "Male" and r["age"] <= age for r in ROWS) for age in range(20, 30)]
    assert [count for _, count in men.cdf("age", epsilon=EXACT).rows] == exact
    noisy = [count for _, count in men.cdf("age", epsilon=0.05).rows]
    assert noisy == sorted(noisy)
    assert 0 <= noisy[0] <= noisy[-1] <= len(ROWS)


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda d: d.filter(20 <= col("age") < 25), "chained"),
        (lambda d: d.filter(col("age") > 20 and col("age") < 25), "not with and"),
        (lambda d: d.filter(col("age") > 20 & col("age") < 25), "parentheses"),
        (lambda d: d.filter(col("country") == None), "is_null"),  # noqa: E711
        (lambda d: d.filter(col("age") < float("nan")), "finite"),
        (lambda d: d.filter("age > 20"), "Expected a condition"),
        (lambda d: d.filter(col("sex").is_in("Male")), "list of values"),
        (lambda d: d.project("age").filter(col("sex") == "Male"), "dropped by project"),
        (lambda d: d.project("age").group_by_count("sex"), "dropped by project"),
        (lambda d: d.group_by_count(["age"]), "argument of its own"),
        (lambda d: d.group_by_count("age", "age"), "grouped twice"),
        (lambda d: d.group_by_count("nosuch").laplace(1), "No column 'nosuch'"),
        (lambda d: d.group_by_count("age").filter(col("age") > 1).count(), "bounds on their count"),
        (lambda d: d.group_by_count("age").laplace(1).value, "not one value"),
        (lambda d: d.filter(EVERYONE).count().laplace(epsilon=0), "epsilon"),
        (lambda d: d.filter(EVERYONE).count().laplace(epsilon=True), "epsilon"),
        (lambda d: d.filter(EVERYONE).count().laplace(epsilon=1, noise="none"), "joint"),
        (lambda d: d.group_by_count("age").laplace(1, id="again"), "query_id="),
        (lambda d: d.withdraw("../../tokens"), "Invalid id"),
    ],
)
def test_slips_get_a_crypte_error_with_the_cause(dataset, slip, cause):
    with pytest.raises(crypte.CrypteError, match=cause):
        slip(dataset)


def test_explain_is_free_and_shows_source_and_split(client, dataset):
    before = dataset.budget()
    query = f"SELECT sex, COUNT(*), COUNT(country) FROM {dataset.name} GROUP BY sex"
    explanation = client.explain(query, epsilon=0.5)
    assert (explanation.source, explanation.dataset_rows) == ("scan", 60)
    assert [(m.source, m.sensitivity, m.epsilon, m.scale) for m in explanation.measures] == [
        ("totals", 2, Decimal("0.25"), 8),
        ("scan", 2, Decimal("0.25"), 8),
    ]
    assert dataset.filter(EVERYONE).count().explain(epsilon=1).source == "totals"
    assert dataset.budget() == before
    assert client.sql(query, epsilon=0.5).epsilon == Decimal("0.5")
    assert dataset.budget().spent - before.spent == Decimal("0.5")


def test_without_rows_an_uncovered_query_names_the_view_that_it_needs(new_dataset):
    dataset = new_dataset(PEOPLE | {"rows": False}, ROWS, budget=1)
    with pytest.raises(crypte.NotCovered, match=r'view \["age", "country"\]'):
        dataset.filter(col("country") == "Cuba").group_by_count("age").laplace(1)
    assert dataset.budget().remaining == 1
    assert len(dataset.group_by_count("age", "sex").laplace(1, noise="independent").rows) == 20


def test_limits_on_cells_and_on_noise_are_refused_before_the_charge(new_dataset):
    columns = {name: {"range": [1, 300]} for name in "xy"}
    schema = {"columns": columns, "person": {"id": "id", "max_rows": 1000}}
    dataset = new_dataset(schema, [{"id": 1, "x": 1, "y": 1}])
    with pytest.raises(crypte.LimitExceeded, match="90,000 cells"):
        dataset.group_by_count("x", "y").laplace(1)
    each = dataset.count_each({str(x): col("x") == x for x in range(1, 101)})
    with pytest.raises(crypte.LimitExceeded, match="overflow"):
        each.noisy_max(k=100, epsilon="0.000000000001")
    assert dataset.budget().spent == 0


async def test_the_async_client_does_the_same(client):
    async with crypte.connect_async(client.profile) as awaited:
        dataset = await awaited.create_dataset("awaited", PEOPLE, budget=10**9, key_bits=2048)
        receipts = await asyncio.gather(dataset.upload(ROWS[:20]), dataset.upload(ROWS[20:]))
        counts = await asyncio.gather(
            dataset.filter(EVERYONE).count().laplace(EXACT),
            awaited.sql("SELECT COUNT(country) FROM awaited WHERE age > 0", epsilon=EXACT),
        )
        assert [each.rows for each in receipts] == [20, 40]
        assert [each.value for each in counts] == [60, 51]
        with pytest.raises(crypte.BudgetExceeded):
            await dataset.filter(EVERYONE).count().laplace(10**9)


def test_connect_reads_a_profile_file_and_the_environment(client, dataset, tmp_path, monkeypatch):
    with pytest.raises(crypte.InvalidInput, match="CRYPTE_PROFILE"):
        crypte.connect()
    client.profile.save(path := tmp_path / "profile.toml")
    assert path.stat().st_mode & 0o077 == 0
    monkeypatch.setenv("CRYPTE_PROFILE", str(path))
    monkeypatch.setenv("CRYPTE_TOKEN", "wrong")
    with crypte.connect(path) as named, crypte.connect() as ambient:
        assert named.dataset(dataset.name).uploads()[0].rows == 60
        with pytest.raises(crypte.Unauthenticated):
            ambient.dataset(dataset.name).uploads()
    assert client.profile.token not in repr(client.profile)
