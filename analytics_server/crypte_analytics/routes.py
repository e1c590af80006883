"""The AS's HTTP API for datasets, uploads and tokens."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path

from crypte_analytics.csp import Csp
from crypte_analytics.passes import publish_passes
from crypte_analytics.services import Services
from crypte_common import limits
from crypte_common.ledger import Head
from crypte_common.messages import (
    Collection,
    Contributors,
    DatasetInfo,
    IssuedToken,
    NewToken,
    Part,
    StoredUpload,
    TokenInfo,
    Upload,
)
from crypte_common.model import DatasetName, Identifier
from crypte_common.server.access import Principal, TokenStore
from crypte_common.server.api import caller

Anyone = Annotated[Principal, caller("operator", "owner", "analyst")]
Owner = Annotated[Principal, caller("owner", "operator")]


def dataset_routes(services: Services) -> APIRouter:
    csp, uploads = services.csp, services.uploads
    router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

    @router.get("")
    async def list_datasets(principal: Anyone) -> list[DatasetInfo]:
        return [info for info in await csp.datasets() if principal.may_use(info.name)]

    @router.get("/{dataset}")
    async def read_dataset(dataset: DatasetName, _: Anyone) -> DatasetInfo:
        """For analysts. An owner must take the keys and the schema from the CSP itself."""
        return await csp.dataset(dataset)

    @router.get("/{dataset}/contributors")
    async def list_contributors(dataset: DatasetName, principal: Anyone) -> Contributors:
        """The 1,000 owners with the most rows. An owner sees only itself."""
        return await asyncio.to_thread(uploads.contributors, await csp.dataset(dataset), principal)

    @router.get("/{dataset}/ledger/head")
    async def read_ledger_head(dataset: DatasetName, _: Anyone) -> Head:
        """The last ledger entry that this server has seen. The CSP's ledger must hold it."""
        return await asyncio.to_thread(services.mirror.head, (await csp.dataset(dataset)).id)

    @router.put("/{dataset}/collection", dependencies=[caller("operator")])
    async def set_collection(dataset: DatasetName, collection: Collection) -> Collection:
        """Close a dataset to new uploads, or open it again."""
        await asyncio.to_thread(uploads.set_open, await csp.dataset(dataset), collection.open)
        return collection

    @router.delete("/{dataset}", status_code=204, dependencies=[caller("operator")])
    async def delete_dataset(dataset: DatasetName) -> None:
        """Erase the dataset's uploads and answers from this server."""
        csp.recent.pop(dataset, None)
        for dataset_id in await asyncio.to_thread(uploads.delete_dataset, dataset):
            services.snapshots.forget(dataset_id)

    return router


def upload_routes(services: Services) -> APIRouter:
    csp, uploads = services.csp, services.uploads
    router = APIRouter(prefix="/v1/datasets/{dataset}/uploads", tags=["uploads"])
    large = limits.CIPHERTEXT_REQUEST_BYTES

    @router.put("/{upload_id}/parts/{index}", status_code=204, max_body_size=large)
    async def stage_part(
        dataset: DatasetName,
        upload_id: Identifier,
        index: Annotated[int, Path(ge=0, le=limits.ROWS)],
        part: Part,
        owner: Owner,
    ) -> None:
        """Send masked rows ahead of a large upload. They count only once the upload is stored."""
        info = await csp.dataset(dataset)
        await asyncio.to_thread(uploads.stage, info, owner, upload_id, index, part)

    @router.delete("/{upload_id}/parts", status_code=204)
    async def abandon_parts(dataset: DatasetName, upload_id: Identifier, owner: Owner) -> None:
        """Drop the parts of an upload that was not completed. They would expire after a day."""
        await asyncio.to_thread(uploads.abandon, await csp.dataset(dataset), owner, upload_id)

    @router.put("/{upload_id}", max_body_size=large)
    async def store_upload(
        dataset: DatasetName, upload_id: Identifier, upload: Upload, owner: Owner
    ) -> StoredUpload:
        """Store an upload, all or nothing. The same request again is counted once."""
        info = csp.recent.get(dataset)
        if info is None or info.key_fingerprint != upload.key_fingerprint:
            info = await csp.dataset(dataset)
        with services.busy():
            stored = await asyncio.to_thread(uploads.commit, info, owner, upload_id, upload)
        services.checks.note_upload(info)
        if upload.replaces:
            services.snapshots.forget(info.id)
        services.randomisers.take(info.paillier_key, 0)
        return stored

    @router.get("")
    async def list_uploads(dataset: DatasetName, owner: Owner) -> list[StoredUpload]:
        """An owner's own uploads, or everyone's for an operator."""
        return await asyncio.to_thread(uploads.all, await csp.dataset(dataset), owner)

    @router.get("/{upload_id}")
    async def read_upload(
        dataset: DatasetName, upload_id: Identifier, owner: Owner
    ) -> StoredUpload:
        return await asyncio.to_thread(uploads.find, await csp.dataset(dataset), owner, upload_id)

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
        info = await csp.dataset(dataset)
        with services.busy():
            withdrawn = await asyncio.to_thread(
                uploads.withdraw, info, owner, upload_id, replaced_by
            )
        services.checks.note_upload(info)
        services.snapshots.forget(info.id)
        return withdrawn

    return router


def token_routes(tokens: TokenStore, csp: Csp) -> APIRouter:
    router = APIRouter(prefix="/v1/tokens", tags=["tokens"])
    operators_only = [caller("operator")]

    @router.get("/own")
    async def own_token(principal: Anyone) -> TokenInfo:
        """The name, role and datasets of the calling token."""
        return principal

    @router.post("", status_code=201, dependencies=operators_only)
    async def issue_token(request: NewToken) -> IssuedToken:
        issued = await asyncio.to_thread(tokens.issue, request)
        await publish_passes(tokens, csp)
        return issued

    @router.get("", dependencies=operators_only)
    def list_tokens() -> list[TokenInfo]:
        return tokens.all()

    @router.delete("/{token_id}", dependencies=operators_only)
    async def revoke_token(token_id: Identifier) -> TokenInfo:
        revoked = await asyncio.to_thread(tokens.revoke, token_id)
        await publish_passes(tokens, csp)
        return revoked

    return router
