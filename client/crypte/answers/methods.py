"""The note that is published with a release, on how it was made."""

from collections.abc import Iterator

from crypte_common.estimation.evidence import cost_of, estimates_of, evidence_of
from crypte_common.planner.selections import Selection
from crypte_common.wire.queries import SetAnswer


def methods_note(answer: SetAnswer, confidence: float, hide_below: int | None) -> str:
    evidence = evidence_of(answer)
    lines = [
        f"Release {answer.id} of the dataset {answer.dataset}, {answer.answered:%Y-%m-%d}, "
        f"from {_population(answer)}",
        *answer.notes,
    ]
    if answer.epsilon or answer.rho or evidence.plans.sparse_vector:
        lines += [*_guarantee(answer), *_noise(answer), *_processing(answer, confidence)]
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
        "Numbers outside a column's declared bounds were clamped to them before upload.",
    ]


def _population(answer: SetAnswer) -> str:
    schema = evidence_of(answer).definition
    counted = f"{answer.dataset_rows:,} uploaded rows"
    if schema.person:  # each person is padded to the cap, so the true number of rows is unknown
        people = answer.dataset_rows // schema.person.max_rows
        counted = f"the rows of {people:,} people, each counted once for every upload they are in"
    stated = "" if schema.rows else ", and is as the owners stated it"
    cut = " Each person's rows beyond the cap were left out." if schema.person else ""
    return f"{counted}. That number is public{stated}.{cut}"


def _guarantee(answer: SetAnswer) -> Iterator[str]:
    evidence = evidence_of(answer)
    subject, epsilon = "All tables together", answer.epsilon
    if (
        question := evidence.plans.sparse_vector
    ):  # all but the first are free, yet none reveals nothing
        subject, epsilon = "All answers of this sparse-vector session together", question.epsilon
    price, multiple = f"epsilon {epsilon:f}", "k times epsilon"
    if answer.rho:
        price, multiple = f"rho {answer.rho:.6g} (zero-concentrated)", "k squared times rho"
    elif answer.delta:
        price, multiple = f"{price} and delta {answer.delta:f}", f"{multiple}, and a larger delta"
    unit, repeated = "one row", "with k rows"
    if person := evidence.definition.person:
        unit = f"one person's rows within one upload, at most {person.max_rows:,}"
        repeated = "in k uploads"
    yield (
        f"{subject} are differentially private with {price}, against the replacement of {unit}. "
        f"Someone {repeated} is protected at {multiple}."
    )
    yield (
        f"That covers this {'session' if question else 'release'} only: others from the same rows "
        "add to it. It holds while the two servers follow the protocol and do not collude."
    )


def _noise(answer: SetAnswer) -> Iterator[str]:
    physical = estimates_of(answer, None).physical
    draws = "one draw" if physical.draws == 1 else "two independent draws"
    yield f"Each measured cell or score has {draws} of noise:"
    for step in physical.steps:
        cost = cost_of(step, physical.schema, answer.source)
        law = "discrete Gaussian" if answer.rho else "discrete Laplace"
        if isinstance(step.measure, Selection) and step.measure.is_exponential:
            law = "geometric (the exponential mechanism)"
        price = f"epsilon {cost.epsilon}"
        if step.renyi_order:
            price = f"rho {float(step.epsilon) / step.renyi_order:.6g}"
        yield (
            f"  {cost.measure}: {law}, {price}, "
            f"sensitivity {cost.sensitivity:g}, scale {cost.scale:.6g}"
        )
    if evidence_of(answer).plans.sparse_vector:
        yield "The threshold has one draw at half that scale, for the whole session."
