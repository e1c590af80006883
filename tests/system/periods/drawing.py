"""Seeded schemas, revisions and questions for the hospital's columns."""

import copy

from tests.system.periods.hospital import choices_of
from tests.system.periods.model import Question

PERIODS = [f"Q{number}" for number in range(1, 8)]
MAX_ROWS = 3
_LATER_COLUMNS = {
    "ward": {"values": ["A", "B"]},
    "flag": {"boolean": True},
    "dose": {"bounds": [0, 999]},
}


def first_schema(kind):
    columns = {
        "site": {"values": ["North", "South"]},
        "icu": {"boolean": True},
        "days": {"range": [1, 4]},
    }
    if kind != "totals":
        columns["cost"] = {"bounds": [100, 900]}
    person = {"person": {"id": "patient", "max_rows": MAX_ROWS}} if kind == "person" else {}
    return {"rows": kind != "totals", "views": [["site", "icu"]], "columns": columns} | person


def revision_of(schema, random):
    schema = copy.deepcopy(schema)
    columns = schema["columns"]
    for _ in range(random.randint(1, 3)):
        name = random.choice([*columns, *_LATER_COLUMNS, "a view"])
        if name == "a view":
            view = random.sample(_listed(schema), 2)
            schema["views"] += [view] * (set(view) not in map(set, schema["views"]))
        elif name in columns:
            _widen(columns[name], random)
        elif schema["rows"] or "bounds" not in _LATER_COLUMNS[name]:
            columns[name] = copy.deepcopy(_LATER_COLUMNS[name])
            columns[name] |= random.choice([{}, {"missing": []}])
    return schema


def question_on(schema, periods, random):
    """None is public: it has a sum, or groups by a private column."""
    columns = schema["columns"]
    if schema["rows"]:
        keys = random.sample(_listed(schema), random.randint(0, 2))
        filtered = random.sample(list(columns), random.randint(0, 2))
        number = random.choice([name for name in columns if name in ("days", "cost", "dose")])
        cut = random.randint(*columns["cost"]["bounds"])
        outputs = f"SUM({number})", f"COUNT({number})", f"COUNT(*) FILTER (WHERE cost >= {cut})"
    else:
        keys = random.choice([*schema["views"], *([name] for name in columns)])
        filtered, outputs = random.sample(keys, random.randint(0, 1)), ()
    tests = [_test_of(name, columns[name], random) for name in filtered]
    if random.random() < 0.6:
        tests.append(f"period {random.choice(['=', '>=', '<=', '<>'])} '{random.choice(periods)}'")
    random.shuffle(tests)
    where = tests.pop() if tests else "TRUE"
    for test in tests:
        where = f"({where}) {random.choice(['AND', 'AND', 'OR'])} {test}"
    keys = ["period"] * (random.random() < 0.4) + keys
    return Question(tuple(keys), outputs, where, tuple(filtered))


def _listed(schema):
    return [name for name, column in schema["columns"].items() if "bounds" not in column]


def _widen(column, random):
    if "boolean" in column or random.random() < 0.25:
        column["missing"] = []
    elif values := column.get("values"):
        values.insert(random.randint(0, len(values)), f"New{len(values)}")
    else:
        ends, most = (column["range"], 2) if "range" in column else (column["bounds"], 5000)
        ends[0] -= random.choice([0, random.randint(1, most)])
        ends[1] += random.choice([0, random.randint(1, most)])


def _test_of(name, column, random):
    if "missing" in column and random.random() < 0.3:
        return f"{name} IS {random.choice(['', 'NOT '])}NULL"
    if "bounds" in column:  # inside the bounds of every revision
        return f"{name} {random.choice('<>')} {random.randint(101, 899)}"
    return f"{name} {random.choice(['=', '=', '<>'])} {random.choice(choices_of(column))!r}"
