"""Tables that come record by record: dicts and JSON Lines."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path

from crypte.owner.batches import BATCH_ROWS, Batch
from crypte.owner.options import ReadOptions
from crypte.owner.readers.headers import Wanted, absent_columns, found_in, locate
from crypte.owner.readers.text_files import open_text
from crypte_common.errors import InvalidInput

_ONE_A_LINE = "JSON Lines has one whole object a line, with no commas or array around them."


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
        yield Batch(list(chunk), cells, done())
    if unseen and keys_for.cache_info().misses:
        raise absent_columns([name for name in wanted if name in unseen], known_keys)


def read_json_lines(path: Path, wanted: Wanted, options: ReadOptions) -> Iterator[Batch]:
    with open_text(path, options) as (text, done):
        yield from read_dicts(_json_records(text), wanted, done)


def json_lines_names(path: Path, options: ReadOptions) -> list[object]:
    with open_text(path, options) as (text, _):
        records = (record for _, record in islice(_json_records(text), BATCH_ROWS))
        return list(dict.fromkeys(key for record in records for key in record))


def _json_records(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, object]]]:
    decode = json.JSONDecoder().decode
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            record = decode(line.lstrip("\ufeff"))
        except (ValueError, RecursionError):
            raise InvalidInput(f"Line {number} is not valid JSON. {_ONE_A_LINE}") from None
        if not isinstance(record, dict):
            raise InvalidInput(f"Line {number} is not an object. {_ONE_A_LINE}")
        yield number, record
