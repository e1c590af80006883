"""The AS's HTTP API for analysts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi import Query as Parameter

from crypte_analytics.query.answering import Queries
from crypte_analytics.query.jobs import Patience, Result
from crypte_analytics.store.cancellations import QueryKey
from crypte_common.errors import Conflict, InvalidInput, LimitExceeded
from crypte_common.estimation.evidence import grids_of
from crypte_common.model import DatasetName, Identifier, Name
from crypte_common.presentation.flat import flattened
from crypte_common.presentation.presenter import USUAL_CONFIDENCE, Presenter
from crypte_common.presentation.shown import Presentation
from crypte_common.query.plan import SINGLE
from crypte_common.server.access import Principal
from crypte_common.server.api import caller
from crypte_common.spreadsheets import csv_file
from crypte_common.wire.datasets import CrossProduct, NewIndex, Ready
from crypte_common.wire.queries import (
    Answer,
    Confidence,
    Explanation,
    Grid,
    PastQuery,
    Preview,
    Progress,
    Query,
    RunningJob,
    SetAnswer,
)

Analyst = Annotated[Principal, caller("analyst", "operator")]
Operator = Annotated[Principal, caller("operator")]
Whose = Annotated[
    Name | Literal[""] | None,
    Parameter(description="For an operator: whose id it is. Empty for the caller's own."),
]
Seconds = Annotated[
    float | None,
    Parameter(ge=0, le=3600, description="Seconds after which to reply 202 with the progress."),
]
_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}
_OUTCOMES: dict[int | str, dict[str, Any]] = {
    200: {"model": Answer | SetAnswer},
    202: {"model": Progress, "description": "Still running"},
}


def _patience(request: Request, seconds: float | None) -> Patience:
    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    return Patience(seconds, hang_up)


@dataclass(frozen=True)
class _Columns:
    """What a request wants added to an answer's tables."""

    confidence: float | None
    subtotals: bool

    def tables_of(self, answer: SetAnswer) -> dict[str, Grid]:
        if not (self.confidence or self.subtotals):
            return answer.tables
        try:
            return grids_of(answer, self.confidence, self.subtotals)
        except LimitExceeded as limit:  # whoever has just paid may not know the id
            raise LimitExceeded(
                f"{limit} The answer is stored, and free to read: GET /v1/queries/{answer.id}"
            ) from None

    def csv_of(self, answer: SetAnswer, table: str) -> bytes:
        presenter = Presenter(answer, self.confidence)
        shown = presenter.table(table, charted=False, flagged=self.subtotals)
        return csv_file(*flattened(shown, bool(self.confidence)))


async def _columns(
    confidence: Annotated[
        Confidence | None, Parameter(description="Adds an interval and a flag to each number.")
    ] = None,
    subtotals: Annotated[
        bool, Parameter(description="Adds a flag for each grouping of a rollup.")
    ] = False,
) -> _Columns:
    return _Columns(confidence, subtotals)


Columns = Annotated[_Columns, Depends(_columns)]
Evidence = Annotated[bool, Parameter(description="Adds the raw noisy measurements.")]


def _as_json(outcome: SetAnswer, columns: _Columns, evidence: bool) -> bytes:
    fields, tables = dict(outcome), columns.tables_of(outcome)
    answer: Answer | SetAnswer
    if list(tables) == [SINGLE]:
        del fields["tables"]
        answer = Answer.model_construct(**dict(tables[SINGLE]), **fields)
    else:
        answer = outcome.model_copy(update={"tables": tables})
    return answer.model_dump_json(exclude=None if evidence else {"evidence"}).encode()


def _is_small(answer: SetAnswer) -> bool:
    return sum(len(grid.rows) * len(grid.columns) for grid in answer.tables.values()) < 4096


def _as_it_is(outcome: Result | Progress) -> Response:
    assert not isinstance(outcome, bytes)
    status = 202 if isinstance(outcome, Progress) else 200
    return Response(outcome.model_dump_json(), status, media_type="application/json")


def query_routes(queries: Queries) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["queries"])

    async def key_of(query_id: Identifier, caller: Analyst, analyst: Whose = None) -> QueryKey:
        return await queries.key_of(query_id, caller, analyst)

    Key = Annotated[QueryKey, Depends(key_of)]

    async def reply(
        outcome: Result | Progress, request: Request, columns: _Columns, evidence: bool
    ) -> Response:
        if not isinstance(outcome, SetAnswer):
            return _as_it_is(outcome)
        work = partial(_as_json, outcome, columns, evidence)
        is_quick = _is_small(outcome) and not (columns.confidence or columns.subtotals)
        return Response(
            work() if is_quick else await render(request, work), media_type="application/json"
        )

    async def render(request: Request, work: Callable[[], bytes]) -> bytes:
        return await queries.render(request.state.principal, _patience(request, None), work)

    async def stored(key: QueryKey, analyst: Principal, request: Request) -> SetAnswer:
        answer = await queries.watch(key, analyst, _patience(request, 0))
        if not isinstance(answer, SetAnswer):
            raise Conflict(f"The query {key.id!r} has no answer yet.")
        return answer

    @router.post("/explain", response_model=Explanation)
    async def explain(preview: Preview, analyst: Analyst, request: Request) -> Response:
        """What a query would cost, how it would run, and its expected error. Free."""
        return _as_it_is(await queries.explain(preview, analyst, _patience(request, None)))

    @router.post("/queries", responses=_OUTCOMES)
    async def ask(
        query: Query,
        analyst: Analyst,
        columns: Columns,
        request: Request,
        evidence: Evidence = False,
        wait: Seconds = None,
    ) -> Response:
        """Spend epsilon on a noisy answer. Under a used id, get the stored answer free."""
        outcome = await queries.ask(query, analyst, _patience(request, wait))
        return await reply(outcome, request, columns, evidence)

    @router.get("/queries")
    async def history(
        analyst: Analyst,
        limit: Annotated[int, Parameter(ge=1, le=1000)] = 100,
        offset: Annotated[int, Parameter(ge=0, le=2**40)] = 0,
    ) -> list[PastQuery]:
        """Your past queries, newest first, or everyone's for an operator."""
        return await queries.history(analyst, limit, offset)

    @router.get("/queries/{query_id}", responses=_OUTCOMES)
    async def watch(
        key: Key,
        analyst: Analyst,
        columns: Columns,
        request: Request,
        evidence: Evidence = False,
        wait: Seconds = 0,
    ) -> Response:
        """The answer to one of your queries, or its progress. Free."""
        outcome = await queries.watch(key, analyst, _patience(request, wait))
        return await reply(outcome, request, columns, evidence)

    @router.get("/queries/{query_id}/csv", responses=_CSV, response_class=Response)
    async def download(
        key: Key, analyst: Analyst, columns: Columns, request: Request, table: Name = SINGLE
    ) -> Response:
        """An answer, or one table of a set, labelled and rounded. No text is a formula. Free."""
        answer = await stored(key, analyst, request)
        if table not in answer.tables:
            raise InvalidInput(f"Give `table`, one of: {', '.join(answer.tables)}.")
        work = partial(columns.csv_of, answer, table)
        return Response(await render(request, work), media_type="text/csv")

    @router.get("/queries/{query_id}/presentation", response_model=Presentation)
    async def presentation(
        key: Key, analyst: Analyst, request: Request, confidence: Confidence = USUAL_CONFIDENCE
    ) -> Response:
        """An answer as it is shown: titles, labelled and rounded rows, notes and charts. Free."""
        answer = await stored(key, analyst, request)

        def as_json() -> bytes:
            return Presenter(answer, confidence).whole().model_dump_json().encode()

        return Response(await render(request, as_json), media_type="application/json")

    @router.get("/jobs")
    async def jobs(analyst: Analyst) -> list[RunningJob]:
        """Your running jobs, oldest first, or everyone's for an operator."""
        return queries.jobs.running(analyst)

    @router.delete("/queries/{query_id}", status_code=204)
    async def cancel(key: Key) -> None:
        """Stop a running job, which then costs nothing."""
        await queries.jobs.cancel(key)

    @router.post("/datasets/{dataset}/cache", responses=_OUTCOMES | {200: {"model": Ready}})
    async def cache(
        dataset: DatasetName,
        product: CrossProduct,
        analyst: Analyst,
        request: Request,
        wait: Seconds = None,
    ) -> Response:
        """Scan a cross product now, so that queries on those columns need no scan. Free."""
        return _as_it_is(await queries.cache(dataset, product, analyst, _patience(request, wait)))

    @router.delete("/datasets/{dataset}/cache", status_code=204)
    async def clear_cache(dataset: DatasetName, operator: Operator) -> None:
        """Drop a dataset's cached cells, so that its next queries scan."""
        await queries.clear_cache(dataset, operator)

    @router.post("/datasets/{dataset}/indexes", responses=_OUTCOMES | {200: {"model": Ready}})
    async def index(
        dataset: DatasetName,
        index: NewIndex,
        operator: Operator,
        request: Request,
        wait: Seconds = None,
    ) -> Response:
        """Spend epsilon and delta on a DP index, which speeds up filters on one column."""
        return _as_it_is(await queries.index(dataset, index, operator, _patience(request, wait)))

    return router
