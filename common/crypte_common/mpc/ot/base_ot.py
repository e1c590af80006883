"""Random 1-out-of-2 OT from Diffie-Hellman, on libsodium's Ed25519 group.

Chou and Orlandi, "The simplest protocol for oblivious transfer" (LATINCRYPT 2015). The sender
shows A = aG; the chooser answers B = bG + cA, which is uniform whatever c is. The keys are hashes
of aB and a(B - A), and the chooser can compute only the one that equals bA.
"""

import hashlib
import secrets
from collections.abc import Sequence

import numpy as np
from nacl import bindings as sodium

from crypte_common.errors import OutOfStep
from crypte_common.mpc.channel import Channel

_times = sodium.crypto_scalarmult_ed25519_noclamp
_times_generator = sodium.crypto_scalarmult_ed25519_base_noclamp


async def base_ot(
    channel: Channel, choices: Sequence[bool]
) -> tuple[list[bytes], list[tuple[bytes, bytes]]]:
    """Both ways at once: the keys that this server chose, and the pairs that it offered."""
    a = _scalar()
    my_a = _times_generator(a)
    [their_a] = await _exchange(channel, [my_a])

    bs = [_scalar() for _ in choices]
    my_bs = []
    for b, choice in zip(bs, choices, strict=True):
        point = _times_generator(b)
        my_bs.append((point, sodium.crypto_core_ed25519_add(point, their_a))[choice])
    their_bs = await _exchange(channel, my_bs)

    chosen = [_key(i, their_a, my_bs[i], _times(b, their_a)) for i, b in enumerate(bs)]
    offered, a_times_a = [], _times(a, my_a)
    for i, their_b in enumerate(their_bs):
        zero = _times(a, their_b)
        one = sodium.crypto_core_ed25519_sub(zero, a_times_a)
        offered.append((_key(i, my_a, their_b, zero), _key(i, my_a, their_b, one)))
    return chosen, offered


def _scalar() -> bytes:
    return sodium.crypto_core_ed25519_scalar_reduce(secrets.token_bytes(64))


def _key(index: int, *points: bytes) -> bytes:
    return hashlib.sha256(b"crypte base OT" + index.to_bytes(4) + b"".join(points)).digest()[:16]


async def _exchange(channel: Channel, points: list[bytes]) -> list[bytes]:
    mine = np.frombuffer(b"".join(points), np.uint8).reshape(len(points), -1)
    theirs = [point.tobytes() for point in await channel.exchange(mine)]
    if not all(map(sodium.crypto_core_ed25519_is_valid_point, theirs)):
        raise OutOfStep("The servers are out of step: a base OT's point is not in the group.")
    return theirs
