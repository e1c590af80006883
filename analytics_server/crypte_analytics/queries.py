"""Queries from request to answer: each id runs once, outlives its request, and can be watched."""

import asyncio
import secrets
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

from crypte_analytics.answers import AnswerStore, Claim, id_in_use
from crypte_analytics.attempt import Attempt
from crypte_analytics.csp import Csp
from crypte_analytics.preparation import Prepared, compile_question, explain, prepare
from crypte_analytics.snapshots import SnapshotGone, Snapshots
from crypte_common.errors import Cancelled, Conflict, NotFound, Unavailable
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.tables import tabulate
from crypte_common.orders import Release
from crypte_common.questions import Evidence, Explanation, Preview, Progress, Query, SetAnswer
from crypte_common.server.access import Principal

_RESTARTS = 3
_FAILURE_KEPT_SECONDS = 300  # for a client that polls


@dataclass
class _Run:
    claim: Claim
    task: asyncio.Task[SetAnswer] = field(init=False)
    attempt: Attempt | None = None
    is_first: bool = False  # known to have no earlier run, which might have been charged
    looked_up: asyncio.Event = field(default_factory=asyncio.Event)


class Queries:
    def __init__(self, csp: Csp, snapshots: Snapshots, store: AnswerStore) -> None:
        self._csp, self._snapshots, self._store = csp, snapshots, store
        self._runs: dict[str, _Run] = {}

    async def explain(self, preview: Preview, analyst: Principal) -> Explanation:
        compiled = await compile_question(preview, analyst, self._csp)
        return await asyncio.to_thread(explain, compiled, preview, analyst.name, self._snapshots)

    async def submit(
        self, query: Query, analyst: Principal, wait: float | None
    ) -> SetAnswer | Progress:
        query_id = query.id or secrets.token_hex(16)
        claim = Claim(analyst.name, query.model_copy(update={"id": None}).canonical())
        run = self._runs.get(query_id)
        if run is None or run.task.done():
            run = self._runs[query_id] = _Run(claim)
            run.task = asyncio.create_task(self._answer(query_id, query, analyst, run))
            run.task.add_done_callback(partial(self._retire, query_id, run))
        elif run.claim != claim:
            raise id_in_use(query_id)
        try:
            return await _outcome(query_id, run, analyst, wait)
        except Unavailable as error:
            if query.id:
                raise
            raise Unavailable(f"{error} Repeat with the id {query_id!r} to pay once.") from None

    async def watch(
        self, query_id: str, analyst: Principal, wait: float | None
    ) -> SetAnswer | Progress:
        run = self._runs.get(query_id)
        run = run if run and _may_see(analyst, run.claim) else None
        if run is None or run.task.done():
            stored = await asyncio.to_thread(self._store.find, query_id)
            if stored and _may_see(analyst, stored.claim):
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
        if run is None or not _may_see(principal, run.claim) or run.task.done():
            raise NotFound(f"You have no running query {query_id!r}.")
        await run.looked_up.wait()
        if not run.is_first or run.task.done() or (run.attempt and run.attempt.releasing):
            raise Conflict("It is too late to cancel: the answer is being released.")
        run.task.cancel()
        await asyncio.wait([run.task])

    async def _answer(
        self, query_id: str, query: Query, analyst: Principal, run: _Run
    ) -> SetAnswer:
        try:
            stored = await asyncio.to_thread(self._store.find, query_id)
            run.is_first = stored is None
        finally:
            run.looked_up.set()
        if stored and stored.claim != run.claim:
            raise id_in_use(query_id)
        if stored and stored.answer:
            return stored.answer
        for _ in range(_RESTARTS):
            compiled = await compile_question(query, analyst, self._csp)
            prepared = await asyncio.to_thread(prepare, compiled, query.epsilon, self._snapshots)
            if run.is_first:  # otherwise the CSP may hold the answer, whatever is true now
                prepared.physical.check_rows()
                prepared.info.require_budget(analyst.name, query.epsilon)
            run.attempt = Attempt(query_id, run.claim, prepared, self._store)
            try:
                release = await run.attempt.run(self._csp, self._snapshots)
            except SnapshotGone:
                continue
            run.attempt.releasing = True
            return await asyncio.to_thread(self._finish, query_id, prepared, release)
        raise Unavailable("Uploads kept being withdrawn during the scan. Nothing was charged.")

    def _finish(self, query_id: str, prepared: Prepared, release: Release) -> SetAnswer:
        opened = self._store.open(query_id, release)
        physical, tables = (
            replace(prepared.physical, rows=opened.rows),
            prepared.question.each_table,
        )
        estimates = Estimates(physical, opened.values, None)
        answer = SetAnswer(
            id=query_id,
            dataset=prepared.info.name,
            epsilon=prepared.epsilon,
            noise=physical.noise,
            source=physical.source,
            dataset_rows=opened.rows,
            snapshot=opened.snapshot,
            answered=datetime.now(UTC),
            tables={name: tabulate(each, estimates) for name, each in physical.bindings.items()},
            evidence=Evidence(
                definition=physical.schema,
                plans=prepared.plans,
                sql={name: table.sql for name, table in tables.items() if table.sql},
                measured=opened.values.astype("<i8").tobytes(),
            ),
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


def _may_see(principal: Principal, claim: Claim) -> bool:
    return principal.role == "operator" or claim.analyst == principal.name


async def _outcome(
    query_id: str, run: _Run, analyst: Principal, wait: float | None
) -> SetAnswer | Progress:
    await asyncio.wait([run.task], timeout=wait)
    if not run.task.done():
        return Progress(id=query_id, done=run.attempt.done if run.attempt else 0)
    if run.task.cancelled():
        raise Cancelled("The query was cancelled. Nothing was charged.")
    answer = run.task.result()
    analyst.require_dataset(answer.dataset)
    return answer
