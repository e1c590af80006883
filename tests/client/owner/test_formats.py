import bz2
import gzip
import json
import lzma
import pickle
import sys
from zipfile import ZipFile

import pandas as pd
import pyreadstat
import pytest

import crypte
from crypte.owner.readers import statistics_files, streams
from tests.client.owner.reading import faults, read

COLUMNS = {"age": {"range": [0, 99], "missing": []}, "town": {"values": ["Łódź", "Bern"]}}
ROWS = [(30, "Łódź"), (None, "Bern")]
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
TEXTS = {
    "t.csv": "age,town\n30,Łódź\n,Bern\n",
    "t.xls": "age\ttown\n30\tŁódź\n\tBern\n",
    "t.json": json.dumps(RECORDS, indent=1, ensure_ascii=False),
    "t.jsonl": "\n".join(map(json.dumps, RECORDS)),
}
PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("name", TEXTS)
def test_text_is_read_plain_or_compressed(tmp_path, name, packing, encoding):
    (path := tmp_path / (name + packing)).write_bytes(
        PACKERS[packing](TEXTS[name].encode(encoding))
    )
    assert read(path, COLUMNS) == ROWS


def test_an_archive_must_hold_one_file(tmp_path):
    with ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("in/t.json", TEXTS["t.json"])
        archive.writestr("__MACOSX/in/._t.json", "")
    assert read(path, COLUMNS) == ROWS
    with ZipFile(path, "a") as archive:
        archive.writestr("t.csv", TEXTS["t.csv"])
    with pytest.raises(crypte.InvalidInput, match="holds 2 files"):
        faults(path, COLUMNS)


def test_unpacking_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_ALWAYS_UNPACKED", 1000)
    (path := tmp_path / "t.csv.xz").write_bytes(lzma.compress(b"age\n" + b"1\n" * 10**6))
    with pytest.raises(crypte.InvalidInput, match="200 times its size"):
        faults(path, COLUMNS)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.csv.gz", gzip.compress(TEXTS["t.csv"].encode(), mtime=0)[:-9], "cannot be unpacked"),
        ("t.zip", b"text", "cannot be unpacked"),
        ("t.parquet.gz", b"x", "Unpack it"),
        ("t.pdf", b"%PDF-1.7\n", "a PDF document"),
        ("t.xls", b"<html><table><tr><td>age", "HTML"),
        ("t.db", b"SQLite format 3\0", "SQLite"),
        ("t.pkl", pickle.dumps(1), "pickle"),
        ("t.sav", b"text", "SPSS"),
        ("t.json", b'[{"age": 1, "town": "Bern"}, {"age"', "not valid"),
        ("t.json", b'[{"age": 1, "town": "Bern"}] [{"age": 2}]', "not valid"),
        ("t.json", b"[[1, 2]]", "Item 1 is not an object"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(crypte.InvalidInput, match=cause):
        faults(tmp_path / name, COLUMNS)


def test_long_json_is_read_across_its_chunks(saved):
    for text in (json.dumps(RECORDS * 3000), "\r\n".join(map(json.dumps, RECORDS * 3000))):
        assert read(saved(text, "t.json"), COLUMNS) == ROWS * 3000


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_labels_and_missing_codes(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(statistics_files, "_ROWS", 1)
    refused, path = 99 if kind == "sav" else "a", tmp_path / f"t.{kind}"
    missing = {"missing_ranges" if kind == "sav" else "missing_user_values": {"age": [refused]}}
    labels = {"town": {1: "Łódź", 2: "Bern"}, "age": {refused: "Refused"}}
    frame = pd.DataFrame({"age": [30, refused], "town": [1, 2]})
    getattr(pyreadstat, f"write_{kind}")(frame, path, variable_value_labels=labels, **missing)
    assert read(path, COLUMNS) == ROWS
    assert read(path, {"town": {"values": [1, 2], "other": 9}}) == [(1,), (2,)]
    assert "'Bern'" in faults(path, {"town": {"values": ["Łódź", "2"]}})[0]
    with pytest.raises(crypte.InvalidInput, match="in place of 'Bern'"):
        faults(path, {"town": {"values": ["Łódź", "2"], "other": "Else"}})


def test_sas_transport_files_and_the_extra(tmp_path, monkeypatch):
    pyreadstat.write_xport(pd.DataFrame(RECORDS), path := tmp_path / "t.xpt")
    assert read(path, COLUMNS) == ROWS
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(crypte.InvalidInput, match=r"\[stats\]"):
        faults(path, COLUMNS)


def test_text_decoded_on_a_guess_does_not_go_to_other(saved):
    path = saved("town\nŁódź\nRome\n", encoding="cp1250")
    town = {"town": {"values": ["Łódź"], "other": "Else"}}
    [fault] = faults(path, town)
    assert fault.startswith("row 2")
    assert "--encoding" in fault
    assert read(path, town, encoding="cp1250") == [("Łódź",), ("Else",)]


@pytest.mark.parametrize("shift", range(3))
def test_long_utf_8_with_cr_line_ends(saved, shift):
    text = "town,x" + "x" * shift + "\r" + f"Łódź,{'€' * 1000}\r" * 800
    assert read(saved(text), {"town": COLUMNS["town"]}) == [("Łódź",)] * 800


def test_bad_bytes_after_the_first_mebibyte(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(b"age,town\n" + b"1,Bern\n" * 200_000 + b"2,\xa3\n")
    with pytest.raises(crypte.InvalidInput, match="--encoding"):
        faults(path, COLUMNS)


def test_a_long_cell_in_a_column_that_is_not_read(saved):
    assert read(saved(f"age,town,note\n30,Bern,{'x' * 140_000}\n"), COLUMNS) == [(30, "Bern")]


@pytest.mark.parametrize("between", ["", "2,plain,Bern\n"])
def test_stray_quotes_that_pair_up(saved, between):
    path = saved(f'age,note,town\n1,"tall,Bern\n{between}3,6 feet 2",Bern\n')
    with pytest.raises(crypte.InvalidInput, match=r"Row 2 .*--keep-row 2"):
        faults(path, COLUMNS)
    assert read(path, COLUMNS, keep_rows=[2]) == [(1, "Bern")]


def test_an_address_on_two_lines_is_one_cell(saved):
    path = saved('age,address\n30,"1 Main St\nSpringfield, IL"\n')
    assert read(path, {"age": COLUMNS["age"]}) == [(30,)]
