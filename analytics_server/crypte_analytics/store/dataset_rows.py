"""The AS's own row of each dataset: whether it takes uploads, its generation and its secret."""

import secrets
import time
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from crypte_common.server.database import Database


class DatasetRows:
    def __init__(self, database: Database) -> None:
        self._datasets = database.tables["datasets"]

    def locked(self, writing: Connection, dataset_id: str, name: str) -> Row[Any]:
        """Made if need be. Every change to the dataset's uploads starts here."""
        found = select(self._datasets).filter_by(id=dataset_id).with_for_update()
        if (row := writing.execute(found).first()) is None:
            new = insert(self._datasets).values(
                id=dataset_id,
                name=name,
                open=True,
                # From the clock, so that a dataset that is erased and filled again gets a new one.
                generation=time.time_ns() // 1000,
                secret=secrets.token_bytes(32),
            )
            writing.execute(new)
        return row or writing.execute(found).one()

    def start_generation(self, writing: Connection, dataset_id: str) -> None:
        """Tells later snapshots from those with other uploads. Within one, they are only added."""
        later = self._datasets.c.generation + 1
        writing.execute(update(self._datasets).filter_by(id=dataset_id).values(generation=later))
