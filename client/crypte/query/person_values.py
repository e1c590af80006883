"""The SDK's aggregates, as values of one person."""

from typing import Literal

from crypte_common.errors import InvalidInput
from crypte_common.query.conditions import ColumnValue
from crypte_common.query.people import PersonValue
from crypte_common.query.terms import Count, CountGroups, Moment, Term


class Extreme(Moment):
    """Only `per_person` takes it."""

    statistic: Literal["least", "greatest"]  # type: ignore[assignment]


def person_value(name: str, term: Term) -> PersonValue:
    match term:
        case Count():
            return PersonValue(statistic="count", only=term.only)
        case Extreme():
            return PersonValue(statistic=term.statistic, of=term.subject, only=term.only)
        case Moment(statistic="sum"):
            return PersonValue(statistic="sum", of=term.subject, only=term.only)
        case CountGroups(of=(column,), at_least=1, at_most=None):
            of = term.computed[0].of if term.computed else ColumnValue(name=column)
            return PersonValue(statistic="distinct", of=of, only=term.only)
    raise InvalidInput(
        f"{name} must be a count, sum, min, max or count_distinct. Work out anything else from "
        "those after per_person, such as a mean with col('total') / col('stays')."
    )
