"""The paper's operators on ciphertexts, ending in a masked decryption.

Project and filter pick ciphertexts; count and group-by multiply them. Every slot then gets a mask
from [2^62, 2^63), which hides a count from the CSP and, unlike noise taken modulo the slot, never
carries into a neighbour.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from gmpy2 import mpz

from crypte_analytics.randomisers import Randomisers
from crypte_common.paillier import PublicKey, Slots
from crypte_common.randomness import words
from crypte_common.tallies import Tally
from crypte_common.totals import Gather

_MASK_FLOOR = np.uint64(2**62)


def mask_totals(
    key: PublicKey,
    totals: Sequence[mpz],
    gathers: Mapping[Tally, Gather],
    noise: Mapping[Tally, Slots],
    randomisers: Randomisers,
) -> tuple[bytes, dict[Tally, Slots]]:
    """Ciphertexts for the CSP, and the AS's share of each tally plus its `noise`, if any."""
    masked, shares = [], {}
    for tally, gather in gathers.items():
        own_noise = noise.get(tally, np.zeros(gather.cells, np.uint64))
        addends = _draw_masks(gather.targets.shape) + gather.spread(own_noise)
        # Multiplying by a fresh encryption also re-randomises the product.
        fresh = key.encrypt(addends, randomisers.take(key, len(addends)))
        for product, ciphertext in zip(gather.products, fresh, strict=True):
            masked.append(key.add([ciphertext, *(totals[index] for index in product)]))
        # Minus the masks; but a cell that the filter leaves no slot keeps its noise here.
        shares[tally] = own_noise - gather.add_up(addends)
    return key.dump(masked), shares


def mask_every_slot(
    key: PublicKey, uploads: Sequence[bytes], randomisers: Randomisers
) -> tuple[bytes, Slots]:
    """For an upload check: the uploads' masked sum, and its masks, zero in the spare slot."""
    totals = key.add_each(uploads)
    masks = np.pad(_draw_masks((len(totals), key.slots)), [(0, 0), (0, 1)])
    fresh = key.encrypt(masks, randomisers.take(key, len(totals)))
    return key.dump([key.add(pair) for pair in zip(totals, fresh, strict=True)]), masks


def _draw_masks(shape: tuple[int, ...]) -> Slots:
    random = words(int(np.prod(shape)))
    return (_MASK_FLOOR + random % _MASK_FLOOR).reshape(shape)
