"""An upload from table to receipt: encode all of it, then encrypt and send."""

import secrets
import warnings
from contextlib import suppress
from functools import partial
from typing import Generic

from crypte.connection.modes import Mode
from crypte.connection.session import OnProgress, Session
from crypte.owner.encoding import encode
from crypte.owner.one_hot import Encoded
from crypte.owner.options import ReadOptions
from crypte.owner.readers.sources import Source, TableReader
from crypte.owner.receipts import FileHistory, Receipt
from crypte.owner.report import BadCells
from crypte_common.crypto.proofs import encrypt_with_proof
from crypte_common.crypto.provenance import SALT_BYTES, Provenance, sender_tag
from crypte_common.encoding.masked_rows import REQUEST_PAYLOAD, SEALED_SEED_BYTES, mask
from crypte_common.errors import Conflict, CrypteError, NotFound, Unavailable
from crypte_common.model import Model
from crypte_common.wire.datasets import DatasetInfo, Part, StoredUpload, Upload

_READING_SHARE = 0.7  # of the progress bar
_JSON_BYTES = 4  # around each seed in a list


class Sender(Generic[Mode]):
    """`info` must come from the CSP: an AS could hand out keys of its own."""

    def __init__(
        self, session: Session[Mode], info: DatasetInfo, progress: OnProgress | None
    ) -> None:
        self._session, self._info = session, info
        self._progress = progress or (lambda _: None)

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
                table, self._info.definition, options, lambda x: self._progress(x * _READING_SHARE)
            )
        )
        with encoded:
            if not report.ok:
                raise BadCells(report)
            if table.file_digest and upload_id is None:
                stored, is_new = await self._send_once(encoded, table.file_digest, replaces, again)
            else:
                upload_id = upload_id or secrets.token_hex(16)
                stored, is_new = await self._send(encoded, upload_id, replaces), True
        if not is_new:
            warnings.warn(
                f"This file was uploaded before, as {stored.id}, and is not counted twice.",
                stacklevel=5,
            )
        self._progress(1)
        return Receipt(**dict(stored), duplicate=not is_new, report=report)

    async def _send_once(
        self, encoded: Encoded, file_digest: str, replaces: str | None, again: bool
    ) -> tuple[StoredUpload, bool]:
        """Every try at one file uses one id until that id is stored, so at most one can count."""
        session = self._session
        owner = await session.own_name()
        history = FileHistory(session.profile.receipts_dir, self._info.id, owner, file_digest)
        seen = 0
        while True:
            if seen == len(history.ids()):
                history.add_id()
            upload_id, seen = history.ids()[seen], seen + 1
            if (earlier := await self._find(upload_id)) is None:
                try:
                    return await self._send(encoded, upload_id, replaces), True
                except Conflict:
                    if (earlier := await self._find(upload_id)) is None:
                        raise
            if not (earlier.withdrawn or earlier.fault or again or earlier.id == replaces):
                if replaces:
                    await self._call("DELETE", f"{replaces}?replaced_by={earlier.id}")
                return earlier, False

    async def _send(self, encoded: Encoded, upload_id: str, replaces: str | None) -> StoredUpload:
        info, compute = self._info, self._session.mode.compute
        key, count = info.paillier_key, len(encoded.part_rows)
        slots = encoded.totals(info.layout)
        salt = secrets.token_bytes(SALT_BYTES)
        sender = sender_tag(await self._session.own_name(), salt)
        provenance = Provenance(info.id, upload_id, sender)
        claimed = await compute(partial(encrypt_with_proof, key, slots, provenance))
        seeds: list[bytes] = []
        room = REQUEST_PAYLOAD - len(claimed.totals) - count * (SEALED_SEED_BYTES + _JSON_BYTES)
        last_part, has_staged = None, False
        try:
            for index, (planes, rows) in enumerate(encoded.parts()):
                label = provenance.part_label(index, rows)
                masked, sealed_seed = mask(planes, rows, label, info.sealing_key)
                part = Part(rows=rows, sealed_seed=sealed_seed, planes=masked)
                if index == count - 1 and len(masked) <= room:
                    last_part = part
                else:
                    has_staged = True
                    place = f"{upload_id}/parts/{index}?key_fingerprint={info.key_fingerprint}"
                    await self._call("PUT", place, part)
                    seeds.append(sealed_seed)
                    self._progress(_READING_SHARE + (1 - _READING_SHARE) * len(seeds) / count)
            upload = Upload(
                salt=salt,
                key_fingerprint=info.key_fingerprint,
                schema_fingerprint=info.definition.fingerprint,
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
        return f"/datasets/{self._info.name}/uploads/{tail}"
