"""Stores that an earlier release wrote open whole.

`format_1/` holds dumps of both, from revisions analytics_1 and csp_1: two uploads of made-up rows
and a withdrawn one, an index, an answer and an allowance.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import crypte
from tests.queries.test_against_sqlite import check
from tests.support.data import PEOPLE, people
from tests.support.plaintext import plaintext


def test_format_1(tmp_path):
    for name in ("analytics", "csp"):
        (tmp_path / name).mkdir()
        with closing(sqlite3.connect(tmp_path / name / f"{name}.db")) as database:
            database.executescript(
                (Path(__file__).with_name("format_1") / f"{name}.sql").read_text()
            )
    (tmp_path / "csp" / "store.secret").write_text("this secret protects made-up rows only\n")
    truth = plaintext("t", PEOPLE["columns"], people(70) + people(7))
    with crypte.local(tmp_path) as client:
        dataset = client.dataset("people")
        assert client.answer("stored").rows == (("Female", -367), ("Male", 211))
        assert str(dataset.budget().spent) == "20.01"
        assert [entry.kind for entry in dataset.ledger().entries] == ["index", "query", "allowance"]
        assert [upload.withdrawn for upload in dataset.uploads()] == [False, True, False]
        indexed = "SELECT age, COUNT(*) FROM {} WHERE country = 'Peru' GROUP BY age"
        assert client.explain(indexed.format("people"), epsilon=1).indexes == ("country",)
        scan = "SELECT sex, country, COUNT(*) FROM {} GROUP BY sex, country"
        assert [check(client, dataset, truth, *q) for q in [(indexed, 1), (scan, 2)]] == [
            "scan"
        ] * 2
        assert check(client, dataset, truth, "SELECT age, COUNT(*) FROM {} GROUP BY age", 1)
