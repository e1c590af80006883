"""Fetching a dataset's ledger from the CSP, and checking it against the AS's mirror."""

from crypte.modes import Mode
from crypte.session import Session
from crypte_common.ledger import PAGE_ENTRIES, Entry, Head, Ledger


async def verified_ledger(session: Session[Mode], dataset: str) -> Ledger:
    path, witnessed = f"/datasets/{dataset}/ledger", None
    if session.profile.token:  # first, so that the CSP's ledger can only be longer
        reply = await session.call(session.analytics, "GET", f"{path}/head")
        witnessed = Head.model_validate_json(reply)
    entries: list[Entry] = []
    while True:
        reply = await session.call(session.csp, "GET", f"{path}?after={len(entries)}")
        page = Ledger.model_validate_json(reply)
        entries += page.entries
        if len(page.entries) < PAGE_ENTRIES:
            break
    ledger = page.model_copy(update={"entries": tuple(entries)})
    ledger.verify(witnessed)
    return ledger
