"""Tables whose cells have types and names already: dicts, JSON Lines, data frames and Parquet."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from crypte.owner.batches import BATCH_ROWS, Batch, Wanted, absent_columns, found_in, locate
from crypte.owner.options import ReadOptions
from crypte.owner.text_files import open_text
from crypte_common.errors import InvalidInput

_FRAME_ROWS = 2**16


def read_dicts(
    records: Iterable[tuple[int, object]], wanted: Wanted, done: Callable[[], float] = lambda: 0
) -> Iterator[Batch]:
    """A key that a record leaves out is an empty cell. One that no record has is an error."""
    unseen, known_keys = set(wanted), set[object]()

    @lru_cache(maxsize=256)
    def keys_for(keys: tuple[object, ...]) -> dict[str, object]:
        present = {name: wanted[name] for name in found_in(keys, wanted)}
        unseen.difference_update(present)
        known_keys.update(keys if unseen else ())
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
        yield Batch(list(chunk), dict(cells), done())
    if unseen and keys_for.cache_info().misses:
        raise absent_columns([name for name in wanted if name in unseen], known_keys)


def read_json_lines(path: Path, wanted: Wanted, options: ReadOptions) -> Iterator[Batch]:
    with open_text(path, options) as (text, done):
        yield from read_dicts(_json_records(text), wanted, done)


def json_lines_names(path: Path, options: ReadOptions) -> list[object]:
    with open_text(path, options) as (text, _):
        records = (r for _, r in islice(_json_records(text), BATCH_ROWS) if isinstance(r, dict))
        return list(dict.fromkeys(key for record in records for key in record))


def _json_records(lines: Iterable[str]) -> Iterator[tuple[int, object]]:
    decode = json.JSONDecoder(parse_float=Decimal).decode
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield number, decode(line)
        except (ValueError, RecursionError, ArithmeticError):
            raise InvalidInput(f"Line {number} is not one complete JSON object.") from None


def read_frame(native: Any, wanted: Wanted) -> Iterator[Batch]:
    import narwhals

    try:
        frame = narwhals.from_native(native)
    except narwhals.exceptions.DuplicateError:
        raise InvalidInput("The frame has two columns of the same name.") from None
    if not isinstance(frame, narwhals.DataFrame):
        raise InvalidInput("Pass a whole data frame: call .collect() on a lazy one.")
    places = locate(frame.columns, wanted)
    for start in range(0, len(frame), _FRAME_ROWS):
        rows = frame[start : start + _FRAME_ROWS]
        cells = {name: _cells(rows.get_column(frame.columns[i])) for name, i in places.items()}
        stop = start + len(rows)
        yield Batch(range(start + 1, stop + 1), dict(cells), stop / len(frame))


def _cells(series: Any) -> list[object]:
    """Each library says what is missing: in pandas that is NaN, and elsewhere it is not."""
    cells: list[object] = series.to_list()
    for index in series.is_null().arg_true().to_list():
        cells[index] = None
    return cells


def read_parquet(path: Path, wanted: Wanted) -> Iterator[Batch]:
    with _open_parquet(path) as file:
        headers, start = file.schema_arrow.names, 0
        names = {name: headers[index] for name, index in locate(headers, wanted).items()}
        for rows in file.iter_batches(_FRAME_ROWS, columns=list(set(names.values()))):
            cells = {name: rows.column(header).to_pylist() for name, header in names.items()}
            numbers = range(start + 1, (start := start + rows.num_rows) + 1)
            yield Batch(numbers, cells, start / file.metadata.num_rows)


def parquet_names(path: Path) -> list[object]:
    with _open_parquet(path) as file:
        return list(file.schema_arrow.names)


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            yield file
    except ArrowException as error:
        raise InvalidInput(f"{path} cannot be read as Parquet: {error}") from None
