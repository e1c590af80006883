"""The CSP's share of the rows: pads, rebuilt from sealed seeds and never stored."""

import asyncio
from collections.abc import AsyncIterator

from crypte_common.errors import InvalidInput
from crypte_common.model import digest
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.row_blocks import Block, block_cache
from crypte_common.orders import Seal, Seals
from crypte_common.rows import RowLayout, pad, part_label
from crypte_csp.datasets import Dataset


def open_seal(dataset: Dataset, seal: Seal) -> tuple[bytes, bytes]:
    """A part's seed, and its label."""
    label = part_label(dataset.info.id, seal.upload_id, seal.index, seal.rows)
    return dataset.keys.unseal(seal.sealed_seed, label), label


class Pads:
    def __init__(self) -> None:
        self._repacked = block_cache()

    async def blocks(self, channel: Channel, dataset: Dataset, rows: int) -> AsyncIterator[Block]:
        """The pad of each block that the AS names, until the snapshot's rows are covered."""
        while rows > 0:
            message = await channel.receive_message()
            key = digest(dataset.info.id, message)
            if (block := self._repacked.get(key)) is None:
                seals = Seals.model_validate_json(message).seals
                block = await asyncio.to_thread(_rebuild, dataset, seals, rows)
                if len(seals) > 1:
                    self._repacked[key] = block
            rows -= block.rows
            yield block

    def forget(self) -> None:
        self._repacked.clear()


def _rebuild(dataset: Dataset, seals: tuple[Seal, ...], rows_left: int) -> Block:
    layout = RowLayout(dataset.info.definition)
    if not 0 < sum(seal.rows for seal in seals) <= min(layout.part_rows, rows_left):
        raise InvalidInput("A block of rows does not fit the snapshot.")
    pads = [pad(*open_seal(dataset, seal), layout.planes, seal.rows) for seal in seals]
    return Block.repack([Block(each, seal.rows) for each, seal in zip(pads, seals, strict=True)])
