"""The one loop that starts work again, and its reasons."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import TypeVar

from crypte_common.errors import Unavailable

T = TypeVar("T")


class Reason(Enum):
    """Each with what the caller is told if it comes up too often."""

    WITHDRAWAL = "Uploads kept being withdrawn during the scan."
    NEW_UPLOADS = "Uploads kept being withdrawn during their check."
    STALE_FACTS = "The dataset kept changing at the CSP."
    LOST_CELLS = "The CSP kept losing its cached cells."
    DECLINED_TASK = "The CSP kept declining the cluster's tasks."


_MOST_RESTARTS = 8  # for each reason


class Restart(Exception):
    """What an attempt counted on has changed. Its argument is the reason."""


@dataclass
class History:
    """What the earlier attempts at one piece of work have found."""

    restarts: Counter[Reason] = field(default_factory=Counter)
    settled: int | None = None  # the generation whose uploads it has waited for


async def persisting(attempt: Callable[[History], Awaitable[T]]) -> T:
    history = History()
    while True:
        try:
            return await attempt(history)
        except Restart as restart:
            history.restarts[reason := restart.args[0]] += 1
            if history.restarts[reason] > _MOST_RESTARTS:
                raise Unavailable(f"{reason.value} Nothing was charged.") from None
