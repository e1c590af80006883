"""One column's cells as codes, with what its cells together say about how they are spelled.

`1,234` and `03/04/2020` have two readings each. They are accepted only if other cells of the same
column, such as `1,5` or `25/04/2020`, leave just one convention standing.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from crypte.owner.batches import Batch, text_of
from crypte.owner.cells import BAD, CLAMPED, CODE_BITS, OTHER, ROUNDED, CellReader
from crypte.owner.report import KEPT_FAULTS, BadCell, Report, quoted
from crypte_common.columns import Column, fold

Codes = NDArray[np.int64]

_REMEMBERED_CELLS = 2**16
_UNSURE = 1 << 52
_ADVICE = {
    False: "Say which is the decimal mark: --decimal . or --decimal ,",
    True: "Say the order of day, month and year: --dates dmy, mdy or ymd",
}


class ColumnCoder(dict[object, int]):
    """Remembers the code of each distinct cell, so that most cells cost one lookup."""

    def __init__(
        self, name: str, column: Column, report: Report, decimal: str | None, dates: str | None
    ) -> None:
        self._name, self._reader, self._report = name, CellReader(column), report
        stated = dates if self._reader.reads_dates else decimal
        self._allowed = [stated] if stated else list(self._reader.conventions)
        self._standing = set(self._allowed)
        self._disputes: set[frozenset[str]] = set()  # conventions that read some cell differently
        self._unsure: list[tuple[int, object]] = []
        self._unsure_count = self._listed = 0
        self._guessed: set[str] = set()
        self._bad_guesses = False

    def __missing__(self, key: object) -> int:
        code = self[key] = self._code(key[1] if isinstance(key, tuple) else key)
        return code

    def codes(self, batch: Batch) -> Codes:
        cells = batch.cells[self._name]
        if len(self) > _REMEMBERED_CELLS:
            self.clear()
        try:
            # True equals 1, so a typed cell is remembered with its type.
            keys = cells if batch.all_text else zip(map(type, cells), cells, strict=True)
            codes = np.fromiter(map(self.__getitem__, keys), np.int64, len(cells))
        except TypeError:  # a list or a dict in a cell cannot be remembered
            codes = np.fromiter(map(self._code, cells), np.int64, len(cells))
        if codes.max(initial=0) > CODE_BITS:
            self._take_notes(codes, cells, batch.numbers)
        return codes & CODE_BITS

    def settle(self) -> str | None:
        """After the last batch: report what stays ambiguous, or name a convention to reread in."""
        if not self._unsure_count:
            return None
        if self._standing and not any(dispute <= self._standing for dispute in self._disputes):
            convention = next(each for each in self._allowed if each in self._standing)
            return None if self._guessed == {convention} and not self._bad_guesses else convention
        self.report_unsure()
        return None

    def report_unsure(self) -> None:
        cells = []
        for row, cell in self._unsure:
            readings = dict.fromkeys(self._reader.readings(fold(text_of(cell))).values())
            meanings = " or ".join(str(reading).removesuffix(".0") for reading in readings)
            problem = f"{quoted(cell)} could mean {meanings}. {_ADVICE[self._reader.reads_dates]}"
            cells.append(BadCell(row, self._name, problem))
        self._report.add(cells, self._unsure_count)

    def _code(self, cell: object) -> int:
        codes = self._reader.codes(cell)
        if isinstance(codes, int):
            return codes
        if not (fitting := [each for each in self._allowed if each in codes]):
            return BAD
        self._standing.intersection_update(fitting)
        disputes = {frozenset(p) for p in combinations(fitting, 2) if codes[p[0]] != codes[p[1]]}
        if not disputes:
            return codes[fitting[0]]
        self._disputes |= disputes
        guess = next((each for each in fitting if each in self._standing), fitting[0])
        self._guessed.add(guess)
        return codes[guess] | _UNSURE

    def _take_notes(self, codes: Codes, cells: Sequence[object], rows: Sequence[int]) -> None:
        report = self._report
        for flag, tally in (
            (CLAMPED, report.clamped),
            (ROUNDED, report.rounded),
            (OTHER, report.other),
        ):
            if count := np.count_nonzero(codes & flag):
                tally[self._name] += int(count)
        # A guess that is out of range is no bad cell yet: the other reading may be right.
        unsure = np.flatnonzero(codes & _UNSURE).tolist()
        self._bad_guesses |= bool((codes[unsure] & BAD).any())
        codes[unsure] &= CODE_BITS
        self._unsure += [(rows[i], cells[i]) for i in unsure[: KEPT_FAULTS - len(self._unsure)]]
        self._unsure_count += len(unsure)
        bad = np.flatnonzero(codes & BAD).tolist()
        shown = bad[:KEPT_FAULTS] if self._listed < KEPT_FAULTS else []
        self._listed += len(shown)
        report.add([BadCell(rows[i], self._name, self._problem(cells[i])) for i in shown], len(bad))

    def _problem(self, cell: object) -> str:
        readings = self._reader.readings(fold(text_of(cell)))
        if readings and readings.keys().isdisjoint(self._allowed):
            return f"{quoted(cell)} does not fit the spelling {self._allowed[0]!r} that was given"
        return self._reader.problem(cell)
