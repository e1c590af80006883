"""Expressions on rows, against DuckDB."""

import random
import re
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow
import pytest

import crypte
from crypte_analytics.sql.statement import Statement
from crypte_common.schema import Schema

COLUMNS = {
    "a": {"boolean": True},
    "top": {"values": [0, 1]},
    "job": {"values": ["Head cook", "clerk", " Nurse "], "missing": []},
    "n": {"range": [-3, 12], "missing": []},
    "m": {"range": [1, 5]},
    "w": {"bounds": [0, 200]},
}
ROWS = [
    {
        "a": i % 3 == 0,
        "top": int(i % 5 < 2),
        "job": [*COLUMNS["job"]["values"], None][i * i % 7 % 4 if i % 9 else 3],
        "n": None if i % 13 == 5 else i * 7 % 16 - 3,
        "m": 1 + i * i % 11 % 5,
        "w": i * 37 % 201,
    }
    for i in range(121)
]


def lineitem(generator):
    shipped = date(1993, 6, 1) + timedelta(days=generator.randrange(2000))
    return {
        "l_returnflag": generator.choice("ANR"),
        "l_linestatus": generator.choice("FO"),
        "l_quantity": generator.randint(1, 50),
        "l_extendedprice": Decimal(generator.randint(90_000, 10_500_000)) / 100,
        "l_discount": Decimal(generator.randint(0, 10)) / 100,
        "l_tax": Decimal(generator.randint(0, 8)) / 100,
        "l_shipdate": shipped,
        "l_receiptdate": shipped + timedelta(days=generator.randint(1, 30)),
    }


LINEITEM = {
    "l_returnflag": {"values": ["A", "N", "R"]},
    "l_linestatus": {"values": ["F", "O"]},
    "l_quantity": {"range": [1, 50]},
    "l_extendedprice": {"bounds": [900, 105_000], "step": 0.01},
    "l_discount": {"bounds": [0, 0.1], "step": 0.01},
    "l_tax": {"bounds": [0, 0.08], "step": 0.01},
    "l_shipdate": {"dates": ["1992-01-01", "1998-12-31"]},
    "l_receiptdate": {"dates": ["1992-01-01", "1998-12-31"]},
}
Q1 = """
select l_returnflag, l_linestatus, sum(l_quantity) as sum_qty,
    sum(l_extendedprice) as sum_base_price,
    sum(l_extendedprice * (1 - l_discount)) as sum_disc_price,
    sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as sum_charge,
    avg(l_quantity) as avg_qty, avg(l_extendedprice) as avg_price, avg(l_discount) as avg_disc,
    count(*) as count_order
from {} where l_shipdate <= date '1998-12-01' - interval '90' day
group by l_returnflag, l_linestatus order by l_returnflag, l_linestatus
"""
Q6 = """
select sum(l_extendedprice * l_discount) as revenue from {}
where l_shipdate >= date '1994-01-01' and l_shipdate < date '1994-01-01' + interval '1' year
    and l_discount between .06 - 0.01 and .06 + 0.01 and l_quantity < 24
"""


class Both:
    """The same rows in Crypte and in DuckDB."""

    def __init__(self, client, dataset, rows):
        self.client, self.dataset, self.database = client, dataset, duckdb.connect()
        self.database.register("t", pyarrow.Table.from_pylist(rows))

    def ask(self, query):
        return self.client.sql(query.format(self.dataset.name), epsilon=10**10).rows

    def check(self, query, theirs=None, within=1e-6):
        truth = self.database.execute((theirs or query).format("t")).fetchall()
        # A group's count comes last. Empty groups have rows here, and not in DuckDB.
        ours = [row for row in self.ask(query) if "GROUP BY" not in query or row[-1]]
        expected = [
            tuple(pytest.approx(x, within, within) if type(x) is float else x for x in row)
            for row in in_order(truth)
        ]
        assert in_order(ours) == expected, query


def in_order(rows):
    def plain(value):
        if isinstance(value, date | datetime):
            return value.strftime("%Y-%m-%d")
        return value if value is None or isinstance(value, str) else float(value)

    plain_rows = [tuple(map(plain, row)) for row in rows]
    return sorted(plain_rows, key=lambda row: [(x is not None, x) for x in row])


@pytest.fixture(scope="module")
def both(client, new_dataset):
    return Both(client, new_dataset({"columns": COLUMNS}, ROWS), ROWS)


@pytest.fixture(scope="module")
def items(client, new_dataset):
    generator = random.Random(1)
    rows = [lineitem(generator) for _ in range(300)]
    return Both(client, new_dataset({"columns": LINEITEM}, rows), rows)


@pytest.mark.parametrize(
    "outputs",
    [
        "SUM(w * m - n), AVG(-n + 0.5), SUM(n / 2), SUM(n % 4), SUM(ABS(n) * SIGN(m - 3))",
        "SUM(COALESCE(n, m)), COUNT(NULLIF(m, 2)), SUM(LEAST(w, 50)), SUM(GREATEST(n, m, 2))",
        "SUM(FLOOR(w / 7)), SUM(CEIL(n / 2)), SUM(ROUND(n / 4, 1)), SUM(TRUNC(n / 2))",
        "SUM(CASE WHEN a THEN w WHEN n > 2 THEN n ELSE -1 END), AVG(IF(w > 99, m, 2))",
        "SUM(CASE m WHEN 1 THEN 10 WHEN 2 THEN w END), AVG(CASE WHEN a THEN 2 END)",
        "SUM(a::INT), SUM(CAST(n * 0.5 AS INTEGER)), SUM(CAST(m * 0.25 AS DECIMAL(5, 1)))",
        "COUNT_IF(w > n * 20), COUNT_IF(n = m), COUNT_IF(m BETWEEN n AND w), SUM(n < m)",
        "COUNT_IF(n + m IN (2, 1 + 2)), COUNT_IF(n * m IS NULL), COUNT_IF(3 < n / 2)",
        "COUNT_IF(top AND a), COUNT_IF(NOT top), COUNT_IF(top IS FALSE), COUNT_IF(top = TRUE)",
        "COUNT_IF(COALESCE(n > 1, TRUE)), COUNT_IF((n > 1) IS NOT TRUE), SUM((n > 1)::INT * w)",
        "COUNT(*) FILTER (WHERE ABS(n)), COUNT_IF((n + m) IS TRUE), COUNT_IF(NOT ABS(w))",
        "COUNT_IF(LOWER(job) = 'head cook'), SUM(LENGTH(TRIM(job))), COUNT(job || 'x')",
        "COUNT(DISTINCT n % 3), COUNT(DISTINCT m / 2), COUNT(DISTINCT LENGTH(job))",
        "MEDIAN(n * 2), QUANTILE_DISC(w + m, 0.25), STDDEV(w - n), SUM(POWER(m, 2))",
    ],
)
def test_aggregates_of_expressions(both, outputs):
    both.check(f"SELECT {outputs} FROM {{}}")


def test_roots_and_logarithms(both):
    calls = "SQRT(w)", "LN(m)", "LOG(m)", "LOG2(m)", "LOG(3, m)", "EXP(m)", "CBRT(n)"
    both.check(f"SELECT {', '.join(f'AVG({x})' for x in calls)} FROM {{}}", within=1e-3)


@pytest.mark.parametrize(
    ("key", "theirs"),
    [
        ("n / 5 * 5", "n // 5 * 5"),
        ("LEAST(w, 120) / 50", "LEAST(w, 120) // 50"),
        ("12 / NULLIF(n, 0)", "12 // NULLIF(n, 0)"),
        ("n / 2.0", None),
        ("n::DOUBLE / 2", None),
        ("FLOOR(n / 5) / 2", None),
        ("CEIL(w / 60) * 60", None),
        ("n + m", None),
        ("n / 2 > m", None),
        ("CASE WHEN a THEN m ELSE 0 END", None),
        ("COALESCE(UPPER(LEFT(job, 2)), 'none')", None),
        ("CONCAT(SUBSTR(job, 2, 3), '-', m)", None),
        ("SPLIT_PART(REPLACE(job, 'e', ' '), ' ', 2) || RIGHT(job, 1)", None),
    ],
)
def test_groups_by_an_expression(both, key, theirs):
    query = "SELECT {0}, COUNT(*) FROM {{}} GROUP BY {0}"
    both.check(query.format(key), query.format(theirs or key))


@pytest.mark.parametrize(
    ("outputs", "theirs"),
    [
        ("VAR(n), STD(w)", "VAR_SAMP(n), STDDEV_SAMP(w)"),
        ("WEIGHTED_AVG(n, w)", "SUM(n * w) / SUM(w) FILTER (WHERE n IS NOT NULL)"),
        ("WEIGHTED_AVG(n > 2, m)", "SUM(m) FILTER (n > 2) / SUM(m) FILTER (n IS NOT NULL)"),
        ("SUM(m / n), COUNT(LN(n))", "SUM(m / NULLIF(n, 0)), COUNT_IF(n > 0)"),
    ],
)
def test_what_duckdb_spells_otherwise(both, outputs, theirs):
    both.check(f"SELECT {outputs} FROM {{}}", f"SELECT {theirs} FROM {{}}", within=1e-3)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT FLOOR(w / 50) k, SUM(COUNT(*)) OVER (ORDER BY FLOOR(w / 50)) FROM {} GROUP BY k",
        "SELECT m % 3 AS k, COUNT(*) FROM {} GROUP BY k HAVING k > 0",
        "SELECT LOWER(job) AS k, COUNT(*) FROM {} GROUP BY k HAVING k = 'head cook'",
        "SELECT m * 2, a, COUNT(*) FROM {} GROUP BY ROLLUP(m * 2, a)",
    ],
)
def test_an_expression_is_a_key_like_any_other(both, query):
    both.check(query)


def test_weighted_quantiles_repeat_each_row(both):
    both.check(
        "SELECT WEIGHTED_MEDIAN(n, m), WEIGHTED_QUANTILE(w, m, 0.9) FROM {}",
        "SELECT QUANTILE_DISC(n, 0.5), QUANTILE_DISC(w, 0.9) FROM {}, range(5) r(i) WHERE i < m",
    )


def test_top_is_a_limit_and_still_a_name():
    schema, rest = Schema.model_validate({"columns": COLUMNS}), "FROM t WHERE a GROUP BY top"
    top = Statement(f"SELECT TOP 1 top, COUNT(*) {rest} ORDER BY 2 DESC")
    limit = Statement(f"SELECT top, COUNT(*) {rest} ORDER BY 2 DESC LIMIT 1")
    assert top.compile(schema) == limit.compile(schema)


def random_number(generator, depth):
    if not depth:
        return generator.choice(["n", "m", "w", "n", "m", "w", "2", "(-3)", "0.5"])
    form = generator.choice(
        [
            *("({} + {})", "({} - {})", "({} * {})", "ABS({})", "FLOOR({} / 4)", "ROUND({})"),
            *("LEAST({}, {})", "GREATEST({}, {})", "COALESCE({}, {})", "NULLIF({}, {})"),
            *("CASE WHEN {} < {} THEN {} ELSE {} END", "IF(a, {}, {})"),
        ]
    )
    return form.format(*(random_number(generator, generator.randrange(depth)) for _ in range(4)))


@pytest.mark.parametrize("seed", range(20))
def test_random_expressions(both, seed):
    generator = random.Random(seed)
    x, y, z = (random_number(generator, 3) for _ in range(3))
    both.check(
        f"SELECT SUM({x}), COUNT({x}), COUNT_IF({y} >= {z}) FROM {{}}",
        f"SELECT COALESCE(SUM({x}), 0), COUNT({x}), COUNT(*) FILTER ({y} >= {z}) FROM {{}}",
    )


@pytest.mark.parametrize("query", [Q1, Q6], ids=["Q1", "Q6"])
def test_tpc_h(items, query):
    items.check(query, within=1e-5)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT YEAR(l_shipdate), EXTRACT(QUARTER FROM l_shipdate), COUNT(*) FROM {} GROUP BY 1, 2",
        "SELECT DATE_TRUNC('month', l_shipdate + INTERVAL 2 WEEKS), COUNT(*) FROM {} GROUP BY 1",
        "SELECT DATE_PART('dow', l_shipdate), COUNT(*) FROM {} GROUP BY 1",
        "SELECT AVG(l_receiptdate - l_shipdate), SUM(DATE_DIFF('day', DATE '1995-01-01',"
        " l_shipdate)), SUM(DATEDIFF('month', l_shipdate, l_receiptdate)) FROM {}",
        "SELECT COUNT_IF(l_receiptdate > l_shipdate + INTERVAL '10 days'),"
        " COUNT_IF(l_shipdate - INTERVAL 1 MONTH < DATE '1995-03-31') FROM {}",
    ],
)
def test_dates(items, query):
    items.check(query)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("MIN(w) FROM {}", "QUANTILE_CONT(w, 0.01)"),
        ("MAX(w) FROM {}", "QUANTILE_CONT(w, 0.99)"),
        ("COUNT(*) FROM {} GROUP BY m / 0", "divides by zero"),
        ("COUNT(*) FROM {} GROUP BY 10 % n", "divides by zero"),
        ("COUNT(*) FROM {} GROUP BY 1 + 1", "group by a column"),
        ("SUM(SUM(w)) FROM {}", "an aggregate cannot stand"),
        ("SUM(SIN(w)) FROM {}", "none of the operators and functions"),
        ("SUM(job + 1) FROM {}", "cannot take (text, number)"),
        ("SUM(SQRT(w, 2)) FROM {}", "cannot take (number, number)"),
        ("SUM(FLOOR(w, 2)) FROM {}", "would be ignored"),
        ("COUNT(LTRIM(job)) FROM {}", "not supported"),
        ("COUNT(job::VARCHAR(2)) FROM {}", "cast to"),
        ("SUM(m + INTERVAL 1 DAY) FROM {}", "cannot take (number)"),
        ("COUNT(DATE '2020-01-01' + INTERVAL 1 HOUR) FROM {}", "the units here"),
        ("COUNT(DATE '2020-01-01' + INTERVAL '1.5' DAY) FROM {}", "a whole number"),
        ("COUNT(DATE '2020-02-30') FROM {}", "is not a date"),
        ("COUNT(*) FROM {} WHERE m", "holds numbers"),
        ("COUNT(*) FROM {} WHERE LOWER(job)", "cannot take (text)"),
        ("WEIGHTED_AVG(w) FROM {}", "WEIGHTED_AVG(x, w)"),
        ("TOP 1 COUNT(*) FROM {} LIMIT 2", "syntax error"),
        pytest.param("SUM(" + "w + " * 2000 + "1) FROM {}", "nest at most", id="long"),
        pytest.param(
            "COUNT(" + "(" * 20 + "m" + " BETWEEN 0 AND 1)::INT" * 20 + ") FROM {}",
            "at most",
            id="doubling",
        ),
    ],
)
def test_refusals_name_their_cause_and_are_free(both, rest, cause):
    before = both.dataset.budget()
    with pytest.raises(crypte.CrypteError, match=re.escape(cause)):
        both.ask(f"SELECT {rest}")
    assert both.dataset.budget() == before
