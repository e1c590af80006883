"""The value of each aggregate, from the estimates of the measures that it needs."""

from typing import assert_never

from crypte_common.estimation import statistics
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.reconcile import Cells
from crypte_common.estimation.uncertain import Uncertain
from crypte_common.planner.binding import Axes, Binding
from crypte_common.planner.measures import BoundCountGroups, Tally
from crypte_common.planner.summands import Summand
from crypte_common.query.terms import Aggregate, Count, CountGroups, Moment, Quantile, Share, Term


def sole_measure(term: Term, binding: Binding, axes: Axes) -> Tally | BoundCountGroups | None:
    """The measure whose cells are the term's values, if there is one."""
    if isinstance(term, CountGroups):
        return binding.groups_within(term, axes)
    if isinstance(term, Count | Moment) and len(tallies := binding.tallies(term, axes)) == 1:
        return tallies[0]
    return None


def value_of(term: Aggregate, binding: Binding, axes: Axes, estimates: Estimates) -> Uncertain:
    if isinstance(term, CountGroups):
        return _count(estimates.cells(binding.groups_within(term, axes)), estimates)
    tallies = binding.tallies(term, axes)
    cells, last = [estimates.cells(tally) for tally in tallies], tallies[-1]
    match term:
        case Count():
            return _count(cells[0], estimates)
        case Share():
            return statistics.share(cells[0], last.axes[-1])
        case Quantile():
            summand = Summand.of(term.column, binding.schema)
            return statistics.quantile(term, cells[0], last.axes[-1], summand)
        case Moment():
            assert last.summand
            return statistics.moment(term.statistic, cells, last.summand, estimates.confidence)
        case _:
            assert_never(term)


def _count(cells: Cells, estimates: Estimates) -> Uncertain:
    return Uncertain.of(cells.clip(min=0) if estimates.physical.plans.nonnegative else cells, True)
