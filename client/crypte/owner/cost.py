"""What an upload will cost, from the schema alone."""

from crypte_common.paillier import slots_per_ciphertext
from crypte_common.proofs import proof_bytes
from crypte_common.rows import SEALED_SEED_BYTES, RowLayout, plane_bytes
from crypte_common.schema import Schema
from crypte_common.totals import layout_of


def upload_bytes(schema: Schema, people: int, key_bits: int = 3072) -> int:
    """The bytes that the AS stores. On the wire, base64 adds a third."""
    size = layout_of(schema, slots_per_ciphertext(key_bits)).ciphertexts * key_bits // 4
    size += proof_bytes(key_bits)
    if schema.rows:
        layout, rows = RowLayout(schema), people * schema.rows_per_person
        size += layout.planes * plane_bytes(rows) + -(-rows // layout.part_rows) * SEALED_SEED_BYTES
    return size
