"""The CSP's HTTP API. It has no route that returns a decryption."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Query, WebSocket

from crypte_common import limits
from crypte_common.accounting.chain import Hash, Head, Ledger
from crypte_common.model import DatasetName, Identifier
from crypte_common.server.access import Principal
from crypte_common.server.api import caller
from crypte_common.wire.datasets import Allowance, DatasetInfo, DeltaGrant, NewDataset, TokenInfo
from crypte_common.wire.journal import Comparison, Records, Standing
from crypte_common.wire.orders import Reader, Release, Scope, TotalsOrder
from crypte_csp.admission import Admission
from crypte_csp.datasets import Datasets
from crypte_csp.engine_link import EngineLink
from crypte_csp.journal import Journal
from crypte_csp.ledger import LedgerStore
from crypte_csp.passes import Passes
from crypte_csp.row_shares import RowShares

Anyone = Annotated[Principal, caller("operator", "analytics", "reader")]


def dataset_routes(datasets: Datasets, ledger: LedgerStore, shares: RowShares) -> APIRouter:
    router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

    def info_for(caller: Principal, name: str) -> DatasetInfo:
        caller.require_dataset(name, (info := datasets.named(name).info).id)
        return info

    @router.post("", status_code=201, dependencies=[caller("operator")])
    def create_dataset(request: NewDataset) -> DatasetInfo:
        """Fix a dataset's schema and budget, and generate its keys."""
        return datasets.create(request)

    @router.get("")
    def list_datasets(principal: Anyone) -> list[DatasetInfo]:
        return [info for info in datasets.all() if principal.may_use(info.name, info.id)]

    @router.get("/{dataset}")
    def read_dataset(dataset: DatasetName, principal: Anyone) -> DatasetInfo:
        """The schema, public keys and budget."""
        return info_for(principal, dataset)

    @router.get("/{dataset}/ledger")
    def read_ledger(
        dataset: DatasetName, principal: Anyone, after: Annotated[int, Query(ge=0, lt=2**62)] = 0
    ) -> Ledger:
        """Up to 256 entries, from number `after` + 1 on. They hold no share and no plan."""
        return ledger.page(info_for(principal, dataset).id, after)

    @router.get("/{dataset}/ledger/holds")
    def holds_entry(
        dataset: DatasetName,
        principal: Anyone,
        id: Identifier,
        number: Annotated[int, Query(ge=0, lt=2**62)],
        hash: Hash,
    ) -> bool:
        """Whether the ledger has that entry and all before it, even if a recovery moved them."""
        principal.require_dataset(dataset, datasets.identified(dataset, id).info.id)
        return ledger.has_had(id, Head(number=number, hash=hash))

    @router.put("/{dataset}/allowance", status_code=204, dependencies=[caller("operator")])
    def set_allowance(dataset: DatasetName, allowance: Allowance) -> None:
        """Cap what one analyst may spend, inside the dataset's budget."""
        ledger.allow(datasets.named(dataset).info.id, allowance)

    @router.put("/{dataset}/delta-grant", status_code=204, dependencies=[caller("operator")])
    def grant_delta(dataset: DatasetName, grant: DeltaGrant) -> None:
        """Let one query or index take a larger part of delta than of epsilon."""
        ledger.grant_delta(datasets.named(dataset).info.id, grant)

    @router.put("/{dataset}/gaussian", status_code=204, dependencies=[caller("operator")])
    def open_gaussian(dataset: DatasetName) -> None:
        """Pay the one-time price of Gaussian noise. A repeat is free."""
        datasets.open_gaussian(datasets.named(dataset).info.id)

    @router.delete("/{dataset}", status_code=204, dependencies=[caller("operator")])
    async def delete_dataset(dataset: DatasetName, id: Identifier | None = None) -> None:
        """Destroy the keys, which makes every upload unreadable for good."""
        await asyncio.to_thread(datasets.delete, dataset, id)
        shares.forget()
        await asyncio.to_thread(shares.store.erase_deleted)

    return router


def token_routes() -> APIRouter:
    router = APIRouter(prefix="/v1/tokens", tags=["tokens"])

    @router.get("/own")
    async def own_token(principal: Anyone) -> TokenInfo:
        return principal

    return router


def analytics_routes(admission: Admission, link: EngineLink, passes: Passes) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["for the AS"], dependencies=[caller("analytics")])

    @router.post("/releases", max_body_size=limits.CIPHERTEXT_REQUEST_BYTES)
    def release_from_totals(request: TotalsOrder) -> Release:
        """Charge for a plan, and return its masked, noised sums."""
        return admission.answer_from_totals(request)

    @router.websocket("/rounds")
    async def serve_rounds(websocket: WebSocket) -> None:
        await link.serve(websocket)

    @router.post("/readers")
    def admit_reader(reader: Reader) -> Scope:
        """Let the holder of an AS token read public facts here, or stop letting it."""
        return passes.admit(reader)

    return router


def journal_routes(datasets: Datasets, journal: Journal) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["for the AS"], dependencies=[caller("analytics")])

    def live_id(dataset: DatasetName, id: Identifier) -> str:
        return datasets.identified(dataset, id).info.id

    LiveId = Annotated[str, Depends(live_id)]

    @router.get("/journals")
    def list_standings() -> list[Standing]:
        return journal.standings()

    @router.get("/journals/{dataset}")
    def read_journal(dataset_id: LiveId, after: Identifier | None = None) -> Records:
        """A page of the uploads that the AS has reported, in the order of their ids."""
        return journal.page(dataset_id, after or "")

    @router.post("/journals/{dataset}", status_code=204)
    def report_uploads(dataset_id: LiveId, report: Records) -> None:
        journal.note(dataset_id, report)

    @router.delete("/journals/{dataset}", status_code=204)
    def withdraw_all(dataset_id: LiveId) -> None:
        """The AS is about to erase the dataset's uploads."""
        journal.withdraw_all(dataset_id)

    @router.put("/journals/{dataset}/comparison", status_code=204)
    def conclude_comparison(dataset_id: LiveId, comparison: Comparison) -> None:
        """After each start, the CSP takes no order for a dataset until this has come."""
        journal.conclude(dataset_id, comparison)

    return router
