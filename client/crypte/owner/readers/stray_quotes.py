"""Two stray quotes pair up into one valid cell, which swallows the records between them."""

import _csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from crypte.owner.batches import BATCH_ROWS
from crypte.owner.options import ReadOptions
from crypte_common.errors import InvalidInput

_LINE_END = re.compile(r"\r\n?|\n")


def checked_rows(rows: _csv.Reader, first_data: int, options: ReadOptions) -> Iterator[list[str]]:
    if options.doubtful_rows == "keep":
        return rows
    return chain.from_iterable(_chunks(rows, first_data, options.keep_rows))


def _chunks(rows: _csv.Reader, number: int, kept: frozenset[int]) -> Iterator[list[list[str]]]:
    yield list(islice(rows, number))
    line, separator = rows.line_num, rows.dialect.delimiter
    while chunk := list(islice(rows, BATCH_ROWS)):
        if rows.line_num - line > len(chunk):
            for at, row in enumerate(chunk, number + 1):
                if at not in kept and _swallows_records(row, separator):
                    raise InvalidInput(
                        f"Row {at} has a cell in quotes whose lines look like rows of their own. "
                        f"Remove the stray quotes, or say that it is one row (--keep-row {at})."
                    )
        line, number = rows.line_num, number + len(chunk)
        yield chunk


def _swallows_records(row: list[str], separator: str) -> bool:
    """Without the quotes, most of the lines would be as wide as the row."""
    for index, cell in enumerate(row):
        if "\n" in cell or "\r" in cell:
            first, *middle, last = (line.split(separator) for line in _LINE_END.split(cell))
            first, last = row[:index] + first, last + row[index + 1 :]
            lines = [first, *(line for line in middle if line != [""]), last]
            wide = sum(len(line) == len(row) for line in lines)
            # An address on two lines may have the commas by chance, but not the numbers too.
            if wide > max(2, len(lines) / 2) or (wide == len(lines) and _alike(first, last, index)):
                return True
    return False


def _alike(one: list[str], other: list[str], quoted: int) -> bool:
    pairs = (pair for index, pair in enumerate(zip(one, other, strict=True)) if index != quoted)
    return all(a[-1].isdigit() == b[-1].isdigit() for a, b in pairs if a and b)
