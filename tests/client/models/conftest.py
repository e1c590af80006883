import numpy as np
import pandas as pd
import pytest

from tests.client.models.spells import SPELL_COLUMNS, SPELLS

COLUMNS = {
    "pay": {"bounds": [0, 200_000]},
    "age": {"range": [18, 67]},
    "sex": {"values": ["F", "M"]},
    "job": {"values": ["clerk", "pilot", "nurse", "chef"]},
    "union": {"boolean": True},
    "hours": {"bounds": [0, 60], "step": 0.5, "missing": []},
    "weight": {"bounds": [0, 8], "step": 0.1},
}


@pytest.fixture(scope="session")
def staff_rows():
    """No one is a pilot, and some hours are missing."""
    random, count = np.random.default_rng(22), 300
    hours = random.integers(20, 100, count) / 2
    rows = pd.DataFrame(
        {
            "age": random.integers(18, 68, count),
            "sex": random.choice(["F", "M"], count),
            "job": random.choice(["clerk", "nurse", "chef"], count),
            "union": random.random(count) < 0.3,
            "hours": np.where(random.random(count) < 0.1, np.nan, hours),
            "weight": random.integers(1, 80, count) / 10,
        }
    )
    pay = 30_000 + 600 * rows.age + 4000 * (rows.sex == "M") + 9000 * (rows.job == "nurse")
    return rows.assign(pay=(pay + random.normal(0, 9000, count)).round().astype(int))


@pytest.fixture(scope="session")
def staff(new_dataset, staff_rows):
    dataset = new_dataset({"columns": COLUMNS})
    dataset.upload(staff_rows)
    return dataset


@pytest.fixture(scope="session")
def spells(new_dataset):
    dataset = new_dataset({"columns": SPELL_COLUMNS})
    dataset.upload(SPELLS)
    return dataset
