"""Tables that are stored by column: pandas, polars and Arrow frames, and Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import narwhals
lazy import pyarrow
lazy from pyarrow import ArrowException, parquet

from crypte.owner.batches import Batch
from crypte.owner.doubts.whole_rows import whole_frame
from crypte.owner.readers.headers import Wanted, locate
from crypte_common.errors import InvalidInput

_FRAME_ROWS = 2**16


def read_frame(native: Any, wanted: Wanted) -> Iterator[Batch]:
    try:
        frame = narwhals.from_native(native)
    except narwhals.exceptions.DuplicateError:
        raise InvalidInput("The frame has two columns of the same name.") from None
    except TypeError:
        frame = None
    if not isinstance(frame, narwhals.DataFrame):
        raise InvalidInput("Pass a whole pandas, polars or Arrow table. Collect a lazy one first.")
    places = locate(frame.columns, wanted)
    for start in range(0, len(frame), _FRAME_ROWS):
        rows = frame[start : start + _FRAME_ROWS]
        cells = {name: _cells(rows.get_column(frame.columns[i])) for name, i in places.items()}
        stop = start + len(rows)
        yield Batch(
            range(start + 1, stop + 1), cells, stop / len(frame), whole=whole_frame(rows, _cells)
        )


def _cells(series: Any) -> list[object]:
    """Each library says what is missing: in pandas that is NaN, and elsewhere it is not."""
    try:
        if series.dtype == narwhals.Float32:  # to_list() would make 0.699999988 of 0.7
            cells: list[object] = series.to_numpy().astype("f4").astype(str).astype("f8").tolist()
        elif series.dtype == narwhals.Datetime and not series.implementation.is_pandas_like():
            cells = _dates(series.dt.replace_time_zone(None))
        elif series.dtype == narwhals.Date and not series.implementation.is_pandas_like():
            cells = _dates(series)
        else:
            cells = series.to_list()
    except (ValueError, OverflowError) as error:
        raise InvalidInput(f"The column {series.name!r} cannot be read: {error}.") from None
    for index in series.is_null().arg_true().to_list():
        cells[index] = None
    return cells


def _dates(series: Any) -> list[object]:
    """Through numpy, since polars panics on a date that Python cannot hold."""
    return list(series.to_numpy().astype("M8[D]").tolist())


def read_parquet(path: Path, wanted: Wanted) -> Iterator[Batch]:
    with _open_parquet(path) as file:
        headers, start = file.schema_arrow.names, 0
        names = {name: headers[index] for name, index in locate(headers, wanted).items()}
        for rows in file.iter_batches(_FRAME_ROWS, columns=list(set(names.values()))):
            frame = narwhals.from_native(pyarrow.table(rows), eager_only=True)
            cells = {name: _cells(frame.get_column(header)) for name, header in names.items()}
            numbers = range(start + 1, (start := start + rows.num_rows) + 1)
            yield Batch(
                numbers, cells, start / file.metadata.num_rows, whole=whole_frame(frame, _cells)
            )


def parquet_names(path: Path) -> list[object]:
    with _open_parquet(path) as file:
        return list(file.schema_arrow.names)


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    try:
        with parquet.ParquetFile(path) as file:
            yield file
    except ArrowException as error:
        raise InvalidInput(f"{path} cannot be read as Parquet: {error}") from None
