"""The limit on each token's rate of requests."""

import math
import time
from collections.abc import Callable

from crypte_common import limits
from crypte_common.errors import TooManyRequests


class RateLimit:
    """A token bucket for each caller, kept as the time at which it will be full again."""

    def __init__(self, per_second: int, clock: Callable[[], int] = time.monotonic_ns) -> None:
        self._per_second, self._clock = per_second, clock
        self._full_at: dict[str, int] = {}

    def admit(self, token_id: str) -> None:
        now = self._clock()
        full_at = max(now, self._full_at.get(token_id, now)) + 10**9 // self._per_second
        if (early := (full_at - now) / 10**9 - limits.BURST_SECONDS) > 0:
            raise TooManyRequests(
                f"A token may make {self._per_second:,} requests a second, after a burst of "
                f"{self._per_second * limits.BURST_SECONDS:,}.",
                retry_after=math.ceil(early),
            )
        self._full_at[token_id] = full_at
