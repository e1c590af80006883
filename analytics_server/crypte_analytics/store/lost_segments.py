"""Uploads under a period or a revision that a restore of the CSP has lost.

They are lost like any other, but keep their content: the revision may be made again, or a newer
backup found.
"""

from collections.abc import Sequence

from sqlalchemy import func, select, update

from crypte_analytics.store.dataset_rows import DatasetRows
from crypte_analytics.store.totals import TotalsStore
from crypte_common.server.database import Database
from crypte_common.wire.datasets import DatasetInfo

type Held = Sequence[tuple[str, int, str]]
"""The period, revision and id of some segments."""


class LostSegments:
    def __init__(self, database: Database, totals: TotalsStore) -> None:
        self._database, self._totals, self._datasets = database, totals, DatasetRows(database)
        self._segments, self._uploads = database.tables["segments"], database.tables["uploads"]
        self._is_kept = (self._uploads.c.state == "lost") & self._uploads.c.totals.is_not(None)

    def held(self, dataset_id: str) -> Held:
        found = select(*self._segments.c["period", "revision", "id"])
        with self._database.reading() as connection:
            rows = connection.execute(found.filter_by(dataset_id=dataset_id))
            return [(row.period, row.revision, row.id) for row in rows]

    def sort_out(self, info: DatasetInfo, held: Held) -> None:
        """`info` must be newer than `held`, or a new segment would pass for a lost one."""
        uploads = self._uploads.c
        known = [name[-1] for name in held if info.find_segment(*name)]
        gone = [name[-1] for name in held if not info.find_segment(*name)]
        if not (gone or self.count(info.id)):
            return
        with self._database.writing() as connection:
            self._datasets.locked(connection, info.id, info.name)
            counting = select(uploads.segment_id).where(
                uploads.segment_id.in_(gone), uploads.state.in_(("pending", "counted"))
            )
            for segment_id in connection.scalars(counting.distinct()).all():
                self._totals.take_all_out(connection, info.id, segment_id)
                theirs = update(self._uploads).filter_by(segment_id=segment_id, state="pending")
                connection.execute(theirs.values(state="lost"))
            back = update(self._uploads).where(self._is_kept, uploads.segment_id.in_(known))
            if connection.execute(back.values(state="pending")).rowcount:
                self._datasets.start_generation(connection, info.id)

    def count(self, dataset_id: str) -> int:
        """Of the uploads that are lost in this way."""
        own = select(func.count()).where(self._uploads.c.dataset_id == dataset_id, self._is_kept)
        with self._database.reading() as connection:
            return connection.execute(own).scalar_one()
