"""The same rows again, against real servers."""

import hashlib
import json
import random

import pytest

import crypte
from crypte.connection.modes import Blocking
from crypte_common.model import digest
from tests.support.cli import run_cli

SCHEMA = {"columns": {"x": {"range": [0, 99]}, "y": {"bounds": [0, 999]}}}
ROWS = [{"x": n % 100, "y": n} for n in range(500)]


def counted(dataset):
    return sum(each.rows for each in dataset.uploads() if not each.withdrawn)


def export(note):
    return "x,y,exported\n" + "".join(f"{row['x']},{row['y']},{note}\n" for row in ROWS)


@pytest.mark.parametrize(
    ("first", "second"),
    [(ROWS, ROWS), (ROWS, ROWS[::-1]), (ROWS[:10], ROWS[:10]), (ROWS[:1] * 500, ROWS[:1] * 500)],
)
def test_the_same_rows_stop_until_the_owner_says_again(new_dataset, first, second):
    dataset = new_dataset(SCHEMA)
    receipt = dataset.upload(first)
    with pytest.raises(crypte.Conflict, match=f"{receipt.id}.*again=True"):
        dataset.upload(iter(second))
    assert counted(dataset) == len(first)
    dataset.upload(second, again=True)
    assert counted(dataset) == 2 * len(first)


def test_what_may_be_equal_by_chance_counts(new_dataset):
    dataset, answers = new_dataset(SCHEMA), ROWS[:2] * 250
    repaired = [{"x": row["x"], "y": 499 - row["y"]} for row in ROWS]
    tables = [ROWS[:5], ROWS[:5], answers, random.Random(1).sample(answers, 500), ROWS, repaired]
    for table in tables:
        dataset.upload(table)
    assert counted(dataset) == 2010


def test_an_export_with_an_unread_column_changed(new_dataset, saved, client, monkeypatch):
    dataset, requests, send = new_dataset(SCHEMA), [], Blocking.send

    async def recording(self, to, method, path, body):
        requests.append((path, body))
        return await send(self, to, method, path, body)

    monkeypatch.setattr(Blocking, "send", recording)
    assert dataset.upload(saved(export("May"), "Löhne.csv")).file == "Löhne.csv"
    with pytest.raises(crypte.Conflict, match=r"from 'Löhne\.csv'"):
        dataset.upload(saved(export("June")))
    dataset.upload(ROWS[:1])
    assert [each.file for each in dataset.uploads()] == ["Löhne.csv", None]
    listed = run_cli(client.profile, "dataset", "uploads", dataset.name, "-f", "json").stdout
    assert json.loads(listed)[0]["file"] == "Löhne.csv"
    assert "hne.csv" not in repr(requests)


def test_rows_that_no_longer_count_can_be_sent_again(new_dataset):
    dataset = new_dataset(SCHEMA)
    dataset.withdraw(dataset.upload(ROWS, replace=dataset.upload(ROWS)))
    dataset.upload(ROWS)
    assert counted(dataset) == 500


@pytest.mark.parametrize("size", [1, 500])
def test_an_id_gives_its_first_receipt_for_the_same_rows_only(new_dataset, size):
    dataset, rows = new_dataset(SCHEMA), ROWS[:size]
    first, other = dataset.upload(rows, upload_id="q1"), [{"x": 7, "y": 0}, *rows[1:]]
    for _ in range(2):
        with pytest.raises(crypte.Conflict, match="other content"):
            dataset.upload(other, upload_id="q1")
        second = dataset.upload(rows, upload_id="q1")
        assert (second.id, second.received, second.duplicate) == ("q1", first.received, True)
    assert counted(dataset) == size
    dataset.withdraw(first)
    with pytest.raises(crypte.Conflict, match="withdrawn"):
        dataset.upload(rows, upload_id="q1")


def test_a_failed_try_does_not_claim_its_id(new_dataset):
    dataset = new_dataset(SCHEMA)
    with pytest.raises(crypte.NotFound):
        dataset.upload(ROWS[:250], upload_id="q1", replace="nothing")
    dataset.upload(ROWS[250:], upload_id="q1")
    with pytest.raises(crypte.Conflict, match="other content"):
        dataset.upload(ROWS[:250], upload_id="q1")
    dataset.upload(ROWS[:250])
    assert counted(dataset) == 500


def test_a_replacement_under_an_id_can_be_repeated(new_dataset):
    dataset = new_dataset(SCHEMA)
    wrong = dataset.upload(ROWS[:3])
    tries = [dataset.upload(ROWS, upload_id="q1", replace=wrong) for _ in range(2)]
    assert ([each.duplicate for each in tries], counted(dataset)) == ([False, True], 500)


def test_a_receipt_of_0_2_0_recognises_its_file(new_dataset, saved, client):
    dataset = new_dataset(SCHEMA)
    first = dataset.upload({"x": 1, "y": 2})
    cells = hashlib.sha256(b"1\x002\x00").hexdigest()
    (folder := client.profile.receipts_dir / "v1").mkdir(parents=True, exist_ok=True)
    (folder / digest(dataset.info().id, first.owner, cells)).write_text(first.id + "\n")
    with pytest.warns(UserWarning, match="not counted twice"):
        assert dataset.upload(saved("x,y\n1,2\n")).id == first.id
