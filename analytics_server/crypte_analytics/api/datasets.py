"""The AS's HTTP API for datasets and uploads."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Path, Query

from crypte_analytics.services import Services
from crypte_analytics.store.intake import segment_for
from crypte_common import limits
from crypte_common.accounting.chain import Head, Ledger
from crypte_common.errors import Conflict, Unavailable
from crypte_common.model import DatasetName, Identifier, PeriodName
from crypte_common.server.access import Principal
from crypte_common.server.api import caller
from crypte_common.wire.datasets import (
    Collection,
    Contributors,
    DatasetInfo,
    Part,
    StoredUpload,
    Upload,
)
from crypte_common.wire.outlines import ColumnOutline, outlines_of
from crypte_common.wire.periods import Segment

Anyone = Annotated[Principal, caller("operator", "owner", "analyst")]
Operator = Annotated[Principal, caller("operator")]
Owner = Annotated[Principal, caller("owner", "operator")]


def dataset_routes(services: Services) -> APIRouter:
    csp, uploads = services.csp, services.uploads
    router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

    @router.get("")
    async def list_datasets(principal: Anyone) -> list[DatasetInfo]:
        return [info for info in await csp.datasets() if principal.may_use(info.name, info.id)]

    @router.get("/{dataset}")
    async def read_dataset(dataset: DatasetName, principal: Anyone) -> DatasetInfo:
        """For analysts. An owner must take the keys and the schema from the CSP itself."""
        return await csp.dataset(dataset, principal)

    @router.get("/{dataset}/columns")
    async def list_columns(dataset: DatasetName, principal: Anyone) -> list[ColumnOutline]:
        """The labels of each column's values and bins, and how SQL writes them."""
        return await asyncio.to_thread(outlines_of, await csp.dataset(dataset, principal))

    @router.get("/{dataset}/contributors")
    async def list_contributors(dataset: DatasetName, principal: Anyone) -> Contributors:
        """For an operator, the 1,000 largest owners; for an owner, itself; else the totals."""
        return await asyncio.to_thread(
            uploads.contributors, await _compared(services, dataset, principal), principal
        )

    @router.get("/{dataset}/ledger")
    async def read_ledger(
        dataset: DatasetName, principal: Anyone, after: Annotated[int, Query(ge=0, lt=2**62)] = 0
    ) -> Ledger:
        """A page of the CSP's ledger, passed on for display. To verify it, ask the CSP itself."""
        principal.require_name(dataset)
        principal.require_dataset(dataset, (page := await csp.ledger(dataset, after)).dataset_id)
        return page

    @router.get("/{dataset}/ledger/head")
    async def read_ledger_head(dataset: DatasetName, principal: Anyone) -> Head:
        """The last ledger entry that this server has seen. The CSP's ledger must hold it."""
        return await asyncio.to_thread(
            services.mirror.head, (await _compared(services, dataset, principal)).id
        )

    @router.put("/{dataset}/collection")
    async def set_collection(
        dataset: DatasetName, collection: Collection, operator: Operator
    ) -> Collection:
        """Close a dataset to new uploads, or open it again."""
        await asyncio.to_thread(
            uploads.set_open, await csp.dataset(dataset, operator), collection.open
        )
        return collection

    @router.delete("/{dataset}/lost-uploads")
    async def accept_loss(dataset: DatasetName, operator: Operator) -> list[StoredUpload]:
        """Withdraw every upload that a restore has lost, so that the dataset answers again."""
        info = await _compared(services, dataset, operator)
        given_up = await asyncio.to_thread(uploads.give_up_lost, info)
        await _report(services, info)
        return given_up

    @router.delete("/{dataset}/periods/{period}", status_code=204)
    async def erase_period(dataset: DatasetName, period: PeriodName, operator: Operator) -> None:
        """Erase the rows of a period that the CSP has dropped, now and not in a few seconds."""
        if (await _compared(services, dataset, operator)).period(period).state != "dropped":
            raise Conflict(f"The CSP's operator must drop the period {period!r} first.")

    @router.delete("/{dataset}", status_code=204, dependencies=[caller("operator")])
    async def delete_dataset(dataset: DatasetName, id: Identifier | None = None) -> None:
        """Erase a dataset's uploads and answers from this server.

        Once a name has served twice, the dataset that has it now is erased only by its `id`.
        """
        held = await asyncio.to_thread(uploads.ids_under, dataset)
        live = await csp.find(dataset)
        doomed = held & {id} if id else _meant_by_name(held, live)
        if live and (live.id in doomed or live.id == id or not (id or held or live.reuses_name)):
            await services.comparisons.withdraw_all(live)
            doomed.add(live.id)
        csp.recent.pop(dataset, None)
        await asyncio.to_thread(uploads.delete_datasets, doomed)
        for dataset_id in doomed:
            services.snapshots.forget(dataset_id)
            services.comparisons.doubt(dataset_id)

    return router


async def _compared(services: Services, dataset: str, caller: Principal) -> DatasetInfo:
    await services.comparisons.follow(info := await services.csp.dataset(dataset, caller))
    return info


async def _report(services: Services, info: DatasetInfo) -> None:
    """A change is acknowledged only once no restore of the AS can undo it unnoticed."""
    try:
        await services.comparisons.report(info)
    except Unavailable as error:
        raise Unavailable(
            f"{error} A change has taken effect at the Analytics Server, but the CSP has yet to "
            "record it. Repeat the request."
        ) from None


def _meant_by_name(held: set[str], live: DatasetInfo | None) -> set[str]:
    """The AS's half of a deletion may come after the CSP's operator has used the name again."""
    if live is None or not (held - {live.id} or live.reuses_name):
        return held
    if not (keyless := held - {live.id}):
        raise Conflict(
            f"Nothing is left here of the deleted {live.name!r}, and a new dataset has its name. "
            f"To erase that one, give its id, {live.id}."
        )
    return keyless


def upload_routes(services: Services) -> APIRouter:
    csp, uploads = services.csp, services.uploads
    router = APIRouter(prefix="/v1/datasets/{dataset}/uploads", tags=["uploads"])
    large = limits.CIPHERTEXT_REQUEST_BYTES

    async def addressed(
        dataset: str, owner: Principal, key: str | None, schema: str | None
    ) -> tuple[DatasetInfo, Segment]:
        """A sender that names a key and schema which the CSP last stated spares a request to it."""
        info, segment = await csp.dataset(dataset, owner, fresh=not (key and schema)), None
        with suppress(Conflict):
            segment = segment_for(info, key, schema)
        if segment is None:
            segment = segment_for(info := await csp.dataset(dataset, owner), key, schema)
        await services.comparisons.compare(info)
        return info, segment

    @router.put("/{upload_id}/parts/{index}", status_code=204, max_body_size=large)
    async def stage_part(
        dataset: DatasetName,
        upload_id: Identifier,
        index: Annotated[int, Path(ge=0, le=limits.ROWS)],
        part: Part,
        owner: Owner,
        key_fingerprint: Identifier | None = None,
        schema_fingerprint: Identifier | None = None,
    ) -> None:
        """Send masked rows ahead of a large upload. They count only once the upload is stored."""
        info, segment = await addressed(dataset, owner, key_fingerprint, schema_fingerprint)
        await asyncio.to_thread(uploads.stage, info, segment, owner, upload_id, index, part)

    @router.delete("/{upload_id}/parts", status_code=204)
    async def abandon_parts(dataset: DatasetName, upload_id: Identifier, owner: Owner) -> None:
        """Drop the parts of an upload that was not completed. They would expire after a day."""
        await asyncio.to_thread(
            uploads.abandon, await csp.dataset(dataset, owner), owner, upload_id
        )

    @router.put("/{upload_id}", max_body_size=large)
    async def store_upload(
        dataset: DatasetName, upload_id: Identifier, upload: Upload, owner: Owner
    ) -> StoredUpload:
        """Store an upload, all or nothing. The same request again is counted once."""
        made_for = upload.key_fingerprint, upload.schema_fingerprint
        info, segment = await addressed(dataset, owner, *made_for)
        if upload.replaces:
            await services.lulls.wait_out(info.id)
        with services.pausing_idle_work():
            stored = await asyncio.to_thread(
                uploads.commit, info, segment, owner, upload_id, upload
            )
        services.note_upload(info)
        if upload.replaces:
            await services.snapshots.forget_withdrawn(info.id)
        services.randomisers.take(segment.paillier_key, 0)
        await _report(services, info)
        return stored

    @router.get("")
    async def list_uploads(dataset: DatasetName, owner: Owner) -> list[StoredUpload]:
        """An owner's own uploads, or everyone's for an operator."""
        info = await _compared(services, dataset, owner)
        found = await asyncio.to_thread(uploads.all, info, owner)
        await _report(services, info)
        return found

    @router.get("/{upload_id}")
    async def read_upload(
        dataset: DatasetName, upload_id: Identifier, owner: Owner
    ) -> StoredUpload:
        info = await _compared(services, dataset, owner)
        found = await asyncio.to_thread(uploads.find, info, owner, upload_id)
        await _report(services, info)  # a client that lost its reply takes this one for it
        return found

    @router.delete("/{upload_id}")
    async def withdraw(
        dataset: DatasetName,
        upload_id: Identifier,
        owner: Owner,
        replaced_by: Identifier | None = None,
    ) -> StoredUpload:
        """Take an upload out of all later answers. No budget is refunded.

        `replaced_by` names a stored upload that counts in its place.
        """
        info = await _compared(services, dataset, owner)
        await services.lulls.wait_out(info.id)
        with services.pausing_idle_work():
            withdrawn = await asyncio.to_thread(
                uploads.withdraw, info, owner, upload_id, replaced_by
            )
        await services.note_withdrawal(info)
        await _report(services, info)
        return withdrawn

    return router
