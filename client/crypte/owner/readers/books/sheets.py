"""One sheet of a workbook, whatever its format. Rows and columns count from 1."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache

from openpyxl.utils import get_column_letter

from crypte.owner.cells.spellings import text_of

Place = tuple[int, int]
Selection = Callable[[str, bool], bool]
"""Whether to load a sheet, given its name and whether it is hidden."""

_MOST_EMPTY_COLUMNS = 1000
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')
_REFERENCE = re.compile(
    r"(?<![\w!:$])\$?([A-Z]{1,3})\$?(\d+)(?::\$?([A-Z]{1,3})\$?(\d+))?(?![\w(])"
)
_SUM = re.compile(r"\b(?:SUM|SUBTOTAL|AGGREGATE|AVERAGE|MEDIAN|MIN|MAX|COUNTA?)\(([^()]*)\)")
_TABLE_TOTAL = re.compile(r"=?SUBTOTAL\(\d+,[\w.]*\[[^@#]+\]\)")
_ADDITION = re.compile(r"=?\+?[$A-Z]+\$?\d+(\+[$A-Z]+\$?\d+)+")


@dataclass
class Sheet:
    """Only filled cells are kept, so one that lies far off costs nothing."""

    name: str
    cells: dict[int, dict[int, object]] = field(default_factory=lambda: defaultdict(dict))
    shown: dict[Place, str] = field(default_factory=dict)  # where a format changes the meaning
    uncomputed: set[Place] = field(default_factory=set)
    merged_down: list[tuple[int, int, int]] = field(default_factory=list)  # column, top, bottom
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    adding_up: set[int] = field(default_factory=set)

    def put(self, row: int, column: int, value: object, number_format: str = "") -> None:
        if type(value) in (int, float):
            value = float(str(value))
            if _is_percentage(number_format):
                self.shown[row, column] = _percentage(value)
            elif len(number_format) > 1 and not number_format.strip("0") and value.is_integer():
                self.shown[row, column] = text_of(value).zfill(len(number_format))
        elif isinstance(value, datetime) and value.time() == time():
            value = value.date()
        self.cells[row][column] = value

    @property
    def height(self) -> int:
        return max(self.cells, default=0)

    def columns(self) -> list[int]:
        used = set[int]().union(*self.cells.values())
        span = range(min(used), max(used) + 1)
        return sorted(used) if len(span) - len(used) > _MOST_EMPTY_COLUMNS else list(span)

    def rows(self, replaced: dict[Place, str]) -> Iterator[list[object]]:
        """A cell that is merged over several rows counts for each of them."""
        columns, changes, merges = self.columns(), defaultdict(list), defaultdict(list)
        for (row, column), text in replaced.items():
            changes[row].append((column, text))
        for column, top, bottom in self.merged_down:
            merges[top].append((column, bottom))
        carried: dict[int, tuple[object, int]] = {}
        for number in range(1, self.height + 1):
            cells = self.cells.get(number, {}) | dict(changes.get(number, ()))
            cells |= {column: value for column, (value, last) in carried.items() if number <= last}
            for column, bottom in merges.get(number, ()):
                carried[column] = cells.get(column, ""), bottom
            yield [cells.get(column, "") for column in columns]


def adds_up(formula: str, row: int, column: int) -> bool:
    """Whether a formula, in A1 notation, sums up several other rows of its own column."""
    if _TABLE_TOTAL.fullmatch(formula):
        return True
    terms = formula if _ADDITION.fullmatch(formula) else ",".join(_SUM.findall(formula))
    own, rows = get_column_letter(column), 0
    for left, top, right, bottom in _REFERENCE.findall(terms):
        if int(top) == int(bottom or top) == row:
            return False  # it draws on its own record, as a running total does
        if left == (right or left) == own:
            rows += int(bottom or top) - int(top) + 1
    # The next number in a sequence, MAX(A$2:A5)+1, is more than a sum.
    return rows > 1 and not re.search(r"\)[-+]\d", formula)


@lru_cache(maxsize=256)
def _is_percentage(number_format: str) -> bool:
    return "%" in _LITERALS.sub("", number_format)


def _percentage(share: float) -> str:
    digits = f"{Decimal(text_of(share)).scaleb(2):f}"
    # 12.345 could be read as thousands, and 12.3450 cannot.
    return digits + "0" * (digits[-4:-3] == ".") + "%"
