import numpy as np
import pytest

from crypte_common.mpc.protocols.row_blocks import Block


@pytest.mark.parametrize("seed", range(20))
def test_repacking_keeps_every_row_and_none_of_the_noise_after_it(seed):
    random = np.random.default_rng(seed)
    sizes = random.choice([1, 3, 7, 8, 9, 16, 61, 64], size=random.integers(2, 30)).tolist()
    parts = [Block.from_bytes(random.bytes(5 * -(-rows // 8)), rows) for rows in sizes]

    def bits(block):
        return np.unpackbits(block.planes, axis=1, count=block.rows, bitorder="little")

    whole = Block.repack(parts)
    assert whole.planes.shape == (5, -(-sum(sizes) // 8))
    assert np.array_equal(bits(whole), np.hstack(list(map(bits, parts))))
