"""The AS's HTTP API for analysts."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from fastapi import Query as Parameter

from crypte_analytics.answers import AnswerStore
from crypte_analytics.jobs import Outcome
from crypte_analytics.queries import Queries
from crypte_common.errors import Conflict, InvalidInput
from crypte_common.estimation.evidence import grids_of
from crypte_common.messages import CrossProduct, NewIndex, Ready
from crypte_common.model import DatasetName, Identifier, Name
from crypte_common.plan import SINGLE
from crypte_common.questions import (
    Answer,
    Confidence,
    Explanation,
    PastQuery,
    Preview,
    Progress,
    Query,
    SetAnswer,
)
from crypte_common.server.access import Principal
from crypte_common.server.api import caller
from crypte_common.spreadsheets import csv_file

Analyst = Annotated[Principal, caller("analyst", "operator")]
Operator = Annotated[Principal, caller("operator")]
Wait = Annotated[
    float | None,
    Parameter(ge=0, le=3600, description="Seconds after which to reply 202 with the progress."),
]
Intervals = Annotated[
    Confidence | None, Parameter(description="Adds an interval and a flag to each number.")
]
_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}
_OUTCOMES: dict[int | str, dict[str, Any]] = {
    200: {"model": Answer | SetAnswer},
    202: {"model": Progress, "description": "Still running"},
}


class _Reply:
    """Gives an outcome the form that the request's parameters ask for."""

    def __init__(self, confidence: float | None, evidence: bool) -> None:
        self._confidence, self._evidence = confidence, evidence

    async def of(self, outcome: Outcome | Progress) -> Response:
        if not isinstance(outcome, SetAnswer):
            return _as_it_is(outcome)
        body = (
            await asyncio.to_thread(self._json, outcome)
            if self._confidence
            else self._json(outcome)
        )
        return Response(body, media_type="application/json")

    def _json(self, answer: SetAnswer) -> str:
        fields = dict(answer)
        if self._confidence:
            fields["tables"] = grids_of(answer, self._confidence)
        hidden = set() if self._evidence else {"evidence"}
        if list(answer.tables) == [SINGLE]:
            grid = dict(fields.pop("tables")[SINGLE])
            return Answer.model_construct(**grid, **fields).model_dump_json(exclude=hidden)
        return SetAnswer.model_construct(**fields).model_dump_json(exclude=hidden)


def _as_it_is(outcome: Outcome | Progress) -> Response:
    status = 202 if isinstance(outcome, Progress) else 200
    return Response(outcome.model_dump_json(), status, media_type="application/json")


async def _reply(
    confidence: Intervals = None,
    evidence: Annotated[bool, Parameter(description="Adds the raw noisy measurements.")] = False,
) -> _Reply:
    return _Reply(confidence, evidence)


Reply = Annotated[_Reply, Depends(_reply)]


def query_routes(queries: Queries, answers: AnswerStore) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["queries"])

    @router.post("/explain")
    async def explain(preview: Preview, analyst: Analyst) -> Explanation:
        """What a query would cost, how it would run, and its expected error. Free."""
        return await queries.explain(preview, analyst)

    @router.post("/queries", responses=_OUTCOMES)
    async def ask(query: Query, analyst: Analyst, reply: Reply, wait: Wait = None) -> Response:
        """Spend epsilon on a noisy answer. Under a used id, get the stored answer free."""
        return await reply.of(await queries.ask(query, analyst, wait))

    @router.get("/queries")
    def history(
        analyst: Analyst,
        limit: Annotated[int, Parameter(ge=1, le=1000)] = 100,
        offset: Annotated[int, Parameter(ge=0, le=2**40)] = 0,
    ) -> list[PastQuery]:
        """Your past queries, newest first, or everyone's for an operator."""
        return answers.history(analyst, limit, offset)

    @router.get("/queries/{query_id}", responses=_OUTCOMES)
    async def watch(
        query_id: Identifier, analyst: Analyst, reply: Reply, wait: Wait = 0
    ) -> Response:
        """The answer to one of your queries, or its progress. Free."""
        return await reply.of(await queries.watch(query_id, analyst, wait))

    @router.get("/queries/{query_id}/csv", responses=_CSV, response_class=Response)
    async def download(
        query_id: Identifier, analyst: Analyst, table: Name = SINGLE, confidence: Intervals = None
    ) -> Response:
        """An answer, or one table of a set, as a file in which no text is a formula. Free."""
        if not isinstance(answer := await queries.watch(query_id, analyst, 0), SetAnswer):
            raise Conflict(f"The query {query_id!r} has no answer yet.")
        if table not in answer.tables:
            raise InvalidInput(f"Give `table`, one of: {', '.join(answer.tables)}.")

        def content() -> bytes:
            grid = (grids_of(answer, confidence) if confidence else answer.tables)[table]
            return csv_file(grid.columns, grid.rows)

        return Response(await asyncio.to_thread(content), media_type="text/csv")

    @router.delete("/queries/{query_id}", status_code=204)
    async def cancel(query_id: Identifier, analyst: Analyst) -> None:
        """Stop a running query, which then costs nothing."""
        await queries.jobs.cancel(query_id, analyst)

    @router.post("/datasets/{dataset}/cache", responses=_OUTCOMES | {200: {"model": Ready}})
    async def cache(
        dataset: DatasetName, product: CrossProduct, analyst: Analyst, wait: Wait = None
    ) -> Response:
        """Scan a cross product now, so that queries on those columns need no scan. Free."""
        return _as_it_is(await queries.cache(dataset, product, analyst, wait))

    @router.post("/datasets/{dataset}/indexes", responses=_OUTCOMES | {200: {"model": Ready}})
    async def index(
        dataset: DatasetName, request: NewIndex, operator: Operator, wait: Wait = None
    ) -> Response:
        """Spend epsilon and delta on a DP index, which speeds up filters on one column."""
        return _as_it_is(await queries.index(dataset, request, operator, wait))

    return router
