"""The note that is published with a release, on how it was made."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from crypte.answers.privacy_unit import PrivacyUnit
from crypte_common.accounting.budget import plain, times
from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.evidence import cost_of, estimates_of, evidence_of
from crypte_common.estimation.tables import widened_outputs
from crypte_common.planner.physical import PhysicalPlan, Step
from crypte_common.planner.selections import Selection
from crypte_common.planner.zoom import Zoom
from crypte_common.presentation.presenter import payers_of
from crypte_common.wire.queries import SetAnswer

_CLAMPED = "Numbers outside a column's declared bounds were clamped to them before upload."
_EXPONENTIAL = "geometric (the exponential mechanism)"


def methods_note(
    answer: SetAnswer, confidence: float, hide_below: int | None, processing: Sequence[str] = ()
) -> str:
    """A model gives its own `processing`, in place of that of tables."""
    evidence = evidence_of(answer)
    lines = [
        f"Release {answer.id} of the dataset {answer.dataset}, {answer.answered:%Y-%m-%d}, "
        f"from {_population(answer)}",
        *answer.notes,
    ]
    if answer.epsilon or answer.rho or evidence.plans.sparse_vector:
        estimates = estimates_of(answer, confidence)
        lines += [*_guarantee(answer), *_noise(answer, estimates.physical)]
        lines += processing or [*_processing(answer, confidence), *_widening(estimates)]
        lines += [_CLAMPED] * bool(processing)
    else:
        lines.append("Nothing was measured, and no budget was spent: every value is public.")
    if hide_below is not None:
        lines.append(
            f"A value is hidden, with its interval, if any noisy count of its group, or of a group "
            f"that contains it, is below {hide_below:,}. Totals still include hidden groups. The "
            "rule reads no exact count: it keeps unreliable values out, and adds no privacy."
        )
    lines += (f"{name}: {' '.join(sql.split())}" for name, sql in evidence.sql.items())
    return "\n".join(lines) + "\n"


def _processing(answer: SetAnswer, confidence: float) -> list[str]:
    return [
        "Tables of the same rows were reconciled by least squares, so their margins add up, "
        "but for rounding.",
        "Counts were made non-negative with their total kept, which biases small cells upwards."
        if evidence_of(answer).plans.nonnegative
        else "A small count can be negative. That keeps the counts unbiased.",
        f"Each interval (in a sheet, the columns ending in _low and _high) is a "
        f"{confidence * 100:g}% confidence interval. It covers the noise, not sampling error. "
        "A value that is marked as swamped is mostly noise.",
        "Counts are rounded to whole numbers. Other values, unless the query rounds them, keep "
        "the digits down to the second of their margin of error. Intervals are rounded outwards.",
        _CLAMPED,
    ]


def _widening(estimates: Estimates) -> Iterator[str]:
    for name, binding in estimates.physical.bindings.items():
        if outputs := widened_outputs(binding, estimates):
            yield (
                f"Noise helped to choose the rows of the table {name}, so the intervals of "
                f"{', '.join(outputs)} were widened to hold for the chosen rows. The values "
                "themselves lean towards whatever got them chosen."
            )


def _population(answer: SetAnswer) -> str:
    schema = evidence_of(answer).definition
    counted = f"{answer.dataset_rows:,} uploaded rows"
    if schema.person:  # each person is padded to the cap, so the true number of rows is unknown
        people = answer.dataset_rows // schema.person.max_rows
        counted = f"the rows of {people:,} people, each counted once for every upload they are in"
    stated = "" if schema.rows else ", and is as the owners stated it"
    cut = " Each person's rows beyond the cap were left out." if schema.person else ""
    if schema.person and evidence_of(answer).across_uploads:
        cut += (
            f" People were matched across uploads and owners by the register {register!r}."
            if (register := schema.person.register_name)
            else " People were matched across each owner's uploads, but not across owners."
        )
    return f"{counted}. That number is public{stated}.{cut}"


def _guarantee(answer: SetAnswer) -> Iterator[str]:
    evidence = evidence_of(answer)
    subject, epsilon = "All tables together", answer.epsilon
    if (
        question := evidence.plans.sparse_vector
    ):  # all but the first are free, yet none reveals nothing
        subject, epsilon = "All answers of this sparse-vector session together", question.epsilon
    price, multiple = _price(answer, epsilon, 1), "k times epsilon"
    if answer.rho:
        multiple = "k squared times rho"
    elif answer.delta:
        multiple += ", and a larger delta"
    unit = PrivacyUnit()
    if person := evidence.definition.person:
        has_periods = bool(evidence.definition.periods)
        unit = PrivacyUnit(
            person.max_rows, evidence.across_uploads, person.register_name, has_periods
        )
    yield (
        f"{subject} are differentially private with {price}, against the replacement of {unit}. "
        f"Someone {unit.repeated} is protected at {multiple}."
    )
    if (count := len(answer.periods)) == 1:
        other = f"other period of {answer.dataset}" if evidence.joined else "other"
        yield f"That was paid by {payers_of(answer)}, and by no {other}."
    elif count:
        yield (
            f"That holds for one period, and was paid by each of {payers_of(answer)}. Someone who "
            f"is in all of them, {unit.once}, is protected at {_price(answer, epsilon, count)}."
        )
    if evidence.joined:
        yield (
            f"The rows were joined with the dataset {evidence.joined.dataset}, whose budget paid "
            "the same, and whose people have the same guarantee. Someone who is in both datasets"
            f"{', and in all of those periods,' * (count > 1)} is protected at "
            f"{_price(answer, epsilon, max(count, 1) + 1)}."
        )
    yield (
        f"That covers this {'session' if question else 'release'} only: others from the same rows "
        "add to it. It holds while the two servers follow the protocol and do not collude."
    )


def _price(answer: SetAnswer, epsilon: Decimal, periods: int) -> str:
    """For someone who is in that many periods, or datasets."""
    if answer.rho:
        return f"rho {answer.rho * periods**2:.6g} (zero-concentrated)"
    delta = f" and delta {plain(times(answer.delta, periods))}" * bool(answer.delta)
    return f"epsilon {plain(times(epsilon, periods))}{delta}"


def _noise(answer: SetAnswer, physical: PhysicalPlan) -> Iterator[str]:
    if direct := [step for step in physical.steps if not isinstance(step.measure, Zoom)]:
        draws = "one draw" if physical.draws == 1 else "two independent draws"
        yield f"Each measured cell or score has {draws} of noise:"
    for step in direct:
        cost = cost_of(step, physical.schema, answer.source)
        law = "discrete Gaussian" if answer.rho else "discrete Laplace"
        if isinstance(step.measure, Selection) and step.measure.is_exponential:
            law = _EXPONENTIAL
        yield (
            f"  {cost.measure}: {law}, {_share(step)}, "
            f"sensitivity {cost.sensitivity:g}, scale {cost.scale:.6g}"
        )
    if evidence_of(answer).plans.sparse_vector:
        yield "The threshold has one draw at half that scale, for the whole session."
    for step in physical.steps:
        if isinstance(zoom := step.measure, Zoom):
            yield f"The {zoom.describe(physical.schema)} zooms in, for {_share(step)}:"
            yield from _zoom(zoom, step)


def _zoom(zoom: Zoom, step: Step) -> Iterator[str]:
    """Its noise is the same under rho, at the epsilon that its scale implies."""
    half = float(zoom.sensitivity(checked=True) / step.scale) / 2
    in_rows = float(step.scale / zoom.whole)
    yield (
        f"  each look's choice of a window: one draw on each score, {_EXPONENTIAL}, epsilon "
        f"{half / len(zoom.looks):.6g}, scale {in_rows:.6g} rows"
    )
    yield (
        "  the counts around the chosen value, which give the interval: one draw on each, "
        f"discrete Laplace, epsilon {half:.6g}, scale {float(zoom.counts_scale(step.scale)):.6g}"
    )


def _share(step: Step) -> str:
    if step.renyi_order:
        return f"rho {float(step.epsilon) / step.renyi_order:.6g}"
    return f"epsilon {plain(step.epsilon)}"
