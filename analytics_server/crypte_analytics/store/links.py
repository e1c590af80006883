"""The results of linking, under the CSP's pads. Any of them can be worked out again."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import batched

from sqlalchemy import ColumnElement, Connection, Select, delete, func, insert, select, update

from crypte_analytics.restarts import Reason, Restart
from crypte_common.mpc.linking.holdings import Item
from crypte_common.server.database import Database

_KEPT_BYTES = 2**32  # past this, those go first that were used longest ago
_SAFE = timedelta(hours=1)  # after its last use
_KEYS_AT_ONCE = 1000


class LinkStore:
    def __init__(self, database: Database) -> None:
        tables, self._database = database.tables, database
        self._links, self._blocks = tables["links"], tables["link_blocks"]
        self._sources, self._datasets = tables["link_sources"], tables["datasets"]

    def stored(self, keys: Collection[str]) -> set[str]:
        return self._among(keys)

    def note_use(self, keys: Collection[str]) -> None:
        if stale := self._among(keys, self._links.c.used < _ago(_SAFE / 6)):
            with self._database.writing() as connection:
                for some in batched(stale, _KEYS_AT_ONCE, strict=False):
                    own = update(self._links).where(self._links.c.id.in_(some))
                    connection.execute(own.values(used=_ago()))

    def read(self, key: str, block: int | None = None) -> tuple[bytes, list[bytes]] | None:
        """Its nonce, and all its blocks or one."""
        blocks = self._blocks.c
        found = select(self._links.c.nonce, blocks.planes).filter_by(id=key).join(self._blocks)
        found = found.order_by(blocks.number) if block is None else found.filter_by(number=block)
        with self._database.reading() as connection:
            rows = connection.execute(found).all()
        return (rows[0].nonce, [row.planes for row in rows]) if rows else None

    def keep(
        self, item: Item, nonce: bytes, blocks: Sequence[bytes], generations: Mapping[str, int]
    ) -> None:
        """Unless rows have been withdrawn since `generations`, or it would outlast them."""
        self._database.require_room(size := sum(map(len, blocks)))
        with self._database.writing() as connection:
            for dataset_id, generation in generations.items():
                current = select(self._datasets.c.generation).filter_by(id=dataset_id)
                if generation and connection.scalar(current) != generation:
                    raise Restart(Reason.WITHDRAWAL)
            if connection.scalar(select(self._links.c.id).filter_by(id=item.key)):
                return  # another job came first, with the same values under another pad
            new = insert(self._links).values(id=item.key, nonce=nonce, size=size, used=_ago())
            connection.execute(new)
            numbered = [{"number": number, "planes": each} for number, each in enumerate(blocks)]
            connection.execute(insert(self._blocks).values(link_id=item.key), numbered)
            sources = [{"dataset_id": x.dataset_id, "period": x.period} for x in item.periods]
            connection.execute(insert(self._sources).values(link_id=item.key), sources)
            self._make_room(connection)

    def forget(
        self,
        writing: Connection,
        dataset_id: str,
        periods: Collection[str] | Select[str] | None = None,
    ) -> None:
        """All that was worked out from a dataset, or from some of its periods."""
        own = select(self._sources.c.link_id).filter_by(dataset_id=dataset_id)
        if periods is not None:
            own = own.where(self._sources.c.period.in_(periods))
        writing.execute(delete(self._links).where(self._links.c.id.in_(own)))

    def _among(self, keys: Collection[str], *which: ColumnElement[bool]) -> set[str]:
        ids = self._links.c.id
        with self._database.reading() as connection:
            return {
                key
                for some in batched(keys, _KEYS_AT_ONCE, strict=False)
                for key in connection.scalars(select(ids).where(ids.in_(some), *which))
            }

    def _make_room(self, writing: Connection) -> None:
        links = self._links.c
        later = func.sum(links.size).over(order_by=links.used.desc()).label("later")
        ranked = select(links.id, links.used, later).subquery()
        spare = select(ranked.c.id).where(ranked.c.later > _KEPT_BYTES, ranked.c.used < _ago(_SAFE))
        writing.execute(delete(self._links).where(links.id.in_(spare)))


def _ago(time: timedelta = timedelta()) -> str:
    return (datetime.now(UTC) - time).isoformat()
