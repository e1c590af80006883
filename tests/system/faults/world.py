"""The operations under test on one dataset, beside a plain record of what they must come to."""

from collections import Counter
from decimal import Decimal
from functools import partial
from unittest import mock

from crypte_common.wire.datasets import StoredUpload
from tests.support.captures import empty_the_pool
from tests.support.data import EXACT, PEOPLE, people

_GROUPS = {"totals": ("sex", "age"), "scan": ("country", "age")}
_SWAMPED = Decimal("0.000001")  # an epsilon at which no two draws give the same table
_PART_ROWS = 128


class World:
    OPERATIONS = (
        "upload",
        "upload in parts",
        "withdrawal",
        "replacement",
        "totals, independent",
        "totals, joint",
        "scan, independent",
        "scan, joint",
        "scan, independent, on a new connection",
    )

    def __init__(self, servers, random):
        self._servers, self._random = servers, random
        self.dataset = servers.new_dataset(PEOPLE)
        self._uploads, self.withdrawn, self._charges = {}, set(), {}
        self._upload(self._new_id(), people(5))

    def prepare(self, operation):
        """The operation, as a call that is safe to repeat, and the id of its query if any."""
        new_id = self._new_id()
        if operation.startswith("upload"):
            count = self._random.randint(1, 9) + _PART_ROWS * ("parts" in operation)
            return partial(self._upload_and_check, new_id, people(count)), None
        if operation == "withdrawal":
            # Checked as one batch, so that the withdrawal sends the other back to be checked.
            self._upload(self._new_id(), people(2))
            self._upload_and_check(new_id, people(3))
            return partial(self._withdraw, new_id), None
        if operation == "replacement":
            self._upload_and_check(old_id := self._new_id(), people(3))
            return partial(self._replace, old_id, new_id, people(2)), None
        source, noise, *on_new_connection = operation.split(", ")
        if source == "scan":  # cached cells would leave nothing to scan
            self._upload_and_check(self._new_id(), people(4))
        if on_new_connection:
            empty_the_pool(self._servers, self.dataset)
        epsilon = self._random.choice([EXACT, _SWAMPED])
        return partial(self._ask, new_id, source, noise, epsilon), new_id

    def audit(self):
        """Every acknowledged upload counts once, and the ledger holds just the answered queries."""
        for source in _GROUPS:
            self._ask(self._new_id(), source, "independent", EXACT)
        checks = {upload.id: upload.check for upload in self._listed()}
        assert checks == dict.fromkeys(self._uploads, "passed")
        assert sorted(self._servers.charges(self.dataset)) == sorted(self._charges)
        assert self.dataset.budget().spent == sum(self._charges.values())

    def counting_at_the_server(self):
        return {upload.id for upload in self._listed() if upload.check != "lost"}

    def repair_uploads(self, may_vanish):
        """Owners send again what is lost, or the operator accepts the loss."""
        lost = {upload.id for upload in self.dataset.lost_uploads()}
        vanished = self._uploads.keys() - lost - self.counting_at_the_server()
        assert may_vanish or not vanished
        for upload_id in sorted(vanished | lost & self._uploads.keys()):
            rows = self._uploads.pop(upload_id)
            if upload_id in vanished or self._random.random() < 0.7:
                self._upload(upload_id, rows)
        self.dataset.accept_loss()

    def has_budget_come_back(self):
        return bool(self._charges.keys() - set(self._servers.charges(self.dataset)))

    def accept_restore(self):
        self.dataset.accept_restore()
        self._charges = {key: self._charges[key] for key in self._servers.charges(self.dataset)}

    def _listed(self):
        """Those that are not withdrawn, without the SDK, which would repair what it finds."""
        analytics, path = self._servers.analytics, f"/v1/datasets/{self.dataset.name}/uploads"
        listed = analytics.request("GET", path, token=analytics.token).raise_for_status().json()
        return [StoredUpload(**upload) for upload in listed if not upload["withdrawn"]]

    def _new_id(self):
        return f"id{self._random.getrandbits(64)}"

    def _upload(self, upload_id, rows):
        with mock.patch("crypte_common.encoding.masked_rows._PART_ROWS", _PART_ROWS):
            self.dataset.upload(rows, upload_id=upload_id, again=True)
        self._uploads[upload_id] = rows

    def _upload_and_check(self, upload_id, rows):
        if upload_id not in self._uploads:
            self._upload(upload_id, rows)
        self._check()

    def _withdraw(self, upload_id):
        if upload_id in self._uploads:
            self.dataset.withdraw(upload_id)
            del self._uploads[upload_id]
            self.withdrawn.add(upload_id)
        self._check()

    def _replace(self, old_id, new_id, rows):
        if old_id in self._uploads:
            self.dataset.upload(rows, upload_id=new_id, replace=old_id)
            self._uploads[new_id] = rows
            del self._uploads[old_id]
            self.withdrawn.add(old_id)
        self._check()

    def _check(self):
        explained = self._servers.client.explain(self._sql("totals"), epsilon=1)
        assert explained.dataset_rows == sum(map(len, self._uploads.values()))

    def _sql(self, source):
        return "SELECT {0}, COUNT(*) FROM {1} GROUP BY {0}".format(
            ", ".join(_GROUPS[source]), self.dataset.name
        )

    def _ask(self, query_id, source, noise, epsilon):
        answer = self._servers.client.sql(
            self._sql(source), epsilon=epsilon, noise=noise, query_id=query_id
        )
        self._charges[query_id] = epsilon
        if epsilon == EXACT:
            rows = (row for upload in self._uploads.values() for row in upload)
            expected = Counter(tuple(row[name] for name in _GROUPS[source]) for row in rows)
            assert {row[:-1]: row[-1] for row in answer.rows if row[-1]} == expected
        return [list(row) for row in answer.rows]
