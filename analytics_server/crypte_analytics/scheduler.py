"""Fair shares of the server for each token, and a way past long work for small queries.

A token has two accounts, for its short and its long work. Of those that are busy, the one that has
had least time leads, and is billed for the time. Others give way to it between two steps. Since
a leader is billed even while it waits, nobody is held up for long by one that is stuck.
"""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractAsyncContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

from crypte_common import limits
from crypte_common.checkpoints import Abandoned, at_checkpoints

_SLICE_SECONDS = 0.05
_HEAD_START_SECONDS = 0.5  # of short work, after a rest
_GRACE_SECONDS = 0.02  # in which a computation runs, whoever leads
_PAUSE_SECONDS = 0.004
_THREADS = 64
_CALLS_PER_TOKEN = 10


class _Account(NamedTuple):
    token_id: str
    is_long: bool


@dataclass
class _Turn:
    """One request or job. It keeps its account busy while nothing holds it back."""

    shares: _Shares
    account: _Account
    calls: asyncio.Semaphore  # its token's requests to the CSP
    holds: int = 1

    def hold(self, change: int = 1) -> None:
        was_busy, self.holds = not self.holds, self.holds + change
        self.shares.change(self.account, (not self.holds) - was_busy)

    def must_wait(self, for_long_work: bool = False, margin: float = 0) -> bool:
        return not self.holds and self.shares.is_behind(self.account, for_long_work, margin)


_turn: ContextVar[_Turn] = ContextVar("turn")


class _Shares:
    """The time that each account has had."""

    def __init__(self) -> None:
        self._lock, self._busy = threading.Lock(), Counter[_Account]()
        self._used: dict[_Account, float] = {}
        self._leader: _Account | None = None
        self._floor = self._billed_at = 0.0

    def change(self, account: _Account, turns: int) -> None:
        with self._lock:
            self._elect()
            if account not in self._busy:  # a rest saves up little
                least = self._floor - _HEAD_START_SECONDS * (not account.is_long)
                self._used[account] = max(least, self._used.get(account, least))
            self._busy[account] += turns
            if not self._busy[account]:
                del self._busy[account]
            self._elect()

    def is_behind(self, account: _Account, for_long_work: bool, margin: float) -> bool:
        with self._lock:
            self._elect()
            if (leader := self._leader) in (None, account):
                return False
            assert leader
            is_ahead = not margin or self._used[account] - self._used[leader] > margin
            return is_ahead and (for_long_work or not leader.is_long)

    def _elect(self) -> None:
        """Bills the leader, and finds the next."""
        now, used = time.monotonic(), self._used
        if self._leader:
            used[self._leader] += now - self._billed_at
        self._billed_at = now
        self._leader = min(self._busy, key=lambda each: used[each] // _SLICE_SECONDS, default=None)
        if self._leader:
            self._floor = max(self._floor, used[self._leader])


class _Lane:
    """Places for work of one kind. A token waits for one of its own before it joins the queue."""

    def __init__(self, places: int, per_token: int) -> None:
        self._places, self._per_token = asyncio.Semaphore(places), per_token
        self._own = WeakValueDictionary[str, asyncio.Semaphore]()

    @asynccontextmanager
    async def place(self) -> AsyncIterator[_Turn]:
        """Gives the caller's turn, which is held back until the place is left."""
        turn = _turn.get()
        own = self._own.setdefault(turn.account.token_id, asyncio.Semaphore(self._per_token))
        turn.hold()
        try:
            async with own, self._places:
                yield turn
        finally:
            turn.hold(-1)


class Scheduler:
    def __init__(self) -> None:
        self._shares, self._threads = _Shares(), ThreadPoolExecutor(_THREADS, "compute")
        self._calls = WeakValueDictionary[str, asyncio.Semaphore]()
        self._computing = _Lane(_THREADS, limits.AT_WORK_PER_TOKEN)
        self._short = _Lane(2 * limits.AT_WORK, 2 * limits.AT_WORK_PER_TOKEN)
        self._long = _Lane(limits.AT_WORK, limits.AT_WORK_PER_TOKEN)

    @contextmanager
    def serving(self, token_id: str, is_long: bool = False) -> Iterator[_Turn]:
        """Bills the work inside to a token."""
        calls = self._calls.setdefault(token_id, asyncio.Semaphore(_CALLS_PER_TOKEN))
        reset = _turn.set(turn := _Turn(self._shares, _Account(token_id, is_long), calls))
        turn.hold(-1)
        try:
            yield turn
        finally:
            turn.hold()
            _turn.reset(reset)

    @asynccontextmanager
    async def with_csp(self, traffic: float) -> AsyncIterator[None]:
        """A place for an order that moves so many bytes."""
        is_long = traffic > limits.SHORT_TRAFFIC
        async with (self._long if is_long else self._short).place() as outer:
            with self.serving(outer.account.token_id, is_long):
                yield

    def on_cluster(self) -> AbstractAsyncContextManager[object]:
        """A place for a scan that takes no time of this server."""
        return self._long.place()

    async def compute[T](self, work: Callable[[], T]) -> T:
        """In a thread that no store call or authentication needs. It ends if the caller does."""
        async with self._computing.place() as outer:
            with self.serving(*outer.account) as turn:
                await give_way()
                return await self._in_thread(work, turn)

    async def _in_thread[T](self, work: Callable[[], T], turn: _Turn) -> T:
        context, abandoned = copy_context(), threading.Event()
        grace = time.monotonic() + _GRACE_SECONDS

        def checkpoint() -> None:
            # It holds the GIL, so it gives way to long work too.
            while time.monotonic() > grace and turn.must_wait(for_long_work=True):
                if abandoned.wait(_PAUSE_SECONDS):
                    break
            if abandoned.is_set():
                raise Abandoned

        context.run(at_checkpoints.set, checkpoint)
        running = asyncio.wrap_future(self._threads.submit(context.run, work))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            abandoned.set()
            await asyncio.gather(running, return_exceptions=True)  # it keeps its place till then
            raise


def stand_by() -> None:
    """Ends a request's turn, when all that it has left to do is to wait for a job."""
    _turn.get().hold()


def room_for_a_call() -> AbstractAsyncContextManager[None]:
    """So that one token cannot take every HTTP connection to the CSP."""
    return turn.calls if (turn := _turn.get(None)) else nullcontext()


async def give_way() -> None:
    """To short work. Between two rounds this holds up the CSP too."""
    if turn := _turn.get(None):
        # Short work runs side by side unless one token has had clearly more.
        margin = 0 if turn.account.is_long else _SLICE_SECONDS
        while turn.must_wait(margin=margin):
            await asyncio.sleep(_PAUSE_SECONDS)
