"""One pass over an owner's table: check every cell, and encode it if all are good."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Unpack

import numpy as np

from crypte.files import SchemaSource, load_schema
from crypte.owner.cells.column_coder import ColumnCoder
from crypte.owner.cells.earlier_codes import EarlierCodes
from crypte.owner.cells.people import People
from crypte.owner.cells.period_dates import DateCheck
from crypte.owner.one_hot import Encoded
from crypte.owner.options import GivenOptions, ReadOptions
from crypte.owner.placement import Placement
from crypte.owner.readers.headers import Dispensable, Explained
from crypte.owner.readers.sources import Source, TableReader
from crypte.owner.report import KEPT_FAULTS, Report
from crypte_common.encoding.masked_rows import NO_IDS
from crypte_common.errors import InvalidInput
from crypte_common.schema import Schema
from crypte_common.schema.columns import fold

_GAP = 'it is empty, which in a one-column table may be no row or a NULL: delete it, or write ""'
_LONE_CELL = "it could be a title or data: say how many rows to skip, if any (--header-rows)"
_SECOND_HEADER = "If this row is part of the header, say how many rows that has (--header-rows)"
_NO_PAST = Placement()


def check(source: Source, schema: SchemaSource, **options: Unpack[GivenOptions]) -> Report:
    """Read a table as an upload would, with no server, and list its bad cells."""
    return check_placed(source, load_schema(schema), ReadOptions.given(options), _NO_PAST)


def check_placed(
    source: Source, schema: Schema, options: ReadOptions, placement: Placement
) -> Report:
    table = TableReader(source, options)
    report, encoded = encode(table, schema, options, lambda _: None, placement)
    with encoded:
        report.sheet, report.columns = table.sheet, encoded.summaries() if report.ok else {}
        return report


def encode(
    table: TableReader,
    schema: Schema,
    options: ReadOptions,
    progress: Callable[[float], object],
    placement: Placement = _NO_PAST,
) -> tuple[Report, Encoded]:
    """The encoding is whole only if the report is ok. The caller closes it."""
    conventions: dict[str, str] = {}
    while True:
        reading = _Reading(schema, options, placement, conventions)
        with ExitStack() as unless_returned:
            encoded = unless_returned.enter_context(Encoded(schema, placement.earlier_schemas))
            reading.read(table, encoded, progress)
            # A later cell may have shown that an earlier one was guessed wrong.
            # Under a cap, though, all such cells might be one person's.
            settled = [(n, coder, coder.settle(not schema.person)) for n, coder in reading.coders]
            learnt = {name: found for name, _, found in settled if found}
            if not learnt or not table.can_reread:
                for _, coder, found in settled:
                    if found:
                        coder.report_unsure()
                unless_returned.pop_all()
                return reading.report, encoded
        conventions |= learnt


class _Reading:
    """One try, under the conventions that are known so far."""

    def __init__(
        self,
        schema: Schema,
        options: ReadOptions,
        placement: Placement,
        conventions: Mapping[str, str],
    ) -> None:
        self._schema, self.report = schema, (report := Report())
        self._wanted = wanted = _wanted(schema, placement)
        self._earlier = EarlierCodes(placement.earlier_schemas, schema, options, conventions)
        # The schema's come first, and then any that only checks.
        self.coders = [
            (name, ColumnCoder(name, column, report, options, conventions.get(name)))
            for name, column in schema.columns.items()
        ]
        if (period := placement.period) and (dates := period.dates):
            name = next((n for n in wanted if fold(n) == fold(dates.column)), dates.column)
            why = (
                f"The period {period.name!r} needs each row's date in {name!r}, from "
                f"{dates.first} to {dates.last}."
            )
            wanted[name] = Explained(wanted.get(name, (name,)), why)
            learnt = conventions.get(name)
            check = DateCheck(name, period.name, dates, placement.periods, report, options, learnt)
            self.coders.append((name, check))

    def read(
        self, table: TableReader, encoded: Encoded, progress: Callable[[float], object]
    ) -> None:
        schema, report, wanted = self._schema, self.report, self._wanted
        people = schema.person and People(schema.person, schema.columns.values(), report)
        never_null = sum(not column.nullable for column in schema.columns.values())
        first_row, absent = None, list(wanted)
        for batch in table.batches(wanted):
            first_row = first_row or next(iter(batch.numbers), None)
            report.rows += len(batch.numbers)
            report.skipped_rows += batch.skipped_rows
            report.add(batch.bad_rows[:KEPT_FAULTS], len(batch.bad_rows))
            if never_null <= 1:
                report.add_rows(batch.lone_cells, _LONE_CELL)
            if not never_null:
                report.add_rows(batch.gaps, _GAP)
            absent = [name for name in absent if name not in batch.cells]
            batch.cells = dict.fromkeys(wanted, [None] * len(batch.numbers)) | dict(batch.cells)
            codes = np.stack([c.codes(batch) for _, c in self.coders][: len(schema.columns)])
            kept, ids = people.within_cap(batch, codes) if people else (slice(None), NO_IDS)
            if report.ok:
                earlier = [each[:, kept] for each in self._earlier.of(batch, codes)]
                encoded.add(codes[:, kept], earlier, ids)
            progress(batch.done)
        if people:
            people.settle()
        if report.ok and not report.rows:
            raise InvalidInput("The table has no rows.")
        report.absent_columns = absent
        if report.ok:
            for codes, ids in people.empty_rows() if people else ():
                encoded.add(codes, self._earlier.of_empty_rows(codes.shape[1]), ids)
            encoded.finish(report.people)
        elif table.is_grid and report.bad_count >= min(len(wanted) - len(absent), 3):
            first = report.bad_cells[0]
            if all(cell.row == first_row and cell.column for cell in report.bad_cells):
                report.bad_cells[0] = replace(first, problem=f"{first.problem}. {_SECOND_HEADER}")


def _wanted(schema: Schema, placement: Placement) -> dict[str, tuple[str, ...]]:
    wanted: dict[str, tuple[str, ...]] = {}
    for name, column in schema.columns.items():
        wanted[name] = headers = name, *column.headers
        if placement.added(name):
            why = f"A revision added {name!r} without `missing`, so every table must now have it."
            wanted[name] = Dispensable(headers) if column.nullable else Explained(headers, why)
    if schema.person:
        wanted[schema.person.id] = (schema.person.id,)
    return wanted
