"""CSV in which no text can run as a formula, whichever separator a spreadsheet splits on."""

import csv
import io
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import TextIO

from crypte_common.checkpoints import checkpoint

# Quotes do not protect a text: a reader that splits on semicolons sees them in mid-cell.
_FORMULA_START = re.compile(r"""^(?=[ ]*[\t\r])|(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+@-])""")
_OTHER_SEPARATOR = re.compile("[;\t]")


def write_csv(file: TextIO, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    plain, quoting = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_ALL)
    for row in (columns, *rows):
        checkpoint()
        cells, texts = list(map(_inert, row)), [cell for cell in row if isinstance(cell, str)]
        # To such a reader, a line that starts with a negative number is one formula.
        is_risky = (texts and str(cells[0]).startswith("-")) or _OTHER_SEPARATOR.search(
            "".join(texts)
        )
        (quoting if is_risky else plain).writerow(cells)


def csv_file(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> bytes:
    write_csv(text := io.StringIO(), columns, rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles all but ASCII


def _inert(cell: object) -> object:
    if isinstance(cell, Decimal):
        return f"{cell:f}"
    return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell
