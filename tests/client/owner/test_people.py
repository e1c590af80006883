"""The cap on rows per person."""

import pytest

import crypte
from crypte.owner.drafting import upload_bytes
from tests.support.data import EXACT

COLUMNS = {
    "x": {"values": ["A", "B"]},
    "y": {"range": [0, 1], "missing": []},
    "n": {"bounds": [0, 9]},
}
CAPPED = {"columns": COLUMNS, "person": {"id": "who", "max_rows": 2}}


def rows_of(*ids):
    return [{"who": who, "x": "A", "y": 0, "n": 0} for who in ids]


@pytest.fixture(scope="module")
def capped(new_dataset):
    """One person with ten rows, and one with a single row, who is padded."""
    busy = [{"who": "ada", "x": "A" if i < 2 else "B", "y": 0, "n": i} for i in range(10)]
    return new_dataset(CAPPED, [*busy, {"who": "bo", "x": "B", "y": None, "n": 9}])


@pytest.mark.parametrize(
    ("query", "source", "rows"),
    [
        ("SELECT COUNT(*) FROM {}", "totals", [(3,)]),
        ("SELECT x, COUNT(*) FROM {} GROUP BY x", "totals", [("A", 2), ("B", 1)]),
        ("SELECT COUNT(*) FROM {} WHERE y IS NULL", "totals", [(1,)]),
        ("SELECT COUNT(*) FROM {} WHERE n < 5", "scan", [(2,)]),
        ("SELECT COUNT(*) FROM {} WHERE NOT (x = 'B' AND n = 9)", "scan", [(2,)]),
        ("SELECT x, COUNT(*) FROM {} WHERE n <> 1 GROUP BY x", "scan", [("A", 1), ("B", 1)]),
    ],
)
def test_the_first_two_rows_count_and_blank_rows_never_do(client, capped, query, source, rows):
    answer = client.sql(query.format(capped.name), epsilon=EXACT)
    assert (answer.source.replace("cache", "scan"), list(answer.rows)) == (source, rows)


def test_the_noise_is_scaled_for_the_cap(client, capped, new_dataset):
    plain = new_dataset({"columns": COLUMNS}, [{"x": "A", "y": 0, "n": 0}])
    for query in ("SELECT COUNT(*) FROM {} WHERE n < 5", "SELECT x, COUNT(*) FROM {} GROUP BY x"):
        [one], [two] = (
            client.explain(query.format(each.name), epsilon=1).measures for each in (plain, capped)
        )
        assert (two.sensitivity, two.scale) == (2 * one.sensitivity, 2 * one.scale)


def test_only_the_number_of_people_shows(new_dataset):
    dataset = new_dataset(CAPPED)
    few, many = dataset.upload(rows_of(*"abc")), dataset.upload(rows_of(*"abc" * 9))
    assert (few.rows, few.size) == (many.rows, many.size)
    assert (many.rows, many.report.people, many.report.cut_rows) == (6, 3, 21)
    assert many.size == upload_bytes(dataset.info().definition, 3, key_bits=2048)


def test_ids_travel_in_several_parts(client, new_dataset):
    """The planes alone would fit one request. With the ids they take two."""
    columns = {"x": {"range": [0, 77]}}
    dataset = new_dataset({"columns": columns, "person": {"id": "who", "max_rows": 3}})
    receipt = dataset.upload({"who": who, "x": who % 78} for who in range(21_000))
    assert receipt.rows == 63_000
    assert client.sql(f"SELECT COUNT(*) FROM {dataset.name}", epsilon=EXACT).rows[0] == (21_000,)


def test_a_person_is_one_in_every_spelling_and_across_batches():
    ids = [7, "007", *range(100, 5100), 7.0, "7,0", " Ada", "ADA", "ada"]
    person = CAPPED["person"] | {"case_matters": False, "zeros_matter": False}
    report = crypte.check(rows_of(*ids), CAPPED | {"person": person})
    assert (report.people, report.cut_rows) == (5002, 3)


@pytest.mark.parametrize("who", [None, " ", "N/A", float("nan"), "1.23457E+11", float(2**60)])
def test_an_id_that_would_merge_people_is_a_bad_cell(who):
    [cell] = crypte.check(rows_of(2**60, who), CAPPED).bad_cells
    assert (cell.row, cell.column) == (2, "who")
