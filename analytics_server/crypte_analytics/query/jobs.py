"""Long work under an id: it runs once, outlives its request, and can be watched or cancelled."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial

from crypte_analytics.metrics import Metrics
from crypte_analytics.restarts import History, persisting
from crypte_analytics.store.answers import id_in_use
from crypte_analytics.store.cancellations import Cancellations, QueryKey, cancelled
from crypte_common import limits
from crypte_common.errors import Conflict, CrypteError, NotFound, TooManyRequests, Unavailable
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import Ready
from crypte_common.wire.queries import Progress, SetAnswer

Result = SetAnswer | Ready

_FAILURE_KEPT_SECONDS = 300  # for a client that polls
_RELEASE_SECONDS = 10  # at shutdown, for jobs that may have been charged


class Stage(Enum):
    STARTING = auto()  # an earlier job under the id may have been charged
    FREE = auto()  # nothing has been charged, so it is safe to cancel
    MAY_BE_CHARGED = auto()


@dataclass
class Job:
    key: QueryKey
    request: str
    token_id: str
    task: asyncio.Task[Result] = field(init=False)
    done: float = 0
    dataset_id: str = ""  # once it is known
    stage: Stage = Stage.STARTING
    if_cancelled: CrypteError = field(default_factory=cancelled)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    looked_up: asyncio.Event = field(default_factory=asyncio.Event)

    def begins(self, is_first: bool) -> None:
        """Only the first job under an id knows that the CSP has not charged an earlier one."""
        if self.stage is Stage.STARTING or not is_first:
            self.stage = Stage.FREE if is_first else Stage.MAY_BE_CHARGED
            self.looked_up.set()

    def commits(self) -> None:
        self.stage = Stage.MAY_BE_CHARGED

    @property
    def is_free(self) -> bool:
        return self.stage is Stage.FREE

    async def outcome(self, caller: Principal, wait: float | None) -> Result | Progress:
        await asyncio.wait([self.task], timeout=wait)
        if not self.task.done():
            return Progress(id=self.key.id, done=self.done)
        if self.task.cancelled():
            raise self.if_cancelled
        caller.require_dataset((outcome := self.task.result()).dataset, self.dataset_id)
        return outcome


Work = Callable[[Job, History], Awaitable[Result]]


class Jobs:
    def __init__(self, metrics: Metrics, cancellations: Cancellations) -> None:
        self._jobs: dict[QueryKey, Job] = {}
        self._running: dict[asyncio.Task[Result], Job] = {}
        self._metrics, self._cancellations, self._draining = metrics, cancellations, False

    def start_or_join(self, job: Job, work: Work) -> Job:
        if (running := self._jobs.get(job.key)) and not running.task.done():
            if running.request != job.request:
                raise id_in_use(job.key.id)
            return running
        self._require_room(job.token_id)
        job.task = asyncio.create_task(self._run(job, work))
        self._jobs[job.key] = self._running[job.task] = job
        job.task.add_done_callback(partial(self._retire, job))
        return job

    def find(self, key: QueryKey) -> Job | None:
        return self._jobs.get(key)

    def analysts_of(self, query_id: str) -> set[str]:
        return {key.analyst for key in self._jobs if key.id == query_id}

    async def cancel(self, key: QueryKey) -> None:
        if (job := self.find(key)) is None or job.task.done():
            raise NotFound(f"You have no running query {key.id!r}.")
        await job.looked_up.wait()
        barred = job.is_free and await asyncio.to_thread(self._cancellations.grant, key)
        if not (barred and job.is_free) or job.task.done():
            raise Conflict("It is too late to cancel: the answer is being released.")
        job.task.cancel()
        await asyncio.wait([job.task])

    async def drain(self, seconds: float) -> None:
        """Take no more jobs. Those that outlast `seconds` are stopped, if that costs nothing."""
        self._draining = True
        if self._running:
            await asyncio.wait(self._running, timeout=seconds)
        for job in self._running.values():
            if job.is_free:
                job.if_cancelled = _shutting_down()
                job.task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=_RELEASE_SECONDS)

    def _require_room(self, token_id: str) -> None:
        if self._draining:
            raise _shutting_down()
        if (
            sum(job.token_id == token_id for job in self._running.values())
            >= limits.QUERIES_PER_TOKEN
        ):
            raise TooManyRequests(f"A token may run {limits.QUERIES_PER_TOKEN} queries at once.")
        if len(self._running) >= limits.QUERIES:
            raise TooManyRequests(f"The server runs at most {limits.QUERIES} queries at once.")

    async def _run(self, job: Job, work: Work) -> Result:
        with self._metrics.query():
            return await persisting(partial(work, job))

    def _retire(self, job: Job, _: object) -> None:
        def forget() -> None:
            if self._jobs.get(job.key) is job:
                del self._jobs[job.key]

        del self._running[job.task]
        job.looked_up.set()
        if job.task.cancelled() or job.task.exception():
            asyncio.get_running_loop().call_later(_FAILURE_KEPT_SECONDS, forget)
        else:
            forget()


def _shutting_down() -> Unavailable:
    return Unavailable("The Analytics Server is shutting down. This attempt was not charged.")
