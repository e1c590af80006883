"""The plans and refusals of SQL about people. `tests/system/people` checks the answers."""

import re

import duckdb
import pytest

from crypte_analytics.sql.statement import Statement
from crypte_common.errors import CrypteError, InvalidInput, LimitExceeded
from crypte_common.query.conditions import Call, IsNull
from crypte_common.query.people import Join
from crypte_common.query.terms import Count, CountGroups
from crypte_common.schema import Schema


def schema(columns, id="patient", max_rows=1, register="health number"):
    person = {"id": id, "max_rows": max_rows, "register": register}
    return Schema.model_validate({"columns": columns, "person": person})


AGE = {"age": {"range": [0, 9]}}
VISITS = AGE | {"site": {"values": ["N", "S"]}, "cost": {"bounds": [0, 100], "missing": []}}
SCHEMAS = {
    "visits": schema(VISITS, max_rows=3),
    "deaths": schema(AGE | {"Cause": {"values": ["heart", "lung"]}}),
    "census": schema({"period": {"periods": ["2025", "2026"]}, "owns": {"boolean": True}}),
    "staff": schema(AGE, id="staff number"),
    "pets": schema(AGE, register="chip"),
    "plain": Schema.model_validate({"columns": AGE}),
}
COUNT = "SELECT COUNT(*) FROM "
JOINED = "visits v JOIN deaths d USING (patient)"
LEFT = "visits v LEFT JOIN deaths d USING (patient)"


def compiled(sql, schemas=SCHEMAS):
    statement = Statement(sql)
    return statement.compile(schemas[statement.dataset], schemas.get(statement.joined))


def each_person(values, rest=""):
    return f"(SELECT patient, {values} FROM visits GROUP BY patient {rest})"


def test_a_statement_names_its_datasets_before_it_has_their_schemas():
    for sql, names in (
        (COUNT + "Visits", ("visits", None)),
        (COUNT + LEFT, ("visits", "deaths")),
        (f"WITH w AS (SELECT DISTINCT patient FROM {JOINED}) {COUNT} w", ("visits", "deaths")),
    ):
        statement = Statement(sql)
        assert (statement.dataset, statement.joined) == names


def test_the_second_id_is_known_only_where_there_is_a_match():
    plan = compiled(
        f"SELECT COUNT(patient), COUNT(d.patient), COUNT(DISTINCT d.patient) FROM {LEFT}"
    )
    matched = ~IsNull(column="deaths.patient")
    assert plan.join == Join(dataset="deaths", outer=True)
    assert [output.term for output in plan.outputs] == [
        Count(),
        Count(only=matched),
        CountGroups(of=("patient",), only=matched),
    ]


def test_people_with_enough_rows_in_a_group_are_a_count_of_groups():
    inner = "SELECT site, patient FROM visits GROUP BY site, patient HAVING COUNT(*) >= 2"
    plan = compiled(f"SELECT site, COUNT(*) FROM ({inner}) GROUP BY site")
    assert (plan.by, plan.people) == (("site",), None)
    assert plan.outputs[1].term == CountGroups(of=("patient",), at_least=2)


def test_outputs_are_named_as_in_duckdb():
    database = duckdb.connect()
    database.execute("CREATE TABLE visits (patient INT, age INT, site TEXT)")
    database.execute("CREATE TABLE deaths (patient INT, age INT, Cause TEXT)")
    for sql in (
        f"SELECT d.cause, SITE, d.age, COUNT(*) n FROM {JOINED} GROUP BY 1, 2, 3",
        f"SELECT p.twice, COUNT(*) n FROM {each_person('COUNT(*) >= 2 AS Twice')} p GROUP BY twice",
    ):
        names = [column[0] for column in database.execute(sql).description]
        assert [output.name for output in compiled(sql).outputs] == names


@pytest.mark.parametrize(
    ("value", "function"),
    [
        ("COUNT(*)", "div"),
        ("SUM(cost) FILTER (WHERE age / 2 > 1) - MIN(age)", "div"),
        ("AVG(age)", "/"),
        ("SUM(cost * 1.0)", "/"),
        ("MAX(cost / 2)", "/"),
        ("COUNT(*) / 2", "/"),
    ],
)
def test_a_grouping_truncates_only_a_persons_whole_values(value, function):
    plan = compiled(f"{COUNT}{each_person(f'{value} AS x')} GROUP BY x / 2")
    assert isinstance(plan.by[0].of, Call)
    assert plan.by[0].of.function == function


@pytest.mark.parametrize("alias", ["period", "patient", "sum"])
def test_any_alias_can_name_a_persons_value(alias):
    inner = f"SELECT SUM(age) + 1, SUM(cost) AS {alias} FROM visits GROUP BY visits.patient"
    plan = compiled(f"SELECT AVG({alias}) FROM ({inner})")
    assert plan.people.columns[plan.outputs[0].term.column].of.name == "cost"


def test_two_datasets_with_the_most_columns_can_be_joined():
    wide = schema({f"c{n}": {"boolean": True} for n in range(200)})
    plan = compiled(COUNT + "a JOIN b USING (patient) GROUP BY b.c199", {"a": wide, "b": wide})
    assert plan.by == ("b.c199",)


@pytest.mark.parametrize(
    ("sql", "same"),
    [
        (COUNT + JOINED, COUNT + "visits INNER JOIN deaths ON (deaths.patient = visits.patient)"),
        (COUNT + LEFT, COUNT + "visits a LEFT OUTER JOIN deaths AS b ON a.patient = b.patient"),
        (
            COUNT + JOINED + " WHERE d.age > v.age AND cost < 5",
            COUNT + "visits v JOIN deaths d ON d.age > v.age AND v.patient = d.patient "
            "WHERE v.cost < 5",
        ),
        (
            COUNT + "visits JOIN census USING (patient) WHERE owns AND ('2026' = period AND TRUE)",
            COUNT
            + "visits v JOIN census c ON v.patient = c.patient AND c.period = '2026' AND owns",
        ),
        (
            'SELECT COUNT(DISTINCT "Staff Number") FILTER (WHERE age > 3) FROM staff',
            'SELECT COUNT(DISTINCT CASE WHEN age > 3 THEN "staff number" END) FROM staff',
        ),
        (
            "WITH p AS (SELECT DISTINCT patient FROM visits) SELECT COUNT(DISTINCT patient) FROM p",
            COUNT + "(SELECT patient AS who FROM visits GROUP BY who)",
        ),
        (
            COUNT + each_person("COUNT(*) AS n", "HAVING n > 1"),
            COUNT + each_person("COUNT(patient) n") + " p WHERE p.n > 1",
        ),
        (
            COUNT + "(SELECT DISTINCT site, patient FROM visits) GROUP BY site",
            "SELECT COUNT(DISTINCT patient) FROM visits GROUP BY site",
        ),
    ],
)
def test_other_spellings_give_the_same_plan(sql, same):
    assert compiled(sql) == compiled(same)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT patient, COUNT(*) FROM visits GROUP BY 1", "FROM (SELECT patient, COUNT(*) AS n"),
        (COUNT + 'staff GROUP BY age, "staff number"', 'GROUP BY "staff number")'),
        (COUNT + each_person("COUNT(*)") + " GROUP BY patient", "a row for each person"),
        *(
            (sql, "no server can read")
            for sql in (
                "SELECT SUM(patient) FROM visits",
                "SELECT COUNT(DISTINCT patient, site) FROM visits",
                COUNT + "visits WHERE patient = 7",
                COUNT + "visits GROUP BY patient % 2",
                COUNT + LEFT + " WHERE d.patient",
                COUNT + LEFT + " WHERE d.patient IS TRUE",
                COUNT + each_person("MAX(patient)"),
                COUNT + each_person("COUNT(*)") + " WHERE patient > 3",
            )
        ),
        *(
            (f"{COUNT}visits {join}", "write JOIN or LEFT JOIN")
            for join in (
                *(f"{kind} JOIN deaths USING (patient)" for kind in ("RIGHT", "FULL", "OUTER")),
                *(f"{kind} JOIN deaths USING (patient)" for kind in ("SEMI", "ANTI", "ASOF")),
                "CROSS JOIN deaths",
                "NATURAL JOIN deaths",
                "JOIN deaths",
                ", deaths WHERE visits.patient = deaths.patient",
            )
        ),
        *(
            (f"{COUNT}visits v JOIN deaths d {keys}", "write ON v.patient = d.patient")
            for keys in (
                "USING (age)",
                "USING (patient, age)",
                "ON v.age = d.age",
                "ON v.patient = v.patient",
                "ON v.patient <> d.patient",
                "ON v.patient = d.patient OR cost > 3",
            )
        ),
        (COUNT + "visits JOIN staff USING (patient)", 'visits.patient = staff."staff number"'),
        (COUNT + JOINED + " JOIN census USING (patient)", "one JOIN at most"),
        (COUNT + "visits a JOIN visits b USING (patient)", "another dataset"),
        (COUNT + "visits a JOIN deaths a USING (patient)", "different aliases"),
        (COUNT + "visits JOIN (SELECT 1) d USING (patient)", "name of a dataset"),
        (COUNT + each_person("COUNT(*)") + " p JOIN deaths USING (patient)", "inside the subquery"),
        (COUNT + "deaths JOIN visits USING (patient)", "let them change places"),
        (COUNT + "visits JOIN pets USING (patient)", "the same `register`"),
        (COUNT + "visits JOIN plain USING (patient)", "declares no `person`"),
        (COUNT + JOINED + " WHERE age > 3", "ambiguous. Write v.age or d.age"),
        (f"SELECT v.age, d.age, COUNT(*) FROM {JOINED} GROUP BY 1, 2 ORDER BY age", "ambiguous"),
        ("SELECT COUNT(patient) FROM visits v JOIN deaths d ON v.patient = d.patient", "ambiguous"),
        (COUNT + JOINED + " WHERE visits.age > 3", "not in FROM"),
        (COUNT + JOINED + " WHERE d.cost > 3", "The columns are: age, Cause, patient."),
        (COUNT + "visits v LEFT JOIN deaths d ON v.patient = d.patient AND cost > 3", "FILTER or"),
        (COUNT + "visits LEFT JOIN census USING (patient) WHERE period = '2026'", "to its ON"),
        (COUNT + "visits JOIN census USING (patient) GROUP BY period", "one period"),
        (COUNT + "visits JOIN census USING (patient) WHERE period = 2026", "put it in quotes"),
        (
            COUNT + "visits JOIN census USING (patient) WHERE period = '2025' AND period = '2026'",
            "one period",
        ),
        (f"{COUNT}(SELECT d.patient FROM {LEFT} GROUP BY d.patient)", "the first dataset's id"),
        (COUNT + "(SELECT DISTINCT site, patient FROM visits)", "all its keys but"),
        (COUNT + each_person("site"), "'site' must be in an aggregate"),
        (COUNT + each_person("MEDIAN(cost)"), "the aggregates for each person"),
        (COUNT + each_person("COUNT(DISTINCT site, age)"), "the aggregates for each person"),
        (COUNT + each_person("SUM(COUNT(*))"), "an aggregate cannot stand"),
        (COUNT + each_person("MIN(site)"), "holds no numbers"),
        (COUNT + each_person("COUNT(*) n") + " WHERE cost > 3", "The columns are: patient, n."),
        (COUNT + each_person("COUNT(*) n, SUM(age) n") + " WHERE n > 1", "ambiguous"),
        (COUNT + each_person("COUNT(*) n, SUM(age) n", "HAVING n > 1"), "two outputs"),
        (COUNT + each_person("COUNT(*) n", "ORDER BY n"), "outside the subquery"),
        (f"WITH a AS {each_person('1')}, b AS (SELECT 1) {COUNT} a", "WITH takes one"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_its_cause(sql, cause):
    with pytest.raises(InvalidInput, match=re.escape(cause)):
        compiled(sql)


@pytest.mark.parametrize(
    "sql",
    [
        COUNT + "visits WHERE cost > 3 JOIN deaths USING (patient)",
        COUNT + "visits JOIN deaths USING (patient) ON cost > 3",
        COUNT + "visits v JOIN deaths d ON v.patient = d.patient USING (age)",
        COUNT + "visits JOIN deaths USING (other.patient)",
        COUNT + "visits JOIN deaths d (a, b) USING (patient)",
        COUNT + "visits JOIN deaths TABLESAMPLE (10 PERCENT) USING (patient)",
        COUNT + "visits JOIN old.deaths USING (patient)",
        COUNT + "visits v JOIN deaths d ON old.v.patient = d.patient",
        COUNT + "visits LEFT INNER JOIN deaths USING (patient)",
        COUNT + "visits JOIN deaths JOIN census USING (patient) USING (patient)",
        f"SELECT COUNT(d.*) FROM {LEFT}",
        COUNT + each_person("COUNT(*)", "LIMIT 2"),
        COUNT + each_person("COUNT(*)", "WITH ROLLUP"),
        COUNT + each_person("COUNT(*)", "QUALIFY TRUE"),
        COUNT + each_person("COUNT(*) OVER ()"),
        COUNT + each_person("COUNT(age, cost)"),
        COUNT + each_person("MAX(age, 2)"),
        COUNT + each_person("SUM(DISTINCT age)"),
        COUNT + each_person("MIN(age ORDER BY cost)"),
        COUNT + each_person("COUNT(*) n") + " p (n, patient)",
        COUNT + "(SELECT DISTINCT COUNT(*) FROM visits GROUP BY patient)",
        COUNT + "(SELECT DISTINCT ON (site) patient FROM visits)",
        COUNT + "(SELECT DISTINCT patient FROM visits HAVING COUNT(*) > 1)",
        f"WITH RECURSIVE p AS {each_person('1')} {COUNT} p",
        f"WITH p (a, b) AS {each_person('1')} {COUNT} p",
        f"WITH p AS {each_person('1')} {COUNT} p TABLESAMPLE (10 PERCENT)",
        f"{COUNT} (WITH visits AS (SELECT 1) SELECT DISTINCT patient FROM visits)",
    ],
)
def test_what_would_be_dropped_is_refused(sql):
    with pytest.raises(CrypteError):
        compiled(sql)


def test_aliases_that_double_each_other_meet_a_limit():
    doubled = (f"n{n} + n{n} AS n{n + 1}" for n in range(60))
    with pytest.raises(LimitExceeded):
        compiled(COUNT + each_person(", ".join(["COUNT(*) AS n0", *doubled])))
