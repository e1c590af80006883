"""Titles and captions, from the plan and the schema's descriptions."""

from collections.abc import Iterable
from typing import assert_never

from crypte_common.presentation.units import sources_of
from crypte_common.query import picks, terms
from crypte_common.query.conditions import ALWAYS, And, Condition, IsNull, Or, all_of
from crypte_common.query.expressions import name_for
from crypte_common.query.plan import Cases, Grouping, Place, Plan
from crypte_common.query.terms import Term
from crypte_common.query.wording import condition_in_words, rows_in_words
from crypte_common.schema import Schema

_LONGEST_NAME = 40  # a longer description is a definition, not a name
_LONGEST_PHRASE = 100
_PAIRS = {
    "corr": "correlation of {} and {}",
    **dict.fromkeys(("covar_pop", "covar_samp"), "covariance of {} and {}"),
    "regr_slope": "slope of {} on {}",
    "regr_intercept": "intercept of {} on {}",
    "regr_r2": "R squared of {} on {}",
}
_STATISTICS = {
    "sum": "total",
    "avg": "mean",
    "var": "variance of",
    "stddev": "standard deviation of",
}


class Titles:
    def __init__(self, plan: Plan, schema: Schema) -> None:
        self._plan, self._schema, self.rows = plan, schema, rows_in_words(plan)

    def title(self) -> str:
        plan = self._plan
        if plan.pick:
            return self._sentence(self._pick(plan.pick))
        shown = [output for output in plan.outputs if not output.hidden]
        parts = (part for output in shown for part in sources_of(output.term))
        subject = _listed(dict.fromkeys(map(self._statistic, parts)))
        if not 0 < len(subject) <= _LONGEST_PHRASE:
            subject = "results"
        return self._sentence(subject + self._groups())

    def caption(self, name: str, term: Term) -> str:
        """A formula is known by its name, and an aggregate by what it is as well."""
        if self._plan.pick:
            return self.title()
        while isinstance(term, terms.Rounded):
            term = term.term
        if not isinstance(term, terms.Aggregate | terms.Running):
            return name + self._groups() + self._filter()
        subject = self._statistic(term)
        if (only := getattr(term, "only", ALWAYS)) != ALWAYS:
            subject += f" ({_briefly(only)})"
        sentence = self._sentence(subject + self._groups())
        return sentence if name == terms.default_name(term) else f"{name}: {sentence}"

    def _name_of(self, grouping: Grouping) -> str:
        if isinstance(grouping, Cases | terms.ByValue):
            return grouping.name
        name = grouping.column if isinstance(grouping, Place) else grouping
        if name not in self._schema.columns:  # an expression
            return name
        description = self._schema.column(name).description.strip().removesuffix(".")
        if not 0 < len(description) <= _LONGEST_NAME:
            return name
        return (
            description[0].lower() + description[1:] if description[1:].islower() else description
        )

    def _sentence(self, words: str) -> str:
        return words[0].upper() + words[1:] + self._filter()

    def _filter(self) -> str:
        where, places = self._plan.where, [g for g in self._plan.by if isinstance(g, Place)]
        implied = [~IsNull(column=place.column) for place in places]  # NULL is in no range
        tests = where.terms if isinstance(where, And) else [where]
        where = all_of(*(test for test in tests if test not in implied))
        people, join = self._plan.people, self._plan.join
        clauses = [
            join and not join.outer and f", with a match in {join.dataset}",
            where != ALWAYS and f", where {_briefly(where)}",
            people and people.where != ALWAYS and f", from rows where {_briefly(people.where)}",
        ]
        return "".join(clause for clause in clauses if isinstance(clause, str))

    def _keys(self) -> str:
        names = ("range of " * isinstance(g, Place) + self._name_of(g) for g in self._plan.by)
        return _listed(dict.fromkeys(names))

    def _groups(self) -> str:
        return f" by {self._keys()}" if self._plan.by else ""

    def _statistic(self, term: terms.Aggregate | terms.Running) -> str:
        match term:
            case terms.Count():
                return f"number of {self.rows}"
            case terms.Running():
                return f"cumulative number of {self.rows}"
            case terms.Share() | terms.Moment() | terms.Quantile() if term.weight:
                plain = self._statistic(term.model_copy(update={"weight": None}))
                return f"{plain}, weighted by {name_for(term.weight)}"
            case terms.Share():
                return f"share of {self.rows} where {_briefly(term.test)}"
            case terms.Moment() if term.beside:
                y, x = self._value(term.column), self._value(name_for(term.beside))
                return _PAIRS.get(term.statistic, term.statistic + " of {} and {}").format(y, x)
            case terms.Moment():
                word = _STATISTICS[term.statistic.partition("_")[0]]
                if word == "total":  # of all people, and not of each
                    return f"total {self._name_of(term.column)}"
                return f"{word} {self._value(term.column)}"
            case terms.Quantile():
                return self._quantile(term.fraction, term.column)
            case terms.CountGroups():
                most = "or more" if term.at_most is None else f"to {term.at_most:,}"
                bounds = f" with {term.at_least:,} {most} {self.rows}"
                is_bounded = (term.at_least, term.at_most) != (1, None)
                values = f"number of distinct values of {_listed(map(self._name_of, term.of))}"
                if self._schema.person and term.of == (self._schema.person.id,):
                    values = "number of people"
                return values + bounds * is_bounded
            case _:
                assert_never(term)

    def _quantile(self, fraction: float, column: str) -> str:
        return ("median " if fraction == 0.5 else f"{fraction:g} quantile of ") + self._value(
            column
        )

    def _value(self, column: str) -> str:
        return self._name_of(column) + " per person" * bool(self._plan.people)

    def _pick(self, pick: picks.Pick) -> str:
        match pick:
            case picks.TopGroups():
                return f"top {pick.k:,} of {self._keys()}, by noisy number of {self.rows}"
            case picks.BestCounts():
                among = f"{len(pick.candidates)} candidates"
                return f"top {pick.k:,} of {among}, by noisy number of {self.rows}"
            case picks.BestScore():
                return f"best of {len(pick.candidates)} candidates, by noisy score"
            case picks.NearQuantile():
                return (
                    f"a value near the {self._quantile(pick.fraction, pick.column)}{self._groups()}"
                )
            case picks.StableCounts():
                return f"number of {self.rows}{self._groups()}, in groups that reach a threshold"
            case picks.AboveThreshold():
                return f"whether a noisy number of {self.rows} reaches {pick.threshold:,}"
            case _:
                assert_never(pick)


def _listed(words: Iterable[str]) -> str:
    *first, last = [*words] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def _briefly(condition: Condition) -> str:
    words = condition_in_words(condition)
    words = words[1:-1] if isinstance(condition, And | Or) and condition.terms else words
    return words if len(words) <= _LONGEST_PHRASE else "the query's condition holds"
