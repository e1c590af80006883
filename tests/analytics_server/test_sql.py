import re

import pytest

import crypte
from crypte import col
from tests.support.data import EXACT, PEOPLE, people
from tests.support.plaintext import plaintext

ROWS = people(60)


@pytest.fixture(scope="module")
def dataset(new_dataset):
    return new_dataset(PEOPLE, ROWS)


@pytest.fixture
def ask(client, dataset):
    return lambda query, epsilon=EXACT: client.sql(query.format(dataset.name), epsilon=epsilon)


@pytest.mark.parametrize(
    "query",
    [
        "select SEX, count(*) from {} group by 1;",
        "SELECT sex AS s, COUNT(1) AS n FROM {} GROUP BY s ORDER BY n DESC -- a comment",
        'SELECT p."sex", COUNT(*) FROM {} AS p WHERE 25 <= p.age GROUP BY p.sex, sex',
        "SELECT COUNT(*), sex FROM {} WHERE 1 = 1 AND TRUE GROUP BY 2 ORDER BY 1 DESC",
        "SELECT COUNT(*) FROM {} WHERE 1 = 0",
        "SELECT SUM(CASE WHEN sex = 'Male' THEN 1 ELSE 0 END), COUNT(country) FROM {}",
        "SELECT COUNT(CASE WHEN country <> 'Cuba' THEN 1 END) FROM {}",
        "SELECT country, COUNT(*) FROM {} GROUP BY country ORDER BY country",
        "SELECT country, COUNT(*) FROM {} GROUP BY country ORDER BY country DESC",
        "SELECT country, COUNT(*) FROM {} GROUP BY country ORDER BY country NULLS LAST",
        "SELECT country, COUNT(*) n FROM {} GROUP BY country HAVING n > 9 ORDER BY n",
        "SELECT country FROM {} GROUP BY country HAVING COUNT(*) > 9 AND country <> 'Cuba'",
        "SELECT COUNT(*) FROM {} GROUP BY sex HAVING sex = 'Male'",
        "SELECT COUNT(*) FROM {} HAVING COUNT(*) > 1000",
        "SELECT sex AS age, COUNT(*) FROM {} GROUP BY sex ORDER BY age DESC",
        "SELECT country, sex, COUNT(*) FROM {} GROUP BY 1, 2 ORDER BY 2 DESC, 1 LIMIT 3 OFFSET 2",
        "SELECT country FROM {} GROUP BY country ORDER BY COUNT(*) DESC LIMIT 1 OFFSET 1",
        "SELECT sex FROM {} GROUP BY sex ORDER BY COUNT(*) DESC LIMIT 10",
        "SELECT sex FROM {} GROUP BY sex ORDER BY COUNT(*) LIMIT 1",
        "SELECT sex FROM {} GROUP BY sex ORDER BY COUNT(*) DESC LIMIT 0",
        "SELECT age, SUM(COUNT(*)) OVER (ORDER BY age DESC) FROM {} WHERE age IN (20, 21, 24)"
        " GROUP BY age ORDER BY age",
        "SELECT COUNT(*) FROM (SELECT country AS c FROM {} GROUP BY c) g WHERE g.c <> 'Cuba'",
        "SELECT COUNT(*) FROM (SELECT age, COUNT(*) n FROM {} GROUP BY age HAVING n < 7)",
    ],
)
def test_sql_as_people_write_it(ask, query):
    truth = plaintext("t", PEOPLE["columns"], ROWS).execute(query.format("t")).fetchall()
    assert list(ask(query).rows) == truth


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT * FROM {}", "rows never leave"),
        ("SELECT sex FROM {} GROUP BY sex", "measures nothing"),
        ("SELECT sex, COUNT(*) FROM {}", "must be in GROUP BY"),
        ("SELECT COUNT(*) FROM {0} WHERE age IN (SELECT age FROM {0})", "subquery"),
        ("SELECT sex, COUNT(*) FROM {} GROUP BY sex HAVING nosuch > 1", "No column 'nosuch'"),
        ("SELECT sex, COUNT(*) FROM {} GROUP BY sex HAVING sex = 'F'", "'Female', 'Male'"),
        ("SELECT sex, COUNT(*) FROM {} GROUP BY sex HAVING COUNT(*) > 'x'", "holds numbers"),
        ("SELECT sex, COUNT(*) FROM {} GROUP BY sex ORDER BY 3", "no position 3"),
        ("SELECT sex, COUNT(*) FROM {} GROUP BY sex ORDER BY age", "must be in GROUP BY"),
        ("SELECT COUNT(*) FROM {} WHERE sex = 'F'", "Its values are 'Female', 'Male'"),
        ("SELECT COUNT(*) FROM {} WHERE age = 200", "not a value of 'age'"),
        ("SELECT COUNT(*) FROM {} WHERE age > '25'", "holds numbers"),
        ("SELECT COUNT(*) FROM {} WHERE sex < 'Male'", "no order"),
        ('SELECT COUNT(*) FROM {} WHERE sex = "Male"', "single quotes"),
        ("SELECT COUNT(*) FROM {} WHERE country = NULL", "IS NULL"),
        ("SELECT COUNT(*) FROM {} WHERE country NOT IN ('Cuba', NULL)", "IS NULL"),
        ("SELECT COUNT(*) FROM {} WHERE age < 1e999", "usable number"),
        ("SELECT COUNT(*) FROM {} WHERE other.age = 20", "not in FROM"),
        ("SELECT DISTINCT COUNT(*) FROM {}", "SELECT DISTINCT"),
        ("SELECT COUNT(*) FROM {0} JOIN {0} b ON 1 = 1", "JOIN"),
        ("SELECT COUNT(*) FROM {0}, {0} b", "JOIN"),
        ("WITH w AS (SELECT 1) SELECT COUNT(*) FROM {}", "WITH"),
        ("SELECT COUNT(*) FROM {0} UNION SELECT COUNT(*) FROM {0}", "UNION"),
        ("SELECT COUNT(*) FROM {} TABLESAMPLE (10 PERCENT)", "SAMPLE"),
        ("SELECT COUNT(*) FROM {} QUALIFY 1 = 1", "QUALIFY"),
        ("SELECT COUNT(*) FROM {} LIMIT 10 PERCENT", "LIMIT"),
        ("SELECT COUNT(*) FROM {} LIMIT -1", "whole number"),
        ("SELECT COUNT(*) OVER () FROM {}", "window"),
        ("SELECT COUNT(age, sex) FROM {}", "not supported"),
        ("SELECT MAX(age) FROM {}", "not supported"),
        ("SELECT COUNT(*) a, COUNT(sex) a FROM {}", "two outputs"),
        ("SELECT sex, SUM(COUNT(*)) OVER (ORDER BY sex) FROM {} GROUP BY sex", "no order"),
        ("SELECT COUNT(*) FROM (SELECT age FROM {} GROUP BY age LIMIT 2)", "LIMIT"),
        ("SELECT COUNT(*) FROM (SELECT age FROM {} GROUP BY age HAVING COUNT(*) = 0)", "one row"),
        ("SELECT COUNT(*) FROM {0}; SELECT COUNT(*) FROM {0}", "one SQL statement"),
        ("DROP TABLE {}", "not DROP"),
        ("SELECT COUNT(* FROM {}", "syntax error"),
        ("SELECT COUNT(*) FROM {} WHERE sex = 'Male", "unclosed"),
        ("SELECT COUNT(*)", "needs FROM"),
        ("SELECT COUNT(*) FROM nosuch", "no dataset 'nosuch'"),
        pytest.param(
            "SELECT COUNT(*) FROM {} WHERE " + "(" * 5000 + "age = 20" + ")" * 5000,
            "nest at most",
            id="parentheses",
        ),
        pytest.param(
            "SELECT COUNT(*) FROM {} WHERE " + "NOT " * 40 + "age = 20", "nest", id="nots"
        ),
        pytest.param(
            "SELECT COUNT(*) FROM {} WHERE " + " OR ".join(["age = 20"] * 3000),
            "at most 1,024",
            id="comparisons",
        ),
        pytest.param("SELECT COUNT(*) FROM {}" + " " * 70_000, "at most 65536", id="length"),
    ],
)
def test_what_is_not_supported_is_refused_with_its_cause_and_for_free(ask, dataset, query, cause):
    before = dataset.budget()
    with pytest.raises(crypte.CrypteError, match=re.escape(cause)):
        ask(query)
    assert dataset.budget() == before


def test_a_filter_that_rules_out_every_group_gives_zeros_for_free(ask, dataset):
    before = dataset.budget()
    answer = ask("SELECT age, COUNT(*) FROM {} WHERE age > 29 GROUP BY age", epsilon=0.01)
    assert answer.rows == tuple((age, 0) for age in range(20, 30))
    assert dataset.budget() == before


def test_null_is_neither_equal_nor_unequal(client, new_dataset):
    rows = [{"x": 1}, {"x": None}, {"x": 2}]
    for column in ({"range": [1, 2]}, {"bounds": [0, 1000]}):
        name = new_dataset({"columns": {"x": column | {"missing": []}}}, rows).name
        counts = [
            f"COUNT(*) FILTER (WHERE {test})" for test in ("NOT (x = 1)", "x <> 1", "x IS NULL")
        ]
        query = f"SELECT {', '.join(counts)}, COUNT(x), COUNT(*) FROM {name}"
        assert client.sql(query, epsilon=EXACT).rows == ((1, 1, 1, 2, 3),)


def test_groups_come_from_the_schema_in_declared_order(new_dataset):
    dataset = new_dataset({"columns": {"x": {"values": ["B", "C", "A"]}}}, [{"x": "A"}, {"x": "B"}])
    assert dataset.group_by_count("x").laplace(EXACT).rows == (("B", 1), ("C", 0), ("A", 1))


@pytest.mark.parametrize("count", ["COUNT(*)", "n"])
def test_having_and_order_by_judge_the_noisy_value_that_is_shown(ask, client, dataset, count):
    query = (
        f"SELECT age, sex, COUNT(*) n FROM {{}} GROUP BY 1, 2 HAVING {count} > 0 ORDER BY {count}"
    )
    counts = [row[-1] for row in ask(query, epsilon=0.001).rows]
    assert counts == sorted(counts)
    assert all(each > 0 for each in counts)
    assert len(client.explain(query.format(dataset.name), epsilon=1).measures) == 1


def test_bins_compare_at_their_edges_and_sort_by_them(client, new_dataset):
    columns = {
        "n": {"bins": [0, 5, 10, "inf"]},
        "day": {"bins": ["2020-01-01", "2021-01-01", "2022-01-01"]},
    }
    rows = [{"n": n, "day": "2020-12-31" if n < 7 else "2021-01-01"} for n in range(12)]
    name = new_dataset({"columns": columns}, rows).name

    def ask(rest):
        return client.sql(f"SELECT n, COUNT(*) FROM {name} {rest}", epsilon=EXACT).rows

    assert ask("WHERE n >= 5 GROUP BY n ORDER BY n DESC") == (("[10, inf)", 2), ("[5, 10)", 5))
    in_2020 = "day BETWEEN '2020-01-01' AND '2020-12-31'"
    assert ask(f"WHERE {in_2020} GROUP BY n HAVING n < 10") == (("[0, 5)", 5), ("[5, 10)", 2))
    for cut in ("n > 5", "n <= 5", "n < 7", "day > '2021-01-01'"):
        with pytest.raises(crypte.InvalidInput, match="cuts through the bin"):
            ask(f"WHERE {cut} GROUP BY n")


def test_sql_and_operators_build_the_same_plan(client, dataset):
    men = dataset.filter(col("age").between(22, 25)).filter(col("sex") == "Male")
    where = "WHERE age BETWEEN 22 AND 25 AND sex = 'Male'"
    for operators, query in (
        (men.count(), f"SELECT COUNT(*) FROM {{}} {where}"),
        (men.group_by_count("age"), f"SELECT age, COUNT(*) FROM {{}} {where} GROUP BY age"),
        (men.count_distinct("country"), f"SELECT COUNT(DISTINCT country) FROM {{}} {where}"),
        (
            dataset.group_by_count("age").filter(col("count") > 3).count(),
            "SELECT COUNT(*) FROM (SELECT age FROM {} GROUP BY age HAVING COUNT(*) >= 4)",
        ),
    ):
        assert client.explain(query.format(dataset.name), epsilon=1).plan == operators.plan
