"""Numbers and dates as people write them. A text has one reading for each convention it fits."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from decimal import Decimal

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")


def _number_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{thousands} '’])\d{{3}}(?:(?P=gap)\d{{3}})*"  # noqa: RUF001
    digits = rf"(?=[{mark}]?\d)(?P<whole>{grouped}|\d*)(?:[{mark}](?P<fraction>\d*))?"
    return re.compile(rf"(?P<sign>[-+]?){digits}(?P<exponent>e[-+]?\d{{1,3}})?", re.ASCII)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_CURRENCY = re.compile(r"^([-+(]?) ?[$€£¥] ?| ?[$€£¥](\)?)$")
_TIME = re.compile(r"[t, ] ?\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d(:?\d\d)?)?$")
_DATE = re.compile(
    r"(\d+|[a-z]+)(?:st|nd|rd|th)?\W+(\d+|[a-z]+)(?:st|nd|rd|th)?\W+(\d+)\.?", re.ASCII
)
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


def number_readings(folded: str) -> dict[str, Decimal]:
    """`1,5` fits the decimal comma only, `1,234` fits both marks, and so does `30`."""
    if len(folded) > _LONGEST:
        return {}
    text = _CURRENCY.sub(r"\1\2", folded.replace("\N{MINUS SIGN}", "-"))
    if text.startswith("(") and text.endswith(")"):  # an accountant's negative
        text = "-" + text[1:-1]
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if match := pattern.fullmatch(text):
            whole = match["whole"].replace(match["gap"] or " ", "")
            exponent = match["exponent"] or ""
            readings[mark] = Decimal(f"{match['sign']}{whole}.{match['fraction'] or 0}{exponent}")
    return readings


def date_readings(folded: str, years: range) -> dict[str, date]:
    """A two-digit year is read only if exactly one of `years` ends in it. Times are dropped."""
    if len(folded) > _LONGEST:
        return {}
    text = _TIME.sub("", _WEEKDAY.sub("", folded))
    if len(text) == len("20240131") and text.isdecimal():
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    if (match := _DATE.fullmatch(text)) is None:
        return {}
    readings = {}
    for order in DATE_ORDERS:
        with suppress(ValueError):
            readings[order] = _date(years, **dict(zip(order, match.groups(), strict=True)))
    # With the year in full and first, or the month by name, no convention is at stake.
    if len(readings) == 1 and (len(match[1]) == 4 or not "".join(match.groups()).isdecimal()):
        return dict.fromkeys(DATE_ORDERS, *readings.values())
    return readings


def _date(years: Iterable[int], y: str, m: str, d: str) -> date:
    if len(y) not in (2, 4) or len(d) > 2 or (m not in _MONTHS and len(m) > 2):
        raise ValueError
    [year] = [int(y)] if len(y) == 4 else [each for each in years if each % 100 == int(y)]
    return date(year, _MONTHS.get(m) or int(m), int(d))
