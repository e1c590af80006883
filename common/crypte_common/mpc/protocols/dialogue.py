"""The dialogue that carries every order, written once for both servers.

AS   the order
CSP  Accepted. Or it ends here, with the Release of an earlier attempt, or with Missing.
both compute on shares
CSP  Done, if the order releases nothing. Otherwise:
AS   Committed, once its share is on disk, or a crash would waste the charge
CSP  Release, once the ledger has charged for it
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from types import UnionType
from typing import NoReturn

from crypte_common.model import Model
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.shares import Numbers
from crypte_common.wire.orders import Accepted, AnyOrder, Committed, Done, Missing, Release

Verdict = Accepted | Release | Missing
Outcome = Release | Missing | Done
Compute = Callable[[Party], Awaitable[Numbers | None]]
"""Gives this server's share of what is to be released, if anything is."""


async def _never(_: object) -> NoReturn:
    raise AssertionError("this order has no such step")


@dataclass(frozen=True)
class AnalyticsSide:
    order: AnyOrder
    compute: Compute
    commit: Callable[[Numbers], Awaitable[None]] = _never


@dataclass(frozen=True)
class CspSide:
    """Made once the CSP has heard the order, and judged it."""

    verdict: Verdict
    compute: Compute = _never
    release: Callable[[Numbers], Awaitable[Release]] = _never


async def converse(ot: OtExtension, side: AnalyticsSide | CspSide) -> Outcome:
    async def turn[M: Model](own: M | None, expected: type[M] | UnionType) -> M:
        """The side that has a message says it, and the other hears it."""
        if own is None:
            return await ot.channel.hear(expected)
        await ot.channel.tell(own)
        return own

    csp = side if isinstance(side, CspSide) else None
    if isinstance(side, AnalyticsSide):
        await ot.channel.tell(side.order)
    if not isinstance(verdict := await turn(csp.verdict if csp else None, Verdict), Accepted):
        return verdict
    if (share := await side.compute(Party(ot))) is None:
        return await turn(Done() if csp else None, Done)
    if isinstance(side, AnalyticsSide):
        await side.commit(share)
    await turn(None if csp else Committed(), Committed)
    return await turn(await csp.release(share) if csp else None, Release)
