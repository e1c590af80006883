"""Refuses terms that are collinear whatever the data."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction

import numpy as np

from crypte.models.design import CompleteRows, expression_of
from crypte_common.errors import InvalidInput
from crypte_common.planner.axes import SlotAxis, axis_of
from crypte_common.query.conditions import Call, Expression
from crypte_common.query.expressions import constant_of
from crypte_common.query.listed import Listed, Slots
from crypte_common.query.plan import name_of
from crypte_common.query.predicates import Indices, may_hold
from crypte_common.wire.models import Variable

Column = dict[Hashable, float]
"""Of the design, less a constant: a factor for each slot, and for each part that is opaque."""


def refuse_collinear(terms: Sequence[Variable], rows: CompleteRows) -> None:
    columns: list[Column] = []
    for term in terms:
        columns += _columns_of(term, rows)
        parts = list({part: None for column in columns for part in column})
        matrix = np.array([[column.get(part, 0) for part in parts] for column in columns])
        lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
        if not lengths.all() or np.linalg.matrix_rank(matrix / lengths, 1e-10) < len(columns):
            raise InvalidInput(
                f"{name_of(term)!r} is collinear with the terms before it, whatever the data, so "
                "their coefficients cannot be told apart. Leave one of them out."
            )


def _columns_of(term: Variable, rows: CompleteRows) -> Iterator[Column]:
    if not rows.is_category(term):
        yield _linear(expression_of(term), rows)
        return
    axis = axis_of(term, rows.values, rows.predicate, rows.scope)
    groups = [group for group, label in enumerate(axis.labels) if label is not None]
    if isinstance(axis, SlotAxis):
        slots = _possible(axis.column, rows)
        members = np.array(axis.group_of_slot)[slots]
        yield from (_of_slots(axis.column, slots, members == group) for group in groups[1:])
    else:
        for group in groups[1:]:
            yield {(tuple(axis.code_bits()), group): 1}


def _linear(expression: Expression, rows: CompleteRows) -> Column:
    if constant_of(expression):
        return {}
    value = rows.values.value(expression, rows.scope)
    if isinstance(value, Listed) and isinstance(own := value.cells, Slots) and not own.slot_of_cell:
        slots = _possible(own.column, rows)
        numbers = [value.values[slot] for slot in slots]
        known = np.array([isinstance(x, Fraction | float | bool) for x in numbers])
        return _of_slots(own.column, slots[known], np.array(numbers, object)[known])
    total: Column = defaultdict(float)
    if not (parts := _parts(expression)):
        return {expression: 1}
    for factor, part in parts:
        for key, inner in _linear(part, rows).items():
            total[key] += factor * inner
    return total


def _parts(expression: Expression) -> list[tuple[float, Expression]]:
    """If it is a sum, a difference or a multiple."""
    if not isinstance(expression, Call) or len(expression.arguments) != 2:
        return []
    left, right = expression.arguments
    match expression.function, constant_of(left), constant_of(right):
        case "+" | "-" as function, _, _:
            return [(1, left), (1 if function == "+" else -1, right)]
        case "*", (Fraction() | float() as factor,), _:
            return [(float(factor), right)]
        case "*" | "/" as function, _, (Fraction() | float() as factor,):
            return [(float(factor if function == "*" else 1 / factor), left)]
    return []


def _possible(column: str, rows: CompleteRows) -> Indices:
    slots = np.arange(rows.schema.slotted(column).size)
    return slots[np.broadcast_to(may_hold(rows.predicate, {column: slots}), slots.shape)]


def _of_slots(column: str, slots: Indices, values: np.ndarray) -> Column:
    shifted = values.astype(float) - values[:1].astype(float)
    return {(column, int(slot)): x for slot, x in zip(slots, shifted, strict=True)}
