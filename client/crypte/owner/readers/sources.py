"""Every kind of table that an owner can upload, behind one interface."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Protocol

from crypte.files import FilePath, using_file
from crypte.owner.batches import Batch
from crypte.owner.doubts.sieve import sift
from crypte.owner.options import ReadOptions
from crypte.owner.readers import frames, records, statistics_files, streams, text_files
from crypte.owner.readers.headers import Wanted
from crypte.owner.readers.signatures import WORKBOOK_STARTS
from crypte_common.errors import InvalidInput
lazy from crypte.owner.readers.workbooks import Workbook

_Kind = Literal["text", "workbook", "json", "parquet", "statistics"]
_KINDS: dict[str, _Kind] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys(statistics_files.READERS, "statistics"),
}


class Frame(Protocol):
    """A pandas, polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


Source = FilePath | Frame | Mapping[str, object] | Iterable[Mapping[str, object]]


class TableReader:
    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self._options = source, options
        self.can_reread = not isinstance(source, Iterator)
        self.is_grid = False  # set once reading has begun, as `sheet` is
        self.sheet: str | None = None
        self.file_digest: str | None = None  # set once a file has been read; it stays local

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        source = self._source
        if isinstance(source, str | PathLike):
            with using_file(source):
                yield from self._from_file(Path(source), wanted)
        elif hasattr(type(source), "columns"):
            yield from sift(frames.read_frame(source, wanted), self._options)
        elif isinstance(source, Iterable):
            rows = [source] if isinstance(source, Mapping) else source
            yield from sift(records.read_dicts(enumerate(rows, 1), wanted), self._options)
        else:
            raise InvalidInput("Upload a path, a data frame, a dict, or an iterable of dicts.")

    def _from_file(self, path: Path, wanted: Wanted) -> Iterator[Batch]:
        kind, options, content = _kind(path), self._options, hashlib.sha256()
        self.is_grid = kind in ("text", "workbook")
        if kind == "workbook":
            book = Workbook(path, wanted, options)
            self.sheet = book.sheet_name
            yield from book.batches(wanted, content)
        elif kind == "text":
            yield from text_files.read_delimited(path, wanted, options, content)
        elif kind == "json":
            yield from sift(records.read_json(path, wanted, options), options)
        elif kind == "parquet":
            yield from sift(frames.read_parquet(path, wanted), options)
        else:
            yield from sift(statistics_files.read_statistics(path, wanted, options), options)
        if not self.is_grid:
            with streams.open_bytes(path) as (file, _):
                while chunk := file.read(2**20):
                    content.update(chunk)
        self.file_digest = content.hexdigest()


def column_names(path: Path, options: ReadOptions) -> Sequence[object]:
    """The headers of a file for which there is no schema yet."""
    with using_file(path):
        if (kind := _kind(path)) == "workbook":
            return Workbook(path, None, options).names()
        if kind == "parquet":
            return frames.parquet_names(path)
        if kind == "json":
            return records.json_names(path, options)
        if kind == "statistics":
            return statistics_files.statistics_names(path, options)
        return text_files.delimited_names(path, options)


def _kind(path: Path) -> _Kind:
    if not path.is_file():
        raise InvalidInput(f"{path} does not exist, or is not a regular file.")
    if not path.stat().st_size:
        raise InvalidInput(f"{path} is empty.")
    suffix = streams.inner_suffix(path)
    if suffix == ".xls":  # many programs export text under this name, for Excel to open
        with streams.open_bytes(path) as (file, _):
            if file.read(4) not in WORKBOOK_STARTS:
                return "text"
    kind = _KINDS.get(suffix, "text")
    if streams.is_compressed(path) and kind not in ("text", "json"):
        raise InvalidInput(
            f"{path} holds a {suffix} file. Unpack it: only text is read compressed."
        )
    return kind
