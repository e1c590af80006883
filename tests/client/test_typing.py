"""A user's script passes `mypy --strict`, and its mistakes do not."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# A line that must fail ends in the code of its error.
SCRIPT = """
from typing import assert_type

import crypte
from crypte import col

schema = {"columns": {"a": {"range": [1, 9]}, "b": {"values": ["x"]}}, "rows": True}
wanted = (col("a") == 1) & ~(col("b") != "x") | col("a").between(2, 3)

with crypte.local() as client:
    staff = client.create_dataset("staff", schema, budget=1)
    assert_type(staff.upload([{"a": 1, "b": "x"}], sheet=None), crypte.Receipt)
    result = staff.filter(wanted).count().laplace(0.1, query_id="first")
    assert_type(result, crypte.Result)
    print(result.value + 1, sum(row[-1] for row in result.rows), client.answer("first").rows)
    tables = {
        "counts": (staff.group_by_count("a", "b"), 2),
        "all": "SELECT COUNT(*) FROM staff",
        "gap": staff.group_by("b").agg(gap=1 - col("a").mean().where(wanted) / crypte.count()),
    }
    print(client.explain(tables, error=5).epsilon)
    assert_type(client.release(tables, epsilon=1)["all"], crypte.Result)
    people = staff.join(staff, how="left").per_person(n=crypte.count(), first=col("a").min())
    assert_type(people.filter(col("n") > 1).count().laplace(1), crypte.Result)
    staff.join("other", how="right")  # arg-type
    staff.join(staff.filter(wanted))  # arg-type
    client.sql("", epsilom=1)  # call-arg
    client.sql("", epsilon=1, noise="none")  # arg-type
    staff.filter("a = 1")  # arg-type
    crypte.connect(tokn="")  # call-arg
    crypte.check("a.csv", schema, shet="")  # call-arg
    crypte.conect()  # attr-defined


async def main() -> None:
    async with crypte.connect_async(token="") as client:
        staff = await client.create_dataset("staff", schema, budget=1)
        assert_type(await staff.upload("a.csv"), crypte.Receipt)
        assert_type(await staff.filter(wanted).count().laplace(0.1), crypte.Result)
        assert_type(await staff.sparse_vector(epsilon=1).is_above(wanted, 5), bool)
        people = staff.join(staff, period="2026").per_person(last=col("a").max().where(wanted))
        assert_type(await people.count().laplace(1), crypte.Result)
        await client.sql("", epsilom=1)  # call-arg
        staff.upload("a.csv")  # unused-coroutine
        print(client.sql("", epsilon=1).value)  # attr-defined
        await crypte.connect().datasets()  # misc
"""


@pytest.mark.slow
def test_a_script_has_exactly_its_marked_errors(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--strict", script]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    found = re.findall(r":(\d+): error: .*\[([\w-]+)\]$", output, re.MULTILINE)
    lines = enumerate(SCRIPT.splitlines(), 1)
    marked = {(str(number), line.partition("  # ")[2]) for number, line in lines if "  # " in line}
    assert set(found) == marked, output
