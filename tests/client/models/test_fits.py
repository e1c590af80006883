"""What all models share."""

import httpx
import numpy as np
import pandas as pd
import pytest

import crypte
from crypte import col

HUGE = 10**12


def test_a_preview_is_free_and_its_query_is_then_fitted(staff):
    spent, query = staff.budget().spent, staff.linear_regression("pay", ["age", "sex"])
    rough, fine = (query.explain(epsilon=epsilon) for epsilon in (10, 100))
    assert staff.budget().spent == spent
    assert [each.output for each in fine.errors] == ["Intercept", "age", "sex[M]"]
    assert rough.errors[1].error == pytest.approx(10 * fine.errors[1].error, rel=0.3)
    assert sum(measure.epsilon for measure in fine.measures) == fine.epsilon == 100
    assert query.fit(2).epsilon == 2
    assert staff.budget().spent == spent + 2


def test_a_repeat_under_its_id_is_free(staff):
    options = {"epsilon": 5, "query_id": f"{staff.name}-repeat"}
    first, spent = staff.difference_in_means("pay", "sex", **options), staff.budget().spent
    assert staff.difference_in_means("pay", "sex", **options).to_dicts() == first.to_dicts()
    assert staff.budget().spent == spent


async def test_the_async_client_fits_too(client, staff):
    async with crypte.connect_async(client.profile) as other:
        rows = other.dataset(staff.name)
        assert (await rows.linear_regression("pay", "age").explain(epsilon=1)).affordable
        fit = await rows.linear_regression("pay", "age", epsilon=4)
        assert (await other.answer(fit.id)).to_dicts() == fit.to_dicts()


def test_rho_gives_gaussian_noise(client):
    schema = {"columns": {"x": {"range": [0, 9]}, "y": {"range": [0, 9]}}}
    options = {"budget": 50, "delta": 1e-6, "gaussian": True, "key_bits": 2048}
    dataset = client.create_dataset("gaussian_fit", schema, **options)
    dataset.upload([{"x": n % 10, "y": n % 10} for n in range(2000)])
    assert dataset.linear_regression("y", "x").explain(rho=1).errors[1].error < 0.1
    fit = dataset.linear_regression("y", "x", rho=1)
    assert fit.to_dicts()[1]["estimate"] == pytest.approx(1, abs=0.1)
    assert "discrete Gaussian" in fit.methods()


@pytest.mark.parametrize(
    "options",
    [{"epsilon": -1}, {"query_id": "no-price"}, {"epsilon": 1, "nonnegative": True}],
)
def test_bad_options_are_refused(staff, options):
    with pytest.raises(crypte.InvalidInput):
        staff.linear_regression("pay", "age", **options)


def test_what_is_printed_is_true_of_a_fit(staff, tmp_path):
    term = (col("age") / 10).named("<b>decades</b>")
    fit = staff.linear_regression("pay", [term, "sex"], epsilon=1000)
    for text in (str(fit), fit._repr_html_(), fit.methods()):
        assert "cover sampling and privacy noise together" in text
        assert "not sampling error" not in text
        assert "meaningless" not in text
    assert "&lt;b&gt;decades" in fit._repr_html_()
    assert "[0.05" in str(fit.summary(0.9))
    [axes] = fit.plot(tmp_path / "fit.png").axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["<b>decades</b>", "sex[M]"]


def test_a_fit_that_is_all_noise_says_so(staff, tmp_path):
    fit = staff.linear_regression("pay", ["age", "hours", "job"], epsilon="0.001")
    assert fit.swamped
    assert all(row["swamped"] for row in fit.to_dicts()[1:])
    assert "meaningless" in str(fit)
    assert "meaningless" in fit.methods()
    assert fit.plot().axes


def test_over_http_it_is_a_table_set_with_its_description(client, staff):
    fit = staff.difference_in_means("pay", "sex", epsilon=1)
    headers = {"authorization": f"Bearer {client.profile.token}"}
    with httpx.Client(base_url=client.analytics_url, headers=headers, trust_env=False) as http:
        answer = http.get(f"/v1/queries/{fit.id}?evidence=true").json()
        assert list(answer["tables"]) == ["count", "sum", "squares"]
        model = answer["evidence"]["model"]
        assert (model["kind"], model["by"]) == ("difference_in_means", "sex")

        sql = f"SELECT COUNT(*) FROM {staff.name} WHERE age > 30"
        plain = http.post("/v1/queries?evidence=true", json={"sql": sql, "epsilon": "1"}).json()
        assert "model" not in plain["evidence"]
        odd = {"tables": {"t": {"sql": sql}}, "epsilon": "1", "model": model}
        with pytest.raises(crypte.InvalidInput, match="not those of its model"):
            client.answer(http.post("/v1/queries", json=odd).json()["id"])


def test_people_with_several_rows_joins_and_rows_for_each_person(new_dataset):
    random = np.random.default_rng(1)
    stays = pd.DataFrame({"id": np.arange(80) // 2 + 1, "cost": random.integers(0, 500, 80)})
    ages = pd.DataFrame({"id": np.arange(40) + 1, "age": random.integers(20, 30, 40)})
    person = {"id": "id", "register": "models"}
    left = new_dataset(
        {"columns": {"cost": {"bounds": [0, 500]}}, "person": person | {"max_rows": 2}}
    )
    right = new_dataset(
        {"columns": {"age": {"range": [20, 29]}}, "person": person | {"max_rows": 1}}
    )
    left.upload(stays)
    right.upload(ages)
    both, age = stays.merge(ages), f"{right.name}.age"

    fit = left.join(right).linear_regression("cost", age, epsilon=HUGE)
    assert fit.to_dicts()[1]["estimate"] == pytest.approx(np.polyfit(both.age, both.cost, 1)[0])
    assert "per_person" in str(fit)

    people = left.join(right).per_person(total=col("cost").sum(), age=col(age).max())
    fit = people.linear_regression("total", "age", epsilon=HUGE)
    truth = np.polyfit(ages.age, stays.groupby("id").cost.sum(), 1)[0]
    assert fit.to_dicts()[1]["estimate"] == pytest.approx(truth)
    assert "per_person" not in str(fit)
    assert f"joined with {right.name}" in fit.methods()


def test_periods_are_a_category_and_only_those_read_pay(client):
    schema = {"columns": {"pay": {"bounds": [0, 100]}}}
    dataset = client.create_dataset("fit_years", schema, budget=10**13, period="a", key_bits=2048)
    for period in "bc":
        dataset.open_period(period)
    dataset.upload([{"pay": n} for n in range(20)], period="a")
    dataset.upload([{"pay": 2 * n} for n in range(20)], period="c")
    assert dataset.difference_in_means("pay", "period", epsilon=HUGE).difference == 9.5
    fit = dataset.linear_regression("pay", "period", epsilon=HUGE)
    assert [row["estimate"] for row in fit.to_dicts()] == pytest.approx([9.5, 9.5])
    assert [dataset.budget(period).spent for period in "abc"] == [2 * HUGE, 0, 2 * HUGE]
