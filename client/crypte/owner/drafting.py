"""A first schema from a sample, for a person to edit."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from crypte.files import FilePath, load_schema
from crypte.owner.cells.spellings import is_no_value, text_of
from crypte.owner.column_drafts import ColumnSample
from crypte.owner.encoding import check
from crypte.owner.options import GivenOptions, ReadOptions
from crypte.owner.readers.sources import TableReader, column_names
from crypte_common import limits
from crypte_common.crypto.paillier import slots_per_ciphertext
from crypte_common.crypto.proofs import proof_bytes
from crypte_common.encoding.masked_rows import ID_BYTES, SEALED_SEED_BYTES, RowLayout, plane_bytes
from crypte_common.encoding.totals import layout_of
from crypte_common.errors import InvalidInput
from crypte_common.schema import Schema
from crypte_common.schema.columns import fold

WARNING = (
    "Draft a schema only from public or made-up rows. A schema is public, and no noise",
    "protects it: a rare value or a largest number taken from private data gives that person away.",
    "Widen the lists and bounds to all that could occur, and drop columns that you do not need.",
)
_PEOPLE = "person|patient|subject|participant|respondent|employee|staff|customer|user|student"
_ID_NAME = re.compile(
    rf"(^|[\W_])(?i:id)$|[a-z]I[Dd]$|^(?i:id)[\W_]|^(?i:({_PEOPLE})[\W_]?(id|no|nr|number)\.?)$"
)


def draft_schema(
    sample: FilePath, **options: Unpack[GivenOptions]
) -> tuple[Schema, dict[str, str]]:
    """The schema, and the columns that it leaves out, each with the reason."""
    reading = ReadOptions.given(options)
    headers = [" ".join(text_of(name).split()) for name in column_names(Path(sample), reading)]
    times = Counter(map(fold, filter(fold, headers)))
    left_out = {h: "several columns have this name" for h in headers if times[fold(h)] > 1}
    seen = _read(sample, [header for header in headers if times[fold(header)] == 1], reading)
    ids = {header: cells.texts for header, cells in seen.items() if _ID_NAME.search(header)}
    person = _person(ids)

    columns: dict[str, dict[str, Any]] = {}
    for header, cells in seen.items():
        if person and header == person["id"]:
            continue
        column = "it looks like ids" if header in ids else cells.draft()
        if isinstance(column, str):
            left_out[header] = column
        elif header.isdecimal() or len(header) > 60:
            columns[f"column_{headers.index(header) + 1}"] = column | {"headers": [header]}
        else:
            columns[header] = column
    if not columns:
        raise InvalidInput(f"{sample} has no column that a schema could be drafted from.")
    schema = load_schema({"columns": columns})
    if not person:
        return schema, left_out
    # Under a cap, no cell settles how another is read, so the sample could be refused.
    capped = load_schema({"columns": columns, "person": person})
    refused = [{c.column for c in check(sample, s, **options).bad_cells} for s in (capped, schema)]
    if (refused[0] - refused[1]).isdisjoint(columns):
        return capped, left_out
    left_out[person["id"]] = (
        "its ids repeat. If they are people's, give --decimal and --dates, here and in uploads, "
        f"and it becomes `person`, with at most {person['max_rows']} rows each"
    )
    return schema, left_out


def _read(sample: FilePath, headers: list[str], options: ReadOptions) -> dict[str, ColumnSample]:
    """The reader leaves out the rows that it doubts."""
    seen = {header: ColumnSample(header, options) for header in headers}
    wanted = {header: [header] for header in headers}
    for batch in TableReader(sample, options).batches(wanted) if headers else ():
        for header, cells in batch.cells.items():
            seen[header].add(cells)
    return seen


def _person(ids: Mapping[str, Counter[str]]) -> dict[str, Any] | None:
    """The id that repeats. Of several, the one with most values: the others are of groups."""
    repeating = {}
    for header, texts in ids.items():
        rows = Counter[str]()
        for text, count in texts.items():
            rows[fold(text).lstrip("0") or text[:1]] += count
        most = max(rows.values(), default=0)
        is_whole = all(text and not is_no_value(text) for text in rows)
        is_group = len(ids) > 1 and len(rows) < most
        if is_whole and not is_group and len(rows) > 1 and 1 < most <= limits.ROWS_PER_PERSON:
            repeating[len(rows)] = {"id": header, "max_rows": most}
    return repeating[max(repeating)] if repeating else None


def upload_bytes(schema: Schema, people: int, key_bits: int = 3072) -> int:
    """The bytes that the AS stores. On the wire, base64 adds a third."""
    size = layout_of(schema, slots_per_ciphertext(key_bits)).ciphertexts * key_bits // 4
    size += proof_bytes(key_bits)
    if schema.rows:
        layout, rows = RowLayout(schema), people * schema.rows_per_person
        size += layout.planes * plane_bytes(rows) + -(-rows // layout.part_rows) * SEALED_SEED_BYTES
    return size + ID_BYTES * people * schema.has_ids
