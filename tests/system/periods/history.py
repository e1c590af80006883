"""Random steps, each taken by real servers and by the plaintext model."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from tests.system.periods.drawing import MAX_ROWS, PERIODS, first_schema, question_on, revision_of
from tests.system.periods.hospital import visits
from tests.system.periods.model import Batch, Model

KINDS = "rows", "person", "totals"
_EXACT = 10**11  # every epsilon is a multiple, so that budgets run out while the noise is zero
_WEIGHTS = {
    "ask": 12,
    "ask_again": 5,
    "upload": 7,
    "revise": 4,
    "open": 3,
    "replace": 2,
    "withdraw": 2,
    "drop": 1.5,
    "cache": 1.5,
    "index": 1.5,
    "allow": 1,
    "restart": 0.5,
}


class History:
    def __init__(self, servers, seed):
        self._servers, self._random = servers, (random := Random(seed))
        schema, period = first_schema(KINDS[seed % len(KINDS)]), random.choice(PERIODS)
        budget, lifetime = random.randint(15, 50) * _EXACT, random.choice([50, 999]) * _EXACT
        self._model = Model(schema, period, budget, lifetime)
        self._dataset = servers.client.create_dataset(
            f"history{seed}",
            schema,
            budget=budget,
            delta="0.01",
            key_bits=2048,
            period=period,
            lifetime_budget=lifetime,
        )
        token = servers.client.create_token(name := f"ann{seed}", "analyst", [self._dataset.name])
        self._ann, self._analysts = name, {name: servers.connect(token.token), "": servers.client}
        self._asked, self.outcomes = [], Counter()

    def run(self, length):
        drawn = self._random.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=length)
        for step in ["upload", *drawn]:
            print(step)  # a failed test shows them
            getattr(self, f"_{step}")()
            self._compare_books()
        self._dataset.ledger()  # verifies the chain against the books
        counting = {each.id for each in self._dataset.uploads() if not each.withdrawn}
        assert counting == self._model.uploads.keys()

    @property
    def _schema(self):
        return self._model.schemas[-1]

    def _compare_books(self):
        info, model = self._dataset.info(), self._model
        assert {x.name: x.budget.spent for x in info.periods} == {
            name: model.spent[name] for name in model.open + model.dropped
        }
        assert info.lifetime.spent == model.spent.total()
        for period in info.periods:
            assert {name: (x.total, x.spent) for name, x in period.allowances.items()} == {
                name: (cap, model.spent_by[name, period.name])
                for name, cap in model.allowances.items()
            }

    def _open(self):
        if unused := sorted({*PERIODS} - {*self._model.open, *self._model.dropped}):
            self._dataset.open_period(period := self._random.choice(unused))
            self._model.open.append(period)

    def _drop(self):
        if len(self._model.open) > 1:
            self._dataset.drop_period(period := self._random.choice(self._model.open))
            self._model.drop(period)

    def _revise(self):
        self._dataset.revise(schema := revision_of(self._schema, self._random))
        self._model.schemas.append(schema)

    def _upload(self, period=None, replace=None):
        random, period = self._random, period or self._random.choice(self._model.open)
        rows = visits(
            np.random.default_rng(random.getrandbits(32)), random.randint(1, 70), self._schema
        )
        if "person" in self._schema:
            each = random.randint(1, MAX_ROWS)
            rows = [row | {"patient": f"p{place // each}"} for place, row in enumerate(rows)]
        receipt = self._dataset.upload(rows, period=period, replace=replace, again=True)
        self._model.uploads[receipt.id] = Batch(period, self._schema, rows)

    def _replace(self):
        if uploads := self._model.uploads:
            old = self._random.choice(list(uploads))
            self._upload(uploads.pop(old).period, old)

    def _withdraw(self):
        if uploads := self._model.uploads:
            self._dataset.withdraw(old := self._random.choice(list(uploads)))
            del uploads[old]

    def _allow(self):
        self._model.allowances[self._ann] = cap = self._random.randint(2, 15) * _EXACT
        self._dataset.set_allowance(self._ann, cap)

    def _restart(self):
        self._random.choice([self._servers.analytics, self._servers.csp]).kill()
        self._servers.start()

    def _cache(self):
        if self._schema["rows"]:
            self._dataset.cache("days", "site", "icu")

    def _index(self):
        model, analytics = self._model, self._servers.analytics
        if self._schema["rows"] and "person" not in self._schema and model.uploads:
            period = self._random.choice(list(model.uploads.values())).period
            column = self._random.choice(["site", "days"])
            index = {"column": column, "period": period, "epsilon": str(_EXACT), "delta": "1e-6"}
            path = f"/v1/datasets/{self._dataset.name}/indexes"
            reply = analytics.request("POST", path, token=analytics.token, json=index)
            assert reply.is_success == model.affords([period], "", _EXACT), reply.text
            model.charge([period] * reply.is_success, "", _EXACT)

    def _ask(self):
        periods = self._model.open + self._model.dropped
        self._asked.append(question_on(self._schema, periods, self._random))
        self._put(self._asked[-1])

    def _ask_again(self):
        """Its cells may be cached from before the last changes."""
        if self._asked:
            self._put(self._random.choice(self._asked))

    def _put(self, question):
        random, model = self._random, self._model
        analyst, epsilon = random.choice(list(self._analysts)), random.randint(1, 3) * _EXACT
        noise, sql = (
            random.choice(["joint", "independent"]),
            question.sql.format(self._dataset.name),
        )
        print(sql)
        if refusal := model.refusal(question, analyst, epsilon):
            with pytest.raises(refusal):
                self._analysts[analyst].sql(sql, epsilon=epsilon, noise=noise)
            self.outcomes[refusal.__name__] += 1
            return
        answer = self._analysts[analyst].sql(sql, epsilon=epsilon, noise=noise)
        assert question.groups(answer.rows) == model.answer(question)
        assert list(answer.periods) == model.payers(question)
        model.charge(answer.periods, analyst, epsilon)
        self.outcomes[answer.source] += 1
