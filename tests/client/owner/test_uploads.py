"""Uploads and receipts, against real servers."""

import hashlib
import json
from collections import Counter

import pytest

import crypte
from crypte.connection.modes import Blocking
from crypte.owner.drafting import upload_bytes
from tests.support.data import EXACT

LETTERS = {"columns": {"x": {"values": ["C", "A", "B"]}}}


@pytest.fixture
def exact(client):
    def ask(dataset, query):
        return list(client.sql(query.format(dataset.name), epsilon=EXACT).rows)

    return ask


@pytest.fixture
def letters(exact):
    def count(dataset):
        return +Counter(dict(exact(dataset, "SELECT x, COUNT(*) FROM {} GROUP BY x")))

    return count


@pytest.fixture
def owner_of(client):
    clients = []

    def connect(dataset, name):
        token = client.create_token(name, "owner", [dataset.name]).token
        clients.append(crypte.connect(client.profile, token=token, csp_token=None))
        owned = clients[-1].dataset(dataset.name)
        owned.accept_terms(epsilon=dataset.budget().total)
        return owned

    yield connect
    for each in clients:
        each.close()


@pytest.fixture
def sent(monkeypatch):
    """Every request that the SDK makes from here on."""
    requests, send = [], Blocking.send

    async def recording(self, to, method, path, body):
        requests.append((method, path, body or b""))
        return await send(self, to, method, path, body)

    monkeypatch.setattr(Blocking, "send", recording)
    return requests


def test_groups_are_the_declared_values_in_order(new_dataset, exact):
    dataset = new_dataset(LETTERS, [{"x": "A"}, {"x": "b"}, {"x": "B"}])
    rows = exact(dataset, "SELECT x, COUNT(*) FROM {} GROUP BY x")
    assert rows == [("C", 0), ("A", 1), ("B", 2)]


def test_an_undeclared_value_goes_to_other(new_dataset, letters):
    dataset = new_dataset({"columns": {"x": {"values": ["A"], "other": "Rest"}}})
    assert dataset.upload([{"x": "A"}, {"x": "Z"}]).report.other == {"x": 1}
    assert letters(dataset) == {"A": 1, "Rest": 1}


@pytest.mark.parametrize("kind", ["range", "bounds"])
def test_null_is_neither_equal_nor_unequal(new_dataset, exact, kind):
    schema = {"columns": {"x": {kind: [1, 2], "missing": []}}}
    dataset = new_dataset(schema, [{"x": 1}, {"x": None}, {"x": 2}])
    for condition in ("NOT (x = 1)", "x <> 1", "x IS NULL"):
        assert exact(dataset, f"SELECT COUNT(*) FROM {{}} WHERE {condition}") == [(1,)]
    assert exact(dataset, "SELECT COUNT(x), COUNT(*) FROM {}") == [(2, 3)]


def test_bad_cells_are_listed_and_nothing_is_sent(new_dataset, saved, sent):
    dataset = new_dataset(
        {"columns": LETTERS["columns"] | {"n": {"bounds": [0, 9], "missing": []}}}
    )
    path = saved("x,n\nZ,1\nA,NaN\nA,inf\nA,\nA,3\n")
    sent.clear()
    with pytest.raises(crypte.BadCells, match="row 2, column x: 'Z'") as refusal:
        dataset.upload(path)
    report = refusal.value.report
    assert [(cell.row, cell.column) for cell in report.bad_cells] == [(2, "x"), (3, "n"), (4, "n")]
    assert dataset.check(path) == report
    with pytest.raises(crypte.InvalidInput, match="no column 'n'"):
        dataset.upload(saved("x\nA\n"))
    assert {method for method, _, _ in sent} == {"GET"}


def test_reordered_columns_and_clamped_values(new_dataset, saved, exact):
    dataset = new_dataset({"columns": LETTERS["columns"] | {"n": {"bounds": [0, 9]}}})
    receipt = dataset.upload(saved("n,x\n50,A\n-1,A\n9,B\n"))
    assert receipt.report.clamped == {"n": 2}
    assert receipt.size == upload_bytes(dataset.info().definition, 3, key_bits=2048)
    assert exact(dataset, "SELECT COUNT(*) FROM {} WHERE n = 9 AND x = 'A'") == [(1,)]


def test_the_same_file_again_counts_once(new_dataset, saved, letters):
    dataset = new_dataset(LETTERS)
    first = dataset.upload(saved("x,note\nA,1\nA,1\n"))
    with pytest.warns(UserWarning, match="not counted twice"):
        second = dataset.upload(saved("Staff\r\nx;note\r\nA;1\r\nA;1\r\n", "copy.csv", "utf-16"))
    assert (first.duplicate, second.duplicate, second.id) == (False, True, first.id)
    assert letters(dataset) == {"A": 2}
    assert dataset.upload(saved("x,note\nA,1\nA,1\n"), again=True).id != first.id
    assert letters(dataset) == {"A": 4}


def test_equal_rows_of_two_people_both_count(new_dataset, saved, owner_of, letters):
    dataset = new_dataset(LETTERS)
    for name in ("ada", "bo"):
        assert not owner_of(dataset, name).upload(saved("x\nA\n")).duplicate
        dataset.upload({"x": "B"})
    assert letters(dataset) == {"A": 2, "B": 2}


def test_nothing_sent_is_a_function_of_the_plaintext(new_dataset, saved, owner_of, sent, client):
    dataset, path = new_dataset(LETTERS), saved("x,name\n" + "A,Lovelace\n" * 200)
    owners = [owner_of(dataset, name) for name in ("ada", "bo")]
    sent.clear()
    receipts = [owner.upload(path) for owner in owners]
    assert receipts[0].id != receipts[1].id
    one, other = (json.loads(body) for method, _, body in sent if method == "PUT")
    same = {key for key in one if one[key] == other[key]}
    assert same <= {
        "version",
        "key_fingerprint",
        "schema_fingerprint",
        "rows",
        "staged_seeds",
        "replaces",
    }
    assert one["last_part"]["planes"] != other["last_part"]["planes"]
    remembered = [each.name for each in client.profile.receipts_dir.rglob("*") if each.is_file()]
    for secret in ("Lovelace", hashlib.sha256(path.read_bytes()).hexdigest(), *remembered):
        assert secret not in repr(sent)


def test_replacing_and_withdrawing_refund_nothing(new_dataset, saved, letters):
    dataset = new_dataset(LETTERS, [{"x": "C"}])
    wrong = dataset.upload(saved("x\nA\nA\n"))
    assert letters(dataset) == {"A": 2, "C": 1}
    right = dataset.upload(saved("x\nB\n"), replace=wrong)
    assert letters(dataset) == {"B": 1, "C": 1}
    remaining = dataset.budget().remaining
    dataset.withdraw(right)
    assert dataset.budget().remaining == remaining
    assert letters(dataset) == {"C": 1}
    assert [each.withdrawn for each in dataset.uploads()] == [False, True, True]
    with pytest.raises(crypte.Conflict, match="no longer counts"):
        dataset.upload([{"x": "A"}], replace=wrong)
    assert not dataset.upload(saved("x\nB\n")).duplicate
    assert letters(dataset) == {"B": 1, "C": 1}


def test_withdrawing_a_replaced_upload_names_the_one_that_counts(new_dataset, letters):
    dataset = new_dataset(LETTERS, [{"x": "C"}])
    first = dataset.upload([{"x": "A"}])
    last = dataset.upload([{"x": "B"}], replace=dataset.upload([{"x": "A"}], replace=first))
    with pytest.raises(crypte.Conflict, match=f"replaced by '{last.id}'"):
        dataset.withdraw(first)
    assert letters(dataset) == {"B": 1, "C": 1}
    for upload in (last, first, last):
        dataset.withdraw(upload)
    assert letters(dataset) == {"C": 1}


def test_a_replacement_can_be_repeated(new_dataset, saved, letters):
    """As after a lost reply."""
    dataset, path = new_dataset(LETTERS), saved("x\nB\n")
    wrong = dataset.upload([{"x": "A"}])
    right = dataset.upload(path, replace=wrong)
    with pytest.warns(UserWarning, match="not counted twice"):
        assert dataset.upload(path, replace=wrong).id == right.id
    assert letters(dataset) == {"B": 1}


def test_a_file_that_is_stored_already_can_replace_one_upload(new_dataset, saved, letters):
    dataset, path = new_dataset(LETTERS), saved("x\nB\n")
    stored, first, second = map(dataset.upload, (path, [{"x": "A"}], [{"x": "A"}]))
    with pytest.warns(UserWarning, match="not counted twice"):
        dataset.upload(path, replace=first)
    with pytest.raises(crypte.Conflict, match=f"replaced by '{stored.id}'"):
        dataset.withdraw(first)
    other = dataset.upload([{"x": "C"}], replace=second)
    with pytest.raises(crypte.Conflict, match=f"replaced by '{other.id}'"):
        dataset.upload(path, replace=second)
    assert letters(dataset) == {"B": 1, "C": 1}


def test_an_owner_is_not_told_the_id_of_the_operators_replacement(new_dataset, owner_of, letters):
    dataset = new_dataset(LETTERS)
    ada = owner_of(dataset, "ada")
    hers = ada.upload({"x": "A"})
    theirs = dataset.upload({"x": "B"}, replace=hers)
    with pytest.raises(crypte.Conflict, match="operator has replaced") as refusal:
        ada.withdraw(hers)
    assert theirs.id not in str(refusal.value)
    assert letters(dataset) == {"B": 1}


def test_a_file_can_replace_itself_under_other_options(new_dataset, saved, exact):
    dataset, path = new_dataset({"columns": {"n": {"bounds": [0, 9999]}}}), saved("n\n1.234\n")
    wrong = dataset.upload(path, decimal=".")
    dataset.upload(path, decimal=",", replace=wrong.id)
    assert exact(dataset, "SELECT COUNT(*) FROM {} WHERE n = 1234") == [(1,)]
    assert exact(dataset, "SELECT COUNT(*) FROM {}") == [(1,)]


def test_owners_reach_only_their_own_uploads(new_dataset, owner_of, letters):
    dataset = new_dataset(LETTERS)
    ada, bo = owner_of(dataset, "ada"), owner_of(dataset, "bo")
    hers, his = ada.upload({"x": "A"}), bo.upload({"x": "B"})
    assert [each.id for each in ada.uploads()] == [hers.id]
    assert [each.owner for each in dataset.uploads()] == ["ada", "bo"]
    with pytest.raises(crypte.NotFound):
        ada.withdraw(his)
    with pytest.raises(crypte.NotFound):
        ada.upload({"x": "C"}, replace=his)
    assert letters(dataset) == {"A": 1, "B": 1}


def test_a_closed_collection_takes_withdrawals_only(new_dataset, owner_of, letters):
    dataset = new_dataset(LETTERS, [{"x": "C"}])
    owner = owner_of(dataset, "ada")
    receipt = owner.upload({"x": "A"})
    with pytest.raises(crypte.Forbidden):
        owner.set_collection(open=False)
    dataset.set_collection(open=False)
    with pytest.raises(crypte.Conflict, match="closed"):
        owner.upload({"x": "B"}, replace=receipt)
    assert letters(dataset) == {"A": 1, "C": 1}
    owner.withdraw(receipt)
    dataset.set_collection(open=True)
    owner.upload({"x": "B"})
    assert letters(dataset) == {"B": 1, "C": 1}


def test_a_deleted_dataset_leaves_no_keys_or_uploads(client, new_dataset, saved, letters):
    dataset, path = new_dataset(LETTERS), saved("x\nA\n")
    dataset.upload(path)
    old_key = dataset.info().key_fingerprint
    dataset.delete()
    with pytest.raises(crypte.NotFound):
        dataset.info()
    fresh = client.create_dataset(dataset.name, LETTERS, budget=EXACT, key_bits=2048)
    assert fresh.info().key_fingerprint != old_key
    assert fresh.uploads() == []
    assert not fresh.upload(path).duplicate
    assert letters(fresh) == {"A": 1}


def test_an_interrupted_upload_leaves_nothing(new_dataset, saved, sent, exact):
    dataset = new_dataset({"columns": LETTERS["columns"] | {"n": {"bounds": [0, 9]}}})
    path, shown = saved("x,n\n" + "A,1\nB,2\nB,3\n" * 45_000), []

    def interrupt(_):
        if any("/parts/" in place for _, place, _ in sent):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dataset.upload(path, progress=interrupt)
    assert sent[-1][0] == "DELETE"
    assert dataset.uploads() == []
    assert not dataset.upload(path, progress=shown.append).duplicate
    assert shown == sorted(shown)
    assert shown[-1] == 1
    assert exact(dataset, "SELECT COUNT(*) FROM {} WHERE x = 'B' AND n > 2") == [(45_000,)]
