"""What an attempt at a query and one at an index have in common.

An attempt draws masks and shares of its own, after its snapshot was fixed, and uses them once.
"""

import secrets
from typing import Any

from crypte_analytics.query.jobs import Job
from crypte_analytics.services import Services
from crypte_analytics.store.snapshots import Snapshot
from crypte_common.wire.datasets import DatasetInfo


class Attempt:
    def __init__(self, job: Job, services: Services, info: DatasetInfo, snapshot: Snapshot) -> None:
        self._job, self._services, self._info, self._snapshot = job, services, info, snapshot
        job.dataset, job.dataset_id = info.name, info.id
        self.id = secrets.token_hex(16)
        self._heading: dict[str, Any] = {
            "dataset": info.name,
            "dataset_id": info.id,
            "query_id": job.key.id,
            "attempt": self.id,
            "analyst": job.key.analyst,
            "snapshot": snapshot.id,
            "generation": snapshot.generation,
            "rows": snapshot.rows,
            "head": snapshot.head,
            "edition": info.edition,
        }
