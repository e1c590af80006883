"""Queries from request to answer: each id runs once, outlives its request, and can be watched."""

import asyncio
import secrets
from dataclasses import dataclass, field
from functools import partial

from crypte_analytics.answers import AnswerStore, Claim, Stored, id_in_use
from crypte_analytics.attempt import Attempt
from crypte_analytics.csp import Csp
from crypte_analytics.preparation import Prepared, prepare
from crypte_analytics.presentation import present
from crypte_analytics.snapshots import SnapshotGone, Snapshots
from crypte_common.errors import Cancelled, Conflict, NotFound, Unavailable
from crypte_common.messages import Answer, Explanation, Progress, Query
from crypte_common.orders import Release
from crypte_common.server.access import Principal

_RESTARTS = 3
_FAILURE_KEPT_SECONDS = 300  # for a client that polls


@dataclass
class _Run:
    claim: Claim
    task: asyncio.Task[Answer] = field(init=False)
    attempt: Attempt | None = None
    in_doubt: bool = False  # an earlier run may have been charged


class Queries:
    def __init__(self, csp: Csp, snapshots: Snapshots, store: AnswerStore) -> None:
        self._csp, self._snapshots, self._store = csp, snapshots, store
        self._runs: dict[str, _Run] = {}

    async def explain(self, query: Query, analyst: Principal) -> Explanation:
        return (await prepare(query, analyst, self._csp, self._snapshots)).explanation()

    async def submit(
        self, query: Query, analyst: Principal, wait: float | None
    ) -> Answer | Progress:
        query_id = query.id or secrets.token_hex(16)
        claim = Claim(analyst.name, query.model_dump_json(exclude={"id"}, exclude_defaults=True))
        run = self._runs.get(query_id)
        if run is None or run.task.done():
            run = self._runs[query_id] = _Run(claim)
            run.task = asyncio.create_task(self._answer(query_id, query, analyst, run))
            run.task.add_done_callback(partial(self._retire, query_id, run))
        elif run.claim != claim:
            raise id_in_use(query_id)
        return await _outcome(query_id, run, analyst, wait)

    async def watch(
        self, query_id: str, analyst: Principal, wait: float | None
    ) -> Answer | Progress:
        if (run := self._runs.get(query_id)) and run.claim.analyst == analyst.name:
            if not run.task.done():
                return await _outcome(query_id, run, analyst, wait)
        else:
            run = None
        stored = await asyncio.to_thread(self._store.find, query_id)
        if stored and stored.claim.analyst == analyst.name:
            analyst.require_dataset(stored.dataset)
            if stored.answer:
                return stored.answer
            if run is None:
                raise Unavailable("The query was interrupted. Send it again under the same id.")
        if run is None:
            raise NotFound(f"You have no query {query_id!r}.")
        return await _outcome(query_id, run, analyst, wait)

    async def cancel(self, query_id: str, principal: Principal) -> None:
        run = self._runs.get(query_id)
        allowed = run and (principal.role == "operator" or run.claim.analyst == principal.name)
        if run is None or not allowed or run.task.done():
            raise NotFound(f"You have no running query {query_id!r}.")
        if run.in_doubt or (run.attempt and run.attempt.releasing):
            raise Conflict("It is too late to cancel: the answer is being released.")
        run.task.cancel()
        await asyncio.wait([run.task])

    async def _answer(self, query_id: str, query: Query, analyst: Principal, run: _Run) -> Answer:
        stored = await asyncio.to_thread(self._store.find, query_id)
        if answer := _earlier_answer(query_id, stored, run.claim):
            return answer
        run.in_doubt = stored is not None
        for _ in range(_RESTARTS):
            prepared = await prepare(query, analyst, self._csp, self._snapshots)
            if not run.in_doubt:
                prepared.info.budget.after(query.epsilon)  # spares the work; the CSP decides
            run.attempt = Attempt(query_id, run.claim, prepared, self._store)
            try:
                release = await run.attempt.run(self._csp, self._snapshots)
            except SnapshotGone:
                continue
            run.attempt.releasing = True
            return await asyncio.to_thread(self._finish, query_id, prepared, release)
        raise Unavailable("Uploads kept being withdrawn during the scan. Nothing was charged.")

    def _finish(self, query_id: str, prepared: Prepared, release: Release) -> Answer:
        opened = self._store.open(query_id, release)
        columns, rows = present(prepared.plan, prepared.physical.over(opened.rows), opened.values)
        answer = Answer(
            id=query_id,
            dataset=prepared.info.name,
            columns=columns,
            rows=rows,
            epsilon=prepared.query.epsilon,
            noise=prepared.query.noise,
            source=prepared.physical.source,
            dataset_rows=opened.rows,
            snapshot=opened.snapshot,
        )
        self._store.keep_answer(answer)
        return answer

    def _retire(self, query_id: str, run: _Run, _: object) -> None:
        def forget() -> None:
            if self._runs.get(query_id) is run:
                del self._runs[query_id]

        run.attempt = None
        if run.task.cancelled() or run.task.exception():
            asyncio.get_running_loop().call_later(_FAILURE_KEPT_SECONDS, forget)
        else:
            forget()


def _earlier_answer(query_id: str, stored: Stored | None, claim: Claim) -> Answer | None:
    if stored and stored.claim != claim:
        raise id_in_use(query_id)
    return stored.answer if stored else None


async def _outcome(
    query_id: str, run: _Run, analyst: Principal, wait: float | None
) -> Answer | Progress:
    await asyncio.wait([run.task], timeout=wait)
    if not run.task.done():
        return Progress(id=query_id, done=run.attempt.done if run.attempt else 0)
    if run.task.cancelled():
        raise Cancelled("The query was cancelled. Nothing was charged.")
    answer = run.task.result()
    analyst.require_dataset(answer.dataset)
    return answer
