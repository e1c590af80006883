"""An explanation, and the price of an answer, as they are printed."""

from collections.abc import Iterator

from crypte.answers.text_tables import printable, text_table
from crypte_common.estimation.evidence import evidence_of
from crypte_common.wire import queries

_PERIODS_SHOWN = 12


class Explanation(queries.Explanation):
    def __str__(self) -> str:
        tables = (text_table(*each) for each in tables_of(self))
        return "\n\n".join([*tables, "\n".join(map(printable, remarks_on(self)))])


def tables_of(explanation: queries.Explanation) -> Iterator[tuple[list[str], list[list[object]]]]:
    for models in (explanation.measures, explanation.errors):
        if dumped := [model.model_dump(mode="json") for model in models]:
            yield list(dumped[0]), [list(each.values()) for each in dumped]


def remarks_on(explanation: queries.Explanation) -> Iterator[str]:
    yield "An error is half of a 95% interval; for all but counts and sums, on evenly spread rows."
    yield from explanation.notes
    if terms := explanation.opening:
        yield (
            f"The CSP's operator must first open Gaussian noise, for epsilon "
            f"{terms.opening_epsilon} and delta {terms.opening_delta:f}."
        )
    for column in explanation.indexes:
        yield f"It would use the index on {column}."
    yield f"The servers would exchange about {explanation.traffic / 1e6:,.2f} MB."
    if explanation.linking:
        yield f"Of that, {explanation.linking / 1e6:,.2f} MB links people, which is done once."
    yield _cost(explanation)


def price_of(answer: queries.Released) -> str:
    join = evidence_of(answer).plans.join
    other = f", and as much of {join.dataset}" if join else ""
    return f"Epsilon {answer.epsilon}{_paid_by(answer.periods)}{other}"


def _paid_by(periods: tuple[str, ...]) -> str:
    if len(periods) <= 1:
        return "".join(f" in the period {period}" for period in periods)
    names = periods if len(periods) <= _PERIODS_SHOWN else (periods[0], "...", periods[-1])
    return f" in each of {len(periods):,} periods ({', '.join(names)})"


def _cost(explanation: queries.Explanation) -> str:
    if not explanation.epsilon:  # it charges no period, so what one has left would mislead
        return "It would cost epsilon 0."
    cost, plans = f"{explanation.epsilon}{_paid_by(explanation.periods)}", explanation.plans
    if plans.join:
        cost += f" of {plans.dataset}, and the same of {plans.join.dataset}"
    left = f"{explanation.remaining} is left"
    if plans.join or len(explanation.periods) > 1:
        left = f"the most that each of them can pay is {explanation.remaining}"
    verdict = "" if explanation.affordable else " That is not enough."
    return f"It would cost epsilon {cost}; {left}.{verdict}"
