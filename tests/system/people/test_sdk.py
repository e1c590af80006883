"""The SDK's operators on people, through real servers, against DuckDB on the plaintext."""

import asyncio
import random

import duckdb
import pandas as pd
import pytest

import crypte
from crypte import col, count, share
from crypte.connection.ledger_heads import LedgerHeads
from crypte_common.presentation.presenter import Presenter
from tests.support.cli import run_cli
from tests.support.data import AMPLE_BUDGET

EXACT = 10**9
MONTHS = "2026-01", "2026-02", "2026-03", "2026-04"
VISITS = {
    "person": {"id": "patient", "max_rows": 3, "register": "health number"},
    "columns": {
        "ward": {"values": ["A", "B", "C"]},
        "cost": {"bounds": [0, 300], "missing": []},
    },
}
DEATHS = {
    "person": {"id": "deceased", "max_rows": 1, "register": "health number"},
    "columns": {"age": {"range": [60, 69]}},
}
JOIN = "visits JOIN deaths ON patient = deceased"
PEOPLE = """(SELECT COUNT(*) stays, SUM(cost) total, MIN(cost) low, COUNT(DISTINCT ward) wards,
    MAX(cost) FILTER (ward = 'A') high, COUNT(DISTINCT cost > 100) kinds
    FROM visits WHERE ward <> 'C' GROUP BY patient)"""
patient, ward, cost, stays = map(col, ("patient", "ward", "cost", "stays"))
deceased, age = col("sdk_deaths.deceased"), col("sdk_deaths.age")


@pytest.fixture(scope="module")
def plain():
    chance = random.Random(0)
    visits = pd.DataFrame(
        {
            "period": month,
            "patient": f"p{person}",
            "ward": chance.choice("ABC"),
            "cost": chance.randrange(301) if chance.random() < 0.9 else None,
        }
        for month in MONTHS
        for person in chance.sample(range(60), 20)
        for _ in range(chance.randint(1, 3))
    )
    deaths = pd.DataFrame({"deceased": f"p{n}", "age": 60 + n % 7} for n in range(0, 90, 3))
    database = duckdb.connect()
    database.register("visits", visits)
    database.register("deaths", deaths)
    return database


@pytest.fixture(scope="module")
def visits(client, plain):
    options = {"budget": AMPLE_BUDGET, "period": MONTHS[0], "key_bits": 2048}
    dataset = client.create_dataset("sdk_visits", VISITS, **options)
    for month in MONTHS:
        if month != MONTHS[0]:
            dataset.open_period(month)
        rows = plain.sql(f"SELECT patient, ward, cost FROM visits WHERE period = '{month}'").df()
        dataset.upload(rows[::2], period=month)
        dataset.upload(rows[1::2], period=month)
    return dataset


@pytest.fixture(scope="module")
def deaths(client, plain):
    options = {"budget": AMPLE_BUDGET, "period": "2025", "key_bits": 2048}
    dataset = client.create_dataset("sdk_deaths", DEATHS, **options)
    dataset.upload(plain.table("deaths").df())
    return dataset


def people_of(visits):
    return visits.filter(ward != "C").per_person(
        stays=count(),
        total=cost.sum(),
        low=cost.min(),
        wards=ward.count_distinct(),
        high=cost.max().where(ward == "A"),
        kinds=crypte.when(cost > 100, True, cost > 100).count_distinct(),
    )


QUESTIONS = {
    "SELECT COUNT(DISTINCT patient) FROM visits": lambda v, _: v.count_distinct("patient"),
    "SELECT COUNT(DISTINCT ward) FROM visits": lambda v, _: v.count_distinct("ward"),
    """SELECT ward, COUNT(patient) / COUNT(DISTINCT patient),
    COUNT(DISTINCT patient) FILTER (cost > 200) FROM visits GROUP BY 1 ORDER BY 1""": (
        lambda v, _: v.group_by("ward").agg(
            each=patient.count() / patient.count_distinct(),
            dear=patient.count_distinct().where(cost > 200),
        )
    ),
    "SELECT COUNT(*) FROM (SELECT 1 FROM visits GROUP BY patient HAVING COUNT(*) >= 4)": (
        lambda v, _: v.group_by_count("patient").filter(col("count") >= 4).count()
    ),
    f"SELECT ward, SUM(age) FROM {JOIN} GROUP BY 1 ORDER BY 1": (
        lambda v, d: v.project("ward").join(d).group_by("ward").agg(ages=age.sum())
    ),
    """SELECT COUNT(*) FILTER (deceased IS NULL), COUNT(DISTINCT deceased), COUNT(deceased)
    FROM visits LEFT JOIN deaths ON patient = deceased WHERE cost > 50""": lambda v, d: (
        v.filter(cost > 50)
        .join(d.name, how="left", period="2025")
        .agg(
            alive=count().where(deceased.is_null()),
            died=deceased.count_distinct(),
            rows=deceased.count(),
        )
    ),
    f"""SELECT COUNT(*), SUM(total), SUM(low), SUM(wards), SUM(high), SUM(kinds) FROM {PEOPLE}
    WHERE stays > 1""": lambda v, _: (
        people_of(v)
        .filter(stays > 1)
        .agg(n=count(), **{n: col(n).sum() for n in ("total", "low", "wards", "high", "kinds")})
    ),
    f"SELECT QUANTILE_DISC(stays, 0.6) FROM {PEOPLE}": (
        lambda v, _: people_of(v).agg(stays=stays.quantile(0.6, interpolated=False))
    ),
    f"""SELECT AVG((stays > 2)::INT), AVG(age)
    FROM (SELECT COUNT(*) stays, MAX(age) age FROM {JOIN} GROUP BY patient)""": lambda v, d: (
        v.join(d)
        .per_person(stays=patient.count(), age=age.max())
        .agg(often=share(stays > 2), age=col("age").mean())
    ),
}


@pytest.mark.parametrize("sql", QUESTIONS, ids=range(len(QUESTIONS)))
def test_operators_agree_with_duckdb(plain, visits, deaths, sql):
    rows = QUESTIONS[sql](visits, deaths).laplace(EXACT).rows
    assert list(rows) == [pytest.approx(row) for row in plain.sql(sql).fetchall()]


def test_a_cdf_and_a_range_tree_of_people(plain, visits):
    sql = f"SELECT COUNT_IF(stays <= 2), COUNT_IF(stays > 2) FROM {PEOPLE}"
    [within] = plain.sql(sql).fetchall()
    cdf = people_of(visits).cdf("stays", epsilon=EXACT)
    assert dict(cdf.rows)[2] == within[0]
    assert "counts the people" in Presenter(cdf).table(cdf.table).charts[0].key
    tree = people_of(visits).range_tree("stays", epsilon=EXACT)
    assert tree.count(3, 12) == pytest.approx(within[1])


def test_a_table_set_of_people_when_awaited(client, plain, visits):
    async def released():
        async with crypte.connect_async(client.profile) as analyst:
            people = people_of(analyst.dataset(visits.name))
            tables = {
                "wards": people.group_by_count("wards"),
                "all": people.count(),
            }
            return await analyst.release(tables, epsilon=EXACT)

    release = asyncio.run(released())
    truth = plain.sql(f"SELECT wards, COUNT(*) FROM {PEOPLE} GROUP BY 1").fetchall()
    assert {wards: n for wards, n in release["wards"].rows if n} == dict(truth)
    assert release["all"].value == sum(n for _, n in truth)


def test_a_join_leaves_both_heads_with_the_client(client, visits, deaths):
    result = visits.join(deaths).count().laplace(1)
    assert f"also paid by the dataset {deaths.name}" in Presenter(result).about()
    heads = LedgerHeads(client.analytics_url).among([visits.name, deaths.name])
    assert {each.dataset: each.head for each in heads} == {
        each.name: each.info().head for each in (visits, deaths)
    }


def test_an_explanation_names_both_payers_and_the_linking_that_is_left(client, new_dataset):
    left = new_dataset(VISITS, [{"patient": "p1", "ward": "A", "cost": 5}], budget=5)
    right = new_dataset(DEATHS, [{"deceased": "p1", "age": 61}], budget=3)
    payers = (
        f"It would cost epsilon 1 of {left.name}, and the same of {right.name}; "
        "the most that each of them can pay is 3."
    )
    sql = f"SELECT COUNT(*) FROM {left.name} JOIN {right.name} ON patient = deceased"
    by_command = run_cli(client.profile, "explain", sql, "-e", 1).stderr
    for printed in (str(left.join(right).count().explain(epsilon=1)), by_command):
        assert payers in printed
        assert "MB links people, which is done once." in printed
    left.join(right).count().laplace(1)
    assert "links people" not in str(left.join(right).count().explain(epsilon=1))


@pytest.mark.slow
def test_the_command_line_checks_and_rehearses_a_join(client, visits, deaths):
    sql = (
        f"SELECT v.period, AVG(age) FROM {visits.name} v JOIN {deaths.name} ON patient = deceased "
        "GROUP BY 1"
    )
    before = deaths.budget()
    done = run_cli(client.profile, "query", sql, "-e", 1, "--confidence", 0.99, "--rehearse")
    assert all(month in done.stdout for month in MONTHS)
    assert f"and as much of {deaths.name}" in done.stderr
    assert deaths.budget() == before


def test_titles_and_words_count_people(client, visits, deaths):
    def shown(question):
        result = question.laplace(1)
        return Presenter(result).table(result.table)

    assert shown(visits.count_distinct("patient", by="ward")).title == "Number of people by ward"
    people = visits.filter(ward == "A").join(deaths).per_person(stays=count(), low=cost.min())
    table = shown(people.filter(stays > 1).agg(n=count(), low=col("low").mean()))
    assert table.title == (
        "Number of people and mean low per person, with a match in sdk_deaths, "
        'where "stays" > 1, from rows where "ward" = \'A\''
    )
    assert client.history(limit=1)[0].wording.splitlines() == [
        "n: the number of people",
        'low: AVG("low")',
        'among people where "stays" > 1',
        'a person\'s "stays" is the number of their rows',
        'a person\'s "low" is MIN(cost)',
        "from rows where \"ward\" = 'A'",
        "sdk_visits joined with sdk_deaths, only rows with a match",
    ]


def test_a_gap_in_the_periods_of_people_is_not_worded_as_a_run(visits):
    some = visits.filter(col("period") != MONTHS[1]).per_person(stays=count())
    assert "the 3 periods 2026-01, 2026-03, 2026-04" in Presenter(some.count().laplace(1)).about()


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda v: v.agg(x=cost.min()), r"one row decides it.*quantile\(0.01\)"),
        (lambda v: v.group_by("ward").agg(x=cost.max() - 1), r"max\(\) is only for per_person"),
        (lambda v: v.per_person(x=cost.mean()), "x must be a count, sum, min, max"),
        (lambda v: v.per_person(x=cost), "x must be an aggregate"),
        (lambda v: v.per_person(), "Name one or more values"),
        (lambda v: people_of(v).per_person(n=count()), "already one for each person"),
        (lambda v: people_of(v).join("other"), "comes before per_person"),
        (lambda v: people_of(v).group_by_count("ward").laplace(1), "No column 'ward'"),
        (lambda v: v.join("other").join("third"), "at most one join"),
        (lambda v: v.join(v.filter(ward == "A")), "filter after the join"),
        (lambda v: v.join("other", how="right"), '"inner" or "left"'),
        (lambda v: v.join(v).count(), "joined with itself"),
        (lambda v: v.project("ward").join("other").agg(x=cost.sum()), "dropped by project"),
        (lambda v: v.filter(patient == "p1").count().laplace(1), "the person's id"),
    ],
)
def test_mistakes_are_refused_for_free(visits, mistake, cause):
    before = visits.budget()
    with pytest.raises(crypte.InvalidInput, match=cause):
        mistake(visits)
    assert visits.budget() == before
