"""Lets a request for work name the ledger entries that its client has seen."""

from typing import Annotated, Any

from fastapi import Depends, Query

from crypte_analytics.comparisons import Comparisons
from crypte_common.accounting.chain import MOST_WITNESSES, Witness
from crypte_common.server.access import Principal
from crypte_common.server.api import caller

_SEEN = "`dataset,id,number,hash` of a ledger entry. If the servers lack it, nothing is done."


def heeding_witnesses(comparisons: Comparisons) -> Any:
    async def check(
        principal: Annotated[Principal, caller("analyst", "operator")],
        seen: Annotated[tuple[str, ...], Query(max_length=MOST_WITNESSES, description=_SEEN)] = (),
    ) -> None:
        for witness in map(Witness.from_text, seen):
            if principal.may_use(witness.dataset, witness.dataset_id):
                await comparisons.require_seen(witness)

    return Depends(check)
