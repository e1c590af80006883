"""The CSP's HTTP API. It has no route that returns a decryption."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, WebSocket

from crypte_common import limits
from crypte_common.ledger import Ledger as LedgerPage
from crypte_common.messages import Allowance, DatasetInfo, NewDataset
from crypte_common.model import DatasetName
from crypte_common.orders import Reader, Release, TotalsOrder
from crypte_common.server.access import Principal, TokenStore
from crypte_common.server.api import caller
from crypte_csp.datasets import Datasets
from crypte_csp.ledger import Ledger
from crypte_csp.orders import Orders
from crypte_csp.rounds import Rounds
from crypte_csp.row_shares import RowShares

Anyone = Annotated[Principal, caller("operator", "analytics", "reader")]


def dataset_routes(datasets: Datasets, ledger: Ledger, shares: RowShares) -> APIRouter:
    router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

    @router.post("", status_code=201, dependencies=[caller("operator")])
    def create_dataset(request: NewDataset) -> DatasetInfo:
        """Fix a dataset's schema and budget, and generate its keys."""
        return datasets.create(request)

    @router.get("")
    def list_datasets(principal: Anyone) -> list[DatasetInfo]:
        return [info for info in datasets.all() if principal.may_use(info.name)]

    @router.get("/{dataset}")
    def read_dataset(dataset: DatasetName, _: Anyone) -> DatasetInfo:
        """The schema, public keys and budget."""
        return datasets.named(dataset).info

    @router.get("/{dataset}/ledger")
    def read_ledger(
        dataset: DatasetName, _: Anyone, after: Annotated[int, Query(ge=0, lt=2**62)] = 0
    ) -> LedgerPage:
        """Up to 256 entries, from number `after` + 1 on. They hold no share and no plan."""
        return ledger.page(datasets.named(dataset).info.id, after)

    @router.put("/{dataset}/allowance", status_code=204, dependencies=[caller("operator")])
    def set_allowance(dataset: DatasetName, allowance: Allowance) -> None:
        """Cap what one analyst may spend, inside the dataset's budget."""
        ledger.allow(datasets.named(dataset).info.id, allowance)

    @router.delete("/{dataset}", status_code=204, dependencies=[caller("operator")])
    async def delete_dataset(dataset: DatasetName) -> None:
        """Destroy the keys, which makes every upload unreadable for good."""
        await asyncio.to_thread(datasets.delete, dataset)
        shares.forget()
        await asyncio.to_thread(shares.store.erase_deleted)

    return router


def analytics_routes(orders: Orders, rounds: Rounds, tokens: TokenStore) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["for the AS"], dependencies=[caller("analytics")])

    @router.post("/releases", max_body_size=limits.CIPHERTEXT_REQUEST_BYTES)
    def release_from_totals(request: TotalsOrder) -> Release:
        """Charge for a plan, and return its masked, noised sums."""
        return orders.answer_from_totals(request)

    @router.websocket("/rounds")
    async def serve_rounds(websocket: WebSocket) -> None:
        await rounds.serve(websocket)

    @router.post("/readers", status_code=204)
    def admit_reader(reader: Reader) -> None:
        """Let the holder of an AS token read public facts here, or stop letting it."""
        tokens.admit(reader)

    return router
