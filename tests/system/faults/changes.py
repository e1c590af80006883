"""The operations that change a dataset with periods, for the same faults as those of `World`."""

from collections import Counter
from contextlib import suppress
from functools import partial

import crypte
from tests.system.periods.hospital import revised
from tests.system.periods.network import EXACT, SCAN, Network


class ChangingWorld:
    OPERATIONS = "opening", "revision", "drop", "scan of several periods"

    def __init__(self, servers, random):
        self._servers, self._random = servers, random
        self._network = network = Network(servers.client)
        self.dataset, self._model = network.dataset, network.model
        network.upload("Q1")

    def prepare(self, operation):
        """The operation, as a call that is safe to repeat, and the id of its query if any."""
        network, model, name = self._network, self._model, f"R{self._random.getrandbits(48)}"
        if operation == "revision":
            site = (schema := model.schemas[-1])["columns"]["site"]
            model.schemas.append(revised(schema, site=site | {"values": [name, *site["values"]]}))
            return partial(self.dataset.revise, model.schemas[-1]), None
        for period in model.open[1:]:  # keeps the audits short
            network.drop(period)
        if operation == "opening":
            model.open.append(name)
            return partial(self._open, name), None
        network.open(name)
        network.upload(name)
        self._servers.client.explain(SCAN.sql.format(network.name), epsilon=1)  # checks the upload
        if operation == "drop":
            model.drop(name)
            return partial(self.dataset.drop_period, name), None
        model.charge(model.payers(SCAN), "", EXACT)
        return partial(self._ask, name), name

    def audit(self):
        """Each change is made once, its period and schema take rows, and dropped rows are gone."""
        network, model, info = self._network, self._model, self.dataset.info()
        holding = "SELECT DISTINCT upload_id FROM parts WHERE dataset_id = ?"
        assert {key for (key,) in self._servers.analytics.select(holding, info.id)} == {
            *model.uploads
        }
        assert (info.open_periods, info.dropped_periods) == (
            tuple(sorted(model.open)),
            tuple(sorted(model.dropped)),
        )
        kinds = Counter(entry.kind for entry in self.dataset.ledger().entries)
        assert kinds["period"] == len(model.open + model.dropped) - 1
        assert kinds["drop"] == len(model.dropped)
        assert kinds["revision"] == len(info.earlier_schemas) == len(model.schemas) - 1
        trial = network.upload(model.open[-1])
        network.ask()
        self.dataset.withdraw(trial)
        del model.uploads[trial]

    def _open(self, period):
        """The SDK sends it only once, so a user who got no reply looks before trying again."""
        if period not in self.dataset.info().open_periods:
            with suppress(crypte.Conflict):  # a copy of the request may come first
                self.dataset.open_period(period)

    def _ask(self, query_id):
        sql = SCAN.sql.format(self.dataset.name)
        answer = self._servers.client.sql(sql, epsilon=EXACT, query_id=query_id)
        assert SCAN.groups(answer.rows) == self._model.answer(SCAN)
        return [list(row) for row in answer.rows]
