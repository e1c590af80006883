"""An upload from table to receipt: encode all of it, then encrypt and send."""

import secrets
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any
from urllib.parse import urlencode

from crypte.connection.modes import Async, Blocking, Mode
from crypte.connection.session import OnProgress, Session
from crypte.owner.encoding import encode
from crypte.owner.one_hot import Encoded
from crypte.owner.options import ReadOptions
from crypte.owner.placement import Placement
from crypte.owner.readers.sources import Source, TableReader
from crypte.owner.receipts import FileNames, History, Receipt
from crypte.owner.report import BadCells
from crypte_common.crypto.proofs import encrypt_with_proof
from crypte_common.crypto.provenance import SALT_BYTES, Provenance, sender_tag
from crypte_common.encoding.masked_rows import REQUEST_PAYLOAD, SEALED_SEED_BYTES, mask
from crypte_common.errors import Conflict, CrypteError, NotFound, Unavailable
from crypte_common.model import UNNAMED, Model
from crypte_common.wire.datasets import DatasetInfo, Part, StoredUpload, Upload

_READING_SHARE = 0.7  # of the progress bar
_JSON_BYTES = 4  # around each seed in a list
_OWN_IDS = ", under ids that the owner chose"  # which later tries at the file must not take


@dataclass(frozen=True)
class _Asked:
    """The rows of one call, and what the owner said about repeats."""

    encoded: Encoded
    file_digest: str | None
    history: History
    replaces: str | None
    again: bool

    @property
    def digests(self) -> list[str]:
        return [content.in_any_order() for content in self.encoded.contents]

    def is_held_by(self, upload: StoredUpload) -> bool:
        """In all the columns that the upload has."""
        return self._matches(upload, self.history.content(upload.id)[-1:])

    def shares_rows_with(self, upload: StoredUpload) -> bool:
        """In the columns of some revision."""
        return self._matches(upload, self.history.content(upload.id))

    def _matches(self, upload: StoredUpload, digests: list[str]) -> bool:
        return upload.rows == self.encoded.rows and not set(digests).isdisjoint(self.digests)


class Sender[Mode: Blocking | Async]:
    """`info` must come from the CSP: an AS could hand out keys of its own."""

    def __init__(
        self,
        session: Session[Mode],
        info: DatasetInfo,
        period: str | None,
        progress: OnProgress | None,
    ) -> None:
        self._session, self._info, self._segment = session, info, info.segment(period)
        self._placement = Placement.of(info, period)
        self._progress = progress or (lambda _: None)
        self._names = FileNames(session.profile.receipts_dir)

    async def upload(
        self,
        source: Source,
        options: ReadOptions,
        replaces: str | None,
        upload_id: str | None,
        again: bool,
    ) -> Receipt:
        table = TableReader(source, options)
        report, encoded = await self._session.mode.compute(
            lambda: encode(
                table,
                self._segment.definition,
                options,
                lambda x: self._progress(x * _READING_SHARE),
                self._placement,
            )
        )
        with encoded:
            if not report.ok:
                raise BadCells(report)
            owner = await self._session.own_name()
            history = History(self._session.profile.receipts_dir, self._segment.dataset_id, owner)
            asked = _Asked(encoded, table.file_digest, history, replaces, again)
            if upload_id:
                sending = self._send_under(upload_id, asked)
            elif table.file_digest:
                sending = self._send_file(table.file_digest, asked)
            else:
                sending = self._send_new(secrets.token_hex(16), asked)
            stored, is_new = await sending
        if isinstance(source, str | PathLike):
            self._names.add(stored, source)
        if not is_new:
            if replaces:
                await self._call("DELETE", f"{replaces}?replaced_by={stored.id}")
            if not upload_id:
                warnings.warn(
                    f"This file was uploaded before, as {stored.id}, and is not counted twice.",
                    stacklevel=5,
                )
        self._progress(1)
        return Receipt(**dict(self._names.listed(stored)), duplicate=not is_new, report=report)

    async def _send_file(self, file_digest: str, asked: _Asked) -> tuple[StoredUpload, bool]:
        """Every try at one file uses one id until that id is stored, so at most one can count."""
        history, seen = asked.history, 0
        while True:
            if seen == len(history.ids(file_digest)):
                history.add_id(file_digest, secrets.token_hex(16))
            upload_id, seen = history.ids(file_digest)[seen], seen + 1
            if (earlier := await self._find(upload_id)) is None:
                try:
                    return await self._send_new(upload_id, asked)
                except Conflict:
                    if (earlier := await self._find(upload_id)) is None:
                        raise
            if self._counts_here(earlier, asked) and not asked.again:
                return earlier, False

    async def _send_under(self, upload_id: str, asked: _Asked) -> tuple[StoredUpload, bool]:
        """No two encryptions are equal, so only the owner can tell that the rows are the same."""
        history = asked.history
        if earlier := await self._find(upload_id):
            if not self._is_here(earlier):
                raise Conflict(
                    f"Nothing was sent: {upload_id!r} is the id of an upload to the period "
                    f"{earlier.period!r}. Another period needs another id."
                )
            if self._counts_here(earlier, asked) and asked.is_held_by(earlier):
                return earlier, False
            # The AS says why not.
            return await self._send(asked.encoded, upload_id, asked.replaces), True
        history.set_content(upload_id, asked.digests)
        if asked.file_digest:
            history.add_id(asked.file_digest + _OWN_IDS, upload_id)
        try:
            return await self._send_new(upload_id, asked)
        except Conflict:  # other rows may have taken the id meanwhile
            history.set_content(upload_id, [])
            raise

    async def _send_new(self, upload_id: str, asked: _Asked) -> tuple[StoredUpload, bool]:
        """Unless it repeats a file, or rows that are too many to be equal by chance."""
        encoded, history = asked.encoded, asked.history
        people = encoded.rows // self._segment.definition.rows_per_person
        telling = [each for c in encoded.contents if (each := c.telling_digest(people))]
        if not asked.again:
            await self._refuse_repeats(upload_id, telling, asked)
        if telling:
            history.set_content(upload_id, asked.digests)
        for each in telling:
            history.add_id(each, upload_id)
        return await self._send(encoded, upload_id, asked.replaces), True

    async def _refuse_repeats(self, upload_id: str, telling: list[str], asked: _Asked) -> None:
        history = asked.history

        async def stored(*keys: str) -> list[StoredUpload]:
            ids = dict.fromkeys(each for key in keys for each in history.ids(key))
            found = [await self._find(each) for each in ids if each != upload_id]
            return [each for each in found if each]

        same_rows = [each for each in await stored(*telling) if asked.shares_rows_with(each)]
        same_file = []
        if asked.file_digest and self._info.periods:
            named = await stored(asked.file_digest + _OWN_IDS)
            same_file = [*await stored(asked.file_digest), *filter(asked.shares_rows_with, named)]
        for earlier in same_rows:
            if self._counts_here(earlier, asked):
                raise self._repeat("the same rows", earlier)
        if any(each.id == asked.replaces for each in (*same_file, *same_rows)):
            return  # this period has the rows already
        for what, uploads in (("this file", same_file), ("the same rows", same_rows)):
            for earlier in uploads:
                if not self._is_here(earlier) and self._had_a_budget(earlier):
                    raise self._repeat(what, earlier)

    def _had_a_budget(self, upload: StoredUpload) -> bool:
        """Nobody can tell which answers a withdrawn upload was in, unless there were none."""
        period = self._info.by_period.get(upload.period or UNNAMED)
        if upload.fault:
            return False
        if not period or period.state == "dropped":
            return True
        return not upload.withdrawn or period.budget.spent > 0

    def _repeat(self, what: str, earlier: StoredUpload) -> Conflict:
        file = self._names.listed(earlier).file
        told = f"you uploaded {what} on {earlier.received:%Y-%m-%d}, as {earlier.id}"
        told += f", from {file!r}" if file else ""
        if not self._is_here(earlier):
            told += f", to the period {earlier.period!r}"
            if earlier.period in self._info.dropped_periods:
                told += ", which has since been dropped"
            elif earlier.withdrawn:
                told += ". It is withdrawn, but that period has spent budget, perhaps on its rows"
            told += f". In {self._segment.period!r} the rows would get a second budget"
        return Conflict(
            f"Nothing was sent: {told}. If these are other people, say so with --again, or "
            "again=True in Python."
        )

    def _is_here(self, upload: StoredUpload) -> bool:
        return (upload.period or UNNAMED) == self._segment.period

    def _counts_here(self, upload: StoredUpload, asked: _Asked) -> bool:
        gone = upload.withdrawn or upload.fault or upload.id == asked.replaces
        return self._is_here(upload) and not gone

    async def _send(self, encoded: Encoded, upload_id: str, replaces: str | None) -> StoredUpload:
        segment, compute = self._segment, self._session.mode.compute
        key, count = segment.paillier_key, len(encoded.part_rows)
        slots = encoded.totals(segment.layout)
        salt = secrets.token_bytes(SALT_BYTES)
        sender = sender_tag(await self._session.own_name(), salt)
        provenance = Provenance(segment.id, upload_id, sender)
        claimed = await compute(partial(encrypt_with_proof, key, slots, provenance))
        made_for: dict[str, Any] = {
            "key_fingerprint": segment.key_fingerprint,
            "schema_fingerprint": segment.definition.fingerprint,
        }
        seeds: list[bytes] = []
        room = REQUEST_PAYLOAD - len(claimed.totals) - count * (SEALED_SEED_BYTES + _JSON_BYTES)
        last_part, has_staged = None, False
        try:
            for index, (planes, rows) in enumerate(encoded.parts()):
                label = provenance.part_label(index, rows)
                masked = mask(planes, rows, label, segment.sealing_key, encoded.ids_of_part(index))
                part = Part(rows=rows, **masked._asdict())
                if index == count - 1 and len(part.planes) + len(part.ids) <= room:
                    last_part = part
                else:
                    has_staged = True
                    await self._call(
                        "PUT", f"{upload_id}/parts/{index}?{urlencode(made_for)}", part
                    )
                    seeds.append(part.sealed_seed)
                    self._progress(_READING_SHARE + (1 - _READING_SHARE) * len(seeds) / count)
            upload = Upload(
                salt=salt,
                **made_for,
                rows=encoded.rows,
                totals=claimed.totals,
                proof=claimed.proof,
                staged_seeds=tuple(seeds),
                last_part=last_part,
                replaces=replaces,
            )
            return StoredUpload.model_validate_json(await self._call("PUT", upload_id, upload))
        except BaseException as error:
            if has_staged:
                with suppress(CrypteError):
                    await self._session.once(
                        self._session.analytics, "DELETE", self._path(f"{upload_id}/parts")
                    )
            if isinstance(error, Unavailable):
                raise Unavailable(
                    f"{error} The upload is stored whole or not at all. Send the same file again, "
                    f"or the same rows with the upload id {upload_id!r}: it will count once."
                ) from None
            raise

    async def _find(self, upload_id: str) -> StoredUpload | None:
        """One that a restore has lost is yet to be sent, but only to its own period."""
        with suppress(NotFound):
            found = StoredUpload.model_validate_json(await self._call("GET", upload_id))
            return None if found.check == "lost" and self._is_here(found) else found
        return None

    async def _call(self, method: str, tail: str, message: Model | None = None) -> bytes:
        return await self._session.call(self._session.analytics, method, self._path(tail), message)

    def _path(self, tail: str) -> str:
        return f"/datasets/{self._segment.dataset}/uploads/{tail}"
