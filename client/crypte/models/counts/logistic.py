"""Logistic regression on categories and bands."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from crypte.models.counts.counting import Counts, counted, is_two_valued, not_two_valued
from crypte.models.counts.logit import Logit
from crypte.models.counts.odds_tables import FullTable, Margins, margins_of, prefers_margins
from crypte.models.counts.tails import critical, variance_of
from crypte.models.design import CompleteRows, Design
from crypte.models.fit import Fit, Row
from crypte.models.linear import INTERCEPT, term_name
from crypte.models.measurements import Measurements
from crypte_common import limits
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.query.matching import Label
from crypte_common.query.plan import name_of
from crypte_common.wire.models import LogisticRegression
lazy from crypte.models.counts import plots

_HIDDEN, _CLEAR = 3, 4.5  # a value's rows, in standard deviations of their noise
_WIDEST = 10  # of a 95% interval that still tells something, in log odds


class LogisticFit(Fit[LogisticRegression]):
    """A logistic regression. `to_dicts` has the intercept, and then each term, both in log odds
    and as an `odds_ratio`."""

    def __init__(self, description: LogisticRegression, measured: Measurements) -> None:
        super().__init__(description, measured)
        counts, margins = _tables(description, measured)
        self.references: dict[str, Label] = {}
        """For each term, the value with which the others are compared."""
        self._names, self._moved, orders = [INTERCEPT], [], []
        for axis, name in enumerate(map(name_of, description.terms)):
            levels = counts.levels[axis]
            first = _reference(margins[axis], 0) if margins else _reference(counts, axis)
            orders.append([first, *(n for n in range(len(levels)) if n != first)])
            self.references[name] = levels[first]
            self._names += (term_name(name, levels[n]) for n in orders[-1][1:])
            self._moved += [name] * (first > 0)
        with_outcome = margins[0] if margins else counts
        outcomes: tuple[Any, ...] = with_outcome.levels[-1]
        yes = 1 if isinstance(outcomes[1], str) else int(outcomes[1] > outcomes[0])
        self._modelled = f"{name_of(description.outcome)} = {outcomes[yes]}"
        self._count = with_outcome.rows
        self._logit = Logit(_arranged(counts, margins, orders, yes))

    @classmethod
    def _design(cls, description: LogisticRegression, rows: CompleteRows) -> Design:
        if not is_two_valued(rows, description.outcome):
            raise not_two_valued(description.outcome, "the outcome")
        for term in description.terms:
            if not (rows.is_category(term) or is_two_valued(rows, term)):
                raise InvalidInput(
                    f"{name_of(term)!r} is a number, and a logistic regression takes categories. "
                    f"Cut it into bands, as in col({name_of(term)!r}).bands(30, 50)."
                )
        sizes = [len(rows.levels(term)) for term in description.terms]
        if 1 + sum(sizes) - len(sizes) > limits.COEFFICIENTS:
            raise LimitExceeded(
                f"A logistic regression may have at most {limits.COEFFICIENTS} coefficients. "
                "Merge some values with crypte.cases."
            )
        terms, outcome = description.terms, description.outcome
        if not prefers_margins(sizes):
            return Design(description, counted(rows, [*terms, outcome]))
        tables = counted(rows, terms, weight=len(terms))
        for n, term in enumerate(terms):
            tables |= counted(rows, [term, outcome], _margin_name(n))
        return Design(description, tables)

    @classmethod
    def _forecast(
        cls, description: LogisticRegression, noise: Measurements
    ) -> tuple[Mapping[str, float], str]:
        counts, margins = _tables(description, noise)
        sizes = [len(levels) for levels in counts.levels[: len(description.terms)]]
        table = _arranged(counts, margins, [range(size) for size in sizes], 1)
        errors: dict[str, float] = {}
        places = np.indices(sizes).reshape(len(sizes), -1)
        for term, levels, at in zip(description.terms, counts.levels, places, strict=False):
            effects = ((at == 1) * 1.0 - (at == 0)) * 4 * len(levels) / max(noise.physical.rows, 1)
            error = float(critical(0.95, 0)) * math.sqrt(table.noise(effects, -effects / 2).sum())
            errors |= {term_name(name_of(term), level): error for level in levels[1:]}
        return errors, (
            "The errors are of the noise alone, in log odds, if all rows count, spread evenly and "
            "have even odds. A filter, a rare value or a rare outcome makes them larger, and "
            "sampling adds to them."
        )

    @property
    def swamped(self) -> bool:
        """Whether noise has made every slope meaningless. `to_dicts` tells it of each one."""
        return all(self._swamped[1:])

    @cached_property
    def _widths(self) -> list[float]:
        ends = (self._logit.interval(term, 0.95) for term in range(len(self._names)))
        return [high - low for low, high in ends]

    @property
    def _swamped(self) -> list[bool]:
        return [width > _WIDEST for width in self._widths]

    def _rows(self, confidence: float) -> list[Row]:
        return [self._row(term, confidence) for term in range(len(self._names))]

    def _row(self, term: int, confidence: float) -> Row:
        logit = self._logit
        estimate = float(logit.estimates[term]) if logit.is_determined(term) else None
        low, high = logit.interval(term, confidence)
        return {
            "term": self._names[term],
            "estimate": estimate,
            "standard_error": self._widths[term] / 2 / float(critical(0.95, 0)),
            "p_value": logit.p_value(term),
            "estimate_low": low,
            "estimate_high": high,
            "odds_ratio": None if estimate is None else _odds(estimate),
            "odds_ratio_low": _odds(low),
            "odds_ratio_high": _odds(high),
            "swamped": self._swamped[term],
        }

    def _facts(self) -> Mapping[str, object]:
        return {
            "Odds of": self._modelled,
            "Rows (noisy)": self._count,
            "Reference": ", ".join(term_name(*each) for each in self.references.items()),
        }

    def _remarks(self) -> list[str]:
        remarks = [
            f"The reference of {name} is {self.references[name]}, since too few rows of its first "
            "value show through the noise."
            for name in self._moved
        ]
        if any(self._swamped):
            remarks.append(
                "A swamped term has too few rows of one outcome to show through the noise, or "
                "cannot be told apart from the other terms. Use fewer terms, merge rare values, "
                "or spend more epsilon."
            )
        return remarks

    def _method(self) -> list[str]:
        return [
            "The coefficients solve the likelihood's equations on the noisy counts. Each is pulled "
            "towards 0 as far as its noise warrants.",
            "Intervals and p-values join Wald's variance for sampling with a score test for the "
            "noise. They assume independent rows.",
        ]

    def _draw(self, axes: Any, confidence: float) -> float:
        axes.set_xlabel(f"Odds ratio of {self._modelled}")
        return plots.odds_ratios(axes, self._rows(confidence)[1:])


def _margin_name(term: int) -> str:
    return f"outcome by term {term + 1}"


def _tables(description: LogisticRegression, measured: Measurements) -> tuple[Counts, list[Counts]]:
    """The table of all terms, and the margins, if it does not have the outcome itself."""
    terms = len(description.terms)
    if len(measured.tables) == 1:
        return Counts.of(measured, [terms + 1]), []
    margins = [Counts.of(measured, [2], _margin_name(n)) for n in range(terms)]
    return Counts.of(measured, [terms]), margins


def _arranged(
    counts: Counts, margins: Sequence[Counts], orders: Sequence[Sequence[int]], yes: int
) -> FullTable | Margins:
    outcomes = [1 - yes, yes]
    if not margins:
        return FullTable(counts.cells[np.ix_(*orders, outcomes)], counts.law)
    small = [x.cells[np.ix_(order, outcomes)] for x, order in zip(margins, orders, strict=True)]
    return Margins(counts.cells[np.ix_(*orders)], counts.law, small, margins[0].law)


def _reference(counts: Counts, axis: int) -> int:
    """The first value, unless it may have no rows and two others can be compared without it."""
    rows = margins_of(counts.cells)[axis]
    noise = math.sqrt(variance_of(counts.law) * counts.cells.size / rows.size)
    clear = np.flatnonzero(rows > _CLEAR * noise)
    return int(clear[0]) if rows[0] <= _HIDDEN * noise and clear.size > 1 else 0


def _odds(log_odds: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(log_odds))
