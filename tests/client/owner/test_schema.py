import tomllib

import pytest

import crypte
from crypte.files import load_schema, schema_as_toml
from crypte.owner.drafting import draft_schema

EVERY_KEY = """
description = "Staff"
views = [["sex", "band"]]
person = { id = "staff number", max_rows = 2 }
[columns]
sex = { values = ["Female", "Male"], aliases = { Female = ["F", 2] }, other = "X" }
age = { range = [18, 70], missing = [-99, "?"], headers = ["years"], description = "At hiring" }
pay = { bounds = [-0.5, 1e6], step = 0.01, missing = [] }
band = { bins = [-inf, 0, 2.5, inf], names = ["debt", "low", "high"] }
hired = { bins = [2020-01-01, "2021-01-01"] }
left = { boolean = true, aliases = { true = ["oui"] } }
"""
SMALL = {"range": [0, 1]}


def test_every_key_survives_toml_and_json(saved):
    schema = load_schema(saved(EVERY_KEY.replace("\n", "\r\n"), "s.toml", "utf-8-sig"))
    assert schema.columns["sex"].labels == ("Female", "Male", "X")
    assert schema.columns["age"].labels == (*range(18, 71), None)
    assert schema.columns["hired"].labels == ("[2020-01-01, 2021-01-01)",)
    assert schema.columns["pay"].planes == (100_000_050).bit_length() + 1
    assert load_schema(tomllib.loads(schema_as_toml(schema))).fingerprint == schema.fingerprint
    assert crypte.Schema.model_validate_json(schema.canonical()).fingerprint == schema.fingerprint


def test_the_order_of_columns_is_part_of_the_fingerprint():
    one, other = (load_schema({"columns": dict.fromkeys(names, SMALL)}) for names in ("ab", "ba"))
    assert one.fingerprint != other.fingerprint


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ({}, "exactly one of"),
        ("text", "exactly one of"),
        ({"range": [0, 1], "values": ["a"]}, "exactly one of"),
        ({"range": [0, 1], "mising": []}, "mising"),
        ({"range": [2, 1]}, "lowest, highest"),
        ({"range": [0, 1.5]}, "whole number"),
        ({"range": [0, 10**6]}, "use `bounds` or `bins`"),
        ({"values": []}, "not be empty"),
        ({"values": ["a", " A"]}, "twice"),
        ({"values": ["a", 1]}, "all text or all whole numbers"),
        ({"values": ["a", ""]}, "missing"),
        ({"values": ["a"], "missing": ["A"]}, "twice"),
        ({"values": ["a"], "aliases": {"b": ["c"]}}, "not a value"),
        ({"values": ["a", "b"], "aliases": {"a": ["b"]}}, "twice"),
        ({"values": ["\ud800"]}, "values"),
        ({"boolean": True, "aliases": {"true": ["false"]}}, "twice"),
        ({"bounds": [1, 1]}, "lowest, highest"),
        ({"bounds": [0, float("inf")]}, "finite"),
        ({"bounds": [0, "1e999999999"]}, "bounds"),
        ({"bounds": [0, 1], "step": "1e-999999999"}, "step"),
        ({"bounds": [0, 1], "step": 0}, "above 0"),
        ({"bounds": [0, 1], "step": 0.3}, "multiples of the step"),
        ({"bounds": [0, 10**12], "step": 0.01}, "steps from zero"),
        ({"bins": [1]}, "at least 2"),
        ({"bins": [1, 1.0]}, "rise"),
        ({"bins": [0, "nan"]}, "an edge is"),
        ({"bins": [0, "1e999999999"]}, "an edge is"),
        ({"bins": [0, "2020-01-01"]}, "all numbers or all dates"),
        ({"bins": [0, 1, 2], "names": ["a"]}, "need 2 names"),
    ],
)
def test_a_bad_column_is_refused_by_name(column, cause):
    with pytest.raises(crypte.InvalidInput, match=cause) as refusal:
        load_schema({"columns": {"x": column}})
    assert "columns.x" in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"columns": {}}, "not be empty"),
        ({"columns": {"a": SMALL, "A": SMALL}}, "twice"),
        ({"columns": {"2020": SMALL}}, "cannot be a number"),
        ({"views": [["a"]]}, "two or more"),
        ({"views": [["a", "nosuch"]]}, "nosuch"),
        ({"views": [["a", "pay"]]}, "wide number"),
        ({"views": [["a", "b"]]}, "the limit is"),
        ({"rows": False}, "needs rows"),
        ({"person": {"id": "A", "max_rows": 2}}, "so it cannot be a column"),
        ({"person": {"id": "id", "max_rows": 0}}, "max_rows"),
    ],
)
def test_a_bad_schema_is_refused(change, cause):
    columns = {"a": {"range": [1, 999]}, "b": {"range": [1, 999]}, "pay": {"bounds": [0, 9]}}
    with pytest.raises(crypte.InvalidInput, match=cause):
        load_schema({"columns": columns} | change)


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [("[columns", "utf-8", "not valid TOML"), (EVERY_KEY, "utf-16", "saved as UTF-8")],
)
def test_a_bad_schema_file_is_refused(saved, text, encoding, cause):
    with pytest.raises(crypte.InvalidInput, match=cause):
        load_schema(saved(text, "s.toml", encoding))


def test_a_draft_fits_its_sample(saved):
    lines = [
        f"{i};{i};Name {i};{20 + i % 5};{['F', 'f', 'M', 'NA'][i % 4]};{i}00,5;{i}.01.2020;yes"
        for i in range(1, 30)
    ]
    path = saved("\n".join(["Staff", ";staff_id;name;age;sex;pay;hired;left", *lines]))
    schema, left_out = draft_schema(path)
    assert list(left_out) == ["staff_id", "name"]
    assert tomllib.loads(schema_as_toml(schema))["columns"] == {
        "age": {"range": [20, 24]},
        "sex": {"values": ["M", "f"], "missing": ["NA"]},
        "pay": {"bounds": [0, 3000], "step": 0.1},
        "hired": {"bins": ["2020-01-01", "2021-01-01"]},
        "left": {"boolean": True},
    }
    assert crypte.check(path, schema).ok
