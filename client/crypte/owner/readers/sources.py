"""Every kind of table that an owner can upload, behind one interface."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from crypte.files import FilePath, using_file
from crypte.owner.batches import Batch
from crypte.owner.options import ReadOptions
from crypte.owner.readers import frames, records, text_files
from crypte.owner.readers.headers import Wanted
from crypte_common.errors import InvalidInput

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")


class Frame(Protocol):
    """A pandas, polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


Source = FilePath | Frame | Mapping[str, object] | Iterable[Mapping[str, object]]


class TableReader:
    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self._options = source, options
        self.can_reread = not isinstance(source, Iterator)
        self.is_grid = isinstance(source, str | PathLike) and (
            Path(source).suffix.lower() not in _JSON_LINES + _PARQUET
        )
        self.sheet: str | None = None
        self.file_digest: str | None = None  # set once a file has been read; it stays local

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        source = self._source
        if isinstance(source, str | PathLike):
            with using_file(source):
                yield from self._from_file(Path(source), wanted)
        elif hasattr(type(source), "columns"):
            yield from frames.read_frame(source, wanted)
        elif isinstance(source, Iterable):
            rows = [source] if isinstance(source, Mapping) else source
            yield from records.read_dicts(enumerate(rows, 1), wanted)
        else:
            raise InvalidInput("Upload a path, a data frame, a dict, or an iterable of dicts.")

    def _from_file(self, path: Path, wanted: Wanted) -> Iterator[Batch]:
        suffix, content = _suffix(path), hashlib.sha256()
        if suffix in _WORKBOOKS:
            from crypte.owner.readers.workbooks import read_workbook

            yield from read_workbook(path, wanted, self._options, content)
        elif suffix in _JSON_LINES + _PARQUET:
            if suffix in _PARQUET:
                yield from frames.read_parquet(path, wanted)
            else:
                yield from records.read_json_lines(path, wanted, self._options)
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256")
        else:
            yield from text_files.read_delimited(path, wanted, self._options, content)
        self.file_digest = content.hexdigest()


def column_names(path: Path, options: ReadOptions) -> Sequence[object]:
    """The headers of a file for which there is no schema yet."""
    with using_file(path):
        if (suffix := _suffix(path)) in _WORKBOOKS:
            from crypte.owner.readers.workbooks import workbook_names

            return workbook_names(path, options)
        if suffix in _PARQUET:
            return frames.parquet_names(path)
        if suffix in _JSON_LINES:
            return records.json_lines_names(path, options)
        return text_files.delimited_names(path, options)


def _suffix(path: Path) -> str:
    if not path.is_file():
        raise InvalidInput(f"{path} does not exist, or is not a regular file.")
    if not path.stat().st_size:
        raise InvalidInput(f"{path} is empty.")
    return path.suffix.lower()
