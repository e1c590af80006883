"""Whether a filter holds of every row or of none, whatever the data."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from crypte_common.query.conditions import Condition, Test, each_test
from crypte_common.query.predicates import (
    FALSE,
    TRUE,
    Among,
    Junction,
    Mask,
    Predicate,
    columns_of,
    join,
    layers,
    may_hold,
    parts,
)
from crypte_common.schema import Schema
from crypte_common.schema.columns import CodesColumn, DigitsColumn

Codes = NDArray[np.int64]

_MOST_ROWS = 4096  # that are tried at once


def decided(predicate: Predicate, condition: Condition, schema: Schema) -> Predicate:
    """TRUE or FALSE if trying every kind of row proves it, and otherwise `predicate` as it is."""
    tests: dict[str, list[Test]] = defaultdict(list)
    for test in each_test(condition):
        if test.of or isinstance(schema.column(test.column), CodesColumn):
            return predicate
        tests[test.column].append(test)
    if not isinstance(predicate, Junction) or (
        all(len(tests[name]) <= 1 and (name,) in schema.histograms for name in predicate.columns)
    ):
        return predicate
    leaves = layers([predicate])[0]
    kinds = {name: _kinds(name, tests[name], leaves, schema) for name in predicate.columns}
    if math.prod(map(len, kinds.values())) <= _MOST_ROWS:
        holds = _on_each_row(predicate, kinds)
        return TRUE if holds.all() else predicate if holds.any() else FALSE
    for name, codes in kinds.items():
        own = join(True, [term for term in parts(predicate, True) if columns_of(term) == {name}])
        if not _on_each_row(own, {name: codes}).any():
            return FALSE
    return predicate


def _kinds(name: str, tests: Sequence[Test], leaves: Sequence[Predicate], schema: Schema) -> Codes:
    """A code for each class of values that the tests cannot tell apart."""
    if not isinstance(column := schema.column(name), DigitsColumn):
        slots = np.array([x.slots for x in leaves if isinstance(x, Among) and x.column == name])
        return np.array(list({own.tobytes(): n for n, own in enumerate(slots.T)}.values()))
    steps = {0, *(cut for test in tests for cut in column.cuts(test))}
    return np.array(
        [step + (column.nullable << column.digits) for step in steps] + [0] * column.nullable
    )


def _on_each_row(predicate: Predicate, kinds: Mapping[str, Codes]) -> Mask:
    varied = [name for name, codes in kinds.items() if len(codes) > 1]
    rows = {**kinds, **dict(zip(varied, np.ix_(*(kinds[name] for name in varied)), strict=True))}
    return may_hold(predicate, rows)
