"""Arrays between the two servers. Both know every size in advance, from public facts."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache
from types import UnionType
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from crypte_common.errors import OutOfStep
from crypte_common.faults import describe_faults
from crypte_common.model import Model

_adapter = cache(TypeAdapter[Any])

FRAME_LIMIT = 2**22
_ARRAY_FRAME = 2**18
_ROUND_SECONDS = 300


def parse_message[M: Model](expected: type[M] | UnionType, frame: bytes) -> M:
    try:
        return cast(M, _adapter(expected).validate_json(frame))
    except ValidationError as error:
        raise OutOfStep(f"Invalid message: {describe_faults(error.errors())}") from None


class Channel:
    def __init__(
        self,
        send_frame: Callable[[bytes], Awaitable[object]],
        receive_frame: Callable[[], Awaitable[bytes]],
    ) -> None:
        self._send_frame, self._receive_frame = send_frame, receive_frame

    async def tell(self, message: Model) -> None:
        await self.send_message(message.model_dump_json().encode())

    async def hear[M: Model](self, expected: type[M] | UnionType) -> M:
        return parse_message(expected, await self.receive_message())

    async def send_message(self, message: bytes) -> None:
        async with asyncio.timeout(_ROUND_SECONDS):
            await self._send_frame(message)

    async def receive_message(self) -> bytes:
        async with asyncio.timeout(_ROUND_SECONDS):
            return await self._receive_frame()

    async def send(self, array: NDArray[Any]) -> None:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        for start in range(0, len(data), _ARRAY_FRAME):
            await self.send_message(data[start : start + _ARRAY_FRAME].tobytes())

    async def receive[Scalar: np.generic](
        self, shape: tuple[int, ...], dtype: type[Scalar]
    ) -> NDArray[Scalar]:
        array = np.empty(shape, dtype)
        data = array.reshape(-1).view(np.uint8)
        for start in range(0, len(data), _ARRAY_FRAME):
            frame, room = await self.receive_message(), data[start : start + _ARRAY_FRAME]
            if len(frame) != len(room):
                raise OutOfStep("The servers are out of step: a frame has the wrong size.")
            room[:] = np.frombuffer(frame, np.uint8)
        return array

    async def exchange[Scalar: np.generic](
        self, array: NDArray[Scalar], shape: tuple[int, ...] | None = None
    ) -> NDArray[Scalar]:
        """One round: send `array`, and receive the peer's, of the same shape unless given."""
        # If both finished sending before they read, full buffers would deadlock them.
        sending = asyncio.create_task(self.send(array))
        try:
            theirs = await self.receive(array.shape if shape is None else shape, array.dtype.type)
            await sending
        finally:
            if not sending.cancel() and not sending.cancelled():
                sending.exception()  # the failed receive already reports a broken link
        return theirs
