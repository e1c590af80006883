"""SQLite on the plaintext, as the independent truth."""

import sqlite3


def plaintext(name, columns, rows):
    database = sqlite3.connect(":memory:")
    quoted = ", ".join(f'"{column}"' for column in columns)
    database.execute(f"CREATE TABLE {name} ({quoted})")
    add_rows(database, name, columns, rows)
    return database


def add_rows(database, name, columns, rows):
    marks = ", ".join("?" * len(columns))
    values = [[row[column] for column in columns] for row in rows]
    database.executemany(f"INSERT INTO {name} VALUES ({marks})", values)


def assert_same_groups(rows, truth, keys):
    """Crypte also reports the empty groups that SQL leaves out."""
    ours = {tuple(row[:keys]): tuple(row[keys:]) for row in rows}
    assert len(ours) == len(rows)
    for row in truth:
        assert ours.pop(tuple(row[:keys])) == tuple(value or 0 for value in row[keys:])
    assert not any(any(values) for values in ours.values())
