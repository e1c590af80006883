"""Starts the jobs that callers ask for, and takes a query from its request to its answer."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from crypte_analytics.metrics import Metrics
from crypte_analytics.query.drafts import completed, draft_of, draft_of_old_attempt
from crypte_analytics.query.explaining import explain
from crypte_analytics.query.jobs import Job, Jobs, Patience, Result, Work, require_joined
from crypte_analytics.query.preparation import prepare
from crypte_analytics.query.prepared import Prepared
from crypte_analytics.query.query_attempt import QueryAttempt
from crypte_analytics.query.speedups import build_index, cache_cells
from crypte_analytics.restarts import History, Reason, Restart
from crypte_analytics.services import Services
from crypte_analytics.store.answers import StoredQuery, id_in_use
from crypte_analytics.store.cancellations import QueryKey, cancelled
from crypte_common.errors import (
    BudgetExceeded,
    Conflict,
    InvalidInput,
    LimitExceeded,
    NotCovered,
    NotFound,
    Unavailable,
)
from crypte_common.query.picks import AboveThreshold
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import CrossProduct, DatasetInfo, NewIndex
from crypte_common.wire.orders import Joined, Order, Release
from crypte_common.wire.queries import (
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
                    require_joined(caller, stored.answer)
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
        if stored and stored.order and (paid := await self._paid_for(stored.order, analyst, job)):
            return paid
        fresh = Reason.STALE_FACTS in history.restarts
        try:
            is_old = bool(stored and not stored.order)
            session = await self._session_of(query, analyst)
            prepared = await prepare(
                query, analyst, self._services, history, fresh, is_old, session
            )
            if not prepared.physical.steps:
                return await self._answer_publicly(prepared, job, fresh)
            if job.is_free:  # otherwise the CSP may hold the answer, whatever is true now
                prepared.check_size(self._services)
                charge = prepared.physical.charge_to(analyst.name, prepared.periods)
                # This only spares useless work. Whether more delta was granted is the CSP's to say.
                prepared.require_budget(replace(charge, granted_delta=charge.delta))
            attempt = QueryAttempt(job, self._services, prepared, history)
            release = await attempt.run()
        except InvalidInput, NotCovered, NotFound, LimitExceeded, BudgetExceeded:
            if fresh:
                raise
            # The dataset may have been revised or made anew, or an allowance raised.
            raise Restart(Reason.STALE_FACTS) from None
        assert isinstance(release, Release)
        own = attempt.draft if release.attempt == attempt.id else None
        return await self._finish(job, prepared.info, release, attempt.order.joined, prepared, own)

    async def _paid_for(self, order: Order, analyst: Principal, job: Job) -> SetAnswer | None:
        """The answer of an earlier attempt that was charged. It may no longer be one to ask for."""
        info = await self._services.csp.dataset(order.dataset, analyst)
        head = await asyncio.to_thread((mirror := self._services.mirror).head, order.dataset_id)
        if joined := order.joined:
            joined = joined.but(head=await asyncio.to_thread(mirror.head, joined.dataset_id))
        again = order.model_copy(
            update={"attempt": secrets.token_hex(16), "head": head, "joined": joined}
        )
        release = await self._services.csp.earlier_release(again)
        job.dataset, job.dataset_id = info.name, info.id
        return await self._finish(job, info, release, joined) if release else None

    async def _answer_publicly(self, prepared: Prepared, job: Job, fresh: bool) -> SetAnswer:
        """From public facts alone, so the CSP has nothing to charge or release."""
        if not fresh:  # no order will tell whether the dataset still exists
            raise Restart(Reason.STALE_FACTS)
        job.dataset, job.dataset_id = prepared.info.name, prepared.info.id
        job.commits()

        def finish() -> SetAnswer:
            answer = completed(draft_of(prepared, job.key.id), b"", None, prepared.physical)
            return self._services.answers.keep_public(
                job.key, answer, prepared.info.id, job.request, job.started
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

    async def _session_of(self, query: Query, analyst: Principal) -> SetAnswer | None:
        """The last answer of a sparse vector. The CSP sees none, so the AS stops at "above"."""
        picks = (table.plan.pick for table in query.each_table.values() if table.plan)
        question = next((pick for pick in picks if isinstance(pick, AboveThreshold)), None)
        if not (question and question.number):
            return None
        earlier = await self._find(QueryKey(analyst.name, question.query_id(back=1)))
        evidence = earlier and earlier.answer and earlier.answer.evidence
        if not (earlier and evidence and question.follows(evidence.plans.sparse_vector)):
            raise Conflict("The session has no earlier question that this one follows.")
        if any(evidence.measured):
            raise Conflict("The session has ended: an answer was above its threshold.")
        return earlier.answer

    async def _finish(
        self,
        job: Job,
        info: DatasetInfo,
        release: Release,
        joined: Joined | None,
        prepared: Prepared | None = None,
        own_draft: SetAnswer | None = None,
    ) -> SetAnswer:
        """With `own_draft`, the attempt that was charged is the one that `prepared` led to."""
        services, answers = self._services, self._services.answers

        def finish() -> SetAnswer:
            if isinstance(opened := answers.open(job.key, release), SetAnswer):
                return opened
            if own_draft and prepared:
                answer = completed(own_draft, opened.measured, release, prepared.physical)
            elif opened.draft:
                answer = completed(
                    SetAnswer.model_validate_json(opened.draft), opened.measured, release
                )
            else:
                assert prepared
                draft = draft_of_old_attempt(prepared, job.key.id, opened)
                answer = completed(draft, opened.measured, release)
            return answers.keep_answer(job.key, answer, info.id, release)

        job.commits()
        await services.catch_up(info.name, info.id, release.entries)
        if joined:
            await asyncio.to_thread(services.mirror.keep, joined.dataset_id, release.joined_entries)
            await services.catch_up(joined.dataset, joined.dataset_id, release.joined_entries)
        answer = await self._services.scheduler.compute(finish)
        if evidence := answer.evidence:
            for witness in filter(None, (evidence.ledger, evidence.joined)):
                services.comparisons.note_issued(witness)
        return answer
