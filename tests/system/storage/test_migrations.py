"""Stores that an earlier release wrote open whole.

`format_1/` holds dumps of both, from revisions analytics_1 and csp_1: two uploads of made-up rows
and a withdrawn one, an index, an answer and an allowance.
"""

import pytest

import crypte
from tests.support.data import PEOPLE, people
from tests.support.plaintext import plaintext
from tests.system.storage.old_stores import (
    assert_is_one_period_and_can_be_revised,
    load_dumps,
    moved_to_postgres,
)
from tests.system.test_against_sqlite import check


@pytest.fixture
def format_1(tmp_path):
    return load_dumps("format_1", tmp_path)


def assert_whole(client):
    dataset = client.dataset("people")
    assert client.answer("stored").rows == (("Female", -367), ("Male", 211))
    assert str(dataset.budget().spent) == "20.01"
    assert [entry.kind for entry in dataset.ledger().entries] == ["index", "query", "allowance"]
    assert [upload.withdrawn for upload in dataset.uploads()] == [False, True, False]
    dataset.upload(people(9))
    dataset.set_allowance("newcomer", 1, ahead=True)
    rows = people(70) + people(7) + people(9)
    truth = plaintext("t", PEOPLE["columns"], rows)
    indexed = "SELECT age, COUNT(*) FROM {} WHERE country = 'Peru' GROUP BY age"
    assert client.explain(indexed.format("people"), epsilon=1).indexes == ("country",)
    scan = "SELECT sex, country, COUNT(*) FROM {} GROUP BY sex, country"
    assert [check(client, dataset, truth, *q) for q in [(indexed, 1), (scan, 2)]] == ["scan"] * 2
    assert check(client, dataset, truth, "SELECT age, COUNT(*) FROM {} GROUP BY age", 1)
    assert_is_one_period_and_can_be_revised(client, "people", rows, *people(1))


def test_format_1(format_1):
    with crypte.local(format_1) as client:
        assert_whole(client)


@pytest.mark.slow
def test_format_1_moves_to_postgres_and_is_not_hidden_by_it(format_1, postgres):
    with moved_to_postgres(format_1, postgres) as servers:
        assert_whole(servers.client)
