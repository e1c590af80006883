"""Finds the few rows that have a sign of being no record, and looks closely at those alone."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice

from crypte.owner.doubts.sums import Sign, totals_among
from crypte.owner.doubts.window import Usual, Window, is_wording, shown
from crypte.owner.doubts.wording import is_bare_total, is_header, is_note, odd_cells, total_words

TOTALS = "it looks like a row of totals or averages"
NOTE = "it looks like a note or a heading"
HEADER = "it looks like another header row"
TOP_HEADER = "it looks like a further row of the header (--header-rows)"

_EDGE_ROWS = 20
_PATIENCE = 50  # records that may have a sign before it counts as usual in its column
_LABEL_COLUMNS = 2
_LEADING_COLUMNS = 8  # a total or a note leaves one of these empty, if any


class Finder:
    def __init__(self) -> None:
        self._usual: Usual | None = None
        self._names: object = None
        self._innocent = Counter[tuple[str, int]]()

    def doubts(self, window: Window, known: set[int]) -> dict[int, str]:
        """Why rows of the window may be no records. `known` are none, for other reasons."""
        if self._usual is None or self._names != window.whole.names:
            self._usual, self._names = window.usual, window.whole.names
        signs = self._signs(window, self._usual)
        found = _top_rows(window) | _bottom_rows(window)
        for (kind, column), rows in signs.items():
            misses = 0
            for row in rows:
                if is_note(window, row, set_apart=False):
                    found.setdefault(row, NOTE)
                elif is_header(window, row, on_top=False):
                    found.setdefault(row, HEADER)
                elif (misses := misses + 1) > _PATIENCE:
                    break
            if kind == "empty":
                sign = Sign(empty_label=column == 0 or column in window.usual.labels)
                found |= _totals(window, rows, sign, known | found.keys())
            else:
                found |= _labelled_totals(window, column, rows, known | found.keys())
        found |= _edge_totals(window, known | found.keys())
        found |= _recurring_totals(window, known | found.keys())
        for key, rows in signs.items():
            self._innocent[key] += sum(row in window.own and row not in found for row in rows)
        return found

    def _signs(self, window: Window, usual: Usual) -> dict[tuple[str, int], list[int]]:
        """The rows with an odd text or an empty cell, by column."""
        signs, whole = {}, window.whole
        for column in {0, *usual.figures[:1], *usual.labels[:_LABEL_COLUMNS]}:
            cells, name = whole.column(column), whole.names[column]
            patient = self._innocent["odd", column] <= _PATIENCE
            if odd := odd_cells(cells, name, of_figures=patient and column in usual.figures):
                cells = window.column(column)
                signs["odd", column] = [
                    i for i, c in enumerate(cells) if type(c) is str and c in odd
                ]
        for column in () if whole.is_full else range(len(whole.names))[:_LEADING_COLUMNS]:
            if self._innocent["empty", column] <= _PATIENCE and _has_empty(whole.column(column)):
                cells = window.column(column)
                signs["empty", column] = [i for i, cell in enumerate(cells) if _is_empty(cell)]
        return signs


def _has_empty(cells: Sequence[object]) -> bool:
    try:
        return not all(cells) and (None in cells or "" in cells)
    except TypeError, ValueError:  # arrays and pandas' NA have no truth value
        return any(map(_is_empty, cells))


def _is_empty(cell: object) -> bool:
    return cell is None or (type(cell) is str and not cell)


def _top_rows(window: Window) -> dict[int, str]:
    found = {}
    for row in window.own[:_EDGE_ROWS] if window.starts_table else ():
        if not is_header(window, row, on_top=True):
            break
        found[row] = TOP_HEADER
    return found


def _bottom_rows(window: Window) -> dict[int, str]:
    """Footnotes. An empty row sets them apart, unless the table is double-spaced."""
    found: dict[int, str] = {}
    if not window.ends_table:
        return found
    rows = list(islice(reversed(range(window.size)), _EDGE_ROWS))
    spaced = 2 * window.after_gap.sum() > window.size
    for row in rows:
        if is_note(window, row, set_apart=False):
            found[row] = NOTE
    block: list[int] = []
    for row in rows:
        if not any(window.row(row)):  # a frame keeps a sheet's empty rows
            found |= dict.fromkeys([*block, row] if block else (), NOTE)
        elif not is_note(window, row, set_apart=True):
            break
        else:
            block.append(row)
            found |= dict.fromkeys(block if window.after_gap[row] and not spaced else (), NOTE)
    return found


def _totals(window: Window, rows: list[int], sign: Sign, known: set[int]) -> dict[int, str]:
    rows = [row for row in rows if row not in known]
    return dict.fromkeys(totals_among(window, rows, sign, known) if rows else (), TOTALS)


def _labelled_totals(
    window: Window, column: int, rows: list[int], known: set[int]
) -> dict[int, str]:
    by_word, cells = defaultdict(list), window.column(column)
    for row in rows:
        if words := total_words(shown(cells[row])):
            by_word[words].append(row)
    found: dict[int, str] = {}
    # The commonest first, since a grand total leaves the subtotals out.
    for same in sorted(by_word.values(), key=len, reverse=True):
        others = {
            row for each in by_word.values() for row in each if is_bare_total(shown(cells[row]))
        }
        found |= _totals(window, same, Sign(word=True), (known | found.keys() | others) - set(same))
        # A total that is out of date is still no record. But `total` can also be a value.
        for row in same:
            texts = window.row(row)
            if is_bare_total(texts[column]) and sum(map(is_wording, texts)) == 1:
                alone = len(same) == 1 or any(each in found for each in same)
                if alone or len(set(map(shown, cells))) > window.size / 2:
                    found[row] = TOTALS
    return found


def _recurring_totals(window: Window, known: set[int]) -> dict[int, str]:
    """Subtotals in any language: the one text that recurs among names, and always adds up."""
    if not (window.starts_table and window.ends_table and window.usual.labels):
        return {}
    texts = list(map(shown, window.column(window.usual.labels[0])))
    recurring = [text for text, count in Counter(texts).items() if text and count > 1]
    rows = [row for row, text in enumerate(texts) if [text] == recurring]
    if not 0 < len(rows) < len(set(texts) - {""}) - 1 or any(row + 1 in rows for row in rows):
        return {}
    found = _totals(window, rows, Sign(word=True, guessed=True), known)
    return found if len(found) == len(rows) else {}


def _edge_totals(window: Window, known: set[int]) -> dict[int, str]:
    """The first and the last rows, where an unknown word may label a sum and then a mean."""
    found: dict[int, str] = {}
    for at_edge, rows in (
        (window.ends_table, range(window.size)[::-1]),
        (window.starts_table, range(window.size)),
    ):
        edge = list(islice((row for row in rows if row not in known), 2 * at_edge))
        for depth, row in enumerate(edge):
            texts = window.row(row)
            worded = [column for column, text in enumerate(texts) if total_words(text)]
            unique = any(
                " " not in texts[c] and window.column(c).count(window.column(c)[row]) == 1
                for c in worded
            )
            sign = Sign(word=unique, telling=unique)
            if depth and edge[0] not in found and not sign.word and window.size < _EDGE_ROWS:
                break
            found |= _totals(window, [row], sign, known | set(edge[:depth]))
        if edge[1:] and edge[1] in found:
            found |= _totals(window, edge[:1], Sign(), known | found.keys())
    return found
