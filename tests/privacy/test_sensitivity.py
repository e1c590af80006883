"""Each stated sensitivity against the largest change over all neighbouring tiny tables."""

import itertools
import sqlite3
from collections import Counter

import pytest

from crypte_common.query.conditions import Compare
from crypte_common.query.picks import BestCounts
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Winner
from tests.support.engine import physical_plan

SCHEMA = {"columns": {"g": {"range": [0, 1]}, "x": {"range": [0, 1], "missing": []}}}
RECORDS = list(itertools.product([0, 1], [0, 1, None]))


def largest_change(results, people=RECORDS, others=3):
    """Over every table of `others` people plus one, and every replacement of that one."""
    largest = 0
    for rest in itertools.combinations_with_replacement(people, others):
        outcomes = [results([*rest, person]) for person in people]
        for a, b in itertools.combinations(outcomes, 2):
            largest = max(largest, sum(abs(a[key] - b[key]) for key in a.keys() | b.keys()))
    return largest


def by_sqlite(query):
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (g, x)")

    def results(rows):
        database.execute("DELETE FROM t")
        database.executemany("INSERT INTO t VALUES (?, ?)", rows)
        return Counter({tuple(row[:-1]): row[-1] or 0 for row in database.execute(query)})

    return results


def stated(query, schema=SCHEMA):
    [step] = physical_plan(query, schema, rows=4, epsilon=1).steps
    assert step.scale == step.sensitivity
    return step.sensitivity


COUNTS = [
    "SELECT COUNT(*) FROM t WHERE x = 1",
    "SELECT COUNT(x) FROM t",
    "SELECT x, COUNT(*) FROM t GROUP BY x",
    "SELECT g, x, COUNT(*) FROM t WHERE g = 1 OR x = 0 GROUP BY g, x",
    "SELECT COUNT(DISTINCT x) FROM t",
    "SELECT g, COUNT(DISTINCT x) FROM t GROUP BY g",
    "SELECT COUNT(*) FROM (SELECT g FROM t GROUP BY g, x)",
    "SELECT COUNT(*) FROM (SELECT g FROM t GROUP BY g, x HAVING COUNT(*) >= 2)",
    "SELECT COUNT(*) FROM (SELECT g FROM t GROUP BY g, x HAVING COUNT(*) < 2)",
    "SELECT COUNT(*) FROM (SELECT g FROM t GROUP BY g, x HAVING COUNT(*) = 2)",
    "SELECT g, COUNT(*) FROM (SELECT g FROM t GROUP BY g, x HAVING COUNT(*) >= 2) GROUP BY g",
    "SELECT g, COUNT(*) FROM (SELECT g FROM t GROUP BY g, x HAVING COUNT(*) = 1) GROUP BY g",
]


@pytest.mark.parametrize("query", COUNTS)
def test_the_sensitivity_is_exactly_the_largest_change(query):
    assert stated(query) == largest_change(by_sqlite(query))


@pytest.mark.parametrize("query", COUNTS)
def test_a_cap_on_rows_per_person_covers_replacing_a_person(query):
    results = by_sqlite(query)
    people = [rows for n in (1, 2) for rows in itertools.combinations_with_replacement(RECORDS, n)]
    change = largest_change(lambda table: results(sum(table, ())), people=people, others=1)
    assert stated(query, SCHEMA | {"person": {"id": "id", "max_rows": 2}}) >= change > 0


def test_top_groups_pay_for_the_whole_histogram():
    top = "SELECT g, x FROM t GROUP BY g, x ORDER BY COUNT(*) DESC LIMIT 3"
    assert stated(top) == largest_change(by_sqlite("SELECT g, x, COUNT(*) FROM t GROUP BY g, x"))


@pytest.mark.parametrize("k", [1, 2])
def test_each_pick_among_overlapping_counts_pays_for_the_largest_change_of_a_gap(k):
    candidates = {name: Compare(column=name, op="=", value=1) for name in "gx"}
    outputs = [Output(name="best", term=Winner())]
    plan = Plan(dataset="t", pick=BestCounts(candidates=candidates, k=k), outputs=outputs)
    gap = by_sqlite("SELECT TOTAL(g = 1) - TOTAL(x = 1) FROM t")
    assert stated(plan) == k * largest_change(gap)


@pytest.mark.parametrize("bounds", [(0, 3), (-7, 2), (5, 9)])
@pytest.mark.parametrize("kind", ["range", "bounds"])
@pytest.mark.parametrize("by", ["", "g"])
@pytest.mark.parametrize("aggregate", ["SUM", "AVG", "VAR_POP", "MEDIAN"])
def test_sums_and_histograms_of_numbers(bounds, kind, by, aggregate):
    schema = {"columns": {"g": {"range": [0, 1]}, "x": {kind: list(bounds), "missing": []}}}
    query = f"SELECT {aggregate}(x) FROM t {by and 'GROUP BY ' + by}"
    people = list(itertools.product([0, 1], [None, *range(bounds[0], bounds[1] + 1)]))
    for step in physical_plan(query, schema, rows=4, epsilon=1).steps:
        summand, keys = step.measure.summand, [by] * bool(by) + ["x"] * (aggregate == "MEDIAN")
        added = "1"
        if summand:
            added = " * ".join([f"(x - {summand.centre})"] * summand.power) + f" - {summand.shift}"
        grouped = f"GROUP BY {', '.join(keys)}" if keys else ""
        sums = f"SELECT {', '.join([*keys, f'SUM({added})'])} FROM t WHERE x IS NOT NULL {grouped}"
        assert step.sensitivity == largest_change(by_sqlite(sums), people=people, others=1)


def test_without_rows_a_forged_negative_cell_is_paid_for():
    """A cell at 0 that falls to -1 enters the count of distinct values, like the one that rises."""
    assert stated("SELECT COUNT(DISTINCT x) FROM t", SCHEMA | {"rows": False}) == 2
    candidates = {f"c{n}": Compare(column="g", op=">=", value=n / 10) for n in range(5)}
    plan = Plan(
        dataset="t",
        pick=BestCounts(candidates=candidates),
        outputs=[Output(name="best", term=Winner())],
    )
    assert stated(plan, SCHEMA | {"rows": False}) == len(candidates)
