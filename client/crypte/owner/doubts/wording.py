"""Rows of words: notes, further headers, and the labels of totals."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from crypte.owner.cells.spellings import text_of
from crypte.owner.doubts.window import Window, is_wording, shown

_TOTALS = (
    "total totals subtotal subtotals totale totali subtotale totaal subtotaal totaux totalt "
    "summe gesamt insgesamt gesamtsumme zwischensumme gesamtergebnis razem ogółem celkem spolu "
    "összesen yhteensä ukupno toplam итого итог всего разом σύνολο المجموع الإجمالي "
    "合计 总计 小计 合計 總計 総計 小計 합계 소계 총계"
)
_ALSO_VALUES = (
    "sum suma soma somme summa som all overall ergebnis jumlah average avg mean moyenne media "
    "média promedio mittelwert durchschnitt gemiddelde średnia среднее 平均 평균"
)
_SURE_WORDS = frozenset(_TOTALS.casefold().split())
_WORDS = _SURE_WORDS | frozenset(_ALSO_VALUES.casefold().split())
_PUNCTUATION = str.maketrans(dict.fromkeys(":-_.,()*/=", " "))
_NOTE = re.compile(r"^[*#(\[†‡©]|^\d\)|:( |$)")
_PROMPT = re.compile(r"^[(\[{]|\?$")
_HEADER_POINTS = 3


def total_words(text: str) -> frozenset[str]:
    return _WORDS.intersection(text.casefold().translate(_PUNCTUATION).split())


def has_sure_word(text: str) -> bool:
    return not _SURE_WORDS.isdisjoint(total_words(text))


def is_bare_total(text: str) -> bool:
    """`Total` or `Grand total:`, but not `Total knee replacement`."""
    words = text.translate(_PUNCTUATION).split()
    return 0 < len(words) <= 2 and words[-1] in _SURE_WORDS


def letters_of(cell: object) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", shown(cell))))


def is_header(window: Window, index: int, on_top: bool) -> bool:
    """No cell is like those of the records, and several are like a header's."""
    row, figures = window.row(index), window.usual.figures
    named = {
        column
        for column, (text, name) in enumerate(zip(row, window.whole.names, strict=True))
        if is_wording(text) and _resembles(letters_of(text), letters_of(name))
    }
    if any(
        row[column] and not is_wording(row[column]) and row[column] != "%" for column in figures
    ):
        return False
    records = [
        other
        for other in _others(window, index)
        if other != row and not any(is_wording(other[column]) for column in figures)
    ]
    # One word in several columns of numbers, such as `refused`, counts once.
    points = 2 * len({row[column] for column in figures} - {""}) + 2 * len(named - set(figures))
    points += len(named & set(figures))
    strangers, unusually_empty = Counter[str](), False
    for column, text in enumerate(row):
        seen = Counter(record[column] for record in records)
        if not text:
            unusually_empty |= not seen[""]
        elif seen[text] > (column in named) * len(records) / 4:
            return False
        elif column not in figures and 2 * len(seen) <= len(records):
            strangers[text] += 1
    if on_top:
        points += sum(bool(_PROMPT.search(text)) for text in row)
    if points or (on_top and max(strangers.values(), default=0) > 1):
        points += strangers.total() + (on_top and unusually_empty)
    return bool(records) and sum(map(bool, row)) > (not on_top) and points >= _HEADER_POINTS


def is_note(window: Window, index: int, set_apart: bool) -> bool:
    """Words in a cell or two, where records have more."""
    row = window.row(index)
    filled = [column for column, text in enumerate(row) if text]
    if not filled or not is_wording(text := row[column := filled[0]]):
        return False
    if len(filled) > 1 + (set_apart and text.endswith(":")) or len(row) == 1:
        return False
    records = [other for other in _others(window, index) if sum(map(bool, other)) > 1]
    texts = {record[column] for record in records}
    if not records or text in texts:
        return False
    if set_apart or (column == 0 and column in window.usual.figures):
        return True
    if _NOTE.search(text) and not any(map(_NOTE.search, texts)):
        return True
    if len(text.split()) > 2 + max(len(each.split()) for each in texts) and all(texts):
        return True
    always_filled = sum(map(all, zip(*records, strict=True)))
    return always_filled > 3 and not any(map(str.isdigit, text))  # digits suggest an id


def odd_cells(cells: Sequence[Any], name: object, of_figures: bool) -> set[str]:
    """The texts of a column that could label a total or head the column. Most have none."""
    try:
        joined = " ".join(cells)
    except TypeError:
        joined = " ".join(cells := [cell for cell in cells if type(cell) is str])
    if of_figures:
        if not joined.encode(errors="replace").translate(None, b"0123456789 .,-/:"):
            return set()
        return {text for text in set(cells) if is_wording(shown(text))}
    heading = text_of(name).casefold().translate(_PUNCTUATION).split()
    sought = _WORDS | {*heading[:1], "".join(heading)}
    if sought.isdisjoint(joined.casefold().translate(_PUNCTUATION).split()):
        return set()
    return {text for text in set(cells) if total_words(text) or _is_respelled(text, heading)}


def _is_respelled(text: str, heading: list[str]) -> bool:
    words = text.casefold().translate(_PUNCTUATION).split()
    return not any(map(str.isdigit, text)) and "".join(heading) in "".join(words)


def _resembles(text: str, name: str) -> bool:
    if len(name) < 3 or text.rstrip("0123456789") != text:
        return text == name
    return name in text or SequenceMatcher(None, text[:100], name[:100]).ratio() >= 0.8


def _others(window: Window, index: int) -> list[list[str]]:
    return [row for other, row in window.sample.items() if other != index]
