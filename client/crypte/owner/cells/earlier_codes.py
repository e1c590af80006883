"""A table's codes under each earlier revision, by which rows sent before it are recognised."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from crypte.owner.batches import Batch
from crypte.owner.cells.codes import BAD, CODE_BITS, Codes, null_code
from crypte.owner.cells.column_coder import ColumnCoder
from crypte.owner.options import ReadOptions
from crypte.owner.report import Report
from crypte_common.schema import Schema


class EarlierCodes:
    """Only the columns that have changed are read a second time."""

    def __init__(
        self,
        earlier: Sequence[Schema],
        schema: Schema,
        options: ReadOptions,
        conventions: Mapping[str, str],
    ) -> None:
        self._earlier, self._schema = earlier, schema
        self._coders: list[dict[str, ColumnCoder]] = []
        later: tuple[Schema, dict[str, ColumnCoder]] = schema, {}
        for old in reversed(earlier):
            coders = {}
            for name, column in old.columns.items():
                if column != later[0].columns[name]:
                    coder = ColumnCoder(name, column, Report(), options, conventions.get(name))
                    coders[name] = coder
                elif name in later[1]:
                    coders[name] = later[1][name]
            self._coders.insert(0, coders)
            later = old, coders

    def of(self, batch: Batch, codes: Codes) -> Iterator[Codes]:
        """`codes` are the batch's under the latest schema."""
        latest = dict(zip(self._schema.columns, codes, strict=True))
        read: dict[int, Codes] = {}
        for old, coders in zip(self._earlier, self._coders, strict=True):
            for name, coder in coders.items():
                if id(coder) not in read:
                    own = coder.flagged(batch)[0]
                    # A cell that it would have refused equals no cell that it took.
                    read[id(coder)] = np.where(own & BAD, latest[name] | BAD, own & CODE_BITS)
            yield np.stack([read[id(coders[n])] if n in coders else latest[n] for n in old.columns])

    def of_empty_rows(self, count: int) -> Iterator[Codes]:
        for old in self._earlier:
            nulls = [[null_code(c) if c.nullable else BAD] for c in old.columns.values()]
            yield np.array(nulls, np.int64).repeat(count, axis=1)
