"""Dates and long lists, from an owner's table to an answer, against DuckDB."""

import random
from datetime import date, timedelta

import duckdb
import pyarrow
import pytest

import crypte
from crypte_common import limits
from crypte_common.wire.outlines import outlines_of
from tests.support.data import EXACT
from tests.support.forger import Forger

FIRST, LAST = date(2023, 6, 1), date(2024, 12, 31)
CODES = [f"{letter}{n // 10:02}.{n % 10}" for letter in "ABCDE" for n in range(1000)]
FILTERS = [
    "code = 'B10.0'",
    "code <> 'A00.0'",
    "code IN ('A00.0', 'E99.9')",
    "code LIKE 'B1%'",
    "code BETWEEN 'A50' AND 'C25.5'",
    "code IS NULL",
    "day = '2024-01-31'",
    "day > '2024-01-31'",
    "day BETWEEN '2023-06-01' AND '2024-01-31' AND code >= 'C'",
    "day IS NULL",
]


def schema_of(codes, first=FIRST):
    day, code = {"dates": [first, LAST], "missing": []}, {"values": codes, "missing": []}
    return {"columns": {"day": day, "code": code}}


def rows_of(codes, first=FIRST):
    choose = random.Random(len(codes)).choice
    days = [first + timedelta(n) for n in range((LAST - first).days + 1)]
    edges = [
        (first, min(codes)),
        (LAST, max(codes)),
        (date(2024, 1, 31), codes[1100]),
        (None, None),
    ]
    pairs = edges + [(choose(days), choose(codes)) for _ in range(200)]
    return [{"day": day, "code": code} for day, code in pairs]


def assert_agrees(client, dataset, rows, sql):
    with duckdb.connect() as database:
        database.register(dataset.name, pyarrow.Table.from_pylist(rows))
        truth = database.sql(sql := sql.format(dataset.name)).fetchall()
    assert all(row[-1] for row in truth)
    assert {tuple(row) for row in client.sql(sql, epsilon=EXACT).rows if row[-1]} == set(truth)


@pytest.fixture(scope="module", params=["as created", "revised"])
def visits(request, new_dataset):
    dataset = new_dataset(schema_of(CODES), rows := rows_of(CODES))
    if request.param == "revised":
        added = ["A00", *(f"{code}1" for code in CODES[::100]), *(f"F{n}" for n in range(4000))]
        wider = [*CODES, *added], date(2020, 2, 29)
        dataset.revise(schema_of(*wider))
        dataset.upload(later := rows_of(*wider))
        rows += later
    return dataset, rows


@pytest.mark.parametrize("condition", FILTERS)
def test_a_filter_agrees(client, visits, condition):
    assert_agrees(client, *visits, f"SELECT COUNT(*) FROM {{}} WHERE {condition}")


@pytest.mark.parametrize("where", ["", "WHERE code LIKE 'B1%'"])
def test_groups_of_codes_agree(client, visits, where):
    assert_agrees(client, *visits, f"SELECT code, COUNT(*) FROM {{}} {where} GROUP BY code")


def test_a_short_list_can_become_a_long_one(client, new_dataset):
    dataset = new_dataset(schema_of(CODES[::-4]), rows := rows_of(CODES[::-4]))
    dataset.revise(schema_of(CODES))
    assert_agrees(client, dataset, rows, "SELECT COUNT(*) FROM {} WHERE code LIKE 'B%'")


def test_a_form_gets_limits_and_no_long_list(new_dataset):
    day, code = outlines_of(new_dataset(schema_of(CODES)).info())
    assert (day.limits, day.is_date, day.numeric) == (("2023-06-01", "2024-12-31"), True, False)
    assert (code.values, code.unlisted, code.numeric) == ((), 5000, False)


@pytest.mark.slow
def test_the_longest_list_is_created_revised_and_asked(client, new_dataset):
    codes = [f"product number {n:05}" for n in range(limits.CODES)]
    assert len(str(codes)) > limits.REQUEST_BYTES
    dataset = new_dataset(schema_of(codes[1:]), rows := rows_of(codes[1:]))
    dataset.revise(schema_of(codes))
    dataset.upload(later := rows_of(codes))
    assert dataset.info().definition.columns["code"].declared == tuple(codes)
    for condition in ("LIKE 'product number 0%'", "= 'product number 65535'", "IS NULL"):
        assert_agrees(
            client, dataset, rows + later, f"SELECT COUNT(*) FROM {{}} WHERE code {condition}"
        )


@pytest.mark.slow
def test_older_rows_are_read_after_many_insertions(client, new_dataset):
    dataset = new_dataset(schema_of(CODES), rows := rows_of(CODES))
    dataset.revise(schema_of([*CODES, *(f"{x}1" for x in random.Random(1).sample(CODES, 1500))]))
    assert_agrees(client, dataset, rows, "SELECT COUNT(*) FROM {} WHERE code LIKE 'B%'")
    assert_agrees(client, dataset, rows, "SELECT code, COUNT(*) FROM {} GROUP BY code")


def test_a_revision_that_puts_older_rows_out_of_reach_is_refused(client, new_dataset):
    dataset = new_dataset(schema_of(CODES), rows := rows_of(CODES))
    with pytest.raises(crypte.LimitExceeded, match="'code' would have 2,500 more values"):
        dataset.revise(schema_of([*CODES, *(f"{code}1" for code in CODES[::2])]))
    assert len(dataset.info().revisions) == 1
    assert_agrees(client, dataset, rows, "SELECT COUNT(*) FROM {} WHERE code LIKE 'B%'")


@pytest.mark.parametrize(("name", "top"), [("day", (LAST - FIRST).days), ("code", len(CODES))])
def test_a_value_forged_above_its_bound_is_set_aside(servers, name, top):
    dataset, forged = servers.new_dataset(schema_of(CODES)), {}
    for value in (top, top + 1):
        forger = Forger(servers, dataset, [{"day": FIRST, "code": CODES[0]}])
        digits = [[value >> place & 1] for place in range(top.bit_length())]
        forger.planes[forger.columns[name]][: len(digits)] = digits
        forger.send()
        forged[forger.id] = "passed" if value == top else "failed"
    sql = f"SELECT COUNT(*) FROM {dataset.name} WHERE day >= '2024-01-31' OR code IS NULL"
    assert servers.client.sql(sql, epsilon=EXACT).value == 1
    assert {upload.id: upload.check for upload in dataset.uploads()} == forged
