"""What a reader of an answer should know about how it was had. All of it is public."""

from collections.abc import Iterator
from fractions import Fraction

from crypte_common.estimation.leads import lead_notes
from crypte_common.planner.binding import Binding
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.planner.row_values import RowValues
from crypte_common.query.functions import decimal_of
from crypte_common.query.picks import NearQuantile
from crypte_common.query.predicates import FALSE
from crypte_common.query.terms import Quantile


def notes_of(physical: PhysicalPlan) -> tuple[str, ...]:
    notes = [*_on_what_is_public(physical), *lead_notes(physical)]
    for binding in physical.bindings.values():
        notes += [*_on_histograms(binding), *notes_on_rounding(binding.row_values)]
    return tuple(dict.fromkeys(notes))


def _on_what_is_public(physical: PhysicalPlan) -> Iterator[str]:
    price = "took none of the epsilon" if physical.steps else "cost nothing"
    if not (physical.steps or physical.rows):
        subject = "These periods have" if physical.schema.periods else "The dataset has"
        if physical.named_periods:
            yield f"{subject} no rows, which is public. So the answer is exact, and cost nothing."
            return
    for measure in physical.public:
        if all(tally.predicate == FALSE for tally in measure.tallies):
            yield (
                "No row can meet a filter of this query, whatever the data. "
                f"So its results are exact, and {price}. To allow any of several values, use IN."
            )
        elif isinstance(measure, Tally) and measure.counts_all(physical.schema):
            what = "rows in a period" if physical.schema.periods else "all rows"
            yield f"The number of {what} is public. So it is exact, and {price}."
        else:
            yield (
                "No upload so far can hold a row that meets the filter. "
                "So the answer is exact, and cost nothing."
            )


def _on_histograms(binding: Binding) -> Iterator[str]:
    quantiles = (term for term in binding.plan.terms() if isinstance(term, Quantile))
    binned = [each for each in quantiles if not binding.zooms(each, binding.axes)]
    if isinstance(pick := binding.plan.pick, NearQuantile):
        binned.append(Quantile(column=pick.column, bins=pick.bins, histogram=True))
    for each in binned:
        if (bins := binding.bins_of(each)) and bins[0] > 1:
            finer = "`quantile()` without `bins`" if each.histogram else "A query with fewer groups"
            yield (
                f"The quantile of {each.column} is read from bins that are "
                f"{decimal_of(bins[0] * binding.number(each).step):,f} wide, and can be off by as "
                f"much. {finer} is finer."
            )


def notes_on_rounding(values: RowValues) -> Iterator[str]:
    errors: dict[str, Fraction] = {}
    for each in values.roundings:
        errors[each.name] = max(each.error, errors.get(each.name, each.error))
    for name, error in sorted(errors.items()):
        yield f"In each row, {name} is worked out to within {float(error):.2g}."
