"""Work under an id: it runs once, counts against its token, and can be watched or cancelled."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial
from typing import Any

from sqlalchemy.exc import SQLAlchemyError

from crypte_analytics.metrics import Metrics
from crypte_analytics.restarts import History, persisting
from crypte_analytics.scheduler import Scheduler, stand_by
from crypte_analytics.store.answers import id_in_use
from crypte_analytics.store.cancellations import Cancellations, QueryKey, cancelled
from crypte_common import limits
from crypte_common.errors import (
    Cancelled,
    Conflict,
    CrypteError,
    NotFound,
    TooManyRequests,
    Unavailable,
)
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import Ready
from crypte_common.wire.queries import Explanation, JobKind, Progress, Query, RunningJob, SetAnswer

Result = SetAnswer | Ready | Explanation | bytes

_FAILURE_KEPT_SECONDS = 300  # for a client that polls
_REVOCATION_SECONDS = 0.5
_RELEASE_SECONDS = 10  # at shutdown, for jobs that may have been charged


class Stage(Enum):
    STARTING = auto()  # an earlier job under the id may have been charged
    FREE = auto()  # nothing has been charged, so it is safe to cancel
    RESUMED = auto()  # an earlier job under the id came to its release
    RELEASING = auto()


@dataclass(frozen=True)
class Patience:
    """How long a request waits for a job."""

    seconds: float | None
    hang_up: Callable[[], Awaitable[object]]  # returns when the caller has gone


@dataclass
class Job:
    kind: JobKind
    key: QueryKey
    request: str
    token_id: str
    is_known: bool  # whether its caller has its id, and so can come back for it
    task: asyncio.Task[Result] = field(init=False)
    done: float = 0
    waiting: int = 0  # requests
    dataset: str | None = None  # once it is known
    dataset_id: str = ""
    query: Query | None = None
    stage: Stage = Stage.STARTING
    if_cancelled: CrypteError = field(default_factory=cancelled)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    looked_up: asyncio.Event = field(default_factory=asyncio.Event)

    def begins(self, is_first: bool) -> None:
        """Only the first job under an id knows that the CSP has not charged an earlier one."""
        if self.stage is Stage.STARTING or not is_first:
            self.stage = Stage.FREE if is_first else Stage.RESUMED
            self.looked_up.set()

    def commits(self) -> None:
        self.stage = Stage.RELEASING

    @property
    def is_free(self) -> bool:
        return self.stage is Stage.FREE

    @property
    def is_for_one_request(self) -> bool:
        return self.kind in ("explain", "reply")

    def expecting(self, rows: int) -> Callable[[int], None]:
        """For the progress. After a restart, `rows` make up what is left."""
        each = (0.99 - self.done) / max(rows, 1)

        def advance(read: int) -> None:
            self.done = min(0.99, self.done + read * each)

        return advance

    def stop(self, error: CrypteError) -> None:
        self.if_cancelled = error
        if not self.task.cancelling():
            self.task.cancel()

    async def outcome(self, caller: Principal, patience: Patience) -> Result | Progress:
        # Whoever knows the id of a job that spends may come back for what it bought.
        is_awaited = self.is_known and self.kind in ("query", "index")
        is_left = await self._is_left(patience) and not (self.waiting or is_awaited)
        if is_left and self.stage in (Stage.STARTING, Stage.FREE):
            self.stop(cancelled())
        if not self.task.done():
            self.is_known = True
            return Progress(id=self.key.id, done=self.done)
        if self.task.cancelled():
            raise self.if_cancelled
        if isinstance(outcome := self.task.result(), SetAnswer | Ready):
            caller.require_dataset(outcome.dataset, self.dataset_id)
        if isinstance(outcome, SetAnswer):
            require_joined(caller, outcome)
        return outcome

    def summary(self) -> RunningJob:
        return RunningJob(
            id=self.key.id,
            done=self.done,
            kind=self.kind,
            analyst=self.key.analyst,
            token_id=self.token_id,
            dataset=self.dataset,
            started=self.started,
            query=self.query,
            wording=self.query.wording if self.query else None,
        )

    async def _is_left(self, patience: Patience) -> bool:
        hang_up = asyncio.ensure_future(patience.hang_up())
        self.waiting += 1
        stand_by()
        try:
            either: list[asyncio.Future[Any]] = [self.task, hang_up]
            await asyncio.wait(
                either, timeout=patience.seconds, return_when=asyncio.FIRST_COMPLETED
            )
            return hang_up.done()
        finally:
            self.waiting -= 1
            hang_up.cancel()


def require_joined(caller: Principal, answer: SetAnswer) -> None:
    if joined := answer.evidence and answer.evidence.joined:
        caller.require_dataset(joined.dataset, joined.dataset_id)


Work = Callable[[Job, History], Awaitable[Result]]


class Jobs:
    def __init__(
        self, metrics: Metrics, cancellations: Cancellations, scheduler: Scheduler
    ) -> None:
        self._scheduler = scheduler
        self._jobs: dict[QueryKey, Job] = {}
        self._running: dict[asyncio.Task[Result], Job] = {}
        self._metrics, self._cancellations, self._draining = metrics, cancellations, False

    def start_or_join(self, job: Job, work: Work) -> Job:
        if (running := self._jobs.get(job.key)) and not running.task.done():
            if running.request != job.request:
                raise id_in_use(job.key.id)
            return running
        self._require_room(job)
        job.task = asyncio.create_task(self._run(job, work))
        self._jobs[job.key] = self._running[job.task] = job
        job.task.add_done_callback(partial(self._retire, job))
        return job

    def find(self, key: QueryKey) -> Job | None:
        return self._jobs.get(key)

    def running(self, caller: Principal) -> list[RunningJob]:
        return [
            job.summary()
            for job in self._running.values()
            if caller.role == "operator" or job.key.analyst == caller.name
            if caller.datasets is None
            or job.token_id == caller.id
            or caller.may_use(job.dataset or "", job.dataset_id)
        ]

    async def keep_stopping_revoked(self, revoked: Callable[[set[str]], set[str]]) -> None:
        """From the store, since another process or a command may have revoked the token."""
        while True:
            await asyncio.sleep(_REVOCATION_SECONDS)
            if token_ids := {job.token_id for job in self._running.values()}:
                with suppress(CrypteError, SQLAlchemyError):
                    gone = await asyncio.to_thread(revoked, token_ids)
                    for job in self._running.values():
                        if job.token_id in gone and job.stage is not Stage.RELEASING:
                            job.stop(Cancelled("The token that asked this was revoked."))

    def analysts_of(self, query_id: str) -> set[str]:
        return {key.analyst for key in self._jobs if key.id == query_id}

    async def cancel(self, key: QueryKey) -> None:
        if (job := self.find(key)) is None or job.task.done():
            raise NotFound(f"You have no running query {key.id!r}.")
        await job.looked_up.wait()
        # Once the store has granted it, no copy of the job can come to its release.
        if not (job.is_free and await asyncio.to_thread(self._cancellations.grant, key)):
            raise Conflict("It is too late to cancel: the answer is being released.")
        job.stop(cancelled())
        await asyncio.wait([job.task])

    async def drain(self, seconds: float) -> None:
        """Take no more jobs. Those that outlast `seconds` are stopped, if that costs nothing."""
        self._draining = True
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)
        for job in self._running.values():
            if job.is_free:
                job.stop(_shutting_down())
        if self._running:
            await asyncio.wait(self._running, timeout=_RELEASE_SECONDS)

    def _require_room(self, new: Job) -> None:
        """Replies are counted apart, so that an answer that was paid for can be delivered."""
        is_reply = new.kind == "reply"
        if self._draining and not is_reply:
            raise _shutting_down()
        alike = [job for job in self._running.values() if (job.kind == "reply") == is_reply]
        own = sum(job.token_id == new.token_id for job in alike)
        if own >= limits.QUERIES_PER_TOKEN:
            raise TooManyRequests(f"A token may run {limits.QUERIES_PER_TOKEN} queries at once.")
        if len(alike) >= limits.QUERIES and own >= limits.AT_WORK_PER_TOKEN:
            raise TooManyRequests(f"The server runs at most {limits.QUERIES} queries at once.")

    async def _run(self, job: Job, work: Work) -> Result:
        counting = nullcontext() if job.is_for_one_request else self._metrics.query()
        with counting, self._scheduler.serving(job.token_id):
            return await persisting(partial(work, job))

    def _retire(self, job: Job, _: object) -> None:
        def forget() -> None:
            if self._jobs.get(job.key) is job:
                del self._jobs[job.key]

        del self._running[job.task]
        job.looked_up.set()
        if (job.task.cancelled() or job.task.exception()) and not job.is_for_one_request:
            asyncio.get_running_loop().call_later(_FAILURE_KEPT_SECONDS, forget)
        else:
            forget()


def _shutting_down() -> Unavailable:
    return Unavailable("The Analytics Server is shutting down. This attempt was not charged.")
