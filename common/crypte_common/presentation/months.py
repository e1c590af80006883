"""Months, quarters and years are shown as such, and not by their first days."""

from datetime import date
from itertools import pairwise

from crypte_common.query.conditions import Call, Fixed
from crypte_common.query.functions import MONTHS_IN, as_date
from crypte_common.query.matching import Label
from crypte_common.query.plan import Grouping
from crypte_common.query.terms import ByValue
from crypte_common.schema import Schema
from crypte_common.schema.columns import BinnedColumn


def text_for(label: Label, grouping: Grouping) -> str:
    """Empty unless the grouping cuts dates to one of those."""
    match grouping:
        case ByValue(of=Call(function="date_trunc", arguments=(Fixed(value=str(unit)), _))):
            return _name(as_date(label), MONTHS_IN.get(unit, 0))
    return ""


def texts_of_bins(grouping: Grouping, schema: Schema) -> dict[Label, str]:
    """Empty unless every bin is a month, a quarter or a year, and has no name of its own."""
    column = schema.column(grouping) if isinstance(grouping, str) else None
    if not isinstance(column, BinnedColumn) or column.names or not column.holds_dates:
        return {}
    names = [
        _name(first, 12 * (end.year - first.year) + end.month - first.month) * (end.day == 1)
        for first, end in pairwise(map(as_date, column.bins))
    ]
    return dict(zip(column.declared, names, strict=True)) if all(names) else {}


def _name(first: date, months: int) -> str:
    """Empty if the calendar has no name for so many months from that day."""
    if months not in MONTHS_IN.values() or first.day > 1 or (first.month - 1) % months:
        return ""
    within = {1: f"-{first.month:02}", 3: f"-Q{(first.month + 2) // 3}", 12: ""}
    return f"{first.year:04}{within[months]}"
