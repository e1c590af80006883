"""Seeded random SQL with every kind of aggregate and grouping, against DuckDB on the plaintext."""

import duckdb
import pyarrow
import pytest

import crypte
from tests.support.random_queries import World

pytestmark = pytest.mark.slow

HUGE = 10**12  # even a sum of squares gets no noise


def random_query(world):
    pick, sample = world.random.choice, world.random.sample
    number = lambda: pick(["c0", "c4"])  # noqa: E731
    low = world.columns["c4"]["bounds"][0]
    groupings = [
        "c1",
        "c3",
        "c2",
        "FLOOR(c0 / 4.0) * 4",
        "c0 % 2",
        "c0 >= 2",
        "FLOOR(c4 / 50)",
        f"CASE WHEN {world.condition(1)} THEN 'p' WHEN {world.condition(0)} THEN 'q' END",
        f"CASE WHEN c4 < {low + pick([1, 3.5])} THEN 0 WHEN c4 < 7 THEN 1 ELSE 2 END",
    ]
    aggregates = [
        "COUNT(*)",
        f"SUM({number()})",
        f"AVG({number()})",
        f"{pick(['VAR_POP', 'VAR_SAMP', 'STDDEV', 'STDDEV_POP'])}({number()})",
        "MEDIAN(c0)",
        f"QUANTILE_{pick(['CONT', 'DISC'])}(c0, {pick([0, 0.1, 0.25, 0.7, 1])})",
        f"AVG({number()}) FILTER (WHERE {world.condition(1)})",
        f"SUM(CASE WHEN {world.condition(0)} THEN {number()} ELSE 0 END)",
        f"AVG(CASE WHEN {world.condition(1)} THEN 1 ELSE 0 END)",
        f"AVG({number()}) - AVG(CASE WHEN c3 = 'a' THEN c0 END)",
        "COUNT(*) FILTER (WHERE c1 LIKE 'v_0%') * 100.0 / NULLIF(COUNT(c4), 0)",
        "ABS(-COUNT(DISTINCT c1) + 1)",
    ]
    by, chosen = sample(groupings, pick([0, 1, 1, 2])), sample(aggregates, pick([1, 2, 3]))
    keys = [f"{each} AS k{index}" for index, each in enumerate(by)]
    group = ", ".join(f"k{index}" for index in range(len(by)))
    if by and world.random.random() < 0.3:
        keys += [f"GROUPING(k{index})" for index in range(len(by))]
        group = f"ROLLUP({group})"
    where = f"WHERE {world.condition(1)}" if world.random.random() < 0.5 else ""
    selected = ", ".join([*keys, *chosen, "COUNT(*) AS n"])
    return f"SELECT {selected} FROM {{}} {where} {group and 'GROUP BY ' + group}", len(keys), chosen


def for_duckdb(query):
    """It takes no alias inside GROUPING, so those are replaced by their expressions."""
    for index in (0, 1):
        if f"GROUPING(k{index})" in query:
            expression = (
                query.split(f" AS k{index}")[0].split(" AS k0, ")[-1].removeprefix("SELECT ")
            )
            query = query.replace(f"GROUPING(k{index})", f"GROUPING({expression})")
    return query.format("plain")


@pytest.mark.parametrize(("seed", "with_view"), [(1, False), (2, False), (3, True), (4, False)])
def test_random_queries_agree_with_duckdb(client, new_dataset, seed, with_view):
    world = World(seed)
    rows = world.rows(150)
    dataset, database = new_dataset(world.schema(with_view), rows), duckdb.connect()
    database.register("plain", pyarrow.Table.from_pylist(rows))
    answered = 0
    for _ in range(25):
        query, keys, chosen = random_query(world)
        truth = [row for row in database.execute(for_duckdb(query)).fetchall() if row[-1]]
        try:
            result = client.sql(query.format(dataset.name), epsilon=HUGE)
        except crypte.InvalidInput as refusal:
            if "rules out every group" in str(refusal):
                assert not truth, query
            elif "groupings are the same" not in str(refusal):
                raise
            continue
        ours = {row[:keys]: row[keys:] for row in result.rows if row[-1]}
        assert len(ours) == len(truth), query
        for row in truth:
            # A sum of nothing is 0 here, since noise would hide the difference anyway.
            sums = [each.startswith("SUM") for each in chosen] + [False]
            expected = [0 if x is None and s else x for x, s in zip(row[keys:], sums, strict=True)]
            assert list(ours[row[:keys]]) == pytest.approx(expected, abs=1e-6), query
        answered += 1
    assert answered > 20
