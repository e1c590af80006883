"""Requests to the two servers, repeated where that is safe."""

import asyncio
import json
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, reduce
from typing import Any, TypedDict

import httpx
from pydantic import TypeAdapter

from crypte.answers.explanations import Explanation
from crypte.answers.result import Result
from crypte.connection.ledger_heads import LedgerHeads
from crypte.connection.modes import Async, Blocking, Mode
from crypte.connection.person_ids import counting_ids, may_count_ids
from crypte.connection.profile import Profile
from crypte_common.accounting.budget import added
from crypte_common.accounting.chain import Witness, both_rolled_back
from crypte_common.errors import CrypteError, InvalidInput, NotFound, TooManyRequests, Unavailable
from crypte_common.model import DatasetName, Identifier, Model, validating
from crypte_common.query.picks import StableCounts
from crypte_common.query.plan import SINGLE, Noise, Plan
from crypte_common.wire.datasets import CrossProduct, DatasetInfo, DeltaGrant, NewIndex, TokenInfo
from crypte_common.wire.queries import Preview, Progress, Query
from crypte_common.wire.tokens import reader_pass
from crypte_common.wire.transport import Endpoint, json_body

Number = float | Decimal | str
OnProgress = Callable[[float], object]

Asked = Mapping[str, object]

_log = logging.getLogger("crypte")

_RETRY_PAUSES = (0.1, 0.4, 1.5)
_TURN_SECONDS = 300  # the longest that one request waits out refusals with 429


class AskOptions(TypedDict, total=False):
    noise: Noise  # "joint" unless given
    rho: Number | None  # in place of epsilon, for Gaussian noise
    nonnegative: bool  # move counts up from below zero, keeping their total
    query_id: str | None  # a repeat under the same id gets the stored answer, free
    progress: OnProgress | None  # is told how much of a scan is done, from 0 to 1


class ExplainOptions(TypedDict, total=False):
    epsilon: Number | None
    rho: Number | None
    error: float | None  # in place of epsilon: find the epsilon for 95% intervals of ±error
    noise: Noise
    nonnegative: bool


class Session[Mode: Blocking | Async]:
    def __init__(self, profile: Profile, mode: Mode) -> None:
        self.profile, self.mode = profile, mode
        self._tokens: dict[Endpoint, TokenInfo] = {}
        self.heads = LedgerHeads(profile.analytics_url)

    @cached_property
    def analytics(self) -> Endpoint:
        url, token = self._setting("analytics_url"), self._setting("token")
        return Endpoint("Analytics Server", url, token, self.profile.analytics_roots)

    @cached_property
    def csp(self) -> Endpoint:
        token = self.profile.csp_token or reader_pass(self._setting("token"))
        return Endpoint("CSP", self._setting("csp_url"), token, self.profile.csp_roots)

    @property
    def csp_as_operator(self) -> Endpoint:
        self._setting("csp_token")
        return self.csp

    async def once(
        self, to: Endpoint, method: str, path: str, message: Model | None = None
    ) -> httpx.Response:
        """It takes effect at most once: a request that is refused with 429 has done nothing."""
        body, waited = json_body(message), 0
        while True:
            try:
                return to.checked(await self.mode.send(to, method, f"/v1{path}", body))
            except httpx.TransportError as error:
                raise to.unreachable(error) from None
            except TooManyRequests as refusal:
                if (waited := waited + refusal.retry_after) > _TURN_SECONDS:
                    raise
                await self.mode.sleep(refusal.retry_after)

    async def call(
        self, to: Endpoint, method: str, path: str, message: Model | None = None
    ) -> bytes:
        """For a request that does no harm if it arrives twice."""
        return (await self.reply(to, method, path, message)).content

    async def reply(
        self, to: Endpoint, method: str, path: str, message: Model | None = None
    ) -> httpx.Response:
        return await self._repeating(lambda: self.once(to, method, path, message))

    async def fetch[R](self, kind: type[R], to: Endpoint, path: str) -> R:
        return TypeAdapter(kind).validate_json(await self.call(to, "GET", path))

    async def dataset_info(self, name: str) -> DatasetInfo:
        return await self.fetch(DatasetInfo, self.csp, f"/datasets/{name}")

    async def witness(self, seen: Witness) -> None:
        """Remember a ledger's head. It is a `Conflict` if the ledger lacks the last one."""
        self.heads.link(seen)
        earlier = self.heads.of(seen.dataset_id)
        if earlier and earlier != seen and not await self.fetch(bool, self.csp, earlier.path):
            raise both_rolled_back(earlier)
        self.heads.advance(seen)

    async def own_token(self, server: Endpoint) -> TokenInfo:
        if server not in self._tokens:
            self._tokens[server] = await self.fetch(TokenInfo, server, "/tokens/own")
        return self._tokens[server]

    async def own_name(self) -> str:
        """The name to which uploads and queries belong."""
        return (await self.own_token(self.analytics)).name

    async def grant_own_delta(self, dataset: str, query_id: str | None, delta: Decimal) -> None:
        """If the CSP's operator is the one who asks, the query gets the delta that it names."""
        if delta and self.profile.csp_token:
            grant = DeltaGrant(analyst=await self.own_name(), query_id=query_id, delta=delta)
            await self.call(self.csp, "PUT", f"/datasets/{dataset}/delta-grant", grant)

    async def explain(self, asked: Asked, goal: Mapping[str, object]) -> Explanation:
        with validating("query"):
            preview = Preview.model_validate({**asked, **goal})
        reply = await self.call(self.analytics, "POST", "/explain", await self._with_ids(preview))
        return Explanation.model_validate_json(reply)

    async def ask(self, asked: Asked, epsilon: Number | None, options: AskOptions) -> bytes:
        """The answer's JSON."""
        if "id" in options:  # HTTP's name for it, which would be overwritten below
            raise InvalidInput("Name a query with query_id=, not id=.")
        fields: dict[str, Any] = {**asked, **options, "epsilon": epsilon}
        progress, query_id = fields.pop("progress", None), fields.pop("query_id", None)
        with validating("query"):
            request = Query.model_validate(fields | {"id": query_id or secrets.token_hex(16)})
        request = await self._with_ids(request)
        plans = [table.plan for table in request.each_table.values() if table.plan]
        payers = _datasets_of(plans[0]) if plans else []
        deltas = [plan.pick.delta for plan in plans if isinstance(plan.pick, StableCounts)]
        for dataset in payers:
            await self.grant_own_delta(dataset, request.id, reduce(added, deltas, Decimal()))
        # Only the AS parses SQL, so any word of it may be the dataset's name.
        text = " ".join(table.sql or "" for table in request.each_table.values()).lower()
        seen = self.heads.among({*re.findall(r"\w+", text), *payers})
        reply = await self.run_job("/queries", request, progress, seen)
        evidence = json.loads(reply)["evidence"]
        for head in filter(None, map(evidence.get, ("ledger", "joined"))):
            await self._witness_answer(Witness.model_validate(head), seen)
        return reply

    async def run_job(
        self,
        path: str,
        request: Query | CrossProduct | NewIndex,
        progress: OnProgress | None,
        seen: Collection[Witness] = (),
    ) -> bytes:
        """Start long work under the request's id, and wait for it. An interrupt cancels it."""
        path += "?" + "".join(f"seen={witness.text}&" for witness in seen)
        try:
            return await self._repeating(lambda: self._submit(path, request, progress))
        except Unavailable as error:
            raise Unavailable(
                f"{error} Ask again with the query id {request.id!r} to be charged at most once."
            ) from None
        except KeyboardInterrupt, asyncio.CancelledError:
            with suppress(CrypteError):
                await self.once(self.analytics, "DELETE", f"/queries/{request.id}?analyst=")
            raise

    async def result(self, query: object, epsilon: Number | None, options: AskOptions) -> Result:
        return Result.model_validate_json(await self.ask(form_of(query), epsilon, options))

    async def _with_ids[Q: Query](self, question: Q) -> Q:
        """If a plan counts a column, only the schemas tell whether that is a person's id."""
        tables = question.each_table
        plans = {n: t.plan for n, t in tables.items() if t.plan and may_count_ids(t.plan)}
        people = {}
        for name in {name for plan in plans.values() for name in _datasets_of(plan)}:
            info = await self.fetch(DatasetInfo, self.analytics, f"/datasets/{name}")
            people[name] = info.definition.person
        tables = tables | {n: tables[n].but(plan=counting_ids(p, people)) for n, p in plans.items()}
        if question.tables:
            return question.but(tables=tables)
        return question.but(plan=tables[SINGLE].plan)

    async def _witness_answer(self, latest: Witness, seen: Collection[Witness]) -> None:
        if any(witness.dataset_id == latest.dataset_id for witness in seen):
            self.heads.advance(latest)
            return
        try:
            await self.witness(latest)
        except CrypteError as error:  # the answer is paid for, so it is still handed over
            _log.warning("The ledger was not confirmed, and the next query checks it: %s", error)

    async def _submit(
        self, path: str, request: Query | CrossProduct | NewIndex, progress: OnProgress | None
    ) -> bytes:
        wait = f"evidence=true&wait={0.25 if progress else 30}"
        response = await self.once(self.analytics, "POST", path + wait, request)
        while response.status_code == httpx.codes.ACCEPTED:
            if progress:
                progress(Progress.model_validate_json(response.content).done)
            try:
                response = await self.once(
                    self.analytics, "GET", f"/queries/{request.id}?{wait}&analyst="
                )
            except NotFound:  # the AS has restarted, or the job leaves nothing to fetch
                response = await self.once(self.analytics, "POST", path + wait, request)
        return response.content

    async def _repeating[R](self, action: Callable[[], Awaitable[R]]) -> R:
        for pause in _RETRY_PAUSES:
            with suppress(Unavailable):
                return await action()
            await self.mode.sleep(pause)
        return await action()

    def _setting(self, key: str) -> str:
        if not (value := getattr(self.profile, key)):
            raise InvalidInput(
                f"This needs `{key}`: set it in the profile, or CRYPTE_{key.upper()}."
            )
        return str(value)


class Handle[Mode: Blocking | Async]:
    """An object of the SDK that talks to the servers."""

    _session: Session[Mode]

    @property
    def _mode(self) -> Mode:
        return self._session.mode


def _datasets_of(plan: Plan) -> list[str]:
    return [plan.dataset, plan.join.dataset] if plan.join else [plan.dataset]


def checked_id(text: str) -> str:
    """An id that is safe to put in a URL's path."""
    with validating("id"):
        return TypeAdapter[str](Identifier).validate_python(text)


def checked_dataset(name: str) -> str:
    with validating("dataset name (lower-case letters, digits and _)"):
        return TypeAdapter[str](DatasetName).validate_python(name)


def form_of(query: object) -> Asked:
    """SQL, a plan, or operators that have built one."""
    plan = getattr(query, "plan", query)
    return {"plan": plan} if isinstance(plan, Plan) else {"sql": query}
