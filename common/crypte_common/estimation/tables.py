"""A plan's rows: its outputs side by side, arranged, with intervals that allow for that."""

import itertools
import math
from collections.abc import Container, Mapping

import numpy as np

from crypte_common.checkpoints import checkpoint
from crypte_common.estimation.arrangement import Contest, arrange
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.formulas import Level, Series
from crypte_common.estimation.widening import Widening, sharing_noise
from crypte_common.planner.binding import Binding
from crypte_common.query.matching import (
    Label,
)
from crypte_common.query.plan import Output
from crypte_common.query.terms import RolledUp, Term, Winner, is_noisy
from crypte_common.wire.queries import Grid

INTERVAL_SUFFIXES = ("_low", "_high", "_swamped")


def tabulate_all(estimates: Estimates, subtotals: bool = False) -> dict[str, Grid]:
    """With `subtotals`, each grouping of a rollup gets a last column: 1 where it is summed."""
    return {
        name: tabulate(flagging_subtotals(binding) if subtotals else binding, estimates)
        for name, binding in estimates.physical.bindings.items()
    }


def flagging_subtotals(binding: Binding) -> Binding:
    plan, outputs = binding.plan, list(binding.plan.outputs)
    for key in plan.key_names[len(plan.by) - plan.rollup :]:
        name = f"{key}_is_subtotal"
        while any(name == output.name for output in outputs):
            name += "_"
        outputs.append(Output.model_construct(name=name, term=RolledUp(name=key)))
    return binding.showing(outputs)


def tabulate(binding: Binding, estimates: Estimates) -> Grid:
    """With a confidence, each noisy output is followed by its interval and its flag."""
    table = outputs_of(binding, estimates)
    rows = arrange(binding, table)
    if estimates.confidence and rows and (widenings := _widenings(binding, estimates, len(rows))):
        table |= _outputs(binding, estimates, widenings, widenings)
    shown = [output for output in binding.plan.outputs if not output.hidden]
    columns: dict[str, list[Label]] = {}
    for output in shown:
        columns[output.name] = table[output.name].values
        if estimates.confidence and is_noisy(output.term):
            for index, suffix in enumerate(INTERVAL_SUFFIXES):
                checkpoint()
                name = output.name + suffix
                while any(name == other.name for other in shown) or name in columns:
                    name += "_"
                columns[name] = [interval[index] for interval in table[output.name].intervals]
    picked = []
    for values in columns.values():
        checkpoint()
        picked.append([values[row] for row in rows])
    return Grid.model_construct(columns=tuple(columns), rows=tuple(zip(*picked, strict=True)))


def levels_of(binding: Binding, estimates: Estimates) -> list[Level]:
    return [
        Level(binding, estimates, axes, np.arange(math.prod(axis.size for axis in axes)))
        for axes in binding.levels
    ]


def outputs_of(binding: Binding, estimates: Estimates) -> dict[str, Series]:
    plan = binding.plan
    if pick := binding.pick:
        groups, winners = pick.decode(estimates.measured[pick].ravel())
        level = Level(binding, estimates, binding.axes, groups)
        return {
            output.name: Series(winners, winners, [])
            if isinstance(output.term, Winner)
            else level.series(output.term)
            for output in plan.outputs
        }
    return _outputs(binding, estimates, {output.name for output in plan.outputs})


def widest_errors(
    binding: Binding, estimates: Estimates, terms: Mapping[str, Term]
) -> dict[str, float]:
    """For each named output, half the width of the widest interval that `tabulate` could show."""
    errors = dict.fromkeys(terms, 0.0)
    widenings = _widenings(binding, estimates) if terms else {}
    for level, name in itertools.product(levels_of(binding, estimates), terms):
        errors[name] = max(errors[name], level.widest_error(terms[name], widenings.get(name)))
    return errors


def widened_outputs(binding: Binding, estimates: Estimates) -> list[str]:
    """Those whose intervals `tabulate` widens, because noise helped to choose the rows."""
    if not sharing_noise(binding, Contest(binding).noisy_deciders):
        return []
    shown = len(arrange(binding, outputs_of(binding, estimates)))
    return list(_widenings(binding, estimates, shown)) if shown else []


def _outputs(
    binding: Binding,
    estimates: Estimates,
    names: Container[str],
    widenings: Mapping[str, Widening] = {},
) -> dict[str, Series]:
    outputs = [output for output in binding.plan.outputs if output.name in names]
    table = {output.name: Series([], [], []) for output in outputs}
    for level, output in itertools.product(levels_of(binding, estimates), outputs):
        part, whole = level.series(output.term, widenings.get(output.name)), table[output.name]
        whole.values += part.values
        whole.ranks += part.ranks
        whole.intervals += part.intervals
    return table


def _widenings(binding: Binding, estimates: Estimates, shown: int = 0) -> dict[str, Widening]:
    """For each output whose noise helps to choose the rows. `shown` counts them, if known."""
    contest = Contest(binding)
    if not (exposed := sharing_noise(binding, contest.noisy_deciders)):
        return {}
    certain = _outputs(binding, estimates, contest.certain_deciders)
    plans = estimates.physical.plans
    # A number of rows that noise decided may be relied on only if each row has noise of its own.
    if not shown or binding.plan.rollup or plans.nonnegative or len(plans.tables) > 1:
        shown = contest.fewest_shown(certain)
    entrants = contest.entrants(certain)
    return dict.fromkeys(exposed, Widening(estimates, shown, entrants)) if shown < entrants else {}
