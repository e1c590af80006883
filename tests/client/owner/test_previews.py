"""A check shows what would be sent, and only to the owner."""

from decimal import Decimal

import crypte
from tests.support.cli import run_cli

SCHEMA = """
person = { id = "id", max_rows = 1 }
[columns]
job = { values = ["Care", "Sales", "Law"], missing = [] }
age = { range = [18, 70] }
pay = { bounds = [-10, 900], step = 0.5, missing = [] }
"""
TABLE = "id,job,age,pay\n1,Sales,31,-2.4\n1,Law,70,-9\n2,sales,45,5000\n3,,22,\n4,Care,45,7\n"


def test_a_check_shows_the_rows_after_clamping_rounding_and_the_cap(saved):
    table, schema = saved(TABLE), saved(SCHEMA, "s.toml")
    report = crypte.check(table, schema)
    assert report.columns["pay"].range == (Decimal("-2.5"), 900)
    assert report.preview() == [
        "Rows to be sent: 4.",
        "  job: 'Sales' (2), 'Care' (1). NULLs: 1.",
        "  age: 22 to 45. NULLs: 0.",
        "  pay: -2.5 to 900. NULLs: 1.",
    ]
    printed = run_cli(None, "upload", "d", table, "--check", "--schema", schema).stderr
    assert "\n".join(report.preview()) in printed
    assert "Sales" not in repr(report)


def test_the_range_covers_every_batch():
    rows = [{"x": x, "y": None} for x in (3, *[50] * 9000, 99)]
    wide = {"bounds": [0, 100], "missing": []}
    x, y = crypte.check(rows, {"columns": {"x": wide, "y": wide}}).columns.values()
    assert (x.range, x.nulls, y.range, y.nulls) == ((3, 99), 0, None, 9002)


def test_neither_a_refusal_nor_a_receipt_holds_it(saved, new_dataset):
    schema = saved(SCHEMA, "s.toml")
    assert crypte.check(saved(TABLE + "5,Cook,30,1\n"), schema).preview() == []
    assert new_dataset(schema).upload(saved(TABLE)).report.columns == {}
