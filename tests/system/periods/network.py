"""A dataset with periods beside the plaintext of its uploads, for tests that script their steps."""

import secrets

import numpy as np

from tests.support.data import AMPLE_BUDGET
from tests.system.periods.hospital import FIRST, visits
from tests.system.periods.model import Batch, Model, Question

EXACT = 10**11
TOTALS = Question(("period", "site"), (), "TRUE", ())
SCAN = Question(("period", "site"), ("SUM(cost)",), "days > 2", ("days",))


class Network:
    def __init__(self, client, budget=AMPLE_BUDGET, **options):
        self.client, self.model = client, Model(FIRST, "Q1", budget, None)
        self.name, self._random = f"n{secrets.token_hex(4)}", np.random.default_rng(0)
        self.dataset = client.create_dataset(
            self.name, FIRST, budget=budget, key_bits=2048, period="Q1", **options
        )

    def open(self, period):
        self.dataset.open_period(period)
        self.model.open.append(period)

    def revise(self, schema):
        self.dataset.revise(schema)
        self.model.schemas.append(schema)

    def drop(self, period):
        self.dataset.drop_period(period)
        self.model.drop(period)

    def upload(self, period, count=12):
        """Returns its id."""
        rows = visits(self._random, count, schema := self.model.schemas[-1])
        receipt = self.dataset.upload(rows, period=period)
        self.model.uploads[receipt.id] = Batch(period, schema, rows)
        return receipt.id

    def send_again(self, upload_id):
        batch = self.model.uploads[upload_id]
        self.dataset.upload(batch.rows, period=batch.period, upload_id=upload_id)

    def ask(self, question=SCAN, client=None):
        """The answer and every period's spend must be the model's."""
        answer = (client or self.client).sql(question.sql.format(self.name), epsilon=EXACT)
        assert question.groups(answer.rows) == self.model.answer(question)
        self.model.charge(self.model.payers(question), "", EXACT)
        self.check_books()
        return answer

    def check_books(self):
        periods = self.dataset.ledger().periods
        assert {name: x.budget.spent for name, x in periods.items() if x.budget.spent} == (
            self.model.spent
        )
