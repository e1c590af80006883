"""`crypte demo`: the whole life of a dataset, on a made-up census and two real servers."""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import crypte
from crypte.answers.text_tables import text_table
from crypte.client import Client
from crypte.connection.modes import Blocking

_OWNERS = {"north_clinic": 12_000, "river_hospital": 15_000, "south_practice": 3_000}
_REGIONS = ["East", "North", "South", "West"]
_SCHEMA = {
    "views": [["sex", "region"]],
    "columns": {
        "age": {"range": [18, 90]},
        "sex": {"values": ["Female", "Male"]},
        "region": {"values": _REGIONS},
        "smoker": {"boolean": True},
    },
}
_QUERIES = [
    "SELECT sex, COUNT(*) FROM census WHERE region = 'North' GROUP BY sex",
    "SELECT region, COUNT(*) FROM census WHERE smoker = TRUE AND age >= 60 GROUP BY region",
    "SELECT region FROM census WHERE age < 30 GROUP BY region ORDER BY COUNT(*) DESC LIMIT 2",
    "SELECT COUNT(*) FROM (SELECT age FROM census GROUP BY age HAVING COUNT(*) >= 500)",
]
_EPSILON = 0.25


def run_demo() -> None:
    with (
        tempfile.TemporaryDirectory(prefix="crypte-demo-") as folder,
        closing(sqlite3.connect(":memory:")) as plaintext,
        crypte.local(folder) as operator,
    ):
        print(f"Analytics Server at {operator.analytics_url}, CSP at {operator.csp_url}")
        budget = _EPSILON * len(_QUERIES) + 0.1
        operator.create_dataset("census", _SCHEMA, budget=budget)
        print(f"The CSP made 3072-bit keys for 'census', with a budget of epsilon {budget}.")
        _upload(operator, plaintext)
        _show_storage(Path(folder) / "analytics" / "analytics.db")
        token = operator.create_token("analyst", "analyst", ["census"]).token
        with crypte.connect(operator.profile, token=token, csp_token=None) as analyst:
            _ask(analyst, plaintext)


def _upload(operator: Client[Blocking], plaintext: sqlite3.Connection) -> None:
    print("\n1. Each owner encrypts its own rows and uploads them once.\n")
    plaintext.execute("CREATE TABLE census (age, sex, region, smoker)")
    random = np.random.default_rng(2020)
    for name, count in _OWNERS.items():
        columns = {
            "age": 18 + (random.beta(1.6, 2.8, count) * 73).astype(int),
            "sex": random.choice(["Female", "Male"], count),
            "region": random.choice(_REGIONS, count, p=[0.15, 0.4, 0.15, 0.3]),
            "smoker": random.random(count) < 0.2,
        }
        records = list(zip(*(values.tolist() for values in columns.values()), strict=True))
        plaintext.executemany("INSERT INTO census VALUES (?, ?, ?, ?)", records)
        token = operator.create_token(name, "owner", ["census"]).token
        with crypte.connect(operator.profile, token=token, csp_token=None) as owner:
            rows = [dict(zip(columns, record, strict=True)) for record in records]
            receipt = owner.dataset("census").upload(rows)
        print(f"{name}: {receipt.rows:,} rows, {receipt.size:,} bytes. The first: {rows[0]}")


def _show_storage(database: Path) -> None:
    print("\n2. What the Analytics Server stores, read from its database:\n")
    with closing(sqlite3.connect(database)) as store:
        rows = store.execute(
            "SELECT owner, uploads.rows, hex(substr(totals, 1, 12)) || '...',"
            " hex(substr(planes, 1, 12)) || '...'"
            " FROM uploads JOIN parts ON upload_id = uploads.id ORDER BY received"
        ).fetchall()
    print(text_table(["owner", "rows", "Paillier totals", "masked rows"], rows))


def _ask(analyst: Client[Blocking], plaintext: sqlite3.Connection) -> None:
    print(f"\n3. An analyst asks, at epsilon {_EPSILON} each. Only this demo knows the truth.")
    for query in _QUERIES:
        start = time.perf_counter()
        result = analyst.sql(query, epsilon=_EPSILON)
        print(f"\n{query}\n(from the {result.source}, in {time.perf_counter() - start:.2f} s)\n")
        truth = plaintext.execute(query).fetchall()
        rows = [(*noisy, true[-1]) for noisy, true in zip(result.rows, truth, strict=True)]
        print(text_table([*result.columns, "true"], rows))

    left = analyst.dataset("census").budget().remaining
    print(f"\n4. The budget left is epsilon {left}, so one more query is refused:\n")
    try:
        analyst.sql(_QUERIES[0], epsilon=_EPSILON)
    except crypte.BudgetExceeded as refusal:
        print(refusal)
