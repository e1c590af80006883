"""CSV and its relatives, in whatever encoding and with whatever separator they were saved."""

import _csv
import codecs
import csv
import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

lazy from charset_normalizer import from_bytes

from crypte.owner.batches import Batch
from crypte.owner.options import ReadOptions
from crypte.owner.readers.grids import HEAD_ROWS, Grid, Header, Row, find_header
from crypte.owner.readers.headers import Wanted
from crypte.owner.readers.signatures import refuse_other_formats
from crypte.owner.readers.stray_quotes import checked_rows
from crypte.owner.readers.streams import open_bytes
from crypte_common.errors import InvalidInput

_NO_SEPARATOR = "\uffff"  # a one-column file, whose cells may hold decimal commas
_SEPARATORS = "\t;|,"  # a tie goes to the first, since commas are the commonest inside cells
_SAMPLE_BYTES = 2**20
_LONGEST_CELL = 2**24
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # best first: nearly any bytes pass for the last


@contextmanager
def open_text(
    path: Path, options: ReadOptions
) -> Iterator[tuple[io.TextIOWrapper, Callable[[], float]]]:
    """The file as text, and a function that tells how much of it has been read."""
    with open_bytes(path) as (file, _):
        sample = file.read(_SAMPLE_BYTES)
    refuse_other_formats(path, sample)
    encoding = options.encoding or _encoding(sample)
    codec = "utf-8-sig" if encoding in ("utf-8", "utf_8") else encoding
    try:
        with open_bytes(path) as (file, done):
            yield io.TextIOWrapper(file, codec, newline=""), done
    except UnicodeError:
        raise InvalidInput(
            f"{path} is not text in {encoding.replace('_', '-')}. Save it as UTF-8, or give its "
            "encoding (--encoding)."
        ) from None


def noting_guess(
    batches: Iterable[Batch], text: io.TextIOWrapper, options: ReadOptions
) -> Iterator[Batch]:
    for batch in batches:
        batch.guessed_encoding = not options.encoding and text.encoding == _ENCODINGS[-1]
        yield batch


def read_delimited(
    path: Path, wanted: Wanted, options: ReadOptions, content: hashlib._Hash
) -> Iterator[Batch]:
    with open_text(path, options) as (text, done):
        head = text.readlines(_SAMPLE_BYTES)
        separator, header = _layout(head, wanted, options)
        # Strict, or an unclosed quote would swallow the rest of the file without a word.
        rows = _rows(chain(head, text), separator, strict=True)
        checked = checked_rows(rows, header.first_data, options)
        try:
            grid = Grid(checked, header, wanted, content, all_text=True, options=options)
            yield from noting_guess(grid.batches(done), text, options)
        except csv.Error as error:
            raise InvalidInput(
                f"{path} has a stray or unclosed quote, or an overlong cell, at or before line "
                f"{rows.line_num} ({error})."
            ) from None


def delimited_names(path: Path, options: ReadOptions) -> Row:
    with open_text(path, options) as (text, _):
        return _layout(text.readlines(_SAMPLE_BYTES), None, options)[1].names


def _layout(head: list[str], wanted: Wanted | None, options: ReadOptions) -> tuple[str, Header]:
    """The separator is the one under which a row names the schema's columns."""
    if head and "\0" in head[0]:
        raise UnicodeError  # no text, or UTF-16 without its byte-order mark
    readings = []
    for separator in _NO_SEPARATOR + _SEPARATORS:
        rows: list[Row] = []
        with suppress(csv.Error):  # the full reading reports it, with its line
            rows.extend(islice(_rows(head, separator, strict=False), HEAD_ROWS))
        readings.append((separator, find_header(rows, wanted, options)))
    return max(readings, key=lambda reading: reading[1].score)


def _rows(lines: Iterable[str], separator: str, strict: bool) -> _csv.Reader:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))  # one for the whole process
    # In a one-column file, a line of spaces must stay different from a quoted empty cell.
    trim = separator != _NO_SEPARATOR
    return csv.reader(lines, delimiter=separator, skipinitialspace=trim, strict=strict)


def _encoding(sample: bytes) -> str:
    if len(sample) == _SAMPLE_BYTES:  # its last character may be cut, so end before a separator
        end = max(map(sample.rfind, b"\r\n,"))
        utf_16 = sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        sample = sample[: end - end % 2 * utf_16] if end > 0 else sample
    # The library's scores are meant for prose, and misjudge short tables. Decoding is the test.
    matches = from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in _ENCODINGS if name in fitting), "utf-8")
