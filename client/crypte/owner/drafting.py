"""A first schema from a sample, for a person to edit."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, Unpack

from crypte.files import FilePath, load_schema
from crypte.owner.cells.spellings import (
    date_readings,
    is_no_value,
    number_readings,
    plain_cell,
    text_of,
)
from crypte.owner.options import GivenOptions, ReadOptions
from crypte.owner.readers.sources import TableReader, column_names
from crypte_common import limits
from crypte_common.crypto.paillier import slots_per_ciphertext
from crypte_common.crypto.proofs import proof_bytes
from crypte_common.encoding.masked_rows import SEALED_SEED_BYTES, RowLayout, plane_bytes
from crypte_common.encoding.totals import layout_of
from crypte_common.errors import InvalidInput
from crypte_common.schema import Schema
from crypte_common.schema.columns import fold

Reading = TypeVar("Reading")

WARNING = (
    "Draft a schema only from public or made-up rows. A schema is public, and no noise",
    "protects it: a rare value or a largest number taken from private data gives that person away.",
    "Widen the lists and bounds to all that could occur, and drop columns that you do not need.",
)
_SAMPLE_ROWS = 100_000
_MOST_VALUES = 100
_MOST_SLOTS = 150
_MOST_PLACES = 6
_ID_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[Dd]$")
_BOOLEANS = ({"true", "false"}, {"yes", "no"}, {"y", "n"})


def draft_schema(
    sample: FilePath, **options: Unpack[GivenOptions]
) -> tuple[Schema, dict[str, str]]:
    """The schema, and the columns that it leaves out, each with the reason."""
    reading = ReadOptions.given(options)
    headers = [" ".join(text_of(name).split()) for name in column_names(Path(sample), reading)]
    seen = {header: Counter[str]() for header in headers if header}
    rows = 0
    for batch in (
        TableReader(sample, reading).batches({header: [header] for header in seen}) if seen else ()
    ):
        for header, cells in batch.cells.items():
            seen[header].update(" ".join(text_of(plain_cell(cell)).split()) for cell in cells)
        if (rows := rows + len(batch.numbers)) >= _SAMPLE_ROWS:
            break

    columns: dict[str, dict[str, Any]] = {}
    left_out: dict[str, str] = {}
    for header, texts in seen.items():
        column = "it looks like ids" if _ID_NAME.search(header) else _draft_column(texts, reading)
        if isinstance(column, str):
            left_out[header] = column
        elif header.isdecimal() or len(header) > 60:
            columns[f"column_{headers.index(header) + 1}"] = column | {"headers": [header]}
        else:
            columns[header] = column
    if not columns:
        raise InvalidInput(f"{sample} has no column that a schema could be drafted from.")
    return load_schema({"columns": columns}), left_out


def _draft_column(texts: Counter[str], options: ReadOptions) -> dict[str, Any] | str:
    nulls = [text for text in texts if not text or is_no_value(fold(text))]
    missing = {"missing": [text for text in nulls if text]} if nulls else {}
    # The commonest spelling of each value stands for it.
    values = {fold(t): t for t, _ in reversed(texts.most_common()) if t not in nulls}
    if not values:
        return "it is empty"
    if any(values.keys() <= words for words in _BOOLEANS):
        return {"boolean": True, **missing}
    if numbers := _read_all(values, number_readings, options.decimal):
        return _number_column(numbers, missing)
    years = range(date.today().year - 80, date.today().year + 20)
    if dates := _read_all(values, lambda text: date_readings(text, years), options.dates):
        first, last = min(dates).year, min(max(dates).year + 1, date.max.year)
        return {"bins": [date(year, 1, 1) for year in range(first, last + 1)], **missing}
    if len(values) > _MOST_VALUES or (len(values) > 20 and len(values) > texts.total() / 2):
        return "it looks like names, ids or free text"
    return {"values": sorted(values.values()), **missing}


def _read_all(
    texts: Iterable[str], read: Callable[[str], Mapping[str, Reading]], stated: str | None
) -> list[Reading]:
    """Every text under the first convention that fits them all, or nothing."""
    readings = []
    for text in texts:
        if not (reading := read(text)):
            return []
        readings.append(reading)
    for convention in [stated] if stated else readings[0]:
        if all(convention in reading for reading in readings):
            return [reading[convention] for reading in readings]
    return []


def _number_column(numbers: list[Decimal], missing: Mapping[str, object]) -> dict[str, Any] | str:
    low, high = min(numbers), max(numbers)
    places = min(_MOST_PLACES, max(0, *(-int(n.normalize().as_tuple().exponent) for n in numbers)))
    if max(-low, high) * 10 ** (places + 1) >= limits.STEPS:
        return "its numbers are too long to be anything but ids"
    if not places and high - low < _MOST_SLOTS:
        return {"range": [int(low), int(high)], **missing}
    bounds = [-_round_up(-low) if low < 0 else 0, _round_up(high) if high > 0 else 0]
    return {"bounds": bounds, "step": Decimal(10) ** -places, **missing}


def _round_up(number: Decimal) -> int:
    """To one significant digit, so that the bound is not a value of the sample."""
    unit: int = 10 ** max(0, number.adjusted())
    return (math.floor(number / unit) + 1) * unit


def upload_bytes(schema: Schema, people: int, key_bits: int = 3072) -> int:
    """The bytes that the AS stores. On the wire, base64 adds a third."""
    size = layout_of(schema, slots_per_ciphertext(key_bits)).ciphertexts * key_bits // 4
    size += proof_bytes(key_bits)
    if schema.rows:
        layout, rows = RowLayout(schema), people * schema.rows_per_person
        size += layout.planes * plane_bytes(rows) + -(-rows // layout.part_rows) * SEALED_SEED_BYTES
    return size
