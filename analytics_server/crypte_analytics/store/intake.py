"""The checks of an upload's form, which are quick and need no store."""

from crypte_common.crypto.proofs import check_proof_form
from crypte_common.encoding.masked_rows import ID_BYTES, RowLayout, plane_bytes
from crypte_common.errors import Conflict, InvalidInput, LimitExceeded
from crypte_common.wire.datasets import DatasetInfo, Part, Upload
from crypte_common.wire.periods import Segment


def segment_for(info: DatasetInfo, key: str | None, schema: str | None) -> Segment:
    """From the fingerprints that its sender states. An earlier revision will do."""
    keys = {period.key_fingerprint: name for name, period in info.by_period.items()}
    revisions = {each.fingerprint: number for number, each in enumerate(info.revisions)}
    for what, given, known in (("key", key, keys), ("schema", schema, revisions)):
        if given is not None and given not in known:
            dropped = " Its period may have been dropped." * (what == "key" and bool(info.periods))
            latest = next(filter(None, reversed(known)), "none")
            raise Conflict(
                f"The upload was made for the {what} {given}, which {info.name!r} does not have: "
                f"its latest is {latest}.{dropped}"
            )
    return info.segment(key and keys[key], revisions[schema] if schema else -1)


def check_part(segment: Segment, part: Part) -> None:
    if not segment.definition.rows:
        raise InvalidInput("The dataset keeps no rows (rows = false), so an upload has no parts.")
    layout = RowLayout(segment.definition)
    if part.rows > layout.block_rows:
        raise LimitExceeded(f"A part may hold at most {layout.block_rows:,} rows.")
    if len(part.planes) != (size := layout.planes * plane_bytes(part.rows)):
        raise InvalidInput(f"A part of {part.rows:,} rows must have {size:,} bytes of planes.")
    if (
        len(part.ids) % ID_BYTES
        or len(part.ids) > ID_BYTES * part.rows * segment.definition.has_ids
    ):
        raise InvalidInput(f"Under `person`, a part has {ID_BYTES} bytes for each id, else none.")


def check_upload(segment: Segment, upload: Upload) -> None:
    if upload.rows % (cap := segment.definition.rows_per_person):
        raise InvalidInput(f"Every person must be padded to exactly {cap} rows.")
    if upload.last_part:
        check_part(segment, upload.last_part)
    segment.paillier_key.receive(upload.totals, segment.layout.ciphertexts)
    check_proof_form(segment.paillier_key, upload.proof)
