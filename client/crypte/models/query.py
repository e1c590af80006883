"""A model that is not yet paid for."""

import math
from dataclasses import replace
from decimal import Decimal
from typing import Any, Unpack

from crypte.answers.table_release import TableRelease
from crypte.connection.modes import Mode, operation
from crypte.connection.session import Asked, AskOptions, ExplainOptions, Handle, Number, Session
from crypte.models.design import CompleteRows, Design, expression_of, sum_of
from crypte.models.fit import Fit
from crypte.models.kinds import FITS, fit_of
from crypte.models.measurements import Measurements
from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.planner.physical import plan_tables
from crypte_common.presentation.dry_run import schema_behind
from crypte_common.query.conditions import Fixed, IsNull, any_of
from crypte_common.query.expressions import about
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Count
from crypte_common.schema import Schema
from crypte_common.wire.models import Description
from crypte_common.wire.queries import ExpectedError, Explanation, Query


class ModelQuery(Handle[Mode]):
    """A model that is not yet paid for."""

    def __init__(self, session: Session[Mode], source: Plan, description: Description) -> None:
        self._session, self._source, self.description = session, source, description
        self._kind = FITS[type(description)]

    def __repr__(self) -> str:
        return f"<{self.description.wording}: give it an epsilon, or explain it>"

    @operation
    async def fit(self, epsilon: Number | None = None, **options: Unpack[AskOptions]) -> Fit[Any]:
        """Spend `epsilon`, the whole charge, and fit the model."""
        _refuse_nonnegative(options)
        design, _ = await self._design(epsilon, options.get("rho"))
        release = TableRelease(await self._session.ask(_asked(design), epsilon, options))
        return await self._mode.compute(lambda: fit_of(release))

    @operation
    async def explain(self, **options: Unpack[ExplainOptions]) -> Explanation:
        """The cost, the source, and in `errors` the noise to expect on each estimate. Free."""
        _refuse_nonnegative(options)
        if options.get("error") is not None:
            raise InvalidInput("A model's error depends on the data. Give epsilon, not error.")
        design, schema = await self._design(options.get("epsilon"), options.get("rho"))
        preview = await self._session.explain(_asked(design), options)
        return await self._mode.compute(lambda: self._with_forecast(preview, design, schema))

    async def _design(self, epsilon: Number | None, rho: Number | None) -> tuple[Design, Schema]:
        """A free preview of a count that reads every variable tells what the rows are like."""
        session, source, description = self._session, self._source, self.description
        missing = any_of(*(IsNull(**about(expression_of(x))) for x in description.variables))
        # Unlike a count, the sum is never public, so the preview names the periods with rows.
        terms = {"missing": Count(only=missing), "rows": sum_of("rows", Fixed(value=1))}
        probe = source.but(outputs=[Output(name=name, term=x) for name, x in terms.items()])
        with validating("query"):
            price = Query.model_validate({"plan": probe, "epsilon": epsilon, "rho": rho})
        like_epsilon = float(price.epsilon or (price.rho or Decimal()).sqrt())
        preview = await session.explain({"plan": probe}, {"epsilon": 1})
        info = await session.dataset_info(source.dataset)
        joined = await session.dataset_info(source.join.dataset) if source.join else None
        schema = schema_behind(preview, info, joined)

        def design() -> Design:
            rows = CompleteRows(description, source, schema, preview.dataset_rows, like_epsilon)
            return self._kind._design(description, rows)

        return await self._mode.compute(design), schema

    def _with_forecast(self, preview: Explanation, design: Design, schema: Schema) -> Explanation:
        order = round(float(preview.epsilon) / preview.rho) if preview.rho else None
        physical = plan_tables(preview.plans, schema, preview.epsilon, preview.noise, order)
        noise = Measurements.of_zeros(replace(physical, rows=preview.dataset_rows))
        forecast, assumed = self._kind._forecast(design.description, noise)
        errors = [
            ExpectedError(table="model", output=name[:200], error=x if math.isfinite(x) else None)
            for name, x in forecast.items()
        ]
        return preview.but(errors=errors, notes=(*preview.notes, *filter(None, [assumed])))


def _asked(design: Design) -> Asked:
    tables = {name: dict(table) for name, table in design.tables.items()}
    return {"tables": tables, "model": design.description}


def _refuse_nonnegative(options: AskOptions | ExplainOptions) -> None:
    if options.get("nonnegative"):
        raise InvalidInput("A model needs unbiased counts, so it does not take `nonnegative`.")
