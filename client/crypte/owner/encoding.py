"""One pass over an owner's table: check every cell, and encode it if all are good."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Unpack

import numpy as np

from crypte.files import SchemaSource, load_schema
from crypte.owner.cells.column_coder import ColumnCoder
from crypte.owner.cells.people import People
from crypte.owner.one_hot import Encoded
from crypte.owner.options import GivenOptions, ReadOptions
from crypte.owner.readers.sources import Source, TableReader
from crypte.owner.report import KEPT_FAULTS, Report
from crypte_common.errors import InvalidInput
from crypte_common.schema import Schema

_GAP = 'it is empty, which in a one-column table may be no row or a NULL: delete it, or write ""'
_LONE_CELL = "it could be a title or data: say how many rows to skip, if any (--header-rows)"
_SECOND_HEADER = "If this row is part of the header, say how many rows that has (--header-rows)"


def check(source: Source, schema: SchemaSource, **options: Unpack[GivenOptions]) -> Report:
    """Read a table as an upload would, with no server, and list its bad cells."""
    reading = ReadOptions.given(options)
    table = TableReader(source, reading)
    report, encoded = encode(table, load_schema(schema), reading, lambda _: None)
    with encoded:
        report.sheet, report.columns = table.sheet, encoded.summaries() if report.ok else {}
        return report


def encode(
    table: TableReader, schema: Schema, options: ReadOptions, progress: Callable[[float], object]
) -> tuple[Report, Encoded]:
    """The encoding is whole only if the report is ok. The caller closes it."""
    conventions: dict[str, str] = {}
    while True:
        report = Report()
        coders = {
            name: ColumnCoder(name, column, report, options, conventions.get(name))
            for name, column in schema.columns.items()
        }
        with ExitStack() as unless_returned:
            encoded = unless_returned.enter_context(Encoded(schema))
            _read(table, schema, coders, report, encoded, progress)
            # A later cell may have shown that an earlier one was guessed wrong.
            # Under a cap, though, all such cells might be one person's.
            settled = {name: coder.settle(not schema.person) for name, coder in coders.items()}
            learnt = {name: found for name, found in settled.items() if found}
            if not learnt or not table.can_reread:
                for name in learnt:
                    coders[name].report_unsure()
                unless_returned.pop_all()
                return report, encoded
        conventions |= learnt


def _read(
    table: TableReader,
    schema: Schema,
    coders: dict[str, ColumnCoder],
    report: Report,
    encoded: Encoded,
    progress: Callable[[float], object],
) -> None:
    wanted = {name: (name, *column.headers) for name, column in schema.columns.items()}
    people = schema.person and People(schema.person, schema.columns.values(), report)
    if schema.person:
        wanted[schema.person.id] = (schema.person.id,)
    required = sum(not column.nullable for column in schema.columns.values())
    first_row = None
    for batch in table.batches(wanted):
        first_row = first_row or next(iter(batch.numbers), None)
        report.rows += len(batch.numbers)
        report.skipped_rows += batch.skipped_rows
        report.add(batch.bad_rows[:KEPT_FAULTS], len(batch.bad_rows))
        if required <= 1:
            report.add_rows(batch.lone_cells, _LONE_CELL)
        if not required:
            report.add_rows(batch.gaps, _GAP)
        codes = np.stack([coder.codes(batch) for coder in coders.values()])
        if people:
            codes = codes[:, people.within_cap(batch, codes)]
        if report.ok:
            encoded.add(codes)
        progress(batch.done)
    if people:
        people.settle()
    if report.ok and not report.rows:
        raise InvalidInput("The table has no rows.")
    if report.ok:
        for codes in people.empty_rows() if people else ():
            encoded.add(codes)
        encoded.add_blanks(people.blanks if people else 0)
        encoded.finish()
    elif table.is_grid and report.bad_count >= min(len(wanted), 3):
        first = report.bad_cells[0]
        if all(cell.row == first_row and cell.column for cell in report.bad_cells):
            report.bad_cells[0] = replace(first, problem=f"{first.problem}. {_SECOND_HEADER}")
