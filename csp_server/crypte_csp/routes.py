"""The CSP's HTTP API. It has no route that returns a decryption."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Query, WebSocket

from crypte_common import limits
from crypte_common.accounting.chain import Hash, Head, Ledger
from crypte_common.model import DatasetName, Identifier, PeriodName
from crypte_common.schema import Schema
from crypte_common.server.access import Principal
from crypte_common.server.api import caller
from crypte_common.wire.datasets import Allowance, DatasetInfo, DeltaGrant, NewDataset, TokenInfo
from crypte_common.wire.journal import Comparison, Records, Standing
from crypte_common.wire.orders import Order, Reader, Release, Scope, TotalsOrder
from crypte_common.wire.periods import NewPeriod
from crypte_csp.admission import Admission
from crypte_csp.changes import Changes
from crypte_csp.datasets import Datasets
from crypte_csp.engine_link import EngineLink
from crypte_csp.journal import Journal
from crypte_csp.ledger import LedgerStore
from crypte_csp.passes import Passes
from crypte_csp.row_shares import RowShares

Anyone = Annotated[Principal, caller("operator", "analytics", "reader")]


def dataset_routes(
    datasets: Datasets, changes: Changes, ledger: LedgerStore, shares: RowShares
) -> APIRouter:
    router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

    def id_for(caller: Principal, name: str) -> str:
        caller.require_dataset(name, dataset_id := datasets.named(name).id)
        return dataset_id

    async def erase_destroyed() -> None:
        shares.forget()
        await asyncio.to_thread(shares.store.erase_deleted)

    large = limits.SCHEMA_REQUEST_BYTES

    @router.post("", status_code=201, dependencies=[caller("operator")], max_body_size=large)
    def create_dataset(request: NewDataset) -> DatasetInfo:
        """Fix a dataset's schema and budget, and generate its keys."""
        return datasets.create(request)

    @router.get("")
    def list_datasets(principal: Anyone) -> list[DatasetInfo]:
        return [info for info in datasets.all() if principal.may_use(info.name, info.id)]

    @router.get("/{dataset}")
    def read_dataset(dataset: DatasetName, principal: Anyone) -> DatasetInfo:
        """The schema, public keys and budget."""
        principal.require_dataset(dataset, (info := datasets.info(dataset)).id)
        return info

    @router.get("/{dataset}/ledger")
    def read_ledger(
        dataset: DatasetName, principal: Anyone, after: Annotated[int, Query(ge=0, lt=2**62)] = 0
    ) -> Ledger:
        """Up to 256 entries, from number `after` + 1 on. They hold no share and no plan."""
        return ledger.page(id_for(principal, dataset), after)

    @router.get("/{dataset}/ledger/holds")
    def holds_entry(
        dataset: DatasetName,
        principal: Anyone,
        id: Identifier,
        number: Annotated[int, Query(ge=0, lt=2**62)],
        hash: Hash,
    ) -> bool:
        """Whether the ledger has that entry and all before it, even if a recovery moved them."""
        principal.require_dataset(dataset, datasets.identified(dataset, id).id)
        return ledger.has_had(id, Head(number=number, hash=hash))

    @router.put("/{dataset}/allowance", status_code=204, dependencies=[caller("operator")])
    def set_allowance(dataset: DatasetName, allowance: Allowance) -> None:
        """Cap what one analyst may spend, inside the dataset's budget."""
        ledger.allow(datasets.named(dataset).id, allowance)

    @router.put("/{dataset}/delta-grant", status_code=204, dependencies=[caller("operator")])
    def grant_delta(dataset: DatasetName, grant: DeltaGrant) -> None:
        """Let one query or index take a larger part of delta than of epsilon."""
        ledger.grant_delta(datasets.named(dataset).id, grant)

    @router.put("/{dataset}/gaussian", status_code=204, dependencies=[caller("operator")])
    def open_gaussian(dataset: DatasetName, period: PeriodName | None = None) -> None:
        """Pay the one-time price of Gaussian noise, for one period. A repeat is free."""
        changes.open_gaussian(dataset, period)

    @router.put(
        "/{dataset}/schema", status_code=204, dependencies=[caller("operator")], max_body_size=large
    )
    def revise_schema(dataset: DatasetName, schema: Schema) -> None:
        """Add columns, values, aliases, views or wider bounds. No upload or budget changes."""
        changes.revise(dataset, schema)

    @router.post("/{dataset}/periods", status_code=204, dependencies=[caller("operator")])
    def open_period(dataset: DatasetName, period: NewPeriod) -> None:
        """Generate a new period's keys, and give it the dataset's budget afresh."""
        changes.open_period(dataset, period)

    @router.delete(
        "/{dataset}/periods/{period}", status_code=204, dependencies=[caller("operator")]
    )
    async def drop_period(dataset: DatasetName, period: PeriodName) -> None:
        """Destroy a period's keys, which makes its uploads unreadable for good."""
        await asyncio.to_thread(changes.drop_period, dataset, period)
        await erase_destroyed()

    @router.delete("/{dataset}", status_code=204, dependencies=[caller("operator")])
    async def delete_dataset(dataset: DatasetName, id: Identifier | None = None) -> None:
        """Destroy the keys, which makes every upload unreadable for good."""
        await asyncio.to_thread(datasets.delete, dataset, id)
        await erase_destroyed()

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

    @router.post("/releases/earlier", max_body_size=limits.CIPHERTEXT_REQUEST_BYTES)
    def find_release(order: Order) -> Release | None:
        """What an attempt at this query was charged for, if any was. It charges nothing."""
        return admission.earlier(order)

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
        return datasets.identified(dataset, id).id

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
