"""Every owner arrives at the same hash for a person, and sends their rows in the order of it."""

import random
import tomllib
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
import xlsxwriter

import crypte
from crypte.files import load_schema, schema_as_toml
from crypte.owner.encoding import encode
from crypte.owner.options import ReadOptions
from crypte.owner.readers.sources import TableReader
from crypte.sandbox.rehearsal import made_up_table

NHS = {"register": "NHS"}


def schema_of(columns=None, max_rows=1, **keys):
    person = {"id": "who", "max_rows": max_rows} | keys
    return load_schema({"columns": columns or {"x": {"range": [0, 1]}}, "person": person})


def encoded(source, schema):
    options = ReadOptions.given({})
    report, found = encode(TableReader(source, options), schema, options, lambda _: None)
    with found:
        assert report.bad_cells == []
        return found, list(found.parts())


def rows_of(ids):
    return [{"who": who, "x": 1} for who in ids]


def hashes(*ids, **keys):
    return encoded(rows_of(ids), schema_of(**keys))[0].ids.tolist()


def problems(*ids, **keys):
    return [cell.problem for cell in crypte.check(rows_of(ids), schema_of(**keys)).bad_cells]


@pytest.mark.parametrize("keys", [{}, NHS])
@pytest.mark.parametrize(
    "written",
    [
        *(100000, 1e5, np.int32(100000), Decimal("100000.000"), Decimal("1E+5"), "1e+05"),
        *("100000.0", "100000,00", " 0100000 ", "'0100000", '="0100000"'),
        *("\uff11" + "\uff10" * 5, "\u0661" + "\u0660" * 5),
    ],
)
def test_a_number_has_one_hash_however_it_was_exported(written, keys):
    assert hashes(written, **keys) == hashes("100000", **keys)


@pytest.mark.parametrize(
    ("plain", "spellings"),
    [
        ("9434765919", ["943 476 5919", "943-476-5919", "943.476.5919", "943/476\u20115919"]),
        ("9434765919", ["9,434,765,919", "9.434.765.919", "+943\u00a0476 5919", "09-434765919"]),
        ("QQ123456C", ["qq 12 34 56 c", "'QQ-123456-C"]),
        ("1234567L", ["01234567-L", "01.234.567l"]),
    ],
)
def test_separators_do_not_count_in_a_register(plain, spellings):
    assert {hashes(each, **NHS)[0] for each in spellings} == set(hashes(plain, **NHS))


def test_separators_count_in_an_owners_own_ids_and_in_addresses():
    assert len(hashes("1-23", "12-3", "123")) == 3
    assert len(hashes("a.b@example.org", "ab@example.org", **NHS)) == 2


def test_a_hash_depends_on_the_rules_and_on_no_other_id():
    rules = [{}, NHS, {"register": "SSN"}, {"case_matters": True}, {"zeros_matter": True}]
    assert len({hashes("7", **keys)[0] for keys in rules}) == len(rules)
    assert hashes("7", register="nhs", case_matters=False, max_rows=3) == hashes("7", **NHS)
    assert set(hashes("7.0", **NHS)) < set(hashes("Ab", "008", "1-2", "7.0", **NHS))


def test_a_workbook_and_a_text_file_agree(tmp_path, saved):
    with xlsxwriter.Workbook(tmp_path / "ids.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("who", "x"), (9434765919, 1), (123456789, 0)]):
            sheet.write_row(number, 0, row)
    tables = tmp_path / "ids.xlsx", saved("who,x\n012 345 6789,1\n943 476 5919,1\n")
    typed, written = (encoded(each, schema_of(**NHS))[0].ids.tolist() for each in tables)
    assert (typed, len(typed)) == (written, 2)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        *(
            (each, "missing id")
            for each in ("000-00-0000", 9999999999, -1, "Unknown", "Inf", "n.a.")
        ),
        (date(2026, 3, 12), "turned into a date"),
        (1234.5, "may have lost zeros"),
        ("9.434765919E9", "lost digits"),
        ("7.000", "could be 7 or 7000"),
        ("1,234.000", "with decimals"),
        ("9 434 765 919.00", "with decimals"),
        ("9434765919\u00b9", "raised digit"),
        ("9434765919*", "has '*'"),
        ("9434765919; 9434765870", "has ';'"),
        ("{6f9619ff-8b86}", "has '{'"),
    ],
)
def test_a_register_refuses_what_other_owners_might_not_match(written, cause):
    [problem] = problems(written, **NHS)
    assert cause in problem
    assert problems(written) == []


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (["1-23", "123", "12-3"], "in other groups"),
        (["12345.6", "12346.0"], "after the dot"),
        (["012-345", 12345], "zeros_matter"),
        (["123457000000"], "lost digits"),
        ([1234567890123450 + 10 * n for n in range(6)], "lost digits"),
    ],
)
def test_other_ids_can_put_one_in_doubt(ids, cause):
    [problem] = problems(*ids, **NHS)
    assert cause in problem


def test_what_leaves_no_doubt_is_taken():
    assert len(hashes("QQ 123456 C", "QQ 12 34 56 C", "QQ123456C", **NHS)) == 1
    assert len(hashes(1234567890123450, "123457000000", "123457000001", **NHS)) == 3


def test_where_zeros_matter_a_register_takes_no_id_that_was_a_number():
    assert "leading zeros" in problems("7.0", zeros_matter=True, **NHS)[0]


@pytest.mark.parametrize("max_rows", [1, 3, 7])
def test_each_person_has_a_run_with_their_real_rows_first(max_rows):
    """Over several batches and parts. `n` numbers the rows, in more bits than most codes have."""
    choose = random.Random(max_rows).randrange
    table = [{"who": choose(1, 2000), "n": n << 20, "wide": 0} for n in range(9000)]
    columns = {"n": {"bounds": [0, 2**34 - 1]}, "wide": {"range": [0, 999]}}
    columns |= {f"more{n}": {"range": [0, 999]} for n in range(3)}
    table = [dict.fromkeys(columns, 0) | row for row in table]
    found, parts = encoded(table, schema_of(columns, max_rows))

    own = {}
    for row in table:
        own.setdefault(row["who"], []).append(row["n"])
    people = sorted((hashes(who)[0], rows[:max_rows]) for who, rows in own.items())
    bits = np.hstack([np.unpackbits(p, axis=1, count=n, bitorder="little") for p, n in parts])
    real, numbers = bits[-1].astype(bool), (1 << np.arange(34)) @ bits[:34]
    assert found.ids.tolist() == [each for each, _ in people]
    assert np.where(real, numbers, -1).reshape(-1, max_rows).tolist() == [
        rows + [-1] * (max_rows - len(rows)) for _, rows in people
    ]
    assert not bits[:, ~real].any()

    part_of_row = np.repeat(range(len(parts)), [rows for _, rows in parts])
    assert len(parts) > 1
    for index in range(len(parts)):
        expected = found.ids[part_of_row[::max_rows] == index]
        assert found.ids_of_part(index).tolist() == expected.tolist()


def test_a_row_of_nulls_comes_after_the_others_and_before_the_blanks():
    schema = schema_of({"x": {"values": ["A"], "missing": []}}, 3)
    _, [(planes, _)] = encoded([{"who": 1, "x": None}, {"who": 1, "x": "A"}], schema)
    assert planes.ravel().tolist() == [0b001, 0b010, 0b011]


def test_two_ids_with_one_hash_are_one_person(monkeypatch):
    monkeypatch.setattr("crypte.owner.cells.ids.hashed", lambda ids, _: np.ones(len(ids), "u8"))
    found, _ = encoded(rows_of("abc"), schema_of(max_rows=2))
    assert (found.ids.tolist(), found.rows) == ([1], 2)


def test_without_rows_there_are_no_ids():
    found, parts = encoded(rows_of("aab"), schema_of(max_rows=3).but(rows=False))
    assert (len(found.ids), found.rows, parts) == (0, 6, [])


def test_repeats_are_recognised_by_the_digests_that_earlier_releases_stored():
    """The values are those of 0.4.0."""
    table = [{"who": n % 150, "x": n % 7 // 6 if n % 5 else None} for n in range(400)]
    found, _ = encoded(table, schema_of({"x": {"range": [0, 1], "missing": []}}, 2))
    [content] = found.contents
    assert content.in_any_order()[:16] == "0eaa601f511804d4"
    assert content.telling_digest(150)[:16] == "50c897f8da291a91"


@pytest.mark.parametrize("keys", [{}, NHS | {"zeros_matter": True}])
def test_a_rehearsals_ids_suit_any_rules(keys):
    schema = schema_of(max_rows=2, **keys)
    report = crypte.check(made_up_table(schema, 2000), schema)
    assert (report.ok, report.people, report.cut_rows) == (True, 1000, 0)


def test_the_register_survives_toml():
    assert tomllib.loads(schema_as_toml(schema_of(**NHS)))["person"]["register"] == "NHS"
