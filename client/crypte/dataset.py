"""A dataset as its owners and operators see it. Analysts start their operators from it too."""

import logging
import secrets
from contextlib import suppress
from typing import Unpack
from urllib.parse import urlencode

from crypte.connection.modes import Mode, operation, spelled_out
from crypte.connection.session import Number, OnProgress, Session, checked_id
from crypte.owner import encoding
from crypte.owner.consent.offer import fetch_offer
from crypte.owner.consent.terms import Terms
from crypte.owner.options import GivenOptions, ReadOptions
from crypte.owner.placement import Placement
from crypte.owner.readers.sources import Source
from crypte.owner.receipts import FileNames, ListedUpload, Receipt, Withdrawals
from crypte.owner.report import Report
from crypte.owner.sending import Sender
from crypte.periods import Changing, checked_period
from crypte.query.operators import Rows
from crypte.query.scope import Scope
from crypte_common.accounting.budget import Budget
from crypte_common.accounting.chain import PAGE_ENTRIES, Entry, Head, Ledger, Witness
from crypte_common.errors import Conflict, CrypteError
from crypte_common.model import validating
from crypte_common.wire.datasets import (
    Allowance,
    Collection,
    CrossProduct,
    DatasetInfo,
    DeltaGrant,
    NewIndex,
    StoredUpload,
)

_log = logging.getLogger("crypte")

check = spelled_out(encoding.check)


class Dataset(Rows[Mode], Changing[Mode]):
    """A dataset, made by `Client.dataset` or `Client.create_dataset`."""

    def __init__(self, session: Session[Mode], name: str, created_id: str | None = None) -> None:
        super().__init__(session, Scope(name))
        self.name, self._path = name, f"/datasets/{name}"
        self._created_id = created_id

    def __repr__(self) -> str:
        return f"<Dataset {self.name}>"

    @operation
    async def info(self) -> DatasetInfo:
        """The schema, public keys and budget, from the CSP."""
        info = await self._session.dataset_info(self.name)
        try:
            await self._witness(info.id, info.head)
        except Conflict as restored:  # the schema and keys are still true
            _log.warning("%s", restored)
        return info

    @operation
    async def budget(self, period: str | None = None) -> Budget:
        """The epsilon of the dataset, or of one period: in all, spent and remaining. Without a
        name, the period is the open one that has the least left."""
        info = await self._session.dataset_info(self.name)
        await self._witness(info.id, info.head)
        return info.budget if period is None else info.period(period).budget

    @operation
    async def ledger(self) -> Ledger:
        """Every charge and allowance, verified: a broken or rolled-back ledger is a `Conflict`."""
        session, path, witnessed = self._session, f"{self._path}/ledger", None
        if session.profile.token:  # first, so that the CSP's ledger can only be longer
            witnessed = await session.fetch(Head, session.analytics, f"{path}/head")
        entries: list[Entry] = []
        while True:
            page = await session.fetch(Ledger, session.csp, f"{path}?after={len(entries)}")
            entries += page.entries
            if len(page.entries) < PAGE_ENTRIES:
                break
        ledger = page.model_copy(update={"entries": tuple(entries)})
        ledger.verify(witnessed)
        await self._witness(ledger.dataset_id, entries[-1].head if entries else None)
        return ledger

    @operation
    async def accept_restore(self) -> None:
        """Go on with a ledger that lacks entries which you have seen, and cannot be recovered."""
        info = await self._session.dataset_info(self.name)
        self._session.heads.forget(info.id)
        await self._witness(info.id, info.head)

    @operation
    async def set_allowance(
        self, analyst: str, epsilon: Number | None, *, ahead: bool = False
    ) -> None:
        """For the CSP's operator: cap what one analyst may spend in all. None lifts the cap. The
        name must be on a token for the dataset, unless `ahead` is set."""
        with validating("allowance"):
            allowance = Allowance(analyst=analyst, epsilon=epsilon, ahead=ahead)
        session = self._session
        await session.call(session.csp_as_operator, "PUT", f"{self._path}/allowance", allowance)

    @operation
    async def allow_delta(self, analyst: str, query_id: str, delta: Number) -> None:
        """For the CSP's operator: let one query or index take more than its part of delta."""
        with validating("grant"):
            grant = DeltaGrant(analyst=analyst, query_id=query_id, delta=delta)
        session = self._session
        await session.call(session.csp_as_operator, "PUT", f"{self._path}/delta-grant", grant)

    @operation
    async def open_gaussian(self, period: str | None = None) -> None:
        """For the CSP's operator: pay the one-time price that `info().gaussian` states. Each
        period pays its own."""
        query = "" if period is None else f"?{urlencode({'period': checked_period(period)})}"
        session = self._session
        await session.call(session.csp_as_operator, "PUT", f"{self._path}/gaussian{query}")

    @operation
    async def cache(self, *columns: str, progress: OnProgress | None = None) -> None:
        """Scan the cross product of `columns` now, so that queries on them need no scan. Free."""
        with validating("cross product"):
            product = CrossProduct(id=secrets.token_hex(16), columns=columns)
        await self._session.run_job(f"{self._path}/cache", product, progress)

    @operation
    async def clear_cache(self) -> None:
        """For the AS's operator: drop the cached cells, so that the next queries scan."""
        await self._session.call(self._session.analytics, "DELETE", f"{self._path}/cache")

    @operation
    async def create_index(
        self,
        column: str,
        *,
        epsilon: Number,
        delta: Number,
        period: str | None = None,
        query_id: str | None = None,
        progress: OnProgress | None = None,
    ) -> None:
        """For the AS's operator: spend budget once, so that filters on `column` scan less. It
        covers one period's uploads so far, until one of them is withdrawn."""
        fields = {"id": query_id or secrets.token_hex(16), "epsilon": epsilon, "delta": delta}
        with validating("index"):
            request = NewIndex.model_validate({"column": column, "period": period, **fields})
        await self._session.grant_own_delta(self.name, request.id, request.delta)
        seen = self._session.heads.among([self.name])
        await self._session.run_job(f"{self._path}/indexes", request, progress, seen)
        with suppress(CrypteError):  # the index is built and paid for
            info = await self._session.dataset_info(self.name)
            await self._witness(info.id, info.head)

    @operation
    async def terms(self) -> Terms:
        """What an owner agrees to by uploading, from the CSP."""
        return (await fetch_offer(self._session, self.name)).terms

    @operation
    async def accept_terms(
        self,
        epsilon: Number | None = None,
        delta: Number | None = None,
        fingerprint: str | None = None,
    ) -> Terms:
        """Agree to the terms as they are now, even if they have changed, and return them. Name an
        `epsilon` above 10 or a `delta` above 1e-4 exactly. Off loopback, give the `fingerprint` of
        the CSP's certificate, which must come from the CSP's own operator."""
        offer = await fetch_offer(self._session, self.name)
        offer.accept(epsilon, delta, fingerprint)
        return offer.terms

    @operation
    async def upload(
        self,
        source: Source,
        *,
        period: str | None = None,
        replace: StoredUpload | str | None = None,
        again: bool = False,
        upload_id: str | None = None,
        progress: OnProgress | None = None,
        **options: Unpack[GivenOptions],
    ) -> Receipt:
        """Encrypt and send a file, a data frame, a dict or many dicts, all or nothing. Unless
        `again` is set, a file that this owner has uploaded before is not counted twice, and the
        same rows from another source are a `Conflict`, if they are more than a few. So are that
        file or those rows in another period. `replace` withdraws an earlier upload in the same
        step, and keeps its period. Terms that are loose, have changed, or come
        from a CSP that is not yet confirmed need `accept_terms` first."""
        offer = await fetch_offer(self._session, self.name)
        replaces, withdrawals = None if replace is None else _id_of(replace), Withdrawals(self.name)
        if withdrawals:
            await self._uploads(sparing=replaces)
        if replaces and period is None and offer.info.periods:
            period = (await self._stored(replaces)).period
        await offer.require_consent(offer.info.segment(period))
        sender = Sender(self._session, offer.info, period, progress)
        receipt = await sender.upload(
            source,
            ReadOptions.given(options),
            replaces=replaces,
            upload_id=None if upload_id is None else checked_id(upload_id),
            again=again,
        )
        if replaces and replaces != receipt.id:
            with suppress(CrypteError):  # the replacement has succeeded all the same
                if (old := await self._stored(replaces)).withdrawn:
                    withdrawals.add(old)
        return receipt

    @operation
    async def check(
        self, source: Source, *, period: str | None = None, **options: Unpack[GivenOptions]
    ) -> Report:
        """Read a table as `upload` would, and show its bad cells or content. Nothing is sent."""
        info, reading = await self._session.dataset_info(self.name), ReadOptions.given(options)
        placement = Placement.of(info, period)
        return await self._mode.compute(
            lambda: encoding.check_placed(source, info.definition, reading, placement)
        )

    @operation
    async def uploads(self) -> list[ListedUpload]:
        """An owner's own uploads, or everyone's for the AS's operator."""
        return await self._uploads()

    @operation
    async def lost_uploads(self) -> list[ListedUpload]:
        """Those of `uploads` that a restore has lost. The dataset is stopped while it has any."""
        return [upload for upload in await self._uploads() if upload.check == "lost"]

    @operation
    async def accept_loss(self) -> None:
        """For the AS's operator: withdraw every lost upload, so that the dataset answers again."""
        await self._session.call(self._session.analytics, "DELETE", f"{self._path}/lost-uploads")

    @operation
    async def withdraw(self, upload: StoredUpload | str) -> None:
        """Take an upload out of all later answers. No budget is refunded."""
        await self._withdraw(_id_of(upload))

    @operation
    async def set_collection(self, *, open: bool) -> None:
        """For the AS's operator: stop taking uploads, or take them again."""
        path, state = f"{self._path}/collection", Collection(open=open)
        await self._session.call(self._session.analytics, "PUT", path, state)

    @operation
    async def delete(self, id: str | None = None) -> None:
        """For operators: destroy the keys at the CSP, and erase the uploads at the AS. Each half
        needs that server's operator token, and is left out if the profile has none. Once a name has
        served twice, the AS's operator alone needs the `id` of the newer dataset."""
        session, profile, id = self._session, self._session.profile, id or self._created_id
        if profile.csp_token:
            live = await session.dataset_info(self.name)  # fail before anything is erased
            id = id or live.id
        path = self._path + (f"?id={checked_id(id)}" if id else "")
        if profile.token or not profile.csp_token:
            await (session.call if id else session.once)(session.analytics, "DELETE", path)
        if profile.csp_token:
            await session.call(session.csp, "DELETE", path)

    async def _witness(self, dataset_id: str, head: Head | None) -> None:
        seen = Witness(
            dataset=self.name, dataset_id=dataset_id, head=head or Head.start(dataset_id)
        )
        await self._session.witness(seen)

    async def _stored(self, upload_id: str) -> StoredUpload:
        path = f"{self._path}/uploads/{upload_id}"
        return await self._session.fetch(StoredUpload, self._session.analytics, path)

    async def _withdraw(self, upload_id: str) -> StoredUpload:
        path = f"{self._path}/uploads/{upload_id}"
        reply = await self._session.call(self._session.analytics, "DELETE", path)
        Withdrawals(self.name).add(withdrawn := StoredUpload.model_validate_json(reply))
        return withdrawn

    async def _uploads(self, sparing: str | None = None) -> list[ListedUpload]:
        """Any that this user has withdrawn before, and that count again, are withdrawn anew."""
        session, withdrawals = self._session, Withdrawals(self.name)
        uploads = await session.fetch(
            list[StoredUpload], session.analytics, f"{self._path}/uploads"
        )
        for index, upload in enumerate(uploads):
            if not upload.withdrawn and upload.id != sparing and upload in withdrawals:
                uploads[index] = await self._withdraw(upload.id)
                _log.warning(
                    "The upload %s, which you had withdrawn or replaced, counted again: both "
                    "servers were restored from backups. It is now withdrawn anew. Send again "
                    "whatever you have uploaded since, and tell the operators.",
                    upload.id,
                )
        return list(map(FileNames(session.profile.receipts_dir).listed, uploads))


def _id_of(upload: StoredUpload | str) -> str:
    return upload.id if isinstance(upload, StoredUpload) else checked_id(upload)
