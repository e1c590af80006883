"""A table's rows, each with the whole of its group, whatever the query chose to show."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import pairwise

from crypte_common.checkpoints import checkpoint
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.tables import tabulate
from crypte_common.planner.binding import Binding
from crypte_common.query.conditions import ALWAYS
from crypte_common.query.matching import Label
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Key, RolledUp, Term


@dataclass(frozen=True, slots=True)
class Record:
    group: tuple[Label, ...]  # a subtotal has fewer labels than the plan has groupings
    outputs: list[tuple[Label, ...]]  # each is its value, and then any low, high and swamped


def unarranged(plan: Plan) -> Plan:
    """With a row for every group."""
    return plan.model_copy(update={"having": ALWAYS, "order_by": (), "offset": 0, "limit": None})


def replanned(binding: Binding, plan: Plan) -> Binding:
    """For a plan that needs no other measures."""
    changed = copy(binding)
    changed.plan = plan
    return changed


def records_of(binding: Binding, estimates: Estimates) -> tuple[list[Sequence[str]], list[Record]]:
    """The names of each shown output's columns, and the rows."""
    plan = binding.plan
    keys = [Key(name=name) for name in plan.key_names]
    flags = [RolledUp(name=name) for name in plan.key_names[len(keys) - plan.rollup :]]
    terms: list[Term] = [*keys, *flags]
    # No output that a user names can start with a control character.
    added = [Output.model_construct(name=f"\0{n}", term=t) for n, t in enumerate(terms)]
    widened = plan.model_copy(update={"outputs": (*plan.outputs, *added)})
    grid = tabulate(replanned(binding, widened), estimates)

    end = len(grid.columns) - len(added)
    starts = [grid.columns.index(output.name) for output in plan.outputs if not output.hidden]
    spans = [slice(*each) for each in pairwise([*starts, end])]
    records = []
    for row in grid.rows:
        checkpoint()
        depth = len(keys) - row[end + len(keys) :].count(1)
        records.append(Record(row[end : end + depth], [row[span] for span in spans]))
    return [grid.columns[span] for span in spans], records
