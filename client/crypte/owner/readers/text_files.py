"""CSV and its relatives, in whatever encoding and with whatever separator they were saved."""

import _csv
import csv
import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from crypte.owner.batches import Batch
from crypte.owner.options import ReadOptions
from crypte.owner.readers.grids import HEAD_ROWS, Grid, Header, Row, find_header
from crypte.owner.readers.headers import Wanted
from crypte_common.errors import InvalidInput

_NO_SEPARATOR = "\uffff"  # a one-column file, whose cells may hold decimal commas
_SEPARATORS = "\t;|,"  # a tie goes to the first, since commas are the commonest inside cells
_SAMPLE_BYTES = 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # best first: nearly any bytes pass for the last


@contextmanager
def open_text(
    path: Path, options: ReadOptions
) -> Iterator[tuple[io.TextIOWrapper, Callable[[], float]]]:
    """The file as text, and a function that tells how much of it has been read."""
    encoding, size = options.encoding or _encoding(path), max(path.stat().st_size, 1)
    codec = "utf-8-sig" if encoding in ("utf-8", "utf_8") else encoding
    try:
        with path.open("rb") as file:
            yield io.TextIOWrapper(file, codec, newline=""), lambda: file.tell() / size
    except UnicodeError:
        raise InvalidInput(
            f"{path} is not text in {encoding.replace('_', '-')}. Save it as UTF-8, or give its "
            "encoding (--encoding)."
        ) from None


def read_delimited(
    path: Path, wanted: Wanted, options: ReadOptions, content: "hashlib._Hash"
) -> Iterator[Batch]:
    with open_text(path, options) as (text, done):
        separator, header = _layout(text, wanted, options)
        text.seek(0)
        # Strict, or an unclosed quote would swallow the rest of the file without a word.
        rows = _rows(text, separator, strict=True)
        try:
            yield from Grid(rows, header, wanted, content, all_text=True).batches(done)
        except csv.Error as error:
            raise InvalidInput(
                f"{path} has a stray or unclosed quote, or an overlong cell, at or before line "
                f"{rows.line_num} ({error})."
            ) from None


def delimited_names(path: Path, options: ReadOptions) -> Row:
    with open_text(path, options) as (text, _):
        return _layout(text, None, options)[1].names


def _layout(
    text: io.TextIOWrapper, wanted: Wanted | None, options: ReadOptions
) -> tuple[str, Header]:
    """The separator is the one under which a row names the schema's columns."""
    head = text.readlines(_SAMPLE_BYTES)
    if head and "\0" in head[0]:
        raise UnicodeError  # an archive, or UTF-16 without its byte-order mark
    readings = []
    for separator in _NO_SEPARATOR + _SEPARATORS:
        rows: list[Row] = []
        with suppress(csv.Error):  # the full reading reports it, with its line
            rows.extend(islice(_rows(head, separator, strict=False), HEAD_ROWS))
        readings.append((separator, find_header(rows, wanted, options)))
    return max(readings, key=lambda reading: reading[1].score)


def _rows(lines: Iterable[str], separator: str, strict: bool) -> "_csv.Reader":
    # In a one-column file, a line of spaces must stay different from a quoted empty cell.
    trim = separator != _NO_SEPARATOR
    return csv.reader(lines, delimiter=separator, skipinitialspace=trim, strict=strict)


def _encoding(path: Path) -> str:
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    whole_units = sample.removesuffix(b"\n") if len(sample) % 2 else sample  # for UTF-16
    # The library's scores are meant for prose, and misjudge short tables. Decoding is the test.
    matches = from_bytes(
        whole_units, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in _ENCODINGS if name in fitting), "utf-8")
