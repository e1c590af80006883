"""Oblivious transfers with a payload, made from the extension's random pads."""

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.ot.aes import BLOCK_BYTES
from crypte_common.mpc.ot.extension import OtExtension
from crypte_common.mpc.shares import binary_digits

Bytes = NDArray[np.uint8]


def first_elements[Scalar: np.generic](
    pads: NDArray[np.uint64], dtype: type[Scalar]
) -> NDArray[Scalar]:
    """One element of `dtype` from the first block of each pad."""
    return pads.view(dtype)[0, :, 0]


async def one_of_k(ot: OtExtension, tables: Bytes, indices: Bytes) -> Bytes:
    """Offer each row of `tables` (k bytes, k at most 16), and take one byte of each of the peer's.

    Naor and Pinkas, "Oblivious transfer and polynomial evaluation" (STOC 1999): entry x is
    encrypted under one pad for each bit of x, so the chooser lacks a pad for every other entry.
    With k = 2 this is the plain 1-out-of-2 OT.
    """
    k = tables.shape[1]
    width = (k - 1).bit_length()
    chosen, offered = await ot.extend(binary_digits(indices, width).ravel(), width * len(tables))

    def entries(pads: NDArray[np.uint64]) -> Bytes:
        return pads.view(np.uint8).reshape(width, -1, BLOCK_BYTES)[..., :k]

    zero, one = (entries(pads.blocks(0, 1)) for pads in offered.pads())
    keys = np.where(binary_digits(np.arange(k), width)[:, None], one, zero)
    sealed = await ot.channel.exchange(tables ^ np.bitwise_xor.reduce(keys), (len(indices), k))
    opened: Bytes = sealed ^ np.bitwise_xor.reduce(entries(chosen.pads().blocks(0, 1)))
    return opened[np.arange(len(indices)), indices]


async def bit_product(
    ot: OtExtension, bits: NDArray[np.bool_], dtype: type[np.unsignedinteger]
) -> NDArray[np.unsignedinteger]:
    """Additive shares of this server's bits times the peer's, by one correlated OT each.

    Asharov, Lindell, Schneider and Zohner, "More efficient oblivious transfer and extensions for
    faster secure computation" (CCS 2013). Each server chooses in one half, to share the work.
    """
    flat = bits.ravel()
    halves = slice(0, len(flat) // 2), slice(len(flat) // 2, None)
    choosing, offering = halves if ot.first else halves[::-1]
    chosen, offered = await ot.extend(flat[choosing], len(flat[offering]))
    zero, one = (first_elements(pads.blocks(0, 1), dtype) for pads in offered.pads())
    correction = await ot.channel.exchange(zero - one + flat[offering], flat[choosing].shape)

    product = np.empty(len(flat), dtype)
    product[offering] = -zero
    product[choosing] = first_elements(chosen.pads().blocks(0, 1), dtype)
    product[choosing] += correction * flat[choosing]
    return product.reshape(bits.shape)
