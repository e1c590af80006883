"""One column's cells as codes, with what its cells together say about how they are spelled.

`1,234` and `03/04/2020` have two readings each. They are accepted only if other cells of the same
column, such as `1,5` or `25/04/2020`, leave just one convention standing. It takes two different
cells to rule a convention out: one row must never decide how the others are read, or replacing it
would move them all.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from itertools import combinations

import numpy as np

from crypte.owner.batches import Batch
from crypte.owner.cells.codes import BAD, CLAMPED, CODE_BITS, OTHER, ROUNDED, UNSURE, Codes
from crypte.owner.cells.percentages import BareFractions
from crypte.owner.cells.plain_numbers import LEFT_OVER, WITNESSES, plain_codes, plain_numbers
from crypte.owner.cells.problems import century_problem, lookalike_problem, problem
from crypte.owner.cells.reader import CellReader
from crypte.owner.cells.spellings import plain_cell, text_of, without_times
from crypte.owner.options import ReadOptions
from crypte.owner.report import KEPT_FAULTS, BadCell, Report, quoted
from crypte_common.accounting.budget import plain
from crypte_common.errors import InvalidInput
from crypte_common.schema.columns import BinnedColumn, Column, WideColumn, fold

_REMEMBERED_CELLS = 2**16
_SAFE_KEYS = {str, int, float, date, type(None)}  # True equals 1, and a list has no hash
_GARBLED = (
    "fits no declared value, and the file's encoding is a guess. Name it: --encoding cp1252 if "
    "this text looks right, or another, such as cp1250"
)
_ADVICE = {
    False: "Say which is the decimal mark: --decimal . or --decimal ,",
    True: "Say the order of day, month and year: --dates dmy, mdy or ymd",
}


class ColumnCoder(dict[object, int]):
    """Remembers the code of each distinct cell, so that most cells cost one lookup."""

    def __init__(
        self, name: str, column: Column, report: Report, options: ReadOptions, learnt: str | None
    ) -> None:
        self._name, self._column, self._report = name, column, report
        self._reader = CellReader(column, options)
        self._fractions = BareFractions(name)
        stated = learnt or (options.dates if self._reader.reads_dates else options.decimal)
        self._allowed = [stated] if stated else list(self._reader.conventions)
        self._standing = set(self._allowed)
        self._witnesses: dict[str, set[object]] = {each: set() for each in self._allowed}
        self._disputes: set[frozenset[str]] = set()  # conventions that read some cell differently
        self._unsure: list[tuple[int, object]] = []
        self._unsure_count = self._listed = 0
        self._guessed: set[str] = set()
        self._bad_guesses = False
        self._booleans = self._code(False), self._code(True)

    def __missing__(self, cell: object) -> int:
        code = self[cell] = self._code(cell)
        return code

    def codes(self, batch: Batch) -> Codes:
        codes, cells = self.flagged(batch)
        if codes.max(initial=0) > CODE_BITS:
            if batch.guessed_encoding:
                self._refuse_garbled(codes, cells, batch.numbers)
            self._take_notes(codes, cells, batch.numbers)
        return codes & CODE_BITS

    def flagged(self, batch: Batch) -> tuple[Codes, Sequence[object]]:
        """The codes with their notes, of which none is reported, and the cells that were read."""
        cells, column = batch.cells[self._name], self._column
        if self._name in batch.labelled:
            cells = self._labels_or_codes(cells, *batch.labelled[self._name])
        if self._reader.reads_dates:
            codes = self._one_by_one(self._days(cells))
        elif isinstance(column, WideColumn | BinnedColumn) and not self._reader.reads_percent:
            mark = next(
                (each for each in self._allowed if each in self._standing), self._allowed[0]
            )
            numbers = plain_numbers(cells, mark, stated=len(self._allowed) == 1)
            codes = plain_codes(column, numbers, self._reader.named)
            rest = np.flatnonzero(codes == LEFT_OVER).tolist()
            codes[rest] = self._one_by_one([cells[index] for index in rest])
        else:
            codes = self._one_by_one(cells)
        return codes, cells

    def settle(self, may_infer: bool) -> str | None:
        """After the last batch: report what stays ambiguous, or name a convention to reread in."""
        self._fractions.settle(self._report)
        if not self._unsure_count:
            return None
        possible = {c for c, cells in self._witnesses.items() if len(cells) < WITNESSES}
        if may_infer and self._standing and not any(pair <= possible for pair in self._disputes):
            convention = next(each for each in self._allowed if each in self._standing)
            return None if self._guessed == {convention} and not self._bad_guesses else convention
        self.report_unsure()
        return None

    def report_unsure(self) -> None:
        cells = []
        for row, cell in self._unsure:
            readings = dict.fromkeys(self._reader.readings(fold(text_of(cell))).values())
            meanings = " or ".join(plain(r) if isinstance(r, Decimal) else str(r) for r in readings)
            doubt = f"{quoted(cell)} could mean {meanings}. {_ADVICE[self._reader.reads_dates]}"
            cells.append(BadCell(row, self._name, doubt))
        self._report.add(cells, self._unsure_count)

    def _days(self, cells: Sequence[object]) -> Sequence[object]:
        return without_times(cells)

    def _one_by_one(self, cells: Sequence[object]) -> Codes:
        if len(self) > _REMEMBERED_CELLS:
            self.clear()
        if set(map(type, cells)) <= _SAFE_KEYS:
            return np.fromiter(map(self.__getitem__, cells), np.int64, len(cells))
        return np.fromiter(map(self._typed_code, map(plain_cell, cells)), np.int64, len(cells))

    def _typed_code(self, cell: object) -> int:
        if isinstance(cell, bool):
            return self._booleans[cell]
        return self[cell] if type(cell) in _SAFE_KEYS else self._code(cell)

    def _code(self, cell: object) -> int:
        codes = self._reader.codes(cell)
        if isinstance(codes, int):
            return codes
        if not (fitting := [each for each in self._allowed if each in codes]):
            return BAD
        self._standing.intersection_update(fitting)
        for convention, witnesses in self._witnesses.items():
            if convention not in fitting and len(witnesses) < WITNESSES:
                witnesses.add(cell)
        disputes = {frozenset(p) for p in combinations(fitting, 2) if codes[p[0]] != codes[p[1]]}
        if not disputes:
            return codes[fitting[0]]
        self._disputes |= disputes
        guess = next((each for each in fitting if each in self._standing), fitting[0])
        self._guessed.add(guess)
        return codes[guess] | UNSURE

    def _labels_or_codes(
        self, cells: Sequence[object], labels: Mapping[object, str], codes: Sequence[object]
    ) -> Sequence[object]:
        """Whichever the schema declares. Both may be numbers, so they are never mixed."""
        unknown = [code for code, label in labels.items() if self[label] & (BAD | OTHER)]
        if len(unknown) == len(labels):
            return codes
        for code in unknown:
            if self[labels[code]] & OTHER and not self[code] & (BAD | OTHER):
                raise InvalidInput(
                    f"Column {self._name!r} declares some of the file's labels, but the code "
                    f"{quoted(code)} in place of {quoted(labels[code])}. Export the codes as CSV."
                )
        return cells

    def _refuse_garbled(self, codes: Codes, cells: Sequence[object], rows: Sequence[int]) -> None:
        """Text that matches no value might match one in its true encoding."""
        unmatched = np.flatnonzero(codes & (OTHER | BAD)).tolist()
        garbled = [index for index in unmatched if not text_of(cells[index]).isascii()]
        codes[garbled] = 0
        faults = [
            BadCell(rows[i], self._name, f"{quoted(cells[i])} {_GARBLED}")
            for i in garbled[:KEPT_FAULTS]
        ]
        self._report.add(faults, len(garbled))

    def _take_notes(self, codes: Codes, cells: Sequence[object], rows: Sequence[int]) -> None:
        report = self._report
        if self._reader.reads_percent:
            self._fractions.note(codes, cells, rows)
        for flag, tally in (
            (CLAMPED, report.clamped),
            (ROUNDED, report.rounded),
            (OTHER, report.other),
        ):
            if count := np.count_nonzero(codes & flag):
                tally[self._name] += int(count)
        if others := np.flatnonzero(codes & OTHER).tolist():
            report.note_others(self._name, (text_of(cells[index]) for index in others))
        # A guess that is out of range is no bad cell yet: the other reading may be right.
        unsure = np.flatnonzero(codes & UNSURE).tolist()
        self._bad_guesses |= bool((codes[unsure] & BAD).any())
        codes[unsure] &= CODE_BITS
        self._unsure += [(rows[i], cells[i]) for i in unsure[: KEPT_FAULTS - len(self._unsure)]]
        self._unsure_count += len(unsure)
        bad = np.flatnonzero(codes & BAD).tolist()
        shown = bad[:KEPT_FAULTS] if self._listed < KEPT_FAULTS else []
        self._listed += len(shown)
        report.add([BadCell(rows[i], self._name, self._problem(cells[i])) for i in shown], len(bad))

    def _problem(self, cell: object) -> str:
        folded = fold(text := text_of(plain_cell(cell)))
        if words := self._reader.lookalikes.of(folded):
            return lookalike_problem(self._column, text, words)
        for order, dates in self._reader.in_any_century(folded).items():
            if order in self._allowed and len(dates) > 1:
                return century_problem(text, dates)
        readings = self._reader.readings(folded)
        if readings and readings.keys().isdisjoint(self._allowed):
            return f"{quoted(cell)} does not fit the spelling {self._allowed[0]!r} that was given"
        return problem(self._column, cell)
