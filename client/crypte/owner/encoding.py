"""One pass over an owner's table: check every cell, and encode it if all are good."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Unpack

import numpy as np

from crypte.files import SchemaSource, load_schema
from crypte.owner.column_coder import ColumnCoder
from crypte.owner.encoded import Encoded
from crypte.owner.options import GivenOptions, ReadOptions
from crypte.owner.people import People
from crypte.owner.report import KEPT_FAULTS, BadCell, Report
from crypte.owner.sources import Source, Table
from crypte_common.schema import Schema

_GAP = 'it is empty, which in a one-column table may be no row or a NULL: delete it, or write ""'
_SECOND_HEADER = "if this row is part of the header, say how many rows that has (--header-rows)"


def check(source: Source, schema: SchemaSource, **options: Unpack[GivenOptions]) -> Report:
    """Read a table as an upload would, with no server, and list its bad cells."""
    reading = ReadOptions.given(options)
    report, encoded = encode(Table(source, reading), load_schema(schema), reading, lambda _: None)
    with encoded:
        return report


def encode(
    table: Table, schema: Schema, options: ReadOptions, progress: Callable[[float], object]
) -> tuple[Report, Encoded]:
    """The encoding is whole only if the report is ok. The caller closes it."""
    conventions: dict[str, str] = {}
    while True:
        report = Report()
        coders = {
            name: ColumnCoder(
                name,
                column,
                report,
                conventions.get(name, options.decimal),
                conventions.get(name, options.dates),
            )
            for name, column in schema.columns.items()
        }
        with _closed_on_error(Encoded(schema)) as encoded:
            _read(table, schema, coders, report, encoded, progress)
        # A later cell may have shown that an earlier one was guessed wrong.
        learnt = {name: found for name, coder in coders.items() if (found := coder.settle())}
        if not learnt or not table.can_reread:
            for name in learnt:
                coders[name].report_unsure()
            return report, encoded
        with encoded:
            conventions |= learnt


@contextmanager
def _closed_on_error(encoded: Encoded) -> Iterator[Encoded]:
    try:
        yield encoded
    except BaseException:
        with encoded:
            raise


def _read(
    table: Table,
    schema: Schema,
    coders: dict[str, ColumnCoder],
    report: Report,
    encoded: Encoded,
    progress: Callable[[float], object],
) -> None:
    wanted = {name: (name, *column.headers) for name, column in schema.columns.items()}
    people = schema.person and People(schema.person, report)
    if schema.person:
        wanted[schema.person.id] = (schema.person.id,)
    gaps_matter = any(column.nullable for column in schema.columns.values())
    first_row = None
    for batch in table.batches(wanted):
        first_row = first_row or next(iter(batch.numbers), None)
        report.rows += len(batch.numbers)
        report.skipped_rows += batch.skipped_rows
        report.add(batch.bad_rows[:KEPT_FAULTS], len(batch.bad_rows))
        if gaps_matter:
            report.add([BadCell(r, None, _GAP) for r in batch.gaps[:KEPT_FAULTS]], len(batch.gaps))
        codes = np.stack([coder.codes(batch) for coder in coders.values()])
        if people:
            codes = codes[:, people.within_cap(batch)]
        if report.ok:
            encoded.add(codes)
        progress(batch.done)
    if report.ok:
        encoded.add_blanks(people.blanks if people else 0)
        encoded.finish()
    faulty_rows = {cell.row for cell in report.bad_cells}
    if faulty_rows == {first_row} != {1} and report.bad_count >= min(len(wanted), 3):
        report.bad_cells.insert(0, BadCell(min(faulty_rows), None, _SECOND_HEADER))
