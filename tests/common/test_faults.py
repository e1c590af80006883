import copy
import re

import pytest

from crypte_common.errors import CrypteError
from crypte_common.model import validating
from crypte_common.schema import Schema
from crypte_common.wire.datasets import NewDataset, NewToken
from crypte_common.wire.queries import Preview, Query

INTERNALS = re.compile(
    r"body\.|should|Input|Tuple|Dictionary|validation|Field required|Extra inputs|Value error|tag"
    r"|constrained|function-|\[key\]|\^|instance of|written differently|another type"
    r"|\.\((values|range|bounds|bins|boolean)\)|\.(int|str|float|bool|and|not|in|=|moment|place)\b"
)
TEST = {"op": "=", "column": "a", "value": 1}
PLAN = {
    "dataset": "t",
    "where": {
        "op": "and",
        "terms": [{"op": "not", "term": TEST}, {"op": "in", "column": "a", "values": [1]}],
    },
    "by": [
        "a",
        {"kind": "cases", "name": "c", "cases": [{"when": TEST, "then": 1}]},
        {"kind": "place", "name": "p", "column": "a", "unit": 1, "base": 2},
    ],
    "outputs": [{"name": "n", "term": {"kind": "moment", "statistic": "sum", "column": "a"}}],
    "order_by": [{"output": "n", "descending": True}],
    "limit": 1,
}
SCHEMA = {
    "columns": {
        "a": {"values": ["x"], "aliases": {"x": ["y"]}, "missing": ["?"]},
        "b": {"range": [0, 1]},
        "c": {"bounds": [0, 10], "step": 1, "unit": "%"},
        "d": {"bins": [0, 1], "names": ["low"]},
        "e": {"boolean": True},
    },
    "views": [["a", "b"]],
    "person": {"id": "who", "max_rows": 2},
}
REQUESTS = [
    (Query, {"plan": PLAN, "epsilon": "1", "id": "q", "noise": "joint"}),
    (Preview, {"tables": {"t": {"sql": "SELECT", "weight": 1}}, "error": 1.0}),
    (NewDataset, {"name": "t", "schema": SCHEMA, "budget": "1", "key_bits": 2048}),
    (NewToken, {"name": "ada", "role": "analyst", "datasets": ["t"]}),
]
BAD = [None, True, -1, 0.5, 10**30, float("nan"), "", "0,5", "A b\n", "\ud800", "x" * 70_000]
BAD += [[], ["a"] * 13, [[]], {}, {"op": "?"}, {"kind": "?"}, {1: 2}, b"x", object()]


def spoiled(value):
    yield from BAD
    if isinstance(value, dict):
        yield value | {"unknown": 1}
        yield from ({k: v for k, v in value.items() if k != gone} for gone in value)
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for part in spoiled(value[key]):
                changed = copy.copy(value)
                changed[key] = part
                yield changed


def message(model, fields):
    try:
        with validating("request"):
            model.model_validate(fields)
    except CrypteError as error:
        return str(error).removeprefix("Invalid request: ")
    return None


@pytest.mark.parametrize(("model", "fields"), REQUESTS)
def test_no_bad_value_shows_how_it_was_validated(model, fields):
    assert message(model, fields) is None
    messages = {message(model, each) for each in spoiled(fields)} - {None}
    assert len(messages) > 10
    assert [each for each in messages if INTERNALS.search(each) or len(each) > 1000] == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"by": list("abcdefghijklm")}, "plan.by: may have at most 12 groupings"),
        ({"outputs": []}, "plan.outputs: must not be empty"),
        ({"by": [{"kind": "cases", "name": "c"}]}, "plan.by.0.cases: is required"),
        (
            {"where": TEST | {"value": []}},
            "plan.where.value: must be true or false, or a whole number, or a number, or text",
        ),
    ],
)
def test_a_place_is_named_as_it_was_written(change, expected):
    assert message(Query, {"plan": PLAN | change, "epsilon": 1}) == expected


@pytest.mark.parametrize("name", ["count", "int", "net pay", "columns"])
def test_a_users_own_name_stays_in_the_place(name):
    found = message(Schema, {"columns": {name: {"range": [0, "x"]}}})
    assert found == f"columns.{name}.range.1: must be a whole number"
