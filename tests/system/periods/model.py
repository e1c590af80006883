"""A dataset with periods in plaintext: its rows, and what each question must cost and whom."""

import itertools
from collections import Counter
from dataclasses import dataclass

import crypte
from tests.system.periods.hospital import choices_of, truth


@dataclass(frozen=True)
class Batch:
    period: str
    schema: dict
    rows: list


@dataclass(frozen=True)
class Question:
    keys: tuple[str, ...]
    outputs: tuple[str, ...]
    where: str
    filtered: tuple[str, ...]  # the columns that `where` tests, besides `period`

    @property
    def sql(self):
        select = ", ".join([*self.keys, "COUNT(*)", *self.outputs])
        groups = f" GROUP BY {', '.join(self.keys)}" * bool(self.keys)
        return f"SELECT {select} FROM {{}} WHERE {self.where}{groups}"

    def groups(self, rows):
        """Of an answer. SQL leaves an empty group out, and its sum of nothing is NULL."""
        size = len(self.keys)
        return {row[:size]: [x or 0 for x in row[size:]] for row in rows if row[size]}


class Model:
    """It shares no code with the product."""

    def __init__(self, schema, period, budget, lifetime):
        self.schemas, self.open, self.dropped, self.uploads = [schema], [period], [], {}
        self.budget, self.lifetime, self.allowances = budget, lifetime, {}
        self.spent, self.spent_by = Counter(), Counter()

    def drop(self, period):
        self.open.remove(period)
        self.dropped.append(period)
        self.uploads = {key: x for key, x in self.uploads.items() if x.period != period}

    def answer(self, question):
        return question.groups(truth(question.sql, list(self._rows_that_count())))

    def payers(self, question):
        return sorted({batch.period for batch in self._read_by(question)})

    def refusal(self, question, analyst, epsilon):
        """The class of its error, if it has one."""
        every = itertools.product(self.open + self.dropped, self.schemas)
        named = {x.period for x in _able_to_meet(question, [Batch(*x, []) for x in every])}
        if named and named <= set(self.dropped):
            return crypte.InvalidInput
        if not all(_covers(batch.schema, question) for batch in self._read_by(question)):
            return crypte.NotCovered
        if not self.affords(self.payers(question), analyst, epsilon):
            return crypte.BudgetExceeded
        return None

    def affords(self, periods, analyst, epsilon):
        allowance = self.allowances.get(analyst, self.budget)
        return self.spent.total() + epsilon * len(periods) <= self.lifetime and all(
            self.spent[period] + epsilon <= self.budget
            and self.spent_by[analyst, period] + epsilon <= allowance
            for period in periods
        )

    def charge(self, periods, analyst, epsilon):
        for period in periods:
            self.spent[period] += epsilon
            self.spent_by[analyst, period] += epsilon

    def _rows_that_count(self):
        """A person's first rows in a period, whichever uploads hold them."""
        seen = Counter()
        for batch in self.uploads.values():
            for row in batch.rows:
                if person := batch.schema.get("person"):
                    seen[key := (batch.period, row["patient"])] += 1
                    if seen[key] > person["max_rows"]:
                        continue
                yield row | {"period": batch.period}

    def _read_by(self, question):
        return _able_to_meet(question, list(self.uploads.values()))


def _able_to_meet(question, batches):
    """DuckDB tries each row that a batch could hold. The rows that it does hold play no part."""
    rows = [
        dict(zip(question.filtered, values, strict=True)) | {"period": batch.period, "batch": place}
        for place, batch in enumerate(batches)
        for values in itertools.product(*(_domain(batch.schema, x) for x in question.filtered))
    ]
    found = truth(f"SELECT DISTINCT batch FROM t WHERE {question.where}", rows)
    return [batches[place] for (place,) in found]


def _domain(schema, name):
    """Of a wide number, the ends: filters only compare it with a constant between them."""
    if (column := schema["columns"].get(name)) is None:
        return [None]
    return [*(column.get("bounds") or choices_of(column)), *[None] * ("missing" in column)]


def _covers(schema, question):
    needed = {*question.keys, *question.filtered} & schema["columns"].keys()
    return schema["rows"] or len(needed) <= 1 or any(map(needed.issubset, schema["views"]))
