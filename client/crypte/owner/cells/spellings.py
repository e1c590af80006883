"""Cells as people write them. A number or a date has one reading for each convention it fits."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from enum import Enum

import numpy as np

from crypte_common.schema.columns import fold

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")


def _number_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{thousands} '])\d{{3}}(?:(?P=gap)\d{{3}})*"
    digits = rf"(?=[{mark}]?\d)(?P<whole>{grouped}|\d*)(?:[{mark}](?P<fraction>\d*))?"
    return re.compile(rf"(?P<sign>[-+]?){digits}(?P<exponent>e[-+]?\d{{1,3}})?", re.ASCII)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_CURRENCY = re.compile(r"^([-+(]?) ?[$€£¥] ?| ?[$€£¥]([-)]?)$")
_PERCENT = re.compile(r"^([-+(]?)% ?| ?%([-)]?)$")
_NO_CENTS = re.compile(r"(?<=\d)([.,])--?$")
_ZONE = r"(?:[a-z]{1,5} ?)?(?:[-+]\d\d?(?::?\d\d)?)?(?: [a-z]{3,5})?(?: ?\([^()]*\)|\[.*\])?"
_TIME = re.compile(
    r"(?:[t, ] ?|(?<=[a-z]\d\d):|(?<=[a-z]\d{4}):)\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?"
    rf" ?(?:[ap]m ?)?{_ZONE}(?P<year> \d{{4}})?$"
)
_DAY_OR_MONTH = r"(\d+|[a-z]+)(?:st|nd|rd|th)?(?:\W+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d))"
_DATE = re.compile(rf"{_DAY_OR_MONTH}{_DAY_OR_MONTH}(\d+)\.?", re.ASCII)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_LONGEST = 64
_LONGEST_DATE = 128  # with the name of a time zone
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?")
_NO_VALUE = re.compile(r"#[a-z/0_]+[!?]|#?n/?a|<na>|nan|null|\\n|[-?.]|#{3,}")
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum):?")


def plain_cell(cell: object) -> object:
    """A cell in Python's own types. Of a timestamp, only its date counts."""
    if isinstance(cell, np.datetime64):
        return cell.astype("M8[D]").item()
    if isinstance(cell, np.floating):
        return float(str(cell))  # item() would make 0.699999988 of a float32's 0.7
    if isinstance(cell, np.generic) and not isinstance(cell, np.timedelta64):
        return cell.item()
    if isinstance(cell, datetime):
        return cell.date() if cell == cell else None  # pandas' NaT equals nothing
    return cell.value if isinstance(cell, Enum) else cell


def text_of(cell: object) -> str:
    """A typed cell as a spreadsheet shows it: 3.0 as 3, and 0.1 + 0.2 as 0.3."""
    if type(cell) is str:
        return cell
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if type(cell) is int:
        return str(Decimal(cell))  # str(cell) gives up on thousands of digits
    return "" if cell is None else str(cell)


def is_no_value(folded: str) -> bool:
    """A spreadsheet's error, or what some program writes for NULL."""
    return _NO_VALUE.fullmatch(folded) is not None


def is_total(folded: str) -> bool:
    return _TOTAL.fullmatch(folded) is not None


def has_raised_digits(text: str) -> bool:
    """Folding would make 101 of a 10 with a footnote mark."""
    return not text.isascii() and any(unicodedata.category(each) == "No" for each in text)


def nearest(text: str, candidates: Iterable[str], cutoff: float = 0.7) -> str | None:
    by_fold = {fold(candidate): candidate for candidate in candidates}
    matches = difflib.get_close_matches(fold(text[:200]), by_fold, 1, cutoff)
    return by_fold[matches[0]] if matches else None


def without_times(cells: Sequence[object]) -> list[object]:
    """Timestamps are all different, but their dates repeat."""
    return [
        (cell[:10] if _STAMP.fullmatch(cell) else cell) if type(cell) is str else plain_cell(cell)
        for cell in cells
    ]


def without_percent(folded: str) -> str | None:
    """None if there is no percent sign."""
    return _PERCENT.sub(r"\1\2", folded, count=1) if _PERCENT.search(folded) else None


def number_readings(folded: str) -> dict[str, Decimal]:
    """`1,5` fits the decimal comma only, `1,234` fits both marks, and so does `30`."""
    if len(folded) > _LONGEST:
        return {}
    text, currencies = _CURRENCY.subn(r"\1\2", folded.removeprefix("'"))  # a guard against formulas
    if currencies and text == "-":  # an accountant's zero
        text = "0"
    elif text.startswith("(") and text.endswith(")"):  # and negative
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = _NO_CENTS.sub(r"\g<1>0", text) if _NO_CENTS.search(text) else "-" + text[:-1]
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if match := pattern.fullmatch(text):
            whole = match["whole"].replace(match["gap"] or " ", "")
            exponent = match["exponent"] or ""
            readings[mark] = Decimal(f"{match['sign']}{whole}.{match['fraction'] or 0}{exponent}")
    return readings


def date_readings(folded: str, years: range, order: str | None = None) -> dict[str, date]:
    """A two-digit year lies in the century that starts with `years`. Times are dropped."""
    if len(folded) > _LONGEST_DATE:
        return {}
    text = _TIME.sub(r"\g<year>", _WEEKDAY.sub("", folded.removeprefix("'")))
    if len(text) == len("20240131") and text.isdecimal():
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    if (match := _DATE.fullmatch(text)) is None:
        return {}
    year_first, named_month = len(match[1]) == 4 and match[1].isdecimal(), match[2] in _MONTHS
    year_first |= named_month and order == "ymd" and len(match[3]) <= 2
    readings = {}
    for each in ["ymd"] if year_first else ["dmy"] if named_month else DATE_ORDERS:
        with suppress(ValueError):
            readings[each] = _date(years, **dict(zip(each, match.groups(), strict=True)))
    # With the year in full and first, or the month by name, no convention is at stake.
    if readings and (year_first or named_month or match[1] in _MONTHS):
        return dict.fromkeys(DATE_ORDERS, *readings.values())
    return readings


def _date(years: range, y: str, m: str, d: str) -> date:
    if len(y) not in (2, 4) or len(d) > 2 or (m not in _MONTHS and len(m) > 2):
        raise ValueError
    # A year outside `years` is still a reading. Without it, another order would win by default.
    year = int(y) if len(y) == 4 else years.start + (int(y) - years.start) % 100
    return date(year, _MONTHS.get(m) or int(m), int(d))
