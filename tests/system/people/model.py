"""Datasets on real servers, each with its plaintext twin in DuckDB."""

import copy
import itertools
from collections import Counter
from dataclasses import dataclass
from datetime import date

import duckdb
import pytest

import crypte
from tests.support.data import AMPLE_BUDGET

HUGE = 10**12  # even a sum of wide numbers gets no noise
_TYPES = {"values": "TEXT", "boolean": "BOOL", "range": "INT", "bounds": "DOUBLE", "dates": "DATE"}
_numbers = itertools.count()


@dataclass(frozen=True)
class Upload:
    id: str
    owner: str
    period: str | None
    rows: list


class Twin:
    """Within a period, a person keeps the first `max_rows` rows of the uploads that count."""

    def __init__(self, client, stack, schema, periods=(), budget=AMPLE_BUDGET):
        self._client, self._stack, self._owners = client, stack, {}
        self.name, self.schema, self.budget = f"linked{next(_numbers)}", schema, budget
        self.periods, self.uploads = list(periods), []
        first = periods[0] if periods else None
        self.dataset = client.create_dataset(
            self.name, schema, budget=budget, key_bits=2048, period=first
        )
        for period in periods[1:]:
            self.dataset.open_period(period)

    def upload(self, owner, rows, period=None, replace=None):
        dataset = self._as(owner)
        dataset.accept_terms(epsilon=self.budget)
        receipt = dataset.upload(rows, period=period, replace=replace and replace.id, again=True)
        if replace:
            self.uploads.remove(replace)
        self.uploads.append(Upload(receipt.id, owner, period, rows))
        return self.uploads[-1]

    def replace(self, upload, rows):
        return self.upload(upload.owner, rows, upload.period, upload)

    def withdraw(self, upload):
        self._as(upload.owner).withdraw(upload.id)
        self.uploads.remove(upload)

    def revise(self, **columns):
        self.schema = copy.deepcopy(self.schema)
        self.schema["columns"] |= columns
        self.dataset.revise(self.schema)

    def drop(self, period):
        self.dataset.drop_period(period)
        self.periods.remove(period)
        self.uploads = [upload for upload in self.uploads if upload.period != period]

    def load(self, database):
        person, columns = self.schema["person"], self.schema["columns"]
        types = {name: _TYPES[next(iter(column))] for name, column in columns.items()}
        types |= {person["id"]: "TEXT"} | ({"period": "TEXT"} if self.periods else {})
        declared = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
        database.execute(f"CREATE TABLE {self.name} ({declared})")
        seen, insert = Counter(), f"INSERT INTO {self.name} VALUES ({', '.join('?' * len(types))})"
        for upload in self.uploads:
            for row in upload.rows:
                who = f"{person.get('register', upload.owner)}: {row[person['id']]}"
                seen[who, upload.period] += 1
                if seen[who, upload.period] <= person["max_rows"]:
                    whole = row | {person["id"]: who, "period": upload.period}
                    database.execute(insert, [whole.get(name) for name in types])

    def _as(self, owner):
        if owner not in self._owners:
            token = self._client.create_token(owner, "owner", [self.name]).token
            session = crypte.connect(self._client.profile, token=token, csp_token=None)
            self._owners[owner] = self._stack.enter_context(session).dataset(self.name)
        return self._owners[owner]


class Judge:
    """Of queries that name the twins as they are now, in braces."""

    def __init__(self, client, **twins):
        self._client, self._database = client, duckdb.connect()
        self._names = {role: twin.name for role, twin in twins.items()}
        for twin in twins.values():
            twin.load(self._database)

    def check(self, *queries):
        for query in queries:
            sql = query.format(**self._names)
            try:
                answer = self._client.sql(sql, epsilon=HUGE)
            except crypte.CrypteError as error:
                error.add_note(sql)
                raise
            self._compare(sql, answer)

    def check_set(self, *queries):
        tables = {f"t{n}": query.format(**self._names) for n, query in enumerate(queries)}
        release = self._client.release(tables, epsilon=HUGE)
        for name, sql in tables.items():
            self._compare(sql, release[name])

    def _compare(self, sql, answer):
        """Keys come first, and are named k0, k1 and so on. Only Crypte shows empty groups."""
        keys = sum(name[0] == "k" and name[1:].isdecimal() for name in answer.columns)
        truth = self._database.execute(sql).fetchall()
        ours, theirs = (
            {tuple(map(_plain, row[:keys])): list(map(_plain, row[keys:])) for row in rows}
            for rows in (answer.rows, truth)
        )
        assert (len(ours), len(theirs)) == (len(answer.rows), len(truth)), sql
        # A person's mean is a quotient on rows, which may be rounded.
        tolerance = 0.01 if " AS mean" in sql else 1e-6
        for key, values in theirs.items():
            found = ours.pop(key, None)
            assert found == pytest.approx(values, abs=tolerance), (key, found, values, sql)
        assert not {key: values for key, values in ours.items() if any(values)}, sql


def _plain(value):
    if isinstance(value, date):
        return value.isoformat()[:10]
    return value if value is None or isinstance(value, str) else float(value)
