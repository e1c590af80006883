"""Starts the jobs that callers ask for, and takes a query from its request to its answer."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from crypte_analytics.metrics import Metrics
from crypte_analytics.query.jobs import Job, Jobs, Patience, Result, Work
from crypte_analytics.query.preparation import Prepared, explain, prepare
from crypte_analytics.query.query_attempt import QueryAttempt
from crypte_analytics.query.speedups import build_index, cache_cells
from crypte_analytics.restarts import History, Reason, Restart
from crypte_analytics.services import Services
from crypte_analytics.store.answers import Opened, StoredQuery, id_in_use
from crypte_analytics.store.cancellations import QueryKey, cancelled
from crypte_common.accounting.chain import Head, Witness
from crypte_common.errors import (
    BudgetExceeded,
    Conflict,
    InvalidInput,
    LimitExceeded,
    NotCovered,
    NotFound,
    Unavailable,
)
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.notes import notes_of
from crypte_common.estimation.tables import tabulate_all
from crypte_common.planner.physical import plan_tables
from crypte_common.query.picks import AboveThreshold
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import CrossProduct, NewIndex
from crypte_common.wire.orders import Release
from crypte_common.wire.queries import (
    Evidence,
    Explanation,
    JobKind,
    PastQuery,
    Preview,
    Progress,
    Query,
    SetAnswer,
)

_NAMELESS_SECONDS = 30  # then the caller gets the id, before a proxy gives up on the request


def _as_stored(request: Query | CrossProduct | NewIndex) -> str:
    return request.model_dump_json(exclude={"id"})


class Queries:
    def __init__(self, services: Services, metrics: Metrics) -> None:
        self._services, self.jobs = (
            services,
            Jobs(metrics, services.cancellations, services.scheduler),
        )

    async def explain(
        self, preview: Preview, analyst: Principal, wait: Patience
    ) -> Result | Progress:
        async def work(job: Job, history: History) -> Explanation:
            job.begins(is_first=True)
            return await explain(preview, analyst, self._services, history)

        return await self._run("explain", None, "", analyst, wait, work)

    async def ask(self, query: Query, analyst: Principal, wait: Patience) -> Result | Progress:
        work = partial(self._answer, query, analyst)
        return await self._run("query", query.id, _as_stored(query), analyst, wait, work)

    async def cache(
        self, dataset: str, product: CrossProduct, caller: Principal, wait: Patience
    ) -> Result | Progress:
        work = partial(cache_cells, self._services, dataset, product, caller)
        return await self._run(
            "cache", product.id, dataset + _as_stored(product), caller, wait, work
        )

    async def clear_cache(self, dataset: str, caller: Principal) -> None:
        self._services.snapshots.forget((await self._services.csp.dataset(dataset, caller)).id)

    async def index(
        self, dataset: str, request: NewIndex, caller: Principal, wait: Patience
    ) -> Result | Progress:
        work = partial(build_index, self._services, dataset, request, caller)
        return await self._run(
            "index", request.id, dataset + _as_stored(request), caller, wait, work
        )

    async def render(self, caller: Principal, wait: Patience, work: Callable[[], bytes]) -> bytes:
        async def run(job: Job, _: History) -> bytes:
            job.begins(is_first=True)
            return await self._services.scheduler.compute(work)

        if not isinstance(body := await self._run("reply", None, "", caller, wait, run), bytes):
            raise cancelled()  # the caller has gone
        return body

    async def key_of(self, query_id: str, caller: Principal, analyst: str | None) -> QueryKey:
        """An operator may mean another's id, and must say whose if several have it."""
        if caller.role != "operator" or analyst is not None:
            if analyst and analyst != caller.name:
                caller.require("operator")
            return QueryKey(analyst or caller.name, query_id)
        stored = await asyncio.to_thread(self._services.answers.analysts_of, query_id)
        if caller.name in (names := stored | self.jobs.analysts_of(query_id)) or not names:
            return QueryKey(caller.name, query_id)
        if len(names) > 1:
            raise Conflict(f"Several analysts have the id {query_id!r}. Say whose, with `analyst`.")
        return QueryKey(names.pop(), query_id)

    async def history(self, caller: Principal, limit: int, offset: int) -> list[PastQuery]:
        current = {}
        with suppress(Unavailable):
            current = {info.name: info.id for info in await self._services.csp.datasets()}
        answers = self._services.answers
        return await self._services.scheduler.compute(
            partial(answers.history, caller, current, limit, offset)
        )

    async def watch(self, key: QueryKey, caller: Principal, wait: Patience) -> Result | Progress:
        job = self.jobs.find(key)
        if job is None or job.task.done():
            stored = await self._find(key)
            if stored and not await self._is_superseded(stored):
                caller.require_dataset(stored.dataset, stored.dataset_id)
                if stored.answer:
                    return stored.answer
                if job is None:
                    raise Unavailable("The query was interrupted. Send it again under the same id.")
        if job is None:
            raise NotFound(f"You have no query {key.id!r}.")
        return await job.outcome(caller, wait)

    async def _run(
        self,
        kind: JobKind,
        given_id: str | None,
        request: str,
        caller: Principal,
        wait: Patience,
        work: Work,
    ) -> Result | Progress:
        async def while_busy(job: Job, history: History) -> Result:
            with self._services.pausing_idle_work():
                return await work(job, history)

        key = QueryKey(caller.name, given_id or secrets.token_hex(16))
        job = self.jobs.start_or_join(
            Job(kind, key, request, caller.id, bool(given_id)), while_busy
        )
        if wait.seconds is None and not given_id and not job.is_for_one_request:
            wait = replace(wait, seconds=_NAMELESS_SECONDS)
        try:
            return await job.outcome(caller, wait)
        except Unavailable as error:
            if given_id or job.is_for_one_request:
                raise
            raise Unavailable(f"{error} Repeat with the id {key.id!r} to pay once.") from None

    async def _answer(
        self, query: Query, analyst: Principal, job: Job, history: History
    ) -> SetAnswer:
        job.query = query
        stored = await self._stored(job)
        job.begins(is_first=stored is None)
        if stored and stored.answer:
            job.dataset_id = stored.dataset_id
            return stored.answer
        fresh = Reason.STALE_FACTS in history.restarts
        try:
            resumed = stored.planner if stored else None
            prepared = await prepare(query, analyst, self._services, history, fresh, resumed)
            if not prepared.physical.steps:
                return await self._answer_publicly(prepared, job, fresh)
            release = await self._attempt(prepared, analyst, job, history)
        except InvalidInput, NotCovered, NotFound, LimitExceeded, BudgetExceeded:
            if fresh:
                raise
            # The dataset may have been made anew, or an allowance raised.
            raise Restart(Reason.STALE_FACTS) from None
        job.commits()
        await self._services.catch_up(prepared.info, release)
        finish = partial(self._finish, job.key, prepared, release)
        answer = await self._services.scheduler.compute(finish)
        if answer.evidence and answer.evidence.ledger:
            self._services.comparisons.note_issued(answer.evidence.ledger)
        return answer

    async def _answer_publicly(self, prepared: Prepared, job: Job, fresh: bool) -> SetAnswer:
        """From public facts alone, so the CSP has nothing to charge or release."""
        if not fresh:  # no order will tell whether the dataset still exists
            raise Restart(Reason.STALE_FACTS)
        info, snapshot = prepared.info, prepared.snapshot
        job.dataset, job.dataset_id = info.name, info.id
        job.commits()

        def finish() -> SetAnswer:
            nothing = Opened(np.zeros(0, np.int64), snapshot.id, snapshot.rows, None, None)
            answer = _worked_out(job.key, prepared, nothing, snapshot.head)
            return self._services.answers.keep_public(
                job.key, answer, info.id, job.request, job.started
            )

        return await self._services.scheduler.compute(finish)

    async def _find(self, key: QueryKey) -> StoredQuery | None:
        return await self._services.scheduler.compute(partial(self._services.answers.find, key))

    async def _stored(self, job: Job) -> StoredQuery | None:
        answers = self._services.answers
        if (stored := await self._find(job.key)) is None:
            return None
        if await self._is_superseded(stored):
            await asyncio.to_thread(answers.forget, job.key, stored.dataset_id)
            return None
        if stored.request != job.request:
            raise id_in_use(job.key.id)
        return stored

    async def _is_superseded(self, stored: StoredQuery) -> bool:
        """Whether its dataset was deleted, and another has the name. Its id is then free again."""
        try:
            live = await self._services.csp.find(stored.dataset)
        except Unavailable:  # stored answers stay readable, unless the name is in doubt
            if len(await asyncio.to_thread(self._services.uploads.ids_under, stored.dataset)) > 1:
                raise
            return False
        return live is not None and live.id != stored.dataset_id

    async def _attempt(
        self, prepared: Prepared, analyst: Principal, job: Job, history: History
    ) -> Release:
        if job.is_free:  # otherwise the CSP may hold the answer, whatever is true now
            self._services.check_size(prepared.physical)
            charge = prepared.physical.charge_to(analyst.name)
            # This only spares useless work. Whether more delta was granted is the CSP's to say.
            prepared.info.accounts.after(replace(charge, granted_delta=charge.delta))
        threshold_id = None
        if (question := prepared.physical.plans.sparse_vector) and question.number:
            threshold_id = await asyncio.to_thread(self._open_session, question, prepared, analyst)
        release = await QueryAttempt(
            job, self._services, prepared, history, "query", threshold_id
        ).run()
        assert isinstance(release, Release)
        return release

    def _open_session(
        self, question: AboveThreshold, prepared: Prepared, analyst: Principal
    ) -> str | None:
        """Its threshold's id. The CSP sees no answer, so the AS stops at the first "above"."""
        earlier = self._services.answers.find(QueryKey(analyst.name, question.query_id(back=1)))
        own = earlier.answer if earlier and earlier.dataset_id == prepared.info.id else None
        evidence = own and own.evidence
        if not (evidence and question.follows(evidence.plans.sparse_vector)):
            raise Conflict("The session has no earlier question that this one follows.")
        if any(evidence.measured):
            raise Conflict("The session has ended: an answer was above its threshold.")
        return evidence.threshold_id

    def _finish(self, key: QueryKey, prepared: Prepared, release: Release) -> SetAnswer:
        opened = self._services.answers.open(key, release)
        if isinstance(opened, SetAnswer):
            return opened
        head = release.entries[-1].head if release.entries else prepared.snapshot.head
        answer = _worked_out(key, prepared, opened, head)
        return self._services.answers.keep_answer(key, answer, prepared.info.id, release)


def _worked_out(key: QueryKey, prepared: Prepared, opened: Opened, head: Head) -> SetAnswer:
    physical, noise = prepared.physical, prepared.question.noise
    if opened.renyi_order != physical.renyi_order:  # Gaussian noise was opened in between
        physical = plan_tables(
            prepared.physical.plans,
            physical.schema,
            physical.epsilon,
            noise,
            opened.renyi_order,
        )
    physical = replace(physical, rows=opened.rows)
    estimates, tables = Estimates(physical, opened.values, None), prepared.question.each_table
    return SetAnswer(
        id=key.id,
        dataset=prepared.info.name,
        epsilon=physical.epsilon,
        delta=physical.delta,
        rho=physical.rho,
        noise=physical.noise,
        source=prepared.source,
        dataset_rows=opened.rows,
        snapshot=opened.snapshot,
        answered=datetime.now(UTC),
        notes=notes_of(physical),
        tables=tabulate_all(estimates),
        evidence=Evidence(
            definition=physical.schema,
            plans=prepared.physical.plans,
            sql={name: table.sql for name, table in tables.items() if table.sql},
            renyi_order=physical.renyi_order,
            threshold_id=opened.threshold_id,
            ledger=Witness(
                dataset=prepared.info.name,
                dataset_id=prepared.info.id,
                head=head,
            ),
            measured=opened.values.astype("<i8").tobytes(),
        ),
    )
