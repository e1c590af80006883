"""The AS's way to the CSP, through whichever of its replicas answers."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass

from cachetools import LRUCache
from pydantic import TypeAdapter

from crypte_analytics.csp.replica import Replica
from crypte_analytics.restarts import Reason, Restart
from crypte_common.accounting.chain import Ledger, Witness
from crypte_common.errors import NotCompared, NotFound, Unavailable
from crypte_common.model import Model
from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.protocols.dialogue import AnalyticsSide, Outcome, converse
from crypte_common.mpc.protocols.precompute import add_to_stock
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.journal import Comparison, Records, Standing
from crypte_common.wire.orders import (
    Charged,
    LinkOrder,
    Order,
    Precompute,
    Reader,
    Release,
    Scope,
    TotalsOrder,
)
from crypte_common.wire.transport import Endpoint

_SHUNNED_SECONDS = 30


@dataclass(frozen=True, repr=False)
class Pairing:
    """All that a process of the AS needs to reach the CSP."""

    urls: tuple[str, ...]
    credential: str
    certificate: str | None


class Csp:
    def __init__(self, pairing: Pairing) -> None:
        self.pairing = pairing
        self._replicas = [
            Replica(Endpoint("CSP", url, pairing.credential, pairing.certificate))
            for url in pairing.urls
        ]
        self.recent: LRUCache[str, DatasetInfo] = LRUCache(256)  # as last seen, perhaps stale
        self.on_doubt: Callable[[str], None] = lambda dataset_id: None
        self._precomputing = asyncio.Lock()
        self._expects_rounds = False  # until then the link stays plain HTTP

    async def dataset(self, name: str, caller: Principal, fresh: bool = True) -> DatasetInfo:
        """Unless `fresh`, it spares a request by trusting what the CSP last said."""
        caller.require_name(name)
        info = self.recent.get(name)
        if fresh or info is None or not caller.may_use(name, info.id):
            info = await self._fetch(name)
        caller.require_dataset(name, info.id)
        return info

    async def find(self, name: str) -> DatasetInfo | None:
        with suppress(NotFound):
            return await self._fetch(name)
        return None

    async def datasets(self) -> list[DatasetInfo]:
        return TypeAdapter(list[DatasetInfo]).validate_json(await self._call("GET", "/v1/datasets"))

    async def probe(self) -> None:
        """Fails unless the CSP is ready, and takes a WebSocket under the credential."""
        await _on_any(self._ranked(), Replica.probe)

    async def ledger(self, name: str, after: int) -> Ledger:
        path = f"/v1/datasets/{name}/ledger?after={after}"
        return Ledger.model_validate_json(await self._call("GET", path))

    async def has_had(self, seen: Witness) -> bool:
        return TypeAdapter(bool).validate_json(await self._call("GET", f"/v1{seen.path}"))

    async def standings(self) -> list[Standing]:
        return TypeAdapter(list[Standing]).validate_json(await self._call("GET", "/v1/journals"))

    async def journal(self, info: DatasetInfo, after: str) -> Records:
        path = _journal_of(info) + (after and f"&after={after}")
        return Records.model_validate_json(await self._call("GET", path))

    async def report(self, info: DatasetInfo, news: Records) -> None:
        await self._call("POST", _journal_of(info), news)

    async def withdraw_all(self, info: DatasetInfo) -> None:
        await self._call("DELETE", _journal_of(info))

    async def conclude(self, info: DatasetInfo, comparison: Comparison) -> None:
        await self._call("PUT", _journal_of(info, "/comparison"), comparison)

    async def admit(self, reader: Reader) -> Scope:
        return Scope.model_validate_json(await self._call("POST", "/v1/readers", reader))

    async def release(self, request: TotalsOrder) -> Release:
        with self._comparing_if_asked(request.order):
            return Release.model_validate_json(await self._call("POST", "/v1/releases", request))

    async def earlier_release(self, order: Order) -> Release | None:
        reply = await self._call("POST", "/v1/releases/earlier", order)
        return TypeAdapter[Release | None](Release | None).validate_json(reply)

    async def precompute(self) -> bool:
        """Add a slice to the stock of the next query's connection, if that lacks one."""
        if not self._expects_rounds or self._ranked()[0].is_stocked:
            return False
        async with self._precomputing, self._connection() as ot:
            await ot.channel.tell(Precompute())
            await add_to_stock(ot)
        return True

    async def carry_out(self, side: AnalyticsSide, turn: int | None = None) -> Outcome:
        """Orders that are given a `turn` take the replicas in turn."""
        async with self._precomputing:  # a slice ends sooner than a new connection would start
            self._expects_rounds = True
        with self._comparing_if_asked(side.order):
            async with self._connection(turn) as ot:
                return await converse(ot, side)

    async def close(self) -> None:
        for replica in self._replicas:
            await replica.close()

    @contextmanager
    def _comparing_if_asked(self, order: Model) -> Iterator[None]:
        try:
            yield
        except NotCompared as refusal:
            charged = order.order if isinstance(order, LinkOrder) else order
            if not isinstance(charged, Charged):  # a worker's task waits for the AS to compare
                raise Unavailable(str(refusal)) from None
            self.on_doubt(charged.dataset_id)
            if isinstance(charged, Order) and charged.joined:
                self.on_doubt(charged.joined.dataset_id)
            raise Restart(Reason.STALE_FACTS) from None

    @asynccontextmanager
    async def _connection(self, turn: int | None = None) -> AsyncIterator[OtExtension]:
        async with AsyncExitStack() as stack:
            yield await _on_any(
                self._ranked(turn), lambda replica: stack.enter_async_context(replica.connection())
            )

    async def _fetch(self, name: str) -> DatasetInfo:
        self.recent.pop(name, None)
        info = DatasetInfo.model_validate_json(await self._call("GET", f"/v1/datasets/{name}"))
        self.recent[name] = info
        return info

    async def _call(self, method: str, path: str, message: Model | None = None) -> bytes:
        return await _on_any(self._ranked(), lambda replica: replica.call(method, path, message))

    def _ranked(self, turn: int | None = None) -> list[Replica]:
        """Without a turn, one replica stays first until it fails: it has the cached cells."""
        ranked = sorted(self._replicas, key=lambda replica: replica.failed_at)
        lately = time.monotonic() - _SHUNNED_SECONDS
        if turn and (sound := sum(replica.failed_at < lately for replica in ranked)):
            ranked.insert(0, ranked.pop(turn % sound))
        return ranked


def _journal_of(info: DatasetInfo, tail: str = "") -> str:
    return f"/v1/journals/{info.name}{tail}?id={info.id}"


async def _on_any[T](replicas: Sequence[Replica], use: Callable[[Replica], Awaitable[T]]) -> T:
    for replica in replicas[:-1]:
        with suppress(Unavailable):
            return await use(replica)
    return await use(replicas[-1])
