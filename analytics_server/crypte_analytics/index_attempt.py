"""One attempt at building a DP index."""

import asyncio

import numpy as np

from crypte_analytics.attempt import Attempt
from crypte_common.errors import BudgetExceeded
from crypte_common.mpc.index import IndexDesign, index_blocks
from crypte_common.orders import PROCEED, IndexOrder, Release


class IndexAttempt(Attempt):
    async def run(self, design: IndexDesign) -> Release:
        services, store = self._services, self._services.indexes
        kept = await asyncio.to_thread(store.ids, dataset_id=self._info.id)
        order = IndexOrder(
            **self._heading,
            kept=kept,
            column=design.column,
            epsilon=design.epsilon,
            delta=design.delta,
        )
        may_be_charged = False
        try:
            async with services.csp.connection() as ot:
                channel, number = ot.channel, 0
                await channel.send_message(order.model_dump_json().encode())
                if (reply := await channel.receive_message()) != PROCEED:
                    return Release.model_validate_json(reply)
                await asyncio.to_thread(store.begin, order)
                rows = self._read(channel, services.snapshots.blocks(self._snapshot.blocks))
                async for share, labels in index_blocks(ot, design, rows):
                    covered = labels ^ await channel.receive(labels.shape, np.uint16)
                    await asyncio.to_thread(store.keep_block, order, number, share, covered)
                    number += 1
                self._job.uncharged = False
                await asyncio.to_thread(
                    services.cancellations.forbid, self._job.key, self._job.started
                )
                may_be_charged = True
                return await self._ask_for_release(channel)
        except BaseException as error:
            if not may_be_charged or isinstance(error, BudgetExceeded):
                await asyncio.to_thread(store.drop, order.attempt)
            raise
