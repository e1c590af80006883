"""Every word of a statement is used or refused."""

import random
import re

import duckdb
import pyarrow
import pytest

from crypte_analytics.sql.statement import Statement
from crypte_common.errors import CrypteError, InvalidInput
from crypte_common.schema import Schema

COLUMNS = {
    "a": {"boolean": True},
    "b": {"values": ["p", "q"]},
    "n": {"range": [1, 4]},
    "w": {"bounds": [0, 100]},
}
SCHEMA = Schema.model_validate({"columns": COLUMNS})
ROWS = [
    {"a": i % 3 == 0, "b": "pq"[i % 7 < 2], "n": 1 + i * i % 11 % 4, "w": i * 37 % 101}
    for i in range(300)
]
VALID = [
    "SELECT COUNT_IF ( a ) , COUNT ( * ) * 10 AS c FROM t WHERE n BETWEEN 2 AND 3",
    "SELECT b , ROUND ( AVG ( w ) , 1 ) FROM t WHERE n IN ( 1 , 2 ) GROUP BY b ORDER BY 1 DESC",
    "SELECT FLOOR ( w / 50 ) AS k , SUM ( n ) FILTER ( WHERE b LIKE 'p%' ) FROM t GROUP BY k",
    "SELECT n , ABS ( COUNT ( b ) - 90 ) FROM t GROUP BY n HAVING SUM ( w ) > 5 ORDER BY n LIMIT 2",
    "SELECT b , COUNT ( * ) / SUM ( COUNT ( * ) ) OVER ( ) FROM t WHERE a IS NOT NULL GROUP BY b",
    "SELECT IF ( a , 1 , 2 ) , CAST ( STDDEV ( n ) AS DOUBLE ) FROM t GROUP BY IF ( a , 1 , 2 )",
    "SELECT PERCENTILE_DISC ( 0.5 ) WITHIN GROUP ( ORDER BY n ) , COUNT ( DISTINCT n ) FROM t",
    "SELECT COUNT ( * ) FROM ( SELECT n FROM t GROUP BY n HAVING COUNT ( * ) > 60 ) AS g",
    "SELECT SUM ( LEAST ( w , n * 20 ) ) FROM t WHERE LENGTH ( b || 'x' ) < COALESCE ( n , 1 )",
]
INSERTS = [
    ", a",
    ", 2",
    ", b",
    ",",
    "1e",
    "1_000",
    "0b1",
    "0x10",
    "1.5x",
    "1e1",
    ".5",
    "2.",
    "NOT",
    "DISTINCT",
    "ALL",
    "ASC",
    "DESC",
    "NULLS LAST",
    "AS",
    "-",
    "+",
    "(",
    ")",
    "IGNORE NULLS",
    "ORDER BY n",
    "LIMIT 1",
    "OFFSET 1",
    "FILTER ( WHERE a )",
    "OVER ( )",
    "SYMMETRIC",
    "ESCAPE 'p'",
    "WITH ROLLUP",
    "WITH TIES",
    "PERCENT",
    "COLLATE nocase",
    ":: DOUBLE",
    ":: INT",
    "[ 1 ]",
    "IS TRUE",
    "AND a",
    "WHERE a",
    "HAVING TRUE",
    "QUALIFY TRUE",
    "FOR UPDATE",
    "USING SAMPLE 1",
    "ROWS UNBOUNDED PRECEDING",
    "ONLY",
    "t .",
    "'p'",
]


def compiled(sql):
    return Statement(sql).compile(SCHEMA)


def mutant(generator):
    words = generator.choice(VALID).split()
    place = generator.randrange(1, len(words) + 1)
    removed, added = generator.choice([(0, 1), (0, 1), (0, 1), (1, 1), (1, 0)])
    words[place : place + removed] = [generator.choice(INSERTS)] * added
    return " ".join(words)


def for_duckdb(sql):
    """In place of what only MySQL or PostgreSQL can read, and of names that DuckDB reserves."""
    for theirs, ours in (
        (r"GROUP BY (.*) WITH ROLLUP", r"GROUP BY ROLLUP (\1)"),
        (r"LIMIT (\d) , (\d)", r"LIMIT \2 OFFSET \1"),
        (r"DISTINCT (n , \w) \)", r"DISTINCT (\1) )"),
        (r"GROUP BY DISTINCT", "GROUP BY"),
        (r"SELECT FROM", "SELECT 1 FROM"),
        (r"(?<!BETWEEN )(?<!FROM )\b(SYMMETRIC|ONLY)\b", r'"\1"'),
        (r"\+ 2 \)", "2 )"),
        (r"(?<!FLOOR )\( w / 50 \)", "( w // 50 )"),
        (r"- a\b", "- a :: INT"),
        (r"COUNT_IF \( a :: (DOUBLE|INT)", r"\g<0> :: BOOLEAN"),
        (r"ORDER BY 2\. \)", "ORDER BY 2. + 0 )"),
    ):
        sql = re.sub(theirs, ours, sql)
    return sql


def in_order(rows):
    numbers = [
        [x if x is None or isinstance(x, str) else round(float(x), 5) for x in r] for r in rows
    ]
    return sorted(numbers, key=repr)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT_IF(a, b) FROM t",
        *(f"SELECT COUNT(*) * {n} FROM t" for n in ("0x10", "0b1", "1_000", "1.5x", "1e", "2L")),
        *(f"SELECT {each} FROM t" for each in ("COUNT(1e)", "COUNT(*, a)", "COUNT(, *)")),
        *(f"SELECT {each} FROM t" for each in ("ABS(COUNT(*), 1)", "ROUND(SUM(n), 1, 2)")),
        "SELECT COUNT(*) / NULLIF(SUM(n), 0, 1) FROM t",
        "SELECT CAST(COUNT(*) AS DOUBLE FORMAT 'x') FROM t",
        "SELECT CAST(COUNT(*) AS DOUBLE FROM t",
        "SELECT FLOOR(n, 1), COUNT(*) FROM t GROUP BY 1",
        "SELECT FLOOR(n, 1), COUNT(*) FROM t GROUP BY FLOOR(n, 1), FLOOR(n, 1)",
        "SELECT db.t.n, COUNT(*) FROM t GROUP BY n",
        "SELECT COUNT(*) DESC FROM t",
        "SELECT COUNT(*) FROM t LIMIT 10 WHERE a",
        "SELECT COUNT(*) FROM t AS u (b, a)",
        "SELECT COUNT(*) FROM t WHERE n BETWEEN SYMMETRIC 3 AND 1",
        "SELECT COUNT(*) FROM t WHERE n BETWEEN 1 3",
        "SELECT COUNT(*) FROM t WHERE n IN (1,, 2)",
        "SELECT n, COUNT(*) FROM t GROUP BY n ORDER BY n ASC DESC",
        "SELECT n, COUNT(*) FROM t GROUP BY n ORDER BY n NULLS FIRST NULLS LAST",
        "SELECT COUNT(*) FROM (SELECT n FROM t GROUP BY n ORDER BY n)",
        "SELECT COUNT(*) FROM (SELECT n FROM t GROUP BY n OFFSET 1)",
    ],
)
def test_what_would_be_dropped_is_refused(sql):
    with pytest.raises(InvalidInput):
        compiled(sql)


@pytest.mark.parametrize(
    ("sql", "same"),
    [
        ("SELECT ALL COUNT(*)::REAL c FROM t u;", "SELECT CAST(COUNT(*) AS FLOAT) AS c FROM t"),
        ("SELECT COUNTIF(n != +1) * .5 FROM t", "SELECT COUNT_IF(n <> 1) * 0.5 FROM t"),
        (
            "SELECT VAR_SAMP(n) FROM t WHERE a NOTNULL",
            "SELECT VARIANCE(n) FROM t WHERE NOT a ISNULL",
        ),
        ("SELECT SUM(n) FROM t GROUP BY MOD(n, 2)", "SELECT SUM(n) FROM t GROUP BY n % 2"),
        ("SELECT SUM(n) FROM t LIMIT 1, 2", "SELECT SUM(n) FROM t LIMIT 2 OFFSET 1 ROWS"),
        ("SELECT SUM(n) FROM t ORDER BY 1 ASC NULLS FIRST", "SELECT SUM(n) FROM t ORDER BY 1"),
        ("SELECT SUM(n) FROM t GROUP BY a WITH ROLLUP", "SELECT SUM(n) FROM t GROUP BY ROLLUP(a)"),
        (
            "SELECT SUM(n) FROM t GROUP BY w > 5 WITH ROLLUP",
            "SELECT SUM(n) FROM t GROUP BY ROLLUP(w > 5)",
        ),
        (
            "SELECT SUM(n) FROM t GROUP BY CASE b WHEN 'p' THEN 1 WHEN 'q' THEN -2 END /* c */",
            "SELECT SUM(n) FROM t GROUP BY CASE WHEN b = 'p' THEN 1 WHEN b = 'q' THEN -2 END",
        ),
    ],
)
def test_other_spellings_give_the_same_plan(sql, same):
    assert compiled(sql) == compiled(same)


@pytest.mark.slow
def test_a_mutated_statement_is_refused_or_agrees_with_duckdb(client, new_dataset):
    name, generator = new_dataset({"columns": COLUMNS}, ROWS).name, random.Random(18)
    database = duckdb.connect()
    database.execute("SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
    database.register("t", pyarrow.Table.from_pylist(ROWS))
    agreed, odd = [], []
    for sql in dict.fromkeys([*VALID, *(mutant(generator) for _ in range(4000))]):
        try:
            compiled(sql)
            ours = client.sql(re.sub(r"\bt\b", name, sql), epsilon=10**10).rows
        except CrypteError as refusal:
            if refusal.status >= 500:
                raise
            continue
        try:
            truth = in_order(database.execute(for_duckdb(sql)).fetchall())
        except duckdb.Error:
            truth = None
        if truth == [] and all(row[-1] is None for row in ours):
            continue  # an empty group has a row here, and none in DuckDB
        (agreed if in_order(ours) == truth else odd).append(sql)
    assert odd == []
    assert agreed[: len(VALID)] == VALID
    assert len(agreed) > 50
