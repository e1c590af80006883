"""Starts the jobs that callers ask for, and takes a query from its request to its answer."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from crypte_analytics.answers import Claim, Stored, id_in_use
from crypte_analytics.jobs import Job, Jobs, Outcome
from crypte_analytics.metrics import Metrics
from crypte_analytics.preparation import Prepared, explain, prepare
from crypte_analytics.query_attempt import QueryAttempt
from crypte_analytics.services import Services
from crypte_analytics.speedups import build_index, cache_cells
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
from crypte_common.estimation.tables import tabulate_all
from crypte_common.messages import CrossProduct, NewIndex
from crypte_common.orders import Release
from crypte_common.picks import AboveThreshold
from crypte_common.planner import plan_tables
from crypte_common.questions import Evidence, Explanation, Preview, Progress, Query, SetAnswer
from crypte_common.server.access import Principal


class Queries:
    def __init__(self, services: Services, metrics: Metrics) -> None:
        self._services, self.jobs = services, Jobs(metrics, services.cancellations)

    async def explain(self, preview: Preview, analyst: Principal) -> Explanation:
        with self._services.busy():
            return await explain(preview, analyst, self._services)

    async def ask(self, query: Query, analyst: Principal, wait: float | None) -> Outcome | Progress:
        return await self._run(query, "", analyst, wait, partial(self._answer, query, analyst))

    async def cache(
        self, dataset: str, product: CrossProduct, caller: Principal, wait: float | None
    ) -> Outcome | Progress:
        work = partial(cache_cells, self._services, dataset, product, caller)
        return await self._run(product, dataset, caller, wait, work)

    async def index(
        self, dataset: str, request: NewIndex, caller: Principal, wait: float | None
    ) -> Outcome | Progress:
        work = partial(build_index, self._services, dataset, request)
        return await self._run(request, dataset, caller, wait, work)

    async def watch(
        self, query_id: str, analyst: Principal, wait: float | None
    ) -> Outcome | Progress:
        job = self.jobs.find(query_id, analyst)
        if job is None or job.task.done():
            stored = await asyncio.to_thread(self._services.answers.find, query_id)
            if stored and stored.claim.is_open_to(analyst):
                analyst.require_dataset(stored.dataset)
                if stored.answer:
                    return stored.answer
                if job is None:
                    raise Unavailable("The query was interrupted. Send it again under the same id.")
        if job is None:
            raise NotFound(f"You have no query {query_id!r}.")
        return await job.outcome(analyst, wait)

    async def _run(
        self,
        request: Query | CrossProduct | NewIndex,
        dataset: str,
        caller: Principal,
        wait: float | None,
        work: Callable[[Job], Awaitable[Outcome]],
    ) -> Outcome | Progress:
        async def while_busy(job: Job) -> Outcome:
            with self._services.busy():
                return await work(job)

        claim = Claim(caller.name, dataset + request.model_dump_json(exclude={"id"}))
        job = self.jobs.start_or_join(
            Job(request.id or secrets.token_hex(16), claim, caller.id), while_busy
        )
        try:
            return await job.outcome(caller, wait)
        except Unavailable as error:
            if request.id:
                raise
            raise Unavailable(f"{error} Repeat with the id {job.id!r} to pay once.") from None

    async def _answer(self, query: Query, analyst: Principal, job: Job) -> SetAnswer:
        stored = await self._stored(job)
        job.begins(is_first=stored is None)
        if stored and stored.answer:
            return stored.answer
        try:
            prepared, release = await self._attempt(query, analyst, job, fresh=False)
        except (InvalidInput, NotCovered, NotFound, LimitExceeded, BudgetExceeded):
            # The dataset may have been made anew, or an allowance raised.
            prepared, release = await self._attempt(query, analyst, job, fresh=True)
        job.uncharged = False
        await self._services.catch_up(prepared.info, release)
        return await asyncio.to_thread(self._finish, job.id, prepared, release)

    async def _stored(self, job: Job) -> Stored | None:
        stored = await asyncio.to_thread(self._services.answers.find, job.id)
        if stored and stored.claim != job.claim:
            raise id_in_use(job.id)
        return stored

    async def _attempt(
        self, query: Query, analyst: Principal, job: Job, fresh: bool
    ) -> tuple[Prepared, Release]:
        prepared = await prepare(query, analyst, self._services, fresh)
        if fresh and await self._stored(job):
            job.uncharged = False  # another process may have spent the last of the budget on it
        if job.uncharged:  # otherwise the CSP may hold the answer, whatever is true now
            prepared.physical.check_rows()
            physical = prepared.physical
            prepared.info.require_budget(
                analyst.name, physical.epsilon, physical.delta, bool(physical.rho)
            )
        if (question := prepared.plans.question) and question.question:
            await asyncio.to_thread(self._require_open_session, question, prepared, analyst)
        release = await QueryAttempt(job, self._services, prepared).run()
        assert release is not None
        if prepared.physical.rho and prepared.info.unopened:
            self._services.csp.recent.pop(prepared.info.name, None)
        return prepared, release

    def _require_open_session(
        self, question: AboveThreshold, prepared: Prepared, analyst: Principal
    ) -> None:
        """The CSP never sees an answer, so it falls to the AS to stop at the first "above"."""
        earlier = self._services.answers.find(question.query_id(back=1))
        own = earlier.answer if earlier and earlier.claim.analyst == analyst.name else None
        evidence = own and own.evidence
        if not (
            evidence
            and evidence.plans.dataset == prepared.info.name
            and question.follows(evidence.plans.question)
        ):
            raise Conflict("The session has no earlier question that this one follows.")
        if any(evidence.measured):
            raise Conflict("The session has ended: an answer was above its threshold.")

    def _finish(self, query_id: str, prepared: Prepared, release: Release) -> SetAnswer:
        opened = self._services.answers.open(query_id, release)
        if isinstance(opened, SetAnswer):
            return opened
        physical, noise = prepared.physical, prepared.question.noise
        if opened.renyi_order != physical.renyi_order:  # Gaussian noise was opened in between
            physical = plan_tables(
                prepared.plans, physical.schema, physical.epsilon, noise, opened.renyi_order
            )
        physical = replace(physical, rows=opened.rows)
        estimates, tables = Estimates(physical, opened.values, None), prepared.question.each_table
        answer = SetAnswer(
            id=query_id,
            dataset=prepared.info.name,
            epsilon=physical.epsilon,
            delta=physical.delta,
            rho=physical.rho,
            noise=physical.noise,
            source=prepared.source,
            dataset_rows=opened.rows,
            snapshot=opened.snapshot,
            answered=datetime.now(UTC),
            tables=tabulate_all(estimates),
            evidence=Evidence(
                definition=physical.schema,
                plans=prepared.plans,
                sql={name: table.sql for name, table in tables.items() if table.sql},
                renyi_order=physical.renyi_order,
                measured=opened.values.astype("<i8").tobytes(),
            ),
        )
        return self._services.answers.keep_answer(answer, prepared.info.id, release)
