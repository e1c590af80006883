"""The AS's side of one attempt at a query, up to the CSP's release."""

import asyncio
import secrets

import numpy as np

from crypte_analytics.answers import AnswerStore, Claim
from crypte_analytics.csp import Csp
from crypte_analytics.masking import mask_totals
from crypte_analytics.preparation import Prepared
from crypte_analytics.snapshots import Snapshots
from crypte_common.errors import BudgetExceeded
from crypte_common.mpc.gmw import Party
from crypte_common.mpc.program import run_plan
from crypte_common.noise import draw_laplace
from crypte_common.orders import PROCEED, Order, Release, TotalsOrder
from crypte_common.paillier import Slots
from crypte_common.tallies import Tally


class Attempt:
    """It draws masks and shares of its own, after its snapshot was fixed, and uses them once."""

    def __init__(self, query_id: str, claim: Claim, prepared: Prepared, store: AnswerStore) -> None:
        self._claim, self._prepared, self._store = claim, prepared, store
        self._order = Order(
            dataset_id=prepared.info.id,
            query_id=query_id,
            attempt=secrets.token_hex(16),
            analyst=claim.analyst,
            plans=prepared.plans,
            epsilon=prepared.epsilon,
            noise=prepared.physical.noise,
            snapshot=prepared.snapshot.id,
            rows=prepared.snapshot.rows,
        )
        self.done = 0.0
        self.releasing = False  # from here on the CSP may charge, so it is too late to cancel

    async def run(self, csp: Csp, snapshots: Snapshots) -> Release:
        try:
            if self._prepared.physical.needs_rounds:
                return await self._in_rounds(csp, snapshots)
            return await self._in_one_request(csp)
        except BudgetExceeded:
            await asyncio.to_thread(self._store.drop_share, self._order)
            raise

    async def _in_one_request(self, csp: Csp) -> Release:
        masked, shares = await asyncio.to_thread(self._mask, with_noise=True)
        await self._commit_to(np.concatenate(list(shares.values())))
        return await csp.release(TotalsOrder(order=self._order, ciphertexts=masked))

    async def _in_rounds(self, csp: Csp, snapshots: Snapshots) -> Release:
        snapshot = self._prepared.snapshot

        def report(rows: int) -> None:
            self.done = rows / snapshot.rows

        async with csp.connection() as ot:
            channel = ot.channel
            await channel.send_message(self._order.model_dump_json().encode())
            masked, shares = await asyncio.to_thread(self._mask, with_noise=False)
            if (reply := await channel.receive_message()) == PROCEED:
                await channel.send(np.frombuffer(masked, np.uint8))
                blocks = snapshots.blocks(snapshot, channel)
                share = await run_plan(Party(ot), self._prepared.physical, shares, blocks, report)
                await self._commit_to(share)
                await channel.send_message(PROCEED)
                reply = await channel.receive_message()
            return Release.model_validate_json(reply)

    def _mask(self, with_noise: bool) -> tuple[bytes, dict[Tally, Slots]]:
        prepared = self._prepared
        noise = {
            tally: draw_laplace(step.scale, tally.cells)
            for step in (prepared.physical.steps if with_noise else ())
            for tally in step.tallies
        }
        key = prepared.info.paillier_key
        return mask_totals(key, prepared.snapshot.totals, prepared.gathers, noise)

    async def _commit_to(self, share: Slots) -> None:
        self.releasing = True
        await asyncio.to_thread(self._store.keep_share, self._order, self._claim, share)
