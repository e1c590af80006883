"""What a plan needs of one segment, and which of that the segment's totals cover."""

import json
from dataclasses import dataclass, replace

from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from crypte_common.encoding.masked_rows import REAL_ROW, without_blanks
from crypte_common.errors import NotCovered
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.planner.translation import Place, Placed, Translation
from crypte_common.planner.zoom import Zoom
from crypte_common.query.forms import Form, too_many_gates
from crypte_common.query.predicates import Predicate, gates_of
from crypte_common.schema import Histogram, Schema


@dataclass(frozen=True)
class ZoomedRows:
    """What a zoom's later looks must know of each row of a segment."""

    counted: Predicate
    group_bits: list[Predicate]
    digits: list[Predicate]
    shape: tuple[int, ...]  # of the groups that those bits tell apart
    place: Place  # among the zoom's groups
    weight: Form | None

    @property
    def facts(self) -> list[Predicate]:
        weight = self.weight.facts() if self.weight else ()
        return [self.counted, *self.group_bits, *self.digits, *weight]


class SegmentPlan:
    def __init__(
        self, physical: PhysicalPlan, schema: Schema, period: str, is_linked: bool = False
    ) -> None:
        """If `is_linked`, its rows are read with planes that linking adds, and have no totals."""
        self.is_linked = is_linked or physical.needs_linking
        self.schema = schema = _as_linked(schema, physical)
        translation = Translation(physical.schema, schema, period)
        self.placed: dict[Tally, Placed] = {
            tally: found for tally in physical.tallies if (found := translation.tally(tally))
        }
        for number, tally in enumerate(physical.marked, 1):
            if own := self.placed.get(tally):
                marked = replace(own.tally, predicate=replace(REAL_ROW, plane=number))
                self.placed[tally] = replace(own, tally=marked)
        # For each of its own tallies, the smallest histogram of the totals that covers it, if any.
        self.covering = {
            each.tally: None if self.is_linked else _covering(each.tally, schema)
            for each in self.placed.values()
        }
        self.scanned = [tally for tally, table in self.covering.items() if table is None]
        self.zooms: dict[Zoom, ZoomedRows] = {}
        for zoom in (step.measure for step in physical.steps):
            if (
                isinstance(zoom, Zoom)
                and zoom.reads_rows
                and (own := translation.tally(zoom.grouping))
            ):
                self.zooms[zoom] = ZoomedRows(
                    without_blanks(own.tally.predicate, schema),
                    [bit for axis in own.tally.axes for bit in axis.code_bits()],
                    list(map(translation.predicate, zoom.number.digits())),
                    own.tally.result_shape,
                    own.place,
                    own.tally.summand.term if own.tally.summand else None,
                )
        self.reads_rows = bool(self.scanned or self.zooms)
        self.row_facts = list(dict.fromkeys(x for rows in self.zooms.values() for x in rows.facts))
        scanned = (x for tally in self.scanned for x in _row_predicates(tally))
        if max(gates_of(scanned), gates_of(self.row_facts)) > limits.GATES:
            raise too_many_gates()


def _as_linked(held: Schema, physical: PhysicalPlan) -> Schema:
    asked, join = physical.schema, physical.plans.join
    columns = {name: x for name, x in asked.columns.items() if name not in asked.public_columns}
    if physical.plans.people:
        return asked.but(columns=columns)
    return held.with_columns({n: x for n, x in columns.items() if join and join.adds(n)})


def covering_histogram(tally: Tally, schema: Schema) -> Histogram | None:
    needed = tally.columns
    candidates = schema.histograms_with[min(needed, default=None)]
    return next(filter(needed.issubset, candidates), None)


def _row_predicates(tally: Tally) -> list[Predicate]:
    """All that a scan must know of each row."""
    checkpoint()
    digits = tally.summand.term.facts() if tally.summand else []
    return [tally.predicate, *digits, *(bit for axis in tally.axes for bit in axis.code_bits())]


def _covering(tally: Tally, schema: Schema) -> Histogram | None:
    if (table := covering_histogram(tally, schema)) is None and not schema.rows:
        needed = tally.columns
        view = json.dumps([name for name in schema.columns if name in needed], ensure_ascii=False)
        raise NotCovered(
            f"This query needs the view {view}, which the schema did not declare when rows were "
            "uploaded, and the dataset keeps no rows to scan (rows = false). Nothing was charged."
        )
    return table
