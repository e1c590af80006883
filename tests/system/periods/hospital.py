"""Revisions of one schema, and a plaintext model of a dataset that goes through them."""

import duckdb
import numpy as np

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


def truth(sql, rows):
    """DuckDB's answer on the table `t`. Each row has its `period`, and lacks later columns."""
    with duckdb.connect() as connection:
        connection.execute(
            "CREATE TABLE t (period TEXT, site TEXT, icu BOOL, days INT, cost INT, ward TEXT, "
            "dose INT, flag BOOL)"
        )
        names = "period", *FOURTH["columns"]
        if rows:
            connection.executemany(
                f"INSERT INTO t ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})",
                [[row.get(name) for name in names] for row in rows],
            )
        return connection.execute(sql.format("t")).fetchall()
