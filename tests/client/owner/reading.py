"""Reads a table with no server, and decodes its planes back into rows."""

import numpy as np

import crypte
from crypte.files import load_schema
from crypte.owner.encoding import encode
from crypte.owner.options import ReadOptions
from crypte.owner.readers.sources import TableReader
from crypte_common.schema.columns import WideColumn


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
    if not isinstance(column, WideColumn):
        assert sum(bits) == 1
        return column.labels[bits.index(1)]
    if column.nullable and not bits.pop():
        assert not any(bits)
        return None
    return column.bounds[0] + column.step * sum(bit << place for place, bit in enumerate(bits))


def values(cells, column, **options):
    return [value for (value,) in read([{"x": cell} for cell in cells], {"x": column}, **options)]


def check_cells(cells, column, **options):
    return crypte.check([{"x": cell} for cell in cells], {"columns": {"x": column}}, **options)


def faults(source, columns, **options):
    return [str(cell) for cell in crypte.check(source, {"columns": columns}, **options).bad_cells]
