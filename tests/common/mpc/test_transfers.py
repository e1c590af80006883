import asyncio

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from crypte_common.errors import OutOfStep
from crypte_common.mpc.channel import Channel
from crypte_common.mpc.ot.aes import BlockHash, Pads, transpose
from crypte_common.mpc.ot.base_ot import base_ot
from crypte_common.mpc.ot.transfers import bit_product, one_of_k
from tests.support.engine import public

random = np.random.default_rng(2)


def test_base_ot_gives_the_chosen_key_and_not_the_other(pair):
    choices = [[False, True, True, False], [True, True, False, False]]
    sides = pair.run(lambda party, mine: base_ot(party.ot.channel, mine), choices)
    for side in (0, 1):
        chosen, offered = sides[side][0], sides[1 - side][1]
        for key, keys, choice in zip(chosen, offered, choices[side], strict=True):
            assert key == keys[choice] != keys[not choice]


def test_transpose_agrees_with_numpy():
    matrix = random.integers(0, 2**64, (128, 5), np.uint64)
    expected = np.unpackbits(matrix.view(np.uint8), axis=1, bitorder="little").T
    output = np.empty((5, 128), np.uint64)
    transpose(matrix.copy(), output)
    blocks = output.view(np.uint8).reshape(-1, 16)
    assert (np.unpackbits(blocks, axis=1, bitorder="little") == expected).all()


def test_pads_are_the_published_hash_under_distinct_tweaks():
    aes = Cipher(algorithms.AES(bytes(range(16))), modes.ECB()).encryptor()

    def permute(number):
        return int.from_bytes(aes.update(number.to_bytes(16, "little")), "little")

    same_key = np.tile(np.array([7, 9], np.uint64), (4, 1))
    pads = Pads(BlockHash(bytes(range(16))), same_key, first_number=10).blocks(0, 3)
    inner = permute(7 + (9 << 64))
    for block, ot in np.ndindex(3, 4):
        tweak = ((10 + ot) ^ block) + (block << 64)
        assert int.from_bytes(pads[block, ot].tobytes(), "little") == permute(inner ^ tweak) ^ inner
    assert len(np.unique(pads.reshape(-1, 2), axis=0)) == 12


@pytest.mark.parametrize("counts", [(0, 1), (63, 65), (64, 0), (70_000, 5)])
def test_extension_gives_the_chosen_pad_and_not_the_other(pair, counts):
    choices = [random.integers(0, 2, count).astype(bool) for count in counts]
    sides = pair.run(
        lambda party, mine, offers: party.ot.extend(mine, offers), choices, counts[::-1]
    )
    for side in (0, 1):
        taken = sides[side][0].pads().blocks(0, 2)
        zero, one = (pads.blocks(0, 2) for pads in sides[1 - side][1].pads())
        choice = choices[side][None, :, None]
        assert (taken == np.where(choice, one, zero)).all()
        assert (taken != np.where(choice, zero, one)).all()


def test_extension_hides_the_choices_and_never_repeats_itself(pair):
    seen = set()
    for _ in range(2):
        sides = pair.run(lambda party: party.ot.extend(np.zeros(4096, bool), 4096))
        message = np.frombuffer(b"".join(pair.sent[0]), np.uint64)
        assert len(message) * 8 == 4 * 4096
        assert abs(np.unpackbits(message.view(np.uint8)).mean() - 0.5) < 0.01
        fresh = {*message.tolist(), *sides[0][0].pads().blocks(0, 1).ravel().tolist()}
        assert len(fresh) == len(message) + 2 * 4096
        assert seen.isdisjoint(fresh)
        seen |= fresh


@pytest.mark.parametrize("k", [2, 3, 5, 16])
def test_one_of_k_delivers_the_chosen_entry_and_seals_the_table(pair, k):
    tables = [random.integers(0, 256, (rows, k), np.uint8) for rows in (500, 7)]
    indices = [random.integers(0, k, rows, np.uint8) for rows in (7, 500)]
    taken = pair.run(lambda party, *rest: one_of_k(party.ot, *rest), tables, indices)
    for side in (0, 1):
        assert (taken[side] == tables[1 - side][np.arange(len(indices[side])), indices[side]]).all()
    assert (np.frombuffer(pair.sent[0][-1], np.uint8) == tables[0].ravel()).mean() < 0.03


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
@pytest.mark.parametrize("count", [1, 2, 301])
def test_bit_product(pair, dtype, count):
    bits = random.integers(0, 2, (2, count)).astype(bool)
    a, b = pair.run(lambda party, mine: bit_product(party.ot, mine, dtype), bits)
    assert (a + b == bits[0] & bits[1]).all()


def test_both_sides_can_send_more_than_the_channel_holds(pair):
    arrays = random.integers(0, 256, (2, 3_000_000), np.uint8)
    received = pair.run(lambda party, mine: party.ot.channel.exchange(mine), arrays)
    assert (received[0] == arrays[1]).all()
    assert (received[1] == arrays[0]).all()


async def test_a_frame_of_the_wrong_size_is_an_error():
    channel = Channel(*public(lambda *_: asyncio.sleep(0, b"short")))
    with pytest.raises(OutOfStep, match="wrong size"):
        await channel.exchange(np.zeros(8, np.uint8))
