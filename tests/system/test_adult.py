"""The paper's seven programs on the real Adult table, with the default 3072-bit keys."""

import csv
import json
import tomllib

import httpx
import numpy as np
import pytest
from scipy import optimize, stats

from crypte import col
from tests.support.cli import run_cli
from tests.support.data import ADULT_COLUMNS, EXACT, public_file
from tests.support.laws import FALSE_ALARM, assert_laplace
from tests.support.plaintext import assert_same_groups, plaintext

pytestmark = pytest.mark.slow

P1 = "SELECT age, SUM(COUNT(*)) OVER (ORDER BY age) FROM {} GROUP BY age"
P2 = "SELECT age FROM {} GROUP BY age ORDER BY COUNT(*) DESC LIMIT 5"
P3 = "SELECT age, sex, COUNT(*) FROM {} GROUP BY age, sex"
P4 = "SELECT age, sex, COUNT(*) FROM {} WHERE country = 'Mexico' GROUP BY age, sex"
P5 = "SELECT COUNT(*) FROM {} WHERE age = 30 AND sex = 'Male' AND country = 'Mexico'"
P6 = "SELECT COUNT(DISTINCT age) FROM {} WHERE sex = 'Male'"
P7 = "SELECT COUNT(*) FROM (SELECT age FROM {} GROUP BY age HAVING COUNT(*) >= 100)"


@pytest.fixture(scope="module")
def truth():
    with public_file("adult.data").open() as file:
        rows = list(csv.DictReader(file, ADULT_COLUMNS, skipinitialspace=True))
    rows = [row | {"age": int(row["age"])} for row in rows]
    database = plaintext("t", ["age", "sex", "country"], rows)
    return lambda query: database.execute(query.format("t")).fetchall()


@pytest.fixture(scope="module")
def true_cdf(truth):
    counts = dict(truth("SELECT age, COUNT(*) FROM {} GROUP BY age"))
    return np.cumsum([counts.get(age, 0) for age in range(1, 101)])


def upload_adult(new_dataset, **changes):
    schema = tomllib.loads(public_file("adult.toml").read_text()) | changes
    dataset = new_dataset(schema, key_bits=3072)
    assert dataset.upload(public_file("adult.data"), names=ADULT_COLUMNS).rows == 32_561
    return dataset


@pytest.fixture(scope="module")
def viewed(new_dataset):
    return upload_adult(new_dataset)


@pytest.fixture(scope="module")
def scanned(new_dataset):
    return upload_adult(new_dataset, views=[])


@pytest.mark.parametrize("noise", ["joint", "independent"])
@pytest.mark.parametrize("which", ["viewed", "scanned"])
def test_the_seven_programs_in_sql(request, client, truth, true_cdf, which, noise):
    name = request.getfixturevalue(which).name
    p1, p2, p3, p4, p5, p6, p7 = results = [
        client.sql(query.format(name), epsilon=EXACT, noise=noise)
        for query in (P1, P2, P3, P4, P5, P6, P7)
    ]
    assert list(p1.rows) == list(enumerate(true_cdf, 1))
    assert p1.rows[-1] == (100, 32_561)
    assert [age for (age,) in p2.rows] == [36, 31, 34, 23, 35]
    assert len(p3.rows) == 200
    assert_same_groups(p3.rows, truth(P3), keys=2)
    assert_same_groups(p4.rows, truth(P4), keys=2)
    assert sum(row[-1] for row in p4.rows) == 643
    assert (p5.value, p6.value, p7.value) == (18, 72, 53)
    on_totals = [True] * 2 + [which == "viewed"] * 4 + [True]
    assert [each.source == "totals" for each in results] == on_totals


def test_the_seven_programs_as_operators(viewed, truth, true_cdf):
    assert viewed.cdf("age", epsilon=EXACT).to_dicts() == [
        {"age": age, "count": count} for age, count in enumerate(true_cdf, 1)
    ]
    top = viewed.group_by_count("age").noisy_max(k=5, epsilon=EXACT)
    assert top.to_dicts() == [{"age": age} for age in (36, 31, 34, 23, 35)]
    crossed = viewed.cross_product("age", "sex", name="both")
    assert_same_groups(crossed.group_by_count("both").laplace(EXACT).rows, truth(P3), keys=2)
    mexican = crossed.filter(col("country") == "Mexico")
    assert_same_groups(mexican.group_by_count("both").laplace(EXACT).rows, truth(P4), keys=2)
    p5 = mexican.project("age", "sex").filter((col("age") == 30) & (col("sex") == "Male")).count()
    p6 = viewed.filter(col("sex") == "Male").count_distinct("age")
    p7 = viewed.group_by_count("age").filter(col("count") >= 100).count()
    assert [each.laplace(epsilon=EXACT).value for each in (p5, p6, p7)] == [18, 72, 53]


@pytest.mark.parametrize("query", [P1, P3, P4, P5])
def test_the_command_line_and_plain_http(client, viewed, truth, true_cdf, query):
    sql = query.format(viewed.name)
    printed = run_cli(client.profile, "query", sql, "-e", EXACT, "-f", "json").stdout
    reply = httpx.post(
        f"{client.analytics_url}/v1/queries",
        json={"sql": sql, "epsilon": EXACT, "noise": "independent"},
        headers={"Authorization": f"Bearer {client.profile.token}"},
        trust_env=False,
    )
    expected = list(enumerate(true_cdf, 1)) if query is P1 else truth(query)
    for rows in ([list(row.values()) for row in json.loads(printed)], reply.json()["rows"]):
        assert_same_groups(rows, expected, keys=len(expected[0]) - 1)


@pytest.mark.parametrize("query", [P3, P4])
def test_independent_noise_on_a_histogram_is_two_draws(client, viewed, truth, query):
    exact = {row[:2]: row[2] for row in truth(query)}
    errors = [
        count - exact.get((age, sex), 0)
        for _ in range(16)
        for age, sex, count in client.sql(
            query.format(viewed.name), epsilon=0.1, noise="independent"
        ).rows
    ]
    assert_laplace(errors, scale=20, draws=2)


def test_the_cdf_has_the_error_of_two_draws_on_one_histogram(viewed, true_cdf):
    def ours():
        rows = viewed.cdf("age", epsilon=0.1, noise="independent").rows
        return np.array([count for _, count in rows])

    def simulated(scale):
        noise = stats.dlaplace.rvs(1 / scale, size=(2, 100), random_state=random).sum(axis=0)
        noisy = true_cdf + np.cumsum(noise - noise.mean())
        return optimize.isotonic_regression(noisy).x.clip(0, 32_561).round()

    def steps(cdfs):
        """Errors of the counts of ages 20 to 59, which are too large to be pooled."""
        return np.concatenate([np.diff(cdf - true_cdf)[18:58] for cdf in cdfs])

    random, answers = np.random.default_rng(5), [ours() for _ in range(100)]
    assert all((np.diff(cdf) >= 0).all() and cdf[-1] == 32_561 for cdf in answers)
    for scale, is_right in ((20, True), (14, False), (26, False)):
        reference = steps(simulated(scale) for _ in range(2000))
        fit = stats.ks_2samp(np.abs(steps(answers)), np.abs(reference))
        assert (fit.pvalue > FALSE_ALARM) == is_right
