"""Overlaps and histories that chance would seldom draw."""

from random import Random

import pytest

import crypte
from tests.system.people.drawing import DEATHS, VISITS, WIDE_DEATHS, rows_of, schema_of
from tests.system.people.model import Judge

TOTALS = "SELECT COUNT(*), COUNT(DISTINCT patient), COALESCE(SUM(cost), 0) FROM {visits}"
STAYS = (
    "SELECT n AS k0, COUNT(*), AVG(total) FROM "
    "(SELECT COUNT(*) AS n, SUM(cost) AS total FROM {visits} GROUP BY patient) GROUP BY n"
)
JOINS = [
    "SELECT cause AS k0, COUNT(*), COUNT(DISTINCT patient), AVG(estate - cost) "
    "FROM {visits} JOIN {deaths} USING (patient) GROUP BY cause",
    "SELECT cause AS k0, COUNT(*), COUNT(d.patient), COUNT(died) "
    "FROM {visits} LEFT JOIN {deaths} d USING (patient) GROUP BY cause",
]


@pytest.fixture
def fill():
    random = Random(21)

    def upload(twin, people, owner="north", period=None):
        return twin.upload(owner, rows_of(random, twin.schema, people), period)

    return upload


def test_no_match_one_match_and_all_matches(client, new_twin, fill):
    visits, deaths = new_twin(schema_of(VISITS, 2)), new_twin(schema_of(DEATHS))
    fill(visits, [1, 2, 2, 3, 4, 4])
    Judge(client, visits=visits, deaths=deaths).check(*JOINS)
    for dead in ([7, 8, 9], [2], [4, 3, 2, 1]):
        fill(deaths, dead)
        Judge(client, visits=visits, deaths=deaths).check(*JOINS)
    visits.withdraw(visits.uploads[0])
    Judge(client, visits=visits, deaths=deaths).check(*JOINS, STAYS)


@pytest.mark.parametrize("register", [None, "health number"])
def test_a_withdrawal_lets_later_rows_count_again(client, new_twin, fill, register):
    visits = new_twin(schema_of(VISITS, 2, register))
    first, *_ = [fill(visits, [1], owner) for owner in ("north", "north", "south", "north")]
    Judge(client, visits=visits).check(TOTALS, STAYS)
    visits.withdraw(first)
    Judge(client, visits=visits).check(TOTALS, STAYS)


def test_a_replacement_counts_after_the_uploads_that_came_before_it(client, new_twin, fill):
    visits = new_twin(schema_of(VISITS, 2))
    first, _ = fill(visits, [1, 1, 2]), fill(visits, [1, 2, 2], "south")
    Judge(client, visits=visits).check(TOTALS)
    visits.replace(first, rows_of(Random(1), visits.schema, [1, 1, 2, 3]))
    Judge(client, visits=visits).check(TOTALS, STAYS)


def test_a_query_that_fits_the_totals_still_keeps_to_the_cap(client, new_twin, fill):
    visits = new_twin(schema_of(VISITS, 1))
    for people in ([1, 2, 3], [3, 4], [4, 1, 5]):
        fill(visits, people)
        Judge(client, visits=visits).check("SELECT site k0, COUNT(*) FROM {visits} GROUP BY site")


def test_a_count_beyond_the_cap_is_refused_with_that_cause(client, new_twin):
    name = new_twin(schema_of(VISITS, 3)).name
    sql = f"SELECT COUNT(*) FROM (SELECT patient FROM {name} GROUP BY 1 HAVING COUNT(*) >= 5)"
    with pytest.raises(crypte.InvalidInput, match=r"`max_rows`.* is from 1 to 3"):
        client.sql(sql, epsilon=1)


@pytest.mark.slow
def test_each_period_has_its_own_cap_and_a_person_spans_them(client, new_twin, fill):
    visits, deaths = new_twin(schema_of(VISITS, 2), ("Q1", "Q2", "Q3")), new_twin(schema_of(DEATHS))
    fill(deaths, [1, 3, 5])
    for period in ("Q2", "Q1", "Q3", "Q1"):
        fill(visits, [1, 1, 2, 3, len(visits.uploads) + 3], period=period)
    rolled = (
        "SELECT period k0, COUNT(*), COUNT(DISTINCT patient) FROM {visits} GROUP BY ROLLUP(period)"
    )
    Judge(client, visits=visits, deaths=deaths).check(TOTALS, STAYS, rolled, *JOINS)
    visits.drop("Q1")
    Judge(client, visits=visits, deaths=deaths).check(TOTALS, STAYS, rolled, *JOINS)


@pytest.mark.slow
def test_a_wide_second_dataset_with_periods_and_several_uploads(client, new_twin, fill):
    visits = new_twin(schema_of(VISITS, 2))
    deaths = new_twin(schema_of(WIDE_DEATHS), ("2025", "2026"))
    fill(visits, [1, 2, 2, 3, 4, 5, 5])
    first = fill(deaths, [1, 2], period="2026")
    fill(deaths, [2, 3, 4], period="2025")
    fill(deaths, [2, 5, 9], "south", "2026")
    queries = [
        f"SELECT {outputs} FROM {{visits}} v LEFT JOIN {{deaths}} d "
        f"ON v.patient = d.patient AND d.period = '{period}'"
        for period in deaths.periods
        for outputs in ("COUNT(d.patient)", "AVG(district)", "AVG(estate), AVG(district + days)")
    ]
    Judge(client, visits=visits, deaths=deaths).check(*queries)
    deaths.withdraw(first)
    Judge(client, visits=visits, deaths=deaths).check(*queries)
