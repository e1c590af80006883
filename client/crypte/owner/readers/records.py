"""Tables that come record by record: dicts, JSON Lines and JSON arrays."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace

lazy import ijson

from crypte.owner.batches import BATCH_ROWS, Batch
from crypte.owner.doubts.whole_rows import whole_records
from crypte.owner.options import ReadOptions
from crypte.owner.readers.headers import Dispensable, Wanted, found_in, locate, require_columns
from crypte.owner.readers.text_files import noting_guess, open_text
from crypte_common.errors import InvalidInput

_ONE_A_LINE = "Give an array of objects, or one whole object a line."
_CHUNK = 2**16


def read_dicts(
    records: Iterable[tuple[int, object]], wanted: Wanted, done: Callable[[], float] = lambda: 0
) -> Iterator[Batch]:
    """A key that a record leaves out is an empty cell. One that no record has is an error."""
    unseen, known_keys = set(wanted), dict[object, None]()

    @lru_cache(maxsize=256)
    def keys_for(keys: tuple[object, ...]) -> dict[str, object]:
        present = {name: wanted[name] for name in found_in(keys, wanted)}
        unseen.difference_update(present)
        known_keys.update(dict.fromkeys(keys if unseen else ()))
        return {name: keys[index] for name, index in locate(keys, present).items()}

    numbered = iter(records)
    while chunk := dict(islice(numbered, BATCH_ROWS)):
        cells: dict[str, list[object]] = {name: [] for name in wanted}
        for number, record in chunk.items():
            if not isinstance(record, Mapping):
                raise InvalidInput(f"Record {number} is not a dict of column names and values.")
            keys = keys_for(tuple(record))
            for name, column in cells.items():
                column.append(record[keys[name]] if name in keys else None)
        for name in unseen:
            if isinstance(wanted[name], Dispensable):
                del cells[name]
        yield Batch(list(chunk), cells, done(), whole=whole_records(list(chunk.values())))
    if unseen and keys_for.cache_info().misses:
        require_columns(list(known_keys), wanted)


def read_json(path: Path, wanted: Wanted, options: ReadOptions) -> Iterator[Batch]:
    with open_text(path, options) as (text, done):
        yield from noting_guess(read_dicts(_json_records(text), wanted, done), text, options)


def json_names(path: Path, options: ReadOptions) -> list[object]:
    with open_text(path, options) as (text, _):
        records = (record for _, record in islice(_json_records(text), BATCH_ROWS))
        return list(dict.fromkeys(key for record in records for key in record))


def _json_records(text: io.TextIOWrapper) -> Iterator[tuple[int, dict[str, object]]]:
    start = text.read(_CHUNK)
    if start.lstrip().startswith("["):
        return _array_records(chain([start], iter(lambda: text.read(_CHUNK), "")))
    return _line_records(chain(io.StringIO(start + text.readline(), newline=""), text))


def _array_records(chunks: Iterator[str]) -> Iterator[tuple[int, dict[str, object]]]:
    utf_8 = SimpleNamespace(read=lambda size: next(chunks, "").encode() if size else b"")
    number = 0
    try:
        for number, record in enumerate(ijson.items(utf_8, "item"), 1):
            if not isinstance(record, dict):
                raise InvalidInput(f"Item {number} is not an object. {_ONE_A_LINE}")
            # The library's own option for floats refuses whole numbers beyond 64 bits.
            yield number, {k: float(v) if type(v) is Decimal else v for k, v in record.items()}
    except ijson.JSONError:
        raise InvalidInput(f"The JSON is not valid after item {number}. {_ONE_A_LINE}") from None


def _line_records(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, object]]]:
    decode = json.JSONDecoder().decode
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            record = decode(line.lstrip("\ufeff"))
        except ValueError, RecursionError:
            raise InvalidInput(f"Line {number} is not valid JSON. {_ONE_A_LINE}") from None
        if not isinstance(record, dict):
            raise InvalidInput(f"Line {number} is not an object. {_ONE_A_LINE}")
        yield number, record
