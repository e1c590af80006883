"""A table's rows as they are read: totals labelled, numbers rounded, small groups hidden."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from crypte_common.checkpoints import checkpoint
from crypte_common.estimation.estimates import Estimates
from crypte_common.planner.axes import ranks_of
from crypte_common.planner.binding import Binding
from crypte_common.presentation.hiding import SmallGroups
from crypte_common.presentation.months import text_for, texts_of_bins
from crypte_common.presentation.ranges import Ranges
from crypte_common.presentation.records import Record, records_of
from crypte_common.presentation.rounding import number_cell
from crypte_common.presentation.shown import Cell, Heading
from crypte_common.presentation.units import fixed_places, measured_by
from crypte_common.query.matching import Label, is_number
from crypte_common.query.terms import Key, Term, is_noisy

_HIDDEN = Cell("hidden", "hidden", "hidden")


@dataclass(frozen=True)
class Column:
    heading: Heading
    term: Term
    cells: list[Cell]

    @property
    def is_key(self) -> bool:
        return isinstance(self.term, Key)


@dataclass(frozen=True)
class Rows:
    columns: list[Column]
    depths: list[int]  # of each row, the groupings that it does not sum over
    are_ranges: bool


def rows_of(name: str, binding: Binding, estimates: Estimates, small: SmallGroups | None) -> Rows:
    plan = binding.plan
    names, records = records_of(binding, estimates)
    columns = []
    if ranges := Ranges.of(plan, binding.schema):
        spelled = [(cell, each) for each in records if (cell := ranges.cell(each.group))]
        cells, records = [cell for cell, _ in spelled], [record for _, record in spelled]
        columns.append(Column(Heading(ranges.column), Key(name=ranges.column), cells))
    for index, output in enumerate(each for each in plan.outputs if not each.hidden):
        term = measured_by(output.term, plan)
        if not isinstance(term, Key):
            heading = Heading(output.name, is_noisy(term), tuple(names[index][1:]))
            cells = _value_cells(term, [record.outputs[index] for record in records])
            if small:
                hidden = (small.hide(name, plan, output, record.group) for record in records)
                cells = [_HIDDEN if hide else c for c, hide in zip(cells, hidden, strict=True)]
            columns.append(Column(heading, term, cells))
        elif not ranges:
            columns.append(Column(Heading(output.name), term, _key_cells(binding, term, records)))
    return Rows(columns, [len(record.group) for record in records], bool(ranges))


def _value_cells(term: Term, outputs: Sequence[Any]) -> list[Cell]:
    if not is_noisy(term):
        return [_plain(value, value if is_number(value) else None) for value, *_ in outputs]
    cells, places = [], fixed_places(term)
    cell_of = cache(number_cell)  # a large table of counts has few different ones
    for value, *interval in outputs:
        checkpoint()
        cells.append(cell_of(value, tuple(interval) or None, places))
    return cells


def _key_cells(binding: Binding, key: Key, records: Sequence[Record]) -> list[Cell]:
    index = binding.plan.key_names.index(key.name)
    axis, grouping = binding.axes[index], binding.plan.by[index]
    ranks = ranks_of(grouping, axis, binding.schema)
    cells = {
        label: _plain(label, rank if is_number(rank) else None)
        for label, rank in zip(axis.labels, ranks, strict=True)
    }
    bins = texts_of_bins(grouping, binding.schema)
    for label in cells.keys() - {None}:
        if text := bins.get(label) or text_for(label, grouping):
            cells[label] = Cell(text, text, rank=cells[label].rank)
    word = "All"
    while any(cell.text.casefold() == word.casefold() for cell in cells.values()):
        word = f"({word})"
    total = Cell(word, word, "total")
    return [cells[each.group[index]] if index < len(each.group) else total for each in records]


def _plain(label: Label, rank: Any) -> Cell:
    return (
        Cell("NULL", None, "null")
        if label is None
        else Cell(str(label), label, rank=None if rank is None else float(rank))
    )
