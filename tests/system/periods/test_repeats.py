"""Rows that come again in another period would get a second budget."""

import csv
import itertools
import secrets

import numpy as np
import pytest

import crypte
from crypte.owner.contents import Content
from tests.support.data import AMPLE_BUDGET, EXACT
from tests.system.periods.hospital import FIRST, REVISIONS, SECOND, revised, visits

ROWS = visits(np.random.default_rng(1), 40)


@pytest.fixture
def create(client):
    def create(schema=FIRST):
        name = f"repeats_{secrets.token_hex(4)}"
        dataset = client.create_dataset(
            name, schema, budget=AMPLE_BUDGET, period="Q1", key_bits=2048
        )
        dataset.open_period("Q2")
        return dataset

    return create


@pytest.fixture
def write(tmp_path):
    numbers = itertools.count()

    def write(rows):
        with (path := tmp_path / f"rows{next(numbers)}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return path

    return write


def counted(dataset):
    return [(each.period, each.rows) for each in dataset.uploads() if not each.withdrawn]


def spend(client, dataset):
    client.sql(f"SELECT COUNT(*) FROM {dataset.name} WHERE icu", epsilon=EXACT)


def revise(dataset, schema):
    dataset.revise(schema)
    dataset.accept_terms(epsilon=AMPLE_BUDGET)


def test_a_file_and_its_rows_are_stopped_until_the_owner_says_again(create, write):
    dataset, path = create(), write(ROWS)
    dataset.upload(path, period="Q1")
    for source in (path, ROWS, ROWS[::-1], write(ROWS[::-1])):
        with pytest.raises(crypte.Conflict, match=r"to the period 'Q1'.*second budget.*--again"):
            dataset.upload(source, period="Q2")
    assert counted(dataset) == [("Q1", 40)]
    second = dataset.upload(path, period="Q2", again=True)
    with pytest.warns(UserWarning, match="uploaded before"):
        assert dataset.upload(path, period="Q2").id == second.id
    corrected = dataset.upload(path, replace=second.id)
    assert (corrected.period, corrected.duplicate) == ("Q2", False)
    assert sorted(counted(dataset)) == [("Q1", 40), ("Q2", 40)]


def test_a_small_file_is_known_but_its_few_rows_could_be_anyones(create, write):
    dataset, path, other = create(), write(ROWS[:1]), write(ROWS[1:2])
    dataset.upload(path, period="Q1")
    dataset.upload(other, period="Q1", upload_id="own")
    for source in (path, other):
        with pytest.raises(crypte.Conflict, match=r"this file.*'Q1'"):
            dataset.upload(source, period="Q2")
    with pytest.raises(crypte.Conflict, match="'own' is the id of an upload to the period 'Q1'"):
        dataset.upload(other, period="Q2", upload_id="own")
    assert not dataset.upload(ROWS[:1], period="Q2").duplicate


def test_no_revision_hides_a_repeat(create, write):
    """`East` went to `other` and 5,000 was clamped, before the revisions."""
    dataset = create()
    rows = [*ROWS, {"site": "East", "icu": True, "days": None, "cost": 5000}]
    dataset.upload(rows, period="Q1")
    for schema in REVISIONS[1:]:
        revise(dataset, schema)
        added = {"ward": "A", "dose": 3, "flag": True}
        grown = [row | {n: added[n] for n in added if n in schema["columns"]} for row in rows]
        with pytest.raises(crypte.Conflict, match=r"the same rows.*'Q1'"):
            dataset.upload(write(grown), period="Q2")
    assert counted(dataset) == [("Q1", 41)]


def test_rows_are_known_without_a_column_that_they_came_with(create):
    dataset = create()
    revise(dataset, revised(SECOND, days={"range": [0, 99], "missing": []}))
    rows = [*ROWS, ROWS[0] | {"days": 99}]
    dataset.upload([row | {"ward": "B"} for row in rows], period="Q1")
    with pytest.raises(crypte.Conflict, match="'Q1'"):
        dataset.upload(rows, period="Q2")


def test_a_new_value_is_not_taken_for_the_old_one_that_had_its_code(create):
    dataset = create({"columns": {"site": {"values": ["North"]}}})
    dataset.upload([{"site": "North"}] * 100, period="Q1")
    revise(dataset, {"columns": {"site": {"values": ["East", "North"]}}})
    assert dataset.upload([{"site": "East"}] * 100, period="Q2").rows == 100


def test_people_are_known_after_a_revision(create):
    schema = {"person": {"id": "id", "max_rows": 2}, "columns": {"days": FIRST["columns"]["days"]}}
    rows = [{"id": n // 3, "days": n % 7 or None} for n in range(360)] + [{"id": 999}]
    dataset = create(schema)
    dataset.upload(rows, period="Q1")
    revise(
        dataset,
        revised(schema, days={"range": [0, 9], "missing": []}, ward=SECOND["columns"]["ward"]),
    )
    with pytest.raises(crypte.Conflict, match="'Q1'"):
        dataset.upload(rows, period="Q2")


def test_a_dropped_period_is_remembered(client, create, write):
    dataset, path = create(), write(ROWS)
    dataset.upload(path, period="Q1")
    spend(client, dataset)
    dataset.drop_period("Q1")
    for source in (path, ROWS):
        with pytest.raises(crypte.Conflict, match="'Q1', which has since been dropped"):
            dataset.upload(source)
    assert dataset.upload(path, again=True).period == "Q2"


def test_a_withdrawn_upload_may_move_only_if_its_period_has_spent_nothing(client, create, write):
    dataset, path = create(), write(ROWS)
    dataset.withdraw(dataset.upload(path, period="Q1"))
    moved = dataset.upload(path, period="Q2")
    spend(client, dataset)
    dataset.withdraw(moved)
    with pytest.raises(crypte.Conflict, match=r"'Q2'\. It is withdrawn, but that period has spent"):
        dataset.upload(path, period="Q1")
    assert not dataset.upload(path, period="Q2").duplicate
    assert counted(dataset) == [("Q2", 40)]


def test_the_first_revision_has_the_digests_of_earlier_releases():
    (content := Content(2)).add(np.arange(80).reshape(2, 40))
    assert (
        content.in_any_order() == "b0fcc44430ff1d09cde360b46c24a4cac5fd93b10ce3a376f2ecec0eb62272e2"
    )
