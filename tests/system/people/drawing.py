"""Seeded tables of visits and deaths, and queries about their people."""

from datetime import date, timedelta

REGISTER = "health number"
VISITS = {
    "site": {"values": ["North", "South", "West"]},
    "icu": {"boolean": True, "missing": []},
    "days": {"range": [0, 5], "missing": []},
    "cost": {"bounds": [-50, 5000], "step": 0.25, "missing": []},
    "admitted": {"dates": ["2025-12-01", "2026-03-31"]},
}
DEATHS = {
    "cause": {"values": ["heart", "lung", "other"]},
    "age": {"range": [60, 69], "missing": []},
    "estate": {"bounds": [1000, 90_000]},
    "died": {"dates": ["2026-01-01", "2026-06-30"], "missing": []},
}
WIDE_DEATHS = DEATHS | {"district": {"range": [1, 300]}}


def schema_of(columns, max_rows=1, register=REGISTER, id="patient"):
    person = {"id": id, "max_rows": max_rows} | ({"register": register} if register else {})
    return {"columns": columns, "person": person}


def rows_of(random, schema, people):
    """One for each mention of a person."""
    return [
        {schema["person"]["id"]: f"P{person}"}
        | {name: _cell(random, column) for name, column in schema["columns"].items()}
        for person in people
    ]


def _cell(random, column):
    if "missing" in column and random.random() < 0.25:
        return None
    match column:
        case {"values": values}:
            return random.choice(values)
        case {"range": (low, high)}:
            return random.randint(low, high)
        case {"bounds": (low, high)}:
            step = column.get("step", 1)
            return random.choice([low, high, *[random.randint(low, high - 1) + step] * 6])
        case {"dates": ends}:
            first, last = map(date.fromisoformat, ends)
            return first + timedelta(random.randint(0, (last - first).days))
    return random.random() < 0.4


class Queries:
    """Over `visits` as v, and `deaths` as d if it is given. Each fits any such twins."""

    def __init__(self, random, visits, deaths=None):
        self._random, self._pick = random, random.choice
        self._id = "v.patient"
        self._from = "{visits} v"
        self._tests = [
            "site <> 'West'",
            "icu",
            "NOT icu",
            "days >= 2",
            "days IS NULL",
            "cost < 2500.5",
            "admitted >= '2026-01-15'",
            "cost > days * 500",
        ]
        self._keys = ["site", "icu", "days", "MONTH(admitted)", "cost >= 1000"]
        self._numbers = ["days", "cost", "days * 2 - 3", "COALESCE(cost, 7)"]
        self._short, self._ids = ["site", "days", "icu"], [self._id]
        self._dates = ["admitted"]
        self._periods = sorted({upload.period for upload in visits.uploads} - {None})
        self._row_keys = ["v.period"] * bool(self._periods)
        if "ward" in visits.schema["columns"]:
            self._keys += ["ward"] * 2
            self._short.append("ward")
        if deaths:
            self._join(deaths)

    def _join(self, deaths):
        their_id = f'd."{deaths.schema["person"]["id"]}"'
        on = f"ON v.patient = {their_id}"
        if deaths.periods:
            on += f" AND d.period = '{self._pick(deaths.periods)}'"
        elif deaths.schema["person"]["id"] == "patient":
            on = self._pick([on, "USING (patient)"])
        self._from += f" {self._pick(['JOIN', 'LEFT JOIN'])} {{deaths}} d {on}"
        self._tests += [
            "cause = 'heart'",
            "cause <> 'lung'",
            "age < 65",
            "estate > cost * 10",
            "died - admitted <= 90",
            "died IS NULL",
            f"{their_id} IS NOT NULL",
            f"({their_id} IS NULL OR icu)",
        ]
        self._keys += ["d.cause", "age", "QUARTER(died)", f"{their_id} IS NULL"]
        self._numbers += ["age", "estate", "died - admitted", "age + days"]
        self._short.append("cause")
        self._ids.append(their_id)
        self._dates.append("died")
        if "district" in deaths.schema["columns"]:
            self._tests += ["district > 100"] * 2
            self._numbers += ["district"] * 2
        if "coroner" in deaths.schema["columns"]:
            self._keys += ["coroner"] * 2

    def any(self):
        return self._pick([self.of_rows, self.of_people, self.of_people, self.of_groups])()

    def table_set(self):
        source, outer = self._pick([lambda: (self._rows(), self._over_rows), self._people])()
        return [outer(source) for _ in range(3)]

    def of_rows(self):
        return self._over_rows(self._rows())

    def of_people(self):
        source, outer = self._people()
        return outer(source)

    def of_groups(self):
        key, bound = self._pick(self._short), self._pick([">= 2", "= 1", "BETWEEN 2 AND 3"])
        inner = f"SELECT {key} AS k0 FROM {self._rows()} GROUP BY {key}, {self._id}"
        return f"SELECT k0, COUNT(*) FROM ({inner} HAVING COUNT(*) {bound}) GROUP BY k0"

    def _rows(self):
        tests = self._some(self._tests, 0, 0, 1)
        if self._periods and self._random.random() < 0.4:
            tests.append(f"v.period {self._pick(['=', '>='])} '{self._pick(self._periods)}'")
        return self._from + _clause("WHERE", tests, " AND ")

    def _over_rows(self, source):
        person, test = self._pick(self._ids), self._pick(self._tests)
        aggregates = [
            *[f"COUNT(DISTINCT {person})"] * 3,
            f"COUNT(DISTINCT {person}) FILTER (WHERE {test})",
            f"COUNT(DISTINCT CASE WHEN {test} THEN {person} END)",
            f"COUNT(*) - COUNT(DISTINCT {person})",
            f"COUNT({person})",
            f"COUNT(DISTINCT {self._pick(self._short)})",
            *self._statistics(self._pick(self._numbers), "days", test),
        ]
        return self._select(source, self._keys + self._row_keys, aggregates)

    def _people(self):
        pick = self._pick

        def only():
            return pick(["", "", f" FILTER (WHERE {pick(self._tests)})"])

        number, day = pick(self._numbers), pick(self._dates)
        small = {
            "n": f"COUNT({pick(['*', number, pick(self._ids)])}){only()}",
            "hits": f"COUNT_IF({pick(self._tests)})",
            "kinds": f"COUNT(DISTINCT {pick(self._short)}){only()}",
            "longest": f"{pick(['MIN', 'MAX'])}(days){only()}",
        }
        large = {
            "total": f"SUM({number}){only()}",
            "extreme": f"{pick(['MIN', 'MAX'])}({number}){only()}",
            "span": f"MAX({day}) - MIN(admitted)",
            "mean": f"AVG({pick(['days', 'cost'])}){only()}",
        }
        truths = {
            "ever": f"{pick(['BOOL_OR', 'BOOL_AND'])}({pick(self._tests)}){only()}",
            "again": "COUNT(*) >= 2",
            "early": f"MIN({day}) < '2026-02-01'",
        }
        chosen = [pick(list(each)) for each in (small, large, truths)]
        values = ", ".join(f"{(small | large | truths)[name]} AS {name}" for name in chosen)
        having = self._some(["COUNT(*) > 1", "SUM(cost) >= 2000", "MAX(days) IS NULL"], 0, 0, 1)
        inner = f"SELECT {self._id}, {values} FROM {self._rows()} GROUP BY {self._id}"
        count, amount, truth = chosen
        source = f"({inner}{_clause('HAVING', having)})"
        source += _clause("WHERE", self._some([truth, f"NOT {truth}", f"{count} >= 1"], 0, 0, 1))

        def outer(source):
            statistics = self._statistics(pick([count, amount, amount]), count, truth)
            return self._select(source, [count, truth], ["COUNT(DISTINCT patient)", *statistics])

        return source, outer

    def _statistics(self, number, small, test):
        return [
            "COUNT(*)",
            f"COUNT({number})",
            f"COALESCE(SUM({number}), 0)",  # a sum of nothing is 0 in Crypte
            f"AVG({number})",
            f"AVG({number}) FILTER (WHERE {test})",
            f"AVG(CASE WHEN {test} THEN 1 ELSE 0 END)",
            f"STDDEV_POP({small})",  # the squares of a wide number would get noise
            f"QUANTILE_DISC({number}, {self._pick([0.25, 0.5, 0.9])})",
        ]

    def _select(self, source, keys, aggregates):
        by = list(dict.fromkeys(self._some(keys, 0, 1, 1, 2)))
        shown, group = by, ", ".join(by)
        if by and self._random.random() < 0.3:
            shown, group = [*by, *(f"GROUPING({key})" for key in by)], f"ROLLUP({group})"
        named = [f"{key} AS k{index}" for index, key in enumerate(shown)]
        outputs = ", ".join([*named, *self._some(aggregates, 1, 2, 3)])
        return f"SELECT {outputs} FROM {source}{' GROUP BY ' * bool(by)}{group}"

    def _some(self, choices, *counts):
        return self._random.sample(choices, self._pick(counts))


def _clause(word, parts, between=""):
    return f" {word} {between.join(parts)}" if parts else ""
