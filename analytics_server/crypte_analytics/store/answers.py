"""Stored queries: the AS's share of each attempt until its release, and then the answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from pydantic_core import from_json
from sqlalchemy import Connection, Row, delete, exists, func, insert, select, update

from crypte_analytics.store.cancellations import Cancellations, QueryKey
from crypte_analytics.store.ledger_mirror import Mirror
from crypte_common.errors import Conflict
from crypte_common.mpc.shares import Numbers
from crypte_common.server.access import Principal
from crypte_common.server.database import Database
from crypte_common.wire.orders import Order, Release
from crypte_common.wire.queries import PastQuery, Query, SetAnswer

_ANSWER_HEAD = 400  # characters; a stored answer states its charge within them, and may be huge


@dataclass(frozen=True)
class StoredQuery:
    request: str
    dataset: str
    dataset_id: str
    answer: SetAnswer | None  # None while it is unknown whether the CSP has charged an attempt
    order: Order | None  # of one of those attempts, unless an earlier release made them


@dataclass(frozen=True)
class Opened:
    """The noisy results of the attempt that was charged, and what it would answer with them."""

    measured: bytes
    draft: str | None  # None from an earlier release, which stored only the facts below
    snapshot: str
    rows: int
    renyi_order: int | None
    threshold_id: str | None


def id_in_use(query_id: str) -> Conflict:
    return Conflict(f"The id {query_id!r} belongs to another query.")


def _past_query(row: Row[*tuple[Any, ...]]) -> PastQuery:
    query = Query.model_validate_json(row.request).model_copy(update={"id": row.id})
    answer = from_json(row.head, allow_partial=True) if row.head else None
    return PastQuery(
        analyst=row.analyst,
        dataset=row.dataset,
        asked=row.asked,
        answered=answer is not None,
        query=query,
        wording=query.wording,
        epsilon=answer and answer["epsilon"],
        delta=answer and answer["delta"],
    )


class AnswerStore:
    def __init__(self, database: Database, mirror: Mirror, cancellations: Cancellations) -> None:
        self._database, self._mirror, self._cancellations = database, mirror, cancellations
        self._queries, self._attempts = database.tables["queries"], database.tables["attempts"]

    def find(self, key: QueryKey) -> StoredQuery | None:
        with self._database.reading() as connection:
            if (row := self._query(connection, key)) is None:
                return None
            own = select(self._attempts.c.order).filter_by(query_id=key.id, analyst=key.analyst)
            orders = [] if row.answer else connection.scalars(own).all()
        order = Order.model_validate_json(orders[0]) if orders and all(orders) else None
        answer = SetAnswer.model_validate_json(row.answer) if row.answer else None
        return StoredQuery(row.request, row.dataset, row.dataset_id, answer, order)

    def analysts_of(self, query_id: str) -> set[str]:
        with self._database.reading() as connection:
            return set(connection.scalars(select(self._queries.c.analyst).filter_by(id=query_id)))

    def forget(self, key: QueryKey, dataset_id: str) -> None:
        own = delete(self._queries).filter_by(**key._asdict(), dataset_id=dataset_id)
        with self._database.writing() as connection:
            connection.execute(own)

    def history(
        self, principal: Principal, current: Mapping[str, str], limit: int, offset: int
    ) -> list[PastQuery]:
        """The newest first: an analyst's own, or everyone's for an operator.

        `current` has the id that each name stands for. Its earlier datasets are left out.
        """
        queries = self._queries.c
        found = select(
            *queries["id", "analyst", "dataset", "asked", "request"],
            func.substr(queries.answer, 1, _ANSWER_HEAD).label("head"),
        )
        found = found.where(
            queries.dataset.not_in(current.keys()) | queries.dataset_id.in_(current.values())
        )
        if principal.datasets is not None:
            found = found.where(
                queries.analyst == principal.name,
                queries.dataset_id.in_(principal.dataset_ids.values()),
            )
        with self._database.reading() as connection:
            rows = connection.execute(
                found.order_by(queries.asked.desc()).limit(limit).offset(offset)
            ).all()
        return list(map(_past_query, rows))

    def keep_share(
        self, order: Order, draft: SetAnswer, request: str, started: datetime, share: Numbers
    ) -> None:
        """Must be on disk before the CSP is asked to release, or a crash would waste the charge."""
        key = QueryKey(order.analyst, order.query_id)
        self._database.require_room()  # for the answer too
        with self._database.writing() as connection:
            if self._enter(connection, key, order.dataset, order.dataset_id, request, started):
                return  # answered by another process, so this attempt can no longer be charged
            attempt = insert(self._attempts).values(
                id=order.attempt,
                query_id=order.query_id,
                analyst=order.analyst,
                snapshot=order.snapshot,
                rows=order.rows,
                order=order.model_dump_json(),
                draft=draft.model_dump_json(),
                share=share.to_bytes(),
            )
            connection.execute(attempt)

    def keep_public(
        self, key: QueryKey, answer: SetAnswer, dataset_id: str, request: str, started: datetime
    ) -> SetAnswer:
        """An answer that needed no attempt. It is stored too, so that its id always gives it."""
        self._database.require_room()
        with self._database.writing() as connection:
            self._enter(connection, key, answer.dataset, dataset_id, request, started)
            return self._fill_in(connection, key, answer, dataset_id)

    def drop_share(self, order: Order) -> None:
        """Forget an attempt that the CSP has refused, and its id if it was the only one."""
        others = exists().where(
            self._attempts.c.query_id == order.query_id, self._attempts.c.analyst == order.analyst
        )
        unanswered = delete(self._queries).filter_by(
            id=order.query_id, analyst=order.analyst, answer=None
        )
        with self._database.writing() as connection:
            connection.execute(delete(self._attempts).filter_by(id=order.attempt))
            connection.execute(unanswered.where(~others))

    def open(self, key: QueryKey, release: Release) -> Opened | SetAnswer:
        """Add the two servers' shares, unless another process has stored the answer by now."""
        charged = select(self._attempts).filter_by(id=release.attempt, query_id=key.id)
        with self._database.reading() as connection:
            if (attempt := connection.execute(charged).first()) is None:
                if (row := self._query(connection, key)) is None or not row.answer:
                    raise id_in_use(key.id)
                return SetAnswer.model_validate_json(row.answer)
        values = np.frombuffer(attempt.share, "<i8") + np.frombuffer(release.share, "<i8")
        return Opened(
            values.tobytes(),
            attempt.draft,
            attempt.snapshot,
            attempt.rows,
            attempt.renyi_order,
            attempt.threshold_id,
        )

    def keep_answer(
        self, key: QueryKey, answer: SetAnswer, dataset_id: str, release: Release
    ) -> SetAnswer:
        """Store it together with its ledger entry. Returns the first that any process stored."""
        with self._database.writing() as connection:
            self._mirror.extend(connection, dataset_id, release.entries)
            return self._fill_in(connection, key, answer, dataset_id)

    def _enter(
        self,
        writing: Connection,
        key: QueryKey,
        dataset: str,
        dataset_id: str,
        request: str,
        started: datetime,
    ) -> bool:
        """Bind the id to the request. Returns whether it has its answer already."""
        self._cancellations.require_none(writing, key, started)
        if (row := self._query(writing, key)) is None:
            own = {"dataset": dataset, "dataset_id": dataset_id, "request": request}
            asked = datetime.now(UTC).isoformat()
            writing.execute(insert(self._queries).values(**key._asdict(), **own, asked=asked))
        elif (row.request, row.dataset_id) != (request, dataset_id):
            raise id_in_use(key.id)
        return bool(row and row.answer)

    def _fill_in(
        self, writing: Connection, key: QueryKey, answer: SetAnswer, dataset_id: str
    ) -> SetAnswer:
        answered = update(self._queries).filter_by(
            **key._asdict(), dataset_id=dataset_id, answer=None
        )
        if writing.execute(answered.values(answer=answer.model_dump_json())).rowcount:
            writing.execute(delete(self._attempts).filter_by(query_id=key.id, analyst=key.analyst))
        elif (row := self._query(writing, key)) and row.dataset_id == dataset_id:
            return SetAnswer.model_validate_json(row.answer)
        return answer

    def _query(self, connection: Connection, key: QueryKey) -> Row[Any] | None:
        return connection.execute(select(self._queries).filter_by(**key._asdict())).first()
