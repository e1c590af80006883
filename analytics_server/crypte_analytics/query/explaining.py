"""What a query would cost, how it would run, and how good its answer would be."""

import math
from functools import partial

from crypte_analytics.query.preparation import prepare
from crypte_analytics.query.prepared import Prepared
from crypte_analytics.restarts import History
from crypte_analytics.services import Services
from crypte_common.accounting.accounts import Charge
from crypte_common.errors import BudgetExceeded
from crypte_common.estimation.evidence import cost_of
from crypte_common.estimation.forecast import epsilon_for, expected_errors
from crypte_common.model import UNNAMED
from crypte_common.query.wording import periods_in_words
from crypte_common.server.access import Principal
from crypte_common.wire.datasets import DatasetInfo
from crypte_common.wire.queries import ExpectedError, Explanation, Payers, Preview


async def explain(
    preview: Preview, analyst: Principal, services: Services, history: History
) -> Explanation:
    prepared = await prepare(preview, analyst, services, history)
    prepared.check_size(services)
    work = partial(_explanation, prepared, preview.error, analyst.name)
    return await services.scheduler.compute(work)


def _explanation(prepared: Prepared, wanted_error: float | None, analyst: str) -> Explanation:
    info, physical, periods = prepared.info, prepared.physical, prepared.periods
    if wanted_error and physical.steps:
        physical = physical.at(epsilon_for(wanted_error, physical))
        physical.check_rows()
    unopened = [info for each in periods if not info.by_period[each].gaussian_open]
    charge = physical.charge_to(analyst, periods)
    refusal = _refusal(prepared, charge)
    remaining = info.books.remaining_for(analyst, periods or info.open_periods)
    if right := prepared.right:
        remaining = min(remaining, right.info.books.remaining_for(analyst, [right.period]))
        unopened += [right.info] * (not right.info.by_period[right.period].gaussian_open)
    return Explanation(
        source=prepared.source,
        noise=physical.noise,
        rho=physical.rho,
        epsilon=physical.epsilon,
        delta=physical.delta,
        opening=unopened[0].unopened if physical.rho and unopened else None,
        remaining=remaining,
        affordable=refusal is None,
        refusal=refusal,
        payers=_payers(info, charge) if info.periods and periods and charge.epsilon else None,
        periods=tuple(period for period in periods if period != UNNAMED),
        dataset_rows=physical.rows,
        indexes=tuple(dict.fromkeys(index.column for index in prepared.indexes)),
        traffic=prepared.traffic + prepared.link_cost.traffic,
        linking=prepared.link_cost.traffic,
        measures=tuple(
            cost_of(step, physical.schema, prepared.source_of([step])) for step in physical.steps
        ),
        errors=tuple(
            ExpectedError(table=table, output=output, error=error if math.isfinite(error) else None)
            for (table, output), error in expected_errors(physical).items()
        ),
        notes=prepared.notes,
        plans=physical.plans,
    )


def _refusal(prepared: Prepared, charge: Charge) -> str | None:
    try:
        prepared.require_budget(charge)
    except BudgetExceeded as refusal:
        return str(refusal)
    return None


def _payers(info: DatasetInfo, charge: Charge) -> Payers:
    left = {name: info.books.periods[name].remaining_for(charge.analyst) for name in charge.periods}
    return Payers(
        wording=periods_in_words(charge.periods, list(info.by_period)),
        tightest=min(left, key=left.__getitem__),
        remaining=min(left.values()),
        lifetime_epsilon=charge.lifetime_epsilon,
        lifetime_remaining=info.lifetime.remaining if info.lifetime else None,
    )
