"""The upload check's test of people: ids rise strictly, and each person's real rows come first.

A merge of unsorted lists would let one id move any number of others. One bit is opened, to the AS.
It is 1 for honest uploads, and no id is compared with one of another upload.
"""

import numpy as np

from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.integers import exceeds
from crypte_common.mpc.circuits.records import bits_of, stretches
from crypte_common.mpc.linking.census import Census
from crypte_common.mpc.linking.holdings import Holdings
from crypte_common.mpc.linking.link import ID_BITS, ids_of
from crypte_common.mpc.linking.rows import Rows
from crypte_common.mpc.shares import Bits


async def people_are_in_order(party: Party, census: Census, holdings: Holdings) -> bool:
    """The result is meaningful to the AS alone."""
    ids, uploads = await ids_of([census], holdings), census.uploads
    planes = [(await holdings.rows(block)).planes[-1:].copy() for block in census.blocks]
    real = Rows(party, holdings, [census], planes).counting
    has_id = np.repeat([each.has_ids for each in uploads], [each.count for each in uploads])
    is_later = has_id.copy()
    is_later[[each.start for each in uploads]] = False
    verdicts = [Bits.public([True], party.first)]
    for stretch in stretches(len(ids), real.shape[1]):
        if len(later := stretch.start + np.flatnonzero(is_later[stretch])):
            own, before = (bits_of(ids[later - back], ID_BITS, party.first) for back in (0, 1))
            verdicts.append(await party.all_((await exceeds(party, own, before))[:, None]))
        rows = real[stretch][has_id[stretch]]
        if (gaps := await party.and_(rows[:, 1:], ~rows[:, :-1])).mine.size:
            verdicts.append(await party.all_(~gaps.reshape(-1, 1)))
    return await party.tell_first(await party.all_(Bits.stack(verdicts)))
