"""Real files as they were published, against counts that pandas takes in the clear."""

from collections import Counter

import pandas as pd
import pytest

from crypte.owner.drafting import draft_schema
from tests.support.data import ADULT_COLUMNS, EXACT, public_file


@pytest.fixture
def ask(client):
    def exact(dataset, query):
        return client.sql(query.format(dataset.name), epsilon=EXACT).rows

    return exact


@pytest.fixture
def assert_counts(ask):
    def compare(dataset, name, cells):
        rows = ask(dataset, f'SELECT "{name}", COUNT(*) FROM {{}} GROUP BY 1')
        assert +Counter(dict(rows)) == Counter(None if pd.isna(cell) else cell for cell in cells)

    return compare


@pytest.mark.parametrize(("name", "titles"), [("adult.data", 0), ("adult.test", 1)])
def test_adult(new_dataset, ask, assert_counts, name, titles):
    path = public_file(name)
    truth = pd.read_csv(
        path, names=ADULT_COLUMNS, skiprows=titles, skipinitialspace=True, na_values="?"
    )
    columns = {
        "age": {"range": [1, 100]},
        "country": {"values": sorted(set(truth.country.dropna())), "missing": ["?"]},
        "income": {
            "values": ["<=50K", ">50K"],
            "aliases": {"<=50K": ["<=50K."], ">50K": [">50K."]},
        },
        "capital_gain": {"bounds": [0, 100_000]},
    }
    dataset = new_dataset({"columns": columns})
    assert dataset.upload(path, names=ADULT_COLUMNS).rows == len(truth)
    assert_counts(dataset, "age", truth.age)
    assert_counts(dataset, "country", truth.country)
    assert_counts(dataset, "income", truth.income.str.rstrip("."))
    [(count,)] = ask(dataset, "SELECT COUNT(*) FROM {} WHERE capital_gain > 5000 AND age < 40")
    assert count == ((truth.capital_gain > 5000) & (truth.age < 40)).sum()


def test_pums(new_dataset, ask, assert_counts):
    path = public_file("pums_california_1000.csv")
    truth, dataset = pd.read_csv(path), new_dataset(draft_schema(path)[0], path)
    for name in ("age", "sex", "educ", "race", "married"):
        assert_counts(dataset, name, truth[name])
    [(count,)] = ask(dataset, "SELECT COUNT(*) FROM {} WHERE income = 100000")
    assert count == (truth.income == 1e5).sum() > 0


def test_penguins(new_dataset, ask, assert_counts):
    path = public_file("penguins_raw.csv")
    truth, dataset = pd.read_csv(path), new_dataset(draft_schema(path)[0], path)
    for name in ("Species", "Stage", "Sex", "Flipper Length (mm)", "Comments"):
        assert_counts(dataset, name, truth[name])
    years = pd.to_datetime(truth["Date Egg"]).dt.year
    assert_counts(dataset, "Date Egg", [f"[{year}-01-01, {year + 1}-01-01)" for year in years])
    [(count,)] = ask(dataset, 'SELECT COUNT(*) FROM {} WHERE "Culmen Length (mm)" >= 45.2')
    assert count == (truth["Culmen Length (mm)"] >= 45.2).sum()


def test_steak_survey(new_dataset, assert_counts):
    path = public_file("steak-risk-survey.csv")
    truth = pd.read_csv(path, skiprows=[1])
    dataset = new_dataset(draft_schema(path, header_rows=2)[0])
    assert dataset.upload(path, header_rows=2).rows == 550
    for name in truth.columns[9:]:
        assert_counts(dataset, name, truth[name])
    assert_counts(dataset, "column_2", truth.iloc[:, 1])
    eats = truth["Do you eat steak?"].map({"Yes": True, "No": False})
    assert_counts(dataset, "Do you eat steak?", eats)
