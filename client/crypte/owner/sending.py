"""An upload from table to receipt: encode all of it, then encrypt and send."""

import secrets
import warnings
from contextlib import suppress
from functools import partial
from os import PathLike
from typing import Any
from urllib.parse import urlencode

from crypte.connection.modes import Async, Blocking, Mode
from crypte.connection.session import OnProgress, Session
from crypte.owner.encoding import encode
from crypte.owner.one_hot import Encoded
from crypte.owner.options import ReadOptions
from crypte.owner.readers.sources import Source, TableReader
from crypte.owner.receipts import FileNames, History, Receipt
from crypte.owner.report import BadCells
from crypte_common.crypto.proofs import encrypt_with_proof
from crypte_common.crypto.provenance import SALT_BYTES, Provenance, sender_tag
from crypte_common.encoding.masked_rows import REQUEST_PAYLOAD, SEALED_SEED_BYTES, mask
from crypte_common.errors import Conflict, CrypteError, NotFound, Unavailable
from crypte_common.model import Model
from crypte_common.wire.datasets import Part, StoredUpload, Upload
from crypte_common.wire.periods import Segment

_READING_SHARE = 0.7  # of the progress bar
_JSON_BYTES = 4  # around each seed in a list


class Sender[Mode: Blocking | Async]:
    """`segment` must come from the CSP: an AS could hand out keys of its own."""

    def __init__(
        self, session: Session[Mode], segment: Segment, progress: OnProgress | None
    ) -> None:
        self._session, self._segment = session, segment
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
            )
        )
        with encoded:
            if not report.ok:
                raise BadCells(report)
            owner = await self._session.own_name()
            history = History(self._session.profile.receipts_dir, self._segment.dataset_id, owner)
            if upload_id:
                sending = self._send_under(upload_id, encoded, history, replaces, again)
            elif table.file_digest:
                sending = self._send_file(table.file_digest, encoded, history, replaces, again)
            else:
                sending = self._send_new(secrets.token_hex(16), encoded, history, replaces, again)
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

    async def _send_file(
        self,
        file_digest: str,
        encoded: Encoded,
        history: History,
        replaces: str | None,
        again: bool,
    ) -> tuple[StoredUpload, bool]:
        """Every try at one file uses one id until that id is stored, so at most one can count."""
        seen = 0
        while True:
            if seen == len(history.ids(file_digest)):
                history.add_id(file_digest, secrets.token_hex(16))
            upload_id, seen = history.ids(file_digest)[seen], seen + 1
            if (earlier := await self._find(upload_id)) is None:
                try:
                    return await self._send_new(upload_id, encoded, history, replaces, again)
                except Conflict:
                    if (earlier := await self._find(upload_id)) is None:
                        raise
            if _stays(earlier, replaces) and not again:
                return earlier, False

    async def _send_under(
        self, upload_id: str, encoded: Encoded, history: History, replaces: str | None, again: bool
    ) -> tuple[StoredUpload, bool]:
        """No two encryptions are equal, so only the owner can tell that the rows are the same."""
        if earlier := await self._find(upload_id):
            if _stays(earlier, replaces) and _holds(earlier, encoded, history):
                return earlier, False
            return await self._send(encoded, upload_id, replaces), True  # the AS says why not
        history.set_content(upload_id, encoded.content.in_any_order())
        try:
            return await self._send_new(upload_id, encoded, history, replaces, again)
        except Conflict:  # other rows may have taken the id meanwhile
            history.set_content(upload_id, "")
            raise

    async def _send_new(
        self, upload_id: str, encoded: Encoded, history: History, replaces: str | None, again: bool
    ) -> tuple[StoredUpload, bool]:
        """Unless the same rows count already, and are too many to be equal by chance."""
        people = encoded.rows // self._segment.definition.rows_per_person
        if telling := encoded.content.telling_digest(people):
            for other in () if again else set(history.ids(telling)) - {upload_id, replaces}:
                earlier = await self._find(other)
                if earlier and _stays(earlier, replaces) and _holds(earlier, encoded, history):
                    file = self._names.listed(earlier).file
                    raise Conflict(
                        f"Nothing was sent: you uploaded the same rows on "
                        f"{earlier.received:%Y-%m-%d}, as {earlier.id}"
                        f"{f', from {file!r}' if file else ''}. If these are other people, say so "
                        "with --again, or again=True in Python."
                    )
            history.set_content(upload_id, encoded.content.in_any_order())
            history.add_id(telling, upload_id)
        return await self._send(encoded, upload_id, replaces), True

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
                masked, sealed_seed = mask(planes, rows, label, segment.sealing_key)
                part = Part(rows=rows, sealed_seed=sealed_seed, planes=masked)
                if index == count - 1 and len(masked) <= room:
                    last_part = part
                else:
                    has_staged = True
                    await self._call(
                        "PUT", f"{upload_id}/parts/{index}?{urlencode(made_for)}", part
                    )
                    seeds.append(sealed_seed)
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
        with suppress(NotFound):
            found = StoredUpload.model_validate_json(await self._call("GET", upload_id))
            return None if found.check == "lost" else found
        return None

    async def _call(self, method: str, tail: str, message: Model | None = None) -> bytes:
        return await self._session.call(self._session.analytics, method, self._path(tail), message)

    def _path(self, tail: str) -> str:
        return f"/datasets/{self._segment.dataset}/uploads/{tail}"


def _stays(upload: StoredUpload, replaces: str | None) -> bool:
    return not (upload.withdrawn or upload.fault or upload.id == replaces)


def _holds(upload: StoredUpload, encoded: Encoded, history: History) -> bool:
    tried = history.content(upload.id)
    return upload.rows == encoded.rows and tried == encoded.content.in_any_order()
