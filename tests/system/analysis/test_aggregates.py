import re
from decimal import Decimal

import pytest

import crypte
from crypte import col
from tests.support.engine import physical_plan

HUGE = 10**12


def test_operators_say_what_sql_says(client, staff, frame):
    pay, women = col("salary"), col("sex") == "Female"
    operators = (
        staff.filter(col("job").like("N%"))
        .group_by(col("age").bands(30, 50, name="band"))
        .agg(
            n=crypte.count(),
            total=pay.sum(),
            gap=round(1 - pay.mean().where(women) / pay.mean(), 3),
            women=crypte.share(women),
        )
        .having(col("n") > 250)
        .order_by("n", descending=True)
        .limit(2)
    )
    sql = f"""
        SELECT CASE WHEN age < 30 THEN '<30' WHEN age < 50 THEN '[30, 50)' ELSE '>=50' END
                   AS band,
               COUNT(*) AS n, SUM(salary) AS total,
               ROUND(1 - AVG(salary) FILTER (WHERE sex = 'Female') / AVG(salary), 3) AS gap,
               AVG(CASE WHEN sex = 'Female' THEN 1.0 ELSE 0 END) AS women
        FROM {staff.name} WHERE job LIKE 'n%' GROUP BY band HAVING n > 250
        ORDER BY n DESC LIMIT 2"""
    rows = operators.laplace(HUGE).to_dicts()
    assert rows == client.sql(sql, epsilon=HUGE).to_dicts()
    middle = frame.query("job == 'Nurse' and 30 <= age < 50")
    assert rows[0] == {
        "band": "[30, 50)",
        "n": len(middle),
        "total": middle.salary.sum(),
        "gap": round(1 - middle.query("sex == 'Female'").salary.mean() / middle.salary.mean(), 3),
        "women": pytest.approx((middle.sex == "Female").mean()),
    }


def test_shares_of_a_total_and_comparisons_between_aggregates(client, staff, frame):
    shares = staff.group_by("sex", "job").agg(x=crypte.count() / crypte.count().total("sex"))
    expected = frame.groupby("sex").job.value_counts(normalize=True).to_dict()
    assert {row[:2]: row[2] for row in shares.laplace(HUGE).rows} == pytest.approx(expected)
    share = "COUNT(*) / SUM(COUNT(*)) OVER (PARTITION BY sex)"
    sql = f"SELECT sex, job, {share} x FROM {staff.name} GROUP BY 1, 2"
    assert client.explain(sql, epsilon=1).plan == shares.plan
    having = "HAVING SUM(sex = 'Male') > SUM(sex = 'Female')"
    jobs = client.sql(f"SELECT job FROM {staff.name} GROUP BY job {having}", epsilon=HUGE).rows
    men = (frame.sex == "Male").groupby(frame.job).mean()
    assert {job for (job,) in jobs} == set(men[men > 0.5].index)


def test_a_wide_numbers_quantile_is_within_its_bin(staff, frame):
    for bins, width in ((128, 2048), (4096, 64)):
        [row] = staff.agg(x=col("salary").quantile(0.3, bins=bins)).laplace(HUGE).to_dicts(0.95)
        assert (
            row["x_low"] <= frame.salary.quantile(0.3) <= row["x_high"] < row["x_low"] + 2 * width
        )
        assert row["x_low"] <= row["x"] <= row["x_high"]


def test_quote_receipt_and_ledger_agree_on_the_whole_charge(client, new_staff):
    dataset = new_staff(budget=1)
    query = f"SELECT sex, COUNT(*), AVG(salary) FROM {dataset.name} GROUP BY sex"
    quote = client.explain(query, epsilon=0.5)
    assert [(m.measure, m.sensitivity) for m in quote.measures] == [
        ("count by sex", 2),
        ("count by sex, filtered on salary", 2),
        ("centred sum of salary by sex, filtered on salary", 200_000),
    ]
    assert sum(m.epsilon for m in quote.measures) == quote.epsilon == Decimal("0.5")
    assert client.sql(query, epsilon=0.5).epsilon == dataset.budget().spent == Decimal("0.5")


def test_a_measure_names_the_one_value_that_it_is_filtered_on(client, staff):
    query = f"SELECT COUNT(*) FROM {staff.name} WHERE age = 30"
    [cost] = client.explain(query, epsilon=1).measures
    assert cost.measure == "count, filtered on age = 30"


def test_explain_forecasts_the_error_and_finds_the_epsilon_for_one(client, staff):
    query = f"SELECT sex, COUNT(*) n, AVG(age) age FROM {staff.name} GROUP BY sex"
    forecast = {each.output: each.error for each in client.explain(query, epsilon=0.2).errors}
    [row, _] = client.sql(query, epsilon=0.2).to_dicts(confidence=0.95)
    assert forecast["n"] == row["n_high"] - row["n"] == 60  # 20 ln 20
    assert forecast["age"] == pytest.approx((row["age_high"] - row["age_low"]) / 2, rel=0.35)

    rare = client.explain(query.replace("GROUP", "WHERE salary < 8000 GROUP"), epsilon=0.2).errors[
        1
    ]
    assert rare.error > 5 * forecast["age"]

    counts = staff.group_by_count("sex")
    found = counts.explain(error=50)
    assert found.errors[0].error == 50
    assert counts.explain(epsilon=float(found.epsilon) * 0.97).errors[0].error > 50
    with pytest.raises(crypte.InvalidInput, match="No epsilon"):
        staff.agg(x=col("salary").median()).explain(error=1)


def test_the_largest_sums_are_exact_or_refused_before_the_charge(new_dataset):
    top = 2**40 - 1
    dataset = new_dataset({"columns": {"x": {"bounds": [0, top]}}}, [{"x": top}] * 8193, 10**15 - 1)
    assert dataset.agg(x=col("x").sum()).laplace(10**14).value == 8193 * top > 2**53
    with pytest.raises(crypte.LimitExceeded, match="overflow"):
        dataset.agg(x=col("x").var()).laplace(1)
    assert dataset.budget().spent == 10**14


def test_decimal_steps_nulls_and_several_rows_per_person(new_dataset):
    columns = {"x": {"bounds": [-1, 1], "step": 0.1, "missing": []}, "y": {"range": [1, 3]}}
    rows = [{"id": i, "x": x, "y": 3} for i, x in ((1, 0.1), (1, 0.2), (2, None), (3, -0.6))]
    dataset = new_dataset({"columns": columns, "person": {"id": "id", "max_rows": 3}}, rows)
    sums = dataset.agg(x=col("x").sum(), y=col("y").sum()).laplace(HUGE)
    means = dataset.agg(x=col("x").mean(), y=col("y").median(), n=col("x").count()).laplace(HUGE)
    assert sums.rows == ((-0.3, 12),)
    assert means.rows == ((-0.1, 3, 3),)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT AVG(sex) FROM {}", "holds no numbers"),
        ("SELECT AVG(DISTINCT age) FROM {}", "not supported"),
        ("SELECT QUANTILE_CONT(age, 1.5) FROM {}", "at most 1"),
        ("SELECT salary, COUNT(*) FROM {} GROUP BY salary", "FLOOR(x / 1000)"),
        ("SELECT COUNT(*) FROM {} GROUP BY FLOOR(salary / 10)", "the limit is 4,096"),
        ("SELECT COUNT(*) FROM {} GROUP BY 10 / (age - 20)", "divides by zero"),
        ("SELECT COUNT(*) FROM {} GROUP BY ABS(sex)", "cannot take (text)"),
        ("SELECT COUNT(*) FROM {} GROUP BY CUBE(sex, job)", "not supported"),
        ("SELECT COUNT(*) FROM {} GROUP BY CASE WHEN age < 30 THEN 1 ELSE 'a' END", "mix"),
        ("SELECT sex + COUNT(*) FROM {} GROUP BY sex", "holds no numbers"),
        ("SELECT COUNT(*) FROM {} WHERE job LIKE 'x%'", "No value of 'job' is like"),
        ("SELECT SUM(COUNT(*)) OVER () FROM {} GROUP BY sex HAVING COUNT(*) > 1", "HAVING"),
        ("SELECT SUM(AVG(age)) OVER () FROM {} GROUP BY sex", "counts and sums"),
        ("SELECT age, SUM(COUNT(*)) OVER (ORDER BY 1) FROM {} GROUP BY age", "only a grouping"),
        ("SELECT COUNT(*) * 1_000 FROM {}", "underscores"),
        ("SELECT COUNT(*) FROM {} GROUP BY ROLLUP()", "name what to group by"),
        ("SELECT COUNT_IF(age = 20), COUNT_IF(salary = 1), COUNT_IF(salary) FROM {}", "not one"),
        ("SELECT PERCENTILE_CONT(0.5) WITHIN GROUP () FROM {}", "not supported"),
        ("SELECT CAST(AVG(age) AS INT) FROM {}", "not supported"),
    ],
)
def test_refusals_name_the_cause_and_are_free(client, staff, query, cause):
    before = staff.budget()
    with pytest.raises(crypte.CrypteError, match=re.escape(cause)):
        client.sql(query.format(staff.name), epsilon=1)
    assert staff.budget() == before


def test_a_range_tree_answers_ranges_cdf_and_quantiles_for_one_charge(staff, new_dataset, frame):
    before = staff.budget().spent
    pay = staff.range_tree("salary", epsilon=HUGE)
    assert len(pay.branching) > 1
    assert pay.count(0, 51_199) == (frame.salary < 51_200).sum()
    cut = pay.count(30_000, 50_000, confidence=0.95)
    assert cut["count_low"] <= frame.salary.between(30_000, 50_000).sum() <= cut["count_high"]
    assert pay.cdf()[-1] == {"salary": 200_000, "count": frame.salary.count()}
    assert pay.quantile(0.5) == pytest.approx(frame.salary.median(), abs=256)
    assert staff.budget().spent == before + HUGE

    values = [x * x % 1000 for x in range(500)]
    dataset = new_dataset({"columns": {"x": {"range": [0, 999]}}}, [{"x": x} for x in values])
    tree = dataset.range_tree("x", epsilon=HUGE)
    assert [tree.count(a, b) for a, b in ((0, 999), (-5, 100.5), (37, 36))] == [
        500,
        sum(x <= 100 for x in values),
        0,
    ]
    noisy = dataset.range_tree("x", epsilon=1)
    assert noisy.count(0, 999) == noisy.count(0, 400) + noisy.count(401, 999)
    assert set(noisy.quantile(0.5, confidence=0.9)) >= {"quantile_low", "quantile_high"}


@pytest.mark.parametrize(
    ("grouping", "labels"),
    [
        ("x / 10", [-1, 0, 1]),
        ("FLOOR(x / 10)", [-2, -1, 0, 1]),
        ("CEIL(x / 10)", [-1, 0, 1, 2]),
        ("FLOOR(x / 10.0) / 2", [-1, -0.5, 0, 0.5]),
    ],
)
def test_whole_numbers_divide_towards_zero_except_under_floor_and_ceil(grouping, labels):
    query = f"SELECT COUNT(*) FROM t GROUP BY {grouping}"
    [step] = physical_plan(query, {"columns": {"x": {"range": [-15, 15]}}}, 1, 1).steps
    assert list(step.measure.axes[0].labels) == labels


def test_a_case_of_hundreds_of_branches(client, new_dataset):
    columns = {"x": {"range": [1, 20]}, "y": {"range": [1, 20]}}
    name = new_dataset({"columns": columns}, [{"x": 20, "y": 19}]).name
    whens = " ".join(
        f"WHEN x = {1 + n // 20} AND y = {1 + n % 20} THEN {n % 2}" for n in range(400)
    )
    query = f"SELECT COUNT(*), SUM(x) FROM {name} GROUP BY CASE {whens} END"
    assert client.sql(query, epsilon=HUGE).rows == ((1, 20), (0, 0), (0, 0))


def test_plans_that_differ_only_in_an_operator_do_not_share_an_id(client, staff):
    young, women = col("age") < 30, col("sex") == "Female"
    both = staff.filter(young & women).count()
    both.laplace(1, query_id="and-or")
    assert client.history(limit=1)[0].query.plan == both.plan
    with pytest.raises(crypte.Conflict):
        staff.filter(young | women).count().laplace(1, query_id="and-or")
