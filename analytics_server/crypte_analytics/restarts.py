"""The one loop that starts work again, its reasons, and the lulls that let it end."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum

from crypte_common.errors import Unavailable


class Reason(Enum):
    """Each with what the caller is told if it comes up too often."""

    WITHDRAWAL = "Uploads kept being withdrawn during the scan."
    NEW_UPLOADS = "Uploads kept being withdrawn during their check."
    STALE_FACTS = "The dataset kept changing at the CSP."
    LOST_CELLS = "The CSP kept losing its cached cells."
    DECLINED_TASK = "The CSP kept declining the cluster's tasks."


_MOST_RESTARTS = 8  # for each reason
_LULL_SECONDS, _LONGEST_WAIT_SECONDS = 5, 15


class Restart(Exception):
    """What an attempt counted on has changed. Its argument is the reason."""


@dataclass
class History:
    """What the earlier attempts at one piece of work have found."""

    restarts: Counter[Reason] = field(default_factory=Counter)
    # For each dataset's id, the generation whose uploads it has waited for.
    settled: dict[str, int] = field(default_factory=dict)
    at_the_end: ExitStack = field(default_factory=ExitStack)


async def persisting[T](attempt: Callable[[History], Awaitable[T]]) -> T:
    history = History()
    with history.at_the_end:
        while True:
            try:
                return await attempt(history)
            except Restart as restart:
                history.restarts[reason := restart.args[0]] += 1
                if history.restarts[reason] > _MOST_RESTARTS:
                    raise Unavailable(f"{reason.value} Nothing was charged.") from None


class Lulls:
    """Withdrawals wait briefly for work that they have restarted twice, or it might never end."""

    def __init__(self) -> None:
        self._until: dict[tuple[str, int], float] = {}

    def ask_if_due(self, dataset_id: str, history: History) -> None:
        if history.restarts[Reason.WITHDRAWAL] + history.restarts[Reason.NEW_UPLOADS] >= 2:
            self._until[key := (dataset_id, id(history))] = time.monotonic() + _LULL_SECONDS
            history.at_the_end.callback(self._until.pop, key, None)

    async def wait_out(self, dataset_id: str) -> None:
        latest = time.monotonic() + _LONGEST_WAIT_SECONDS
        while any(
            own == dataset_id and time.monotonic() < min(until, latest)
            for (own, _), until in self._until.items()
        ):
            await asyncio.sleep(0.01)
