"""Queries across periods and revisions, against DuckDB on the plaintext."""

import itertools
from decimal import Decimal

import numpy as np
import pytest

import crypte
from crypte import col
from tests.support.data import AMPLE_BUDGET
from tests.support.laws import assert_laplace
from tests.system.periods.hospital import FIRST, REVISIONS, SECOND, THIRD, truth, visits

EXACT = 10**11
_numbers = itertools.count()


@pytest.fixture(scope="module")
def new_visits(client):
    def create(schema=FIRST, budget=AMPLE_BUDGET, **options):
        name, options = f"visits{next(_numbers)}", {"period": "Q1", "key_bits": 2048} | options
        return client.create_dataset(name, schema, budget=budget, **options)

    return create


@pytest.fixture(scope="module")
def grown(new_visits):
    """Q1 has rows of three revisions, Q2 of two, Q3 none, and Q4 of the last."""
    dataset, random, rows = new_visits(), np.random.default_rng(0), []
    for name in ("Q2", "Q3", "Q4"):
        dataset.open_period(name)
    for schema, periods in zip(REVISIONS, ["Q1", "Q1 Q2", "Q1", "Q2 Q4"], strict=True):
        dataset.revise(schema)
        for period in periods.split():
            dataset.upload(own := visits(random, 40, schema), period=period)
            rows += [row | {"period": period} for row in own]
    return dataset, rows


def spent(dataset):
    return {period.name: period.budget.spent for period in dataset.info().periods}


@pytest.mark.parametrize(
    ("keys", "outputs", "where"),
    [
        ("", "COUNT(*)", "icu"),
        ("period", "COUNT(*)", "period >= 'Q2' AND icu"),
        ("period", "COUNT(*), AVG(cost), SUM(days), COUNT_IF(icu) / COUNT(*)", "TRUE"),
        ("period, site", "COUNT(*), COUNT(ward)", "period <> 'Q2' OR days > 3"),
        ("ward, icu", "COUNT(*), SUM(cost)", "TRUE"),
        ("flag", "COUNT(*), VAR_POP(cost), AVG(dose), STDDEV_POP(days)", "site <> 'North'"),
        ("", "COUNT(*)", "cost > 500 AND cost <= 20000 OR cost IS NULL OR dose < 100"),
        ("", "COUNT(*)", "NOT (cost = 100 OR ward = 'A')"),
        ("site", "COUNT(DISTINCT ward), COUNT(DISTINCT period)", "days IS NOT NULL"),
        ("period", "MEDIAN(cost), QUANTILE_DISC(days, 0.9)", "TRUE"),
        ("period", "SUM(cost * days), AVG(LEAST(cost, 500) - dose), VAR_POP(days + 1)", "TRUE"),
        ("FLOOR(cost / 5000)", "SUM(COALESCE(dose, days)), MEDIAN(cost - days)", "cost > days"),
        ("", "SUM(cost), AVG(cost % 7), SUM(LENGTH(site) * days)", "cost BETWEEN 0 AND 400"),
        ("LOWER(site)", "SUM(CASE WHEN period = 'Q1' THEN cost ELSE dose END)", "TRUE"),
        ("icu, period", "QUANTILE_CONT(dose, 0.25)", "dose IS NOT NULL"),
        (
            "CASE WHEN cost < 0 THEN 0 WHEN cost < 300 THEN 1 WHEN cost < 5000 THEN 2 END",
            "COUNT(*)",
            "TRUE",
        ),
        ("CASE WHEN period < 'Q2' THEN 'old' ELSE 'new' END", "COUNT(*), AVG(days)", "TRUE"),
        (
            "CASE WHEN period = 'Q1' AND icu THEN 1 WHEN ward = 'B' THEN 2 ELSE 3 END",
            "COUNT(*)",
            "TRUE",
        ),
        (
            "",
            "COUNT(*) FILTER (WHERE period = 'Q1'), SUM(cost) FILTER (WHERE period = 'Q2')",
            "icu",
        ),
    ],
)
def test_against_duckdb(client, grown, keys, outputs, where):
    dataset, rows = grown
    count = 1 if "CASE" in keys else len(keys.split(",")) if keys else 0
    sql = f"SELECT {keys + ', ' * bool(keys)}COUNT(*), {outputs} FROM {{}} WHERE {where}"
    sql += f" GROUP BY {keys}" * bool(keys)
    expected = {row[:count]: [x or 0 for x in row[count:]] for row in truth(sql, rows)}
    for noise in ("joint", "independent"):  # the second time from cached cells
        answer = client.sql(sql.format(dataset.name), epsilon=EXACT, noise=noise)
        found = {row[:count]: [x or 0 for x in row[count:]] for row in answer.rows if row[count]}
        assert found.keys() == expected.keys()
        for key, values in found.items():
            assert values == pytest.approx(expected[key], abs=1e-3)


@pytest.mark.parametrize(
    ("where", "periods"),
    [
        ("icu", "Q1 Q2 Q4"),
        ("icu AND period = 'Q2'", "Q2"),
        ("icu AND period >= 'Q2'", "Q2 Q4"),
        ("icu AND period LIKE '%1'", "Q1"),
        ("(period = 'Q1' AND icu) OR (period = 'Q4' AND NOT icu)", "Q1 Q4"),
        ("icu OR period = 'Q1'", "Q1 Q2 Q4"),
        ("flag", "Q2 Q4"),
        ("icu AND period = 'Q3'", ""),
        ("period = 'Q1'", ""),
    ],
)
def test_only_the_periods_that_it_can_read_pay(client, grown, where, periods):
    dataset, rows = grown
    sql, before = f"SELECT COUNT(*) FROM {{}} WHERE {where}", spent(dataset)
    assert client.explain(sql.format(dataset.name), epsilon=1).periods == tuple(periods.split())
    answer = client.sql(sql.format(dataset.name), epsilon=EXACT)
    assert (list(answer.rows), answer.periods) == (truth(sql, rows), tuple(periods.split()))
    assert spent(dataset) == {name: was + EXACT * (name in periods) for name, was in before.items()}
    dataset.ledger()


def test_the_rows_of_each_period_are_public(client, grown):
    dataset, _ = grown
    running = "SUM(COUNT(*)) OVER (ORDER BY period)"
    sql = f"SELECT period, COUNT(*), {running} FROM {dataset.name} GROUP BY 1"
    answer = client.sql(sql, epsilon=1)
    assert (answer.rows, answer.epsilon) == (
        (("Q1", 120, 120), ("Q2", 80, 200), ("Q4", 40, 240)),
        0,
    )
    rollup = dataset.group_by("period", "icu", rollup=True).agg(n=crypte.count()).laplace(0.5)
    assert sum(n for period, icu, n in rollup.rows if period == "Q2" and icu is not None) == 80


@pytest.mark.slow
def test_a_count_by_period_has_the_noise_of_one_count(client, grown):
    dataset, _ = grown
    tests = {f"n{day}": crypte.count().where(col("days") == day) for day in range(100, 300)}
    query, errors = dataset.group_by("period").agg(**tests), []
    exact = np.array([row[1:] for row in query.laplace(EXACT, noise="independent").rows])
    for _ in range(6):
        noisy = query.laplace(len(tests) / 4).rows
        errors.append(np.array([row[1:] for row in noisy]) - exact)
    assert_laplace(np.ravel(errors), 4)


@pytest.mark.parametrize(
    ("select", "said"),
    [
        ("COUNT(*) FROM {} WHERE site = 'East'", "may hold East as Elsewhere in site"),
        ("site, COUNT(*) FROM {} GROUP BY site", "uploaded to Q1 under an earlier schema"),
        ("AVG(cost) FROM {}", "to Q1, Q2 while cost was clamped to 100 to 900"),
        ("COUNT(*) FROM {} WHERE cost > 1000", "clamped to 100 to 900"),
        ("COUNT(ward) FROM {}", "before the column ward was added"),
        ("COUNT(*) FROM {} WHERE site = 'North' AND cost > 500", None),
        ("AVG(cost), COUNT(ward) FROM {} WHERE period = 'Q4'", None),
    ],
)
def test_an_answer_that_older_rows_affect_says_so(client, grown, select, said):
    notes = client.sql(f"SELECT {select}".format(grown[0].name), epsilon=1).notes
    about_rows = [note for note in notes if note.startswith("Some rows")]
    assert said in " ".join(about_rows) if said else not about_rows


def test_selections_and_range_trees_read_every_segment(grown):
    dataset, rows = grown
    [(ward,)] = truth(
        "SELECT ward FROM t WHERE dose > 0 GROUP BY 1 ORDER BY COUNT(*) DESC LIMIT 1", rows
    )
    assert (
        dataset.filter(col("dose") > 0).group_by_count("ward").noisy_max(epsilon=EXACT).value
        == ward
    )
    assert dataset.group_by_count("period").noisy_max(epsilon=EXACT).value == "Q1"
    [(inside,)] = truth("SELECT COUNT(*) FROM t WHERE days BETWEEN 2 AND 50", rows)
    assert dataset.range_tree("days", epsilon=EXACT).count(2, 50) == inside
    with pytest.warns(UserWarning, match="cost was clamped"):
        assert "cost was clamped" in dataset.range_tree("cost", epsilon=1).notes[0]


def test_a_refusal_names_the_spent_period_and_the_filter_that_works(client, new_visits):
    dataset, random = new_visits(budget=1), np.random.default_rng(1)
    dataset.upload(visits(random, 5))
    in_icu = dataset.filter(col("icu").is_in([True]))
    in_icu.count().laplace(0.9)
    dataset.open_period("Q2")
    dataset.upload(visits(random, 5), period="Q2")
    with pytest.raises(crypte.BudgetExceeded, match=r"period 'Q1'.*filter: period >= 'Q2'$"):
        in_icu.count().laplace(0.5)
    assert spent(dataset) == {"Q1": Decimal("0.9"), "Q2": 0}
    in_icu.filter(col("period") >= "Q2").count().laplace(1)
    assert dataset.budget(period="Q2").remaining == 0


def test_a_lifetime_budget_caps_the_sum_and_squares_for_gaussian_noise(client, new_visits):
    dataset = new_visits(budget=20, delta=1e-6, gaussian=True, lifetime_budget=30)
    dataset.open_period("Q2", gaussian=True)
    for period in ("Q1", "Q2"):
        dataset.upload(visits(np.random.default_rng(2), 5), period=period, again=True)
    opening, query = dataset.info().gaussian.opening_epsilon, dataset.group_by_count("icu")
    query.laplace(1)
    gaussian = query.gaussian(rho=0.01).epsilon
    many = {f"t{n}": dataset.filter(col("cost") > 100 + n).count() for n in range(32)}
    client.release(many, epsilon=2)  # Gaussian noise would be smaller, but cost 8
    lifetime = dataset.ledger().lifetime
    assert lifetime.spent == 2 * opening + 2 + 4 * gaussian + 4
    assert dataset.budget("Q1").remaining > lifetime.remaining / 2
    with pytest.raises(crypte.BudgetExceeded, match="lifetime budget of 30"):
        query.laplace(lifetime.remaining / 2 + Decimal("0.01"))
    query.laplace(query.explain(epsilon=1).remaining)


def test_a_sparse_vector_reads_only_the_periods_that_paid(new_visits):
    dataset, random = new_visits(), np.random.default_rng(3)
    dataset.upload(visits(random, 10))
    session, anyone = dataset.sparse_vector(epsilon=EXACT), col("cost") >= 100
    assert not session.is_above(anyone, 11)
    dataset.open_period("Q2")
    dataset.upload(visits(random, 10), period="Q2")
    dataset.revise(SECOND)
    dataset.upload(visits(random, 1, SECOND), period="Q1")
    with pytest.warns(UserWarning, match="did not pay"):
        assert not session.is_above(anyone, 12)
    with pytest.raises(crypte.InvalidInput, match="no period that paid"):
        session.is_above(col("period") == "Q2", 1)
    assert session.is_above(anyone & (col("period") == "Q1"), 11)
    assert spent(dataset) == {"Q1": EXACT, "Q2": 0}


def test_a_dropped_period_keeps_its_ledger_and_brings_no_budget(client, new_visits):
    dataset, random = new_visits(), np.random.default_rng(4)
    upload = dataset.upload(visits(random, 10))
    dataset.open_period("Q2")
    dataset.upload(kept := visits(random, 7), period="Q2")
    total = dataset.agg(cost=col("cost").sum())
    earlier = total.laplace(EXACT)
    dataset.drop_period("Q1")
    assert (later := total.laplace(EXACT)).value == sum(row["cost"] for row in kept)
    assert "dropped periods are not counted: Q1" in " ".join(later.notes)
    assert client.answer(earlier.id).rows == earlier.rows
    assert {each.id: each.withdrawn for each in dataset.uploads()}[upload.id]
    assert dataset.ledger().periods["Q1"].budget.spent == EXACT
    for name in ("Q1", "q1"):
        with pytest.raises(crypte.Conflict, match="never brings a fresh budget"):
            dataset.open_period(name)
    with pytest.raises(crypte.NotFound, match="has been dropped"):
        dataset.upload(kept, period="Q1")
    with pytest.raises(crypte.InvalidInput, match="were dropped"):
        dataset.filter(col("period") == "Q1").count().laplace(1)


def test_a_replacement_stays_in_its_period_across_revisions(new_visits):
    dataset, random = new_visits(), np.random.default_rng(5)
    old = dataset.upload(visits(random, 10))
    dataset.open_period("Q2")
    dataset.revise(THIRD)
    with pytest.raises(crypte.CrypteError, match="period 'Q1'"):
        dataset.upload(visits(random, 3, THIRD), period="Q2", replace=old)
    dataset.upload(visits(random, 4, THIRD), period="Q1", replace=old)
    assert dataset.group_by_count("period").laplace(1).rows == (("Q1", 4),)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"site": {"values": ["North"], "other": "Elsewhere"}}, "drops the value 'South'"),
        ({"site": {"values": ["North", "South", "Elsewhere"], "other": "Rest"}}, "changes `other`"),
        ({"days": {"range": [2, 9], "missing": []}}, "narrows the range"),
        ({"days": {"range": [1, 6]}}, "drops `missing`"),
        ({"cost": {"bounds": [100, 800]}}, "narrows the bounds"),
        ({"cost": {"bounds": [100, 900], "step": 10}}, "changes the `step`"),
        ({"cost": {"bins": [100, 900]}}, "changes the kind of 'cost'"),
        ({"icu": {"boolean": True, "missing": ["0"]}}, "meaning of the cell '0'"),
        ({"icu": {"boolean": True, "aliases": {"true": ["N"]}}}, "meaning of the cell 'n'"),
        ({"Period": {"boolean": True}}, "the name 'period' is taken"),
        ({"x": {"periods": ["Q1"]}}, "cannot declare periods"),
    ],
)
def test_a_revision_only_adds(new_visits, change, cause):
    dataset = new_visits()
    with pytest.raises(crypte.InvalidInput, match=cause):
        dataset.revise(FIRST | {"columns": FIRST["columns"] | change})
    assert not dataset.info().earlier_schemas


def test_an_earlier_revision_cannot_come_again(new_visits):
    dataset = new_visits()
    dataset.revise(FIRST | {"description": "Visits"})
    with pytest.raises(crypte.InvalidInput, match="another description"):
        dataset.revise(FIRST)


@pytest.mark.parametrize(
    ("column", "code", "was_a_value"),
    [
        ({"range": [0, 99]}, "99", True),
        ({"range": [0, 99]}, "999", False),
        ({"bins": [0, 65, "inf"]}, "999", True),
        ({"bins": [0, 65, "inf"]}, "-1", False),
        ({"bounds": [0, 5000]}, "1,000", True),
        ({"bounds": [0, 5000]}, "n/a", False),
    ],
)
def test_a_new_code_for_null_is_noted(client, new_visits, column, code, was_a_value):
    dataset = new_visits({"columns": {"x": column}})
    dataset.upload([{"x": 3}, {"x": 99}])
    dataset.revise({"columns": {"x": column | {"missing": [code]}}})
    notes = client.sql(f"SELECT COUNT(x) FROM {dataset.name}", epsilon=1).notes
    assert any(f"{code} counted as a value of x" in note for note in notes) == was_a_value


def test_the_id_of_an_index_belongs_to_its_period(new_visits):
    dataset = new_visits(delta="0.01")
    dataset.open_period("Q2")
    for seed, period in enumerate(["Q1", "Q2"]):
        dataset.upload(visits(np.random.default_rng(seed), 20), period=period)
    dataset.create_index("days", epsilon=10, delta=1e-6, period="Q1", query_id="one")
    with pytest.raises(crypte.Conflict, match="belongs to another"):
        dataset.create_index("days", epsilon=10, delta=1e-6, period="Q2", query_id="one")
    assert spent(dataset) == {"Q1": 10, "Q2": 0}
