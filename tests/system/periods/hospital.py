"""Revisions of one schema, and a plaintext model of a dataset that goes through them."""

import duckdb
import numpy as np
import pyarrow as pa

_TABLE = pa.schema(
    dict.fromkeys(["period", "site", "ward"], pa.string())
    | dict.fromkeys(["icu", "flag"], pa.bool_())
    | dict.fromkeys(["days", "cost", "dose", "batch"], pa.int32())
)

FIRST = {
    "views": [["site", "icu"]],
    "columns": {
        "site": {"values": ["North", "South"], "other": "Elsewhere"},
        "icu": {"boolean": True},
        "days": {"range": [1, 6], "missing": []},
        "cost": {"bounds": [100, 900]},
    },
}


def revised(schema, **columns):
    return schema | {"columns": schema["columns"] | columns}


SECOND = revised(
    FIRST,
    site={"values": ["East", "North", "South"], "other": "Elsewhere"},
    ward={"values": ["A", "B", "C"], "missing": []},
)
THIRD = revised(
    SECOND,
    cost={"bounds": [-333, 70_000], "missing": []},
    days={"range": [0, 300], "missing": []},
    dose={"bounds": [0, 999]},
)
FOURTH = revised(THIRD, flag={"boolean": True}) | {"views": [["site", "icu"], ["ward", "icu"]]}
REVISIONS = [FIRST, SECOND, THIRD, FOURTH]


def visits(random, count, schema=FIRST):
    """Rows that fit the schema, so that none is clamped or goes to `other`."""
    columns = {}
    for name, column in schema["columns"].items():
        if "values" in column:
            choices = (
                column["values"] + [column["other"]] if "other" in column else column["values"]
            )
            values = random.choice(choices, count)
        elif "boolean" in column:
            values = random.random(count) < 0.4
        else:
            low, high = column.get("range") or column["bounds"]
            values = random.integers(low, high + 1, count)
        is_null = (random.random(count) < 0.2) & ("missing" in column)
        columns[name] = np.where(is_null, None, values.astype(object)).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def choices_of(column):
    """Each value but NULL, unless it is a wide number."""
    if "range" in column:
        return list(range(column["range"][0], column["range"][1] + 1))
    return [False, True] if "boolean" in column else column["values"]


def truth(sql, rows):
    """DuckDB's answer on the table `t`. Each row has its `period`, and lacks later columns."""
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("t", pa.Table.from_pylist(rows, _TABLE))
        return connection.execute(sql.format("t")).fetchall()
