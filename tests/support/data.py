"""Schemas and tables that several tests use."""

import os
from pathlib import Path

import pytest

from crypte import col

EXACT = 10**7  # an epsilon at which the noise is zero
AMPLE_BUDGET = 10**14

ADULT_COLUMNS = [
    "age", "workclass", "fnlwgt", "education", "education_num", "marital", "occupation",
    "relationship", "race", "sex", "capital_gain", "capital_loss", "hours", "country", "income",
]  # fmt: skip

PEOPLE = {
    "views": [["sex", "age"]],
    "columns": {
        "age": {"range": [20, 29]},
        "sex": {"values": ["Female", "Male"]},
        "country": {"values": ["Cuba", "Mexico", "Peru"], "missing": ["?"]},
    },
}


def people(count):
    """Rows under PEOPLE, the same on every call."""
    countries = ["Cuba", "Mexico", "Mexico", None, "Peru", "Mexico", "Cuba"]
    return [
        {"age": 20 + i * i % 10, "sex": "Male" if i % 3 else "Female", "country": countries[i % 7]}
        for i in range(count)
    ]


# Every row of `people` meets this, but the schema does not say so. A count under it is
# therefore noised and charged, which a bare COUNT(*) is not.
EVERYONE = col("age") != 22


def private_count(dataset):
    """SQL for the count under EVERYONE."""
    return f"SELECT COUNT(*) FROM {dataset.name} WHERE age <> 22"


def public_file(name):
    """A public data file, which is not part of the repository. Skips the test without it."""
    default = Path(__file__).parents[3] / "shared" / "data"
    path = Path(os.environ.get("CRYPTE_TEST_DATA", default)) / name
    if not path.exists():
        pytest.skip(f"{name} is not at hand; CRYPTE_TEST_DATA names its folder")
    return path
