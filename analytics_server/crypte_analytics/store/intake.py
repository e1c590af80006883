"""The checks of an upload's form, which are quick and need no store."""

from crypte_common.crypto.proofs import check_proof_form
from crypte_common.encoding.masked_rows import RowLayout, plane_bytes
from crypte_common.errors import Conflict, InvalidInput, LimitExceeded
from crypte_common.wire.datasets import DatasetInfo, Part, Upload


def check_part(info: DatasetInfo, part: Part) -> None:
    if not info.definition.rows:
        raise InvalidInput("The dataset keeps no rows (rows = false), so an upload has no parts.")
    layout = RowLayout(info.definition)
    if part.rows > layout.block_rows:
        raise LimitExceeded(f"A part may hold at most {layout.block_rows:,} rows.")
    if len(part.planes) != (size := layout.planes * plane_bytes(part.rows)):
        raise InvalidInput(f"A part of {part.rows:,} rows must have {size:,} bytes of planes.")


def check_upload(info: DatasetInfo, upload: Upload) -> None:
    for what, given, expected in (
        ("key", upload.key_fingerprint, info.key_fingerprint),
        ("schema", upload.schema_fingerprint, info.definition.fingerprint),
    ):
        if given != expected:
            raise Conflict(
                f"The upload was made for the {what} {given}, but {info.name!r} has {expected}."
            )
    if upload.rows % (cap := info.definition.rows_per_person):
        raise InvalidInput(f"Every person must be padded to exactly {cap} rows.")
    if upload.last_part:
        check_part(info, upload.last_part)
    info.paillier_key.receive(upload.totals, info.layout.ciphertexts)
    check_proof_form(info.paillier_key, upload.proof)
