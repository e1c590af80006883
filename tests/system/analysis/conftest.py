import numpy as np
import pandas as pd
import pytest

STAFF = {
    "columns": {
        "sex": {"values": ["Female", "Male"]},
        "job": {"values": ["Nurse", "=cmd()", "<b>$5-$9"]},
        "age": {"range": [18, 67]},
        "salary": {"bounds": [0, 200_000], "missing": []},
    }
}


@pytest.fixture(scope="session")
def frame():
    random, count = np.random.default_rng(8), 3000
    columns = {
        name: random.choice(STAFF["columns"][name]["values"], count) for name in ("sex", "job")
    }
    salary = np.where(random.random(count) < 0.05, np.nan, random.integers(20_000, 90_000, count))
    return pd.DataFrame(columns | {"age": random.integers(18, 68, count), "salary": salary})


@pytest.fixture(scope="session")
def new_staff(new_dataset, frame):
    def create(**options):
        dataset = new_dataset(STAFF, **options)
        dataset.upload(frame)
        return dataset

    return create


@pytest.fixture(scope="session")
def staff(new_staff):
    return new_staff()
