"""The operators that fit a statistical model."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Unpack

from crypte.connection.modes import Mode, spelled_out
from crypte.connection.session import AskOptions, Handle, Number
from crypte.query.row_values import RowValue, expression_of
from crypte.query.scope import By, Scope
from crypte_common import limits
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.model import validating
from crypte_common.query.conditions import And, ColumnValue, Condition, Not, Or, Test
from crypte_common.query.expressions import name_for
from crypte_common.query.plan import Cases
from crypte_common.query.terms import ByValue, Count
from crypte_common.wire import models
lazy from crypte.models.query import ModelQuery

Given = By | RowValue | Condition
"""A column's name, an expression, a condition, or bands."""


class Modelling(Handle[Mode]):
    """With `epsilon` or `rho`, each method gives a fit for that one charge. With neither, it gives
    a `ModelQuery`, whose `explain` is free."""

    _scope: Scope

    @spelled_out
    def linear_regression(
        self,
        outcome: Given,
        terms: Given | Sequence[Given],
        *,
        weights: Given | None = None,
        epsilon: Number | None = None,
        **options: Unpack[AskOptions],
    ) -> Any:
        """Least squares with an intercept, as a `LinearFit`. Texts, booleans and bands are
        categories, whose first value is the reference. With no price, a `ModelQuery`."""
        fields = {
            "outcome": self._variable(outcome),
            "terms": self._variables(terms),
            "weights": None if weights is None else self._variable(weights),
        }
        return self._model(models.LinearRegression, fields, epsilon, options)

    @spelled_out
    def difference_in_means(
        self,
        outcome: Given,
        by: Given,
        *,
        epsilon: Number | None = None,
        **options: Unpack[AskOptions],
    ) -> Any:
        """Welch's test between the two groups of `by`, as a `DifferenceFit`. With no price, a
        `ModelQuery`."""
        fields = {"outcome": self._variable(outcome), "by": self._variable(by)}
        return self._model(models.DifferenceInMeans, fields, epsilon, options)

    @spelled_out
    def logistic_regression(
        self,
        outcome: Given,
        terms: Given | Sequence[Given],
        *,
        epsilon: Number | None = None,
        **options: Unpack[AskOptions],
    ) -> Any:
        """The odds of `outcome`, by categories, booleans and bands, as a `LogisticFit`. With no
        price, a `ModelQuery`."""
        fields = {"outcome": self._variable(outcome), "terms": self._variables(terms)}
        return self._model(models.LogisticRegression, fields, epsilon, options)

    @spelled_out
    def independence_test(
        self,
        first: Given,
        second: Given,
        *,
        epsilon: Number | None = None,
        **options: Unpack[AskOptions],
    ) -> Any:
        """A chi-square test that stays valid under noise, as an `IndependenceFit`. With no price,
        a `ModelQuery`."""
        fields = {"first": self._variable(first), "second": self._variable(second)}
        return self._model(models.IndependenceTest, fields, epsilon, options)

    @spelled_out
    def kaplan_meier(
        self,
        time: Given,
        event: Given,
        *,
        by: Given | None = None,
        times: Iterable[float] | None = None,
        epsilon: Number | None = None,
        **options: Unpack[AskOptions],
    ) -> Any:
        """Survival curves, as a `SurvivalFit`. Rows whose `event` is false are censored at their
        `time`. `times` are those to report. With no price, a `ModelQuery`."""
        fields = {
            "time": self._variable(time),
            "event": self._variable(event),
            "by": None if by is None else self._variable(by),
            "times": () if times is None else times,
        }
        return self._model(models.KaplanMeier, fields, epsilon, options)

    def _model(
        self,
        kind: type[models.Description],
        fields: dict[str, Any],
        epsilon: Number | None,
        options: AskOptions,
    ) -> Any:
        with validating("model"):
            description = kind(**fields, where=self._scope.where)
        source = self._scope.plan((), {"count": Count()})
        query: ModelQuery[Any] = ModelQuery(self._session, source, description)
        if epsilon is None and not options:
            return query
        return query.fit(epsilon, **options)

    def _variables(self, given: Given | Sequence[Given]) -> list[models.Variable]:
        several = isinstance(given, Collection) and not isinstance(given, str)
        found = [self._variable(each) for each in (given if several else [given])]  # type: ignore
        if len(found) > limits.MODEL_TERMS:
            raise LimitExceeded(f"A model may have at most {limits.MODEL_TERMS} terms.")
        return found

    def _variable(self, given: Given) -> models.Variable:
        if isinstance(given, RowValue | Test | Not | And | Or):
            value = expression_of(given)
            is_column = isinstance(value, ColumnValue)
            given = name_for(value) if is_column else ByValue(name=name_for(value), of=value)
        if not isinstance(given, str | Cases | ByValue):
            raise InvalidInput("A model takes columns' names, expressions, conditions and bands.")
        if len(self._scope.groupings([given])) > 1:
            raise InvalidInput(f"Give a model the columns of {given!r}, one by one.")
        return self._scope.columns([given])[0] if isinstance(given, str) else given
