"""Seeded random schemas, tables and SQL."""

import random


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.columns = {f"c{index}": self._column(index) for index in range(5)}
        self.slotted = [name for name, column in self.columns.items() if "bounds" not in column]

    def schema(self, with_view):
        views = [self.random.sample(self.slotted, len(self.slotted))] if with_view else []
        return {"columns": self.columns, "views": views}

    def rows(self, count):
        return [{name: self._cell(name) for name in self.columns} for _ in range(count)]

    def condition(self, depth=2, columns=None):
        pick = self.random.choice
        if depth and self.random.random() < 0.7:
            terms = [self.condition(depth - 1, columns) for _ in range(pick([2, 2, 3]))]
            return f"{pick(['', '', 'NOT '])}({pick([' AND ', ' OR ']).join(terms)})"
        name = pick(columns or list(self.columns))
        one, two = (self._literal(self._value(name)) for _ in range(2))
        tests = [f"= {one}", f"<> {one}", f"IN ({one}, {two})", f"NOT IN ({one})"]
        tests += [pick(["IS NULL", "IS NOT NULL"])]
        if "values" not in self.columns[name] and "boolean" not in self.columns[name]:
            cut = self._value(name) + pick([0, 0, 0.25, -100, 100])
            low, high = self.columns[name].get("range") or self.columns[name]["bounds"]
            margin = 0.25 * ("bounds" in self.columns[name])
            cut = min(max(cut, low + margin), high - margin)  # one beyond may be refused
            tests += [f"{op} {cut}" for op in ("<", "<=", ">", ">=")]
            tests += [f"{pick(['', 'NOT '])}BETWEEN {one} AND {two}"]
        return f"{name} {pick(tests)}"

    def query(self, columns=None):
        """SQL with `{}` for the dataset, and the number of its key columns."""
        pick, sample = self.random.choice, self.random.sample
        *by, inner = sample(self.slotted, pick([1, 2, 2, 3]))
        where = f"WHERE {self.condition(columns=columns)}" if self.random.random() < 0.8 else ""
        keys = "".join(f"{name}, " for name in by)
        group = f"GROUP BY {', '.join(by)}" if by else ""
        if self.random.random() < 0.2:
            bound = pick([">= 2", "> 0", "< 3", "= 1", "BETWEEN 2 AND 5"])
            groups = f"{keys}{inner} FROM {{}} {where} GROUP BY {keys}{inner}"
            return (
                f"SELECT {keys}COUNT(*) FROM (SELECT {groups} HAVING COUNT(*) {bound}) {group}",
                len(by),
            )
        aggregates = [
            "COUNT(*)",
            f"COUNT({pick(columns or list(self.columns))})",
            f"COUNT(DISTINCT {inner})",
            f"COUNT(*) FILTER (WHERE {self.condition(1, columns)})",
            f"SUM(CASE WHEN {self.condition(1, columns)} THEN 1 ELSE 0 END)",
        ]
        chosen = ", ".join(sample(aggregates, pick([1, 1, 2, 3])))
        return f"SELECT {keys}{chosen} FROM {{}} {where} {group}", len(by)

    def _column(self, index):
        low, size = self.random.randint(-5, 5), self.random.choice([1, 2, 3, 5])
        column = [
            {"range": [low, low + self.random.choice([3, 7, 35])]},
            {"values": [f"v'{value}" for value in range(size)]},
            self.random.choice([{"boolean": True}, {"range": [low, low + size]}]),
            {"values": ["b", "a"]},
            {"bounds": [low, low + self.random.choice([4, 9, 300])], "step": 0.5},
        ][index]
        return column | ({"missing": []} if self.random.random() < 0.5 else {})

    def _value(self, name):
        column = self.columns[name]
        if "range" in column:
            return self.random.randint(*column["range"])
        if "bounds" in column:
            return self.random.randint(*(2 * bound for bound in column["bounds"])) / 2
        return self.random.choice(column.get("values", [False, True]))

    def _cell(self, name):
        is_null = "missing" in self.columns[name] and self.random.random() < 0.2
        return None if is_null else self._value(name)

    @staticmethod
    def _literal(value):
        return (
            "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value).upper()
        )
