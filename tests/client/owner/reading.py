"""Reads a table with no server, and decodes its planes back into rows."""

from datetime import timedelta

import numpy as np

import crypte
from crypte.files import load_schema
from crypte.owner.encoding import encode
from crypte.owner.options import ReadOptions
from crypte.owner.readers.sources import TableReader
from crypte_common.schema.columns import DateColumn, DigitsColumn


def read(source, columns, **options):
    schema, options = load_schema({"columns": columns}), ReadOptions.given(options)
    report, encoded = encode(TableReader(source, options), schema, options, lambda _: None)
    with encoded:
        assert report.bad_cells == []
        parts = [np.unpackbits(p, axis=1, count=n, bitorder="little") for p, n in encoded.parts()]
    planes, decoded = np.hstack(parts), []
    for column in schema.columns.values():
        own, planes = planes[: column.planes], planes[column.planes :]
        decoded.append([_value(column, bits) for bits in own.T.tolist()])
    return list(zip(*decoded, strict=True))


def _value(column, bits):
    if column.is_one_hot:
        assert sum(bits) == 1
        return column.labels[bits.index(1)]
    steps = sum(bit << place for place, bit in enumerate(bits[: getattr(column, "digits", None)]))
    if not isinstance(column, DigitsColumn):
        return column.labels[steps]
    if column.nullable and not bits.pop():
        assert not any(bits)
        return None
    if isinstance(column, DateColumn):
        return column.dates[0] + timedelta(steps)
    return column.bounds[0] + column.step * steps


def values(cells, column, **options):
    return [value for (value,) in read([{"x": cell} for cell in cells], {"x": column}, **options)]


def check_cells(cells, column, **options):
    return crypte.check([{"x": cell} for cell in cells], {"columns": {"x": column}}, **options)


def faults(source, columns, **options):
    return [str(cell) for cell in crypte.check(source, {"columns": columns}, **options).bad_cells]
