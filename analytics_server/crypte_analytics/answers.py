"""Stored queries: the AS's share of each attempt until its release, and then the answer."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Row, delete, exists, insert, select, update

from crypte_analytics.cancellations import Cancellations
from crypte_analytics.mirror import Mirror
from crypte_common.errors import Conflict
from crypte_common.orders import Order, Release
from crypte_common.paillier import Slots
from crypte_common.questions import PastQuery, Query, SetAnswer
from crypte_common.server.access import Principal
from crypte_common.server.database import Database


@dataclass(frozen=True)
class Claim:
    """What a query id is bound to."""

    analyst: str
    request: str

    def is_open_to(self, caller: Principal) -> bool:
        return caller.role == "operator" or caller.name == self.analyst


@dataclass(frozen=True)
class Stored:
    claim: Claim
    dataset: str
    answer: SetAnswer | None  # None while it is unknown whether the CSP has charged an attempt


@dataclass(frozen=True)
class Opened:
    """The noisy results of the attempt that was charged, with its uploads and its noise."""

    values: NDArray[np.int64]
    snapshot: str
    rows: int
    renyi_order: int | None


def id_in_use(query_id: str) -> Conflict:
    return Conflict(f"The id {query_id!r} belongs to another query.")


class AnswerStore:
    def __init__(self, database: Database, mirror: Mirror, cancellations: Cancellations) -> None:
        self._database, self._mirror, self._cancellations = database, mirror, cancellations
        self._queries, self._attempts = database.tables["queries"], database.tables["attempts"]

    def find(self, query_id: str) -> Stored | None:
        with self._database.reading() as connection:
            row = self._query(connection, query_id)
        if row is None:
            return None
        answer = SetAnswer.model_validate_json(row.answer) if row.answer else None
        return Stored(Claim(row.analyst, row.request), row.dataset, answer)

    def history(self, principal: Principal, limit: int, offset: int) -> list[PastQuery]:
        """The newest first: an analyst's own, or everyone's for an operator."""
        queries = self._queries.c
        found = select(
            *queries["id", "analyst", "dataset", "asked", "request"],
            queries.answer.is_not(None).label("answered"),
        )
        if principal.datasets is not None:
            found = found.where(
                queries.analyst == principal.name, queries.dataset.in_(principal.datasets)
            )
        with self._database.reading() as connection:
            rows = connection.execute(
                found.order_by(queries.asked.desc()).limit(limit).offset(offset)
            ).all()
        return [
            PastQuery(
                analyst=row.analyst,
                dataset=row.dataset,
                asked=row.asked,
                answered=row.answered,
                query=Query.model_validate_json(row.request).model_copy(update={"id": row.id}),
            )
            for row in rows
        ]

    def keep_share(self, order: Order, claim: Claim, started: datetime, share: Slots) -> None:
        """Must be on disk before the CSP is asked to release, or a crash would waste the charge."""
        with self._database.writing() as connection:
            self._cancellations.require_none(connection, order.query_id, started)
            if (row := self._query(connection, order.query_id)) is None:
                query = insert(self._queries).values(
                    id=order.query_id,
                    dataset_id=order.dataset_id,
                    dataset=order.dataset,
                    analyst=claim.analyst,
                    asked=datetime.now(UTC).isoformat(),
                    request=claim.request,
                )
                connection.execute(query)
            elif Claim(row.analyst, row.request) != claim:
                raise id_in_use(order.query_id)
            elif row.answer:  # by another process, so this attempt can no longer be charged
                return
            attempt = insert(self._attempts).values(
                id=order.attempt,
                query_id=order.query_id,
                snapshot=order.snapshot,
                rows=order.rows,
                renyi_order=order.renyi_order,
                share=share.astype("<u8").tobytes(),
            )
            connection.execute(attempt)

    def drop_share(self, order: Order) -> None:
        """Forget an attempt that the CSP has refused, and its id if it was the only one."""
        others = exists().where(self._attempts.c.query_id == order.query_id)
        unanswered = delete(self._queries).filter_by(id=order.query_id, answer=None)
        with self._database.writing() as connection:
            connection.execute(delete(self._attempts).filter_by(id=order.attempt))
            connection.execute(unanswered.where(~others))

    def open(self, query_id: str, release: Release) -> Opened | SetAnswer:
        """Add the two servers' shares, unless another process has stored the answer by now."""
        charged = select(self._attempts).filter_by(id=release.attempt, query_id=query_id)
        with self._database.reading() as connection:
            if (attempt := connection.execute(charged).first()) is None:
                if (row := self._query(connection, query_id)) is None or not row.answer:
                    raise id_in_use(query_id)
                return SetAnswer.model_validate_json(row.answer)
        values = np.frombuffer(attempt.share, "<i8") + np.frombuffer(release.share, "<i8")
        return Opened(values, attempt.snapshot, attempt.rows, attempt.renyi_order)

    def keep_answer(self, answer: SetAnswer, dataset_id: str, release: Release) -> SetAnswer:
        """Store it together with its ledger entry. Returns the first that any process stored."""
        answered = update(self._queries).filter_by(id=answer.id, answer=None)
        with self._database.writing() as connection:
            self._mirror.extend(connection, dataset_id, release.entries)
            if connection.execute(answered.values(answer=answer.model_dump_json())).rowcount:
                connection.execute(delete(self._attempts).filter_by(query_id=answer.id))
            elif (row := self._query(connection, answer.id)) and row.dataset_id == dataset_id:
                return SetAnswer.model_validate_json(row.answer)
        return answer

    def _query(self, connection: Connection, query_id: str) -> Row[Any] | None:
        return connection.execute(select(self._queries).filter_by(id=query_id)).first()
