"""The SDK's entry point."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypedDict, Unpack
from urllib.parse import urlencode

from crypte.answers.result import Result
from crypte.answers.table_release import TableRelease
from crypte.connection.modes import Async, Blocking, Mode, operation, spelled_out
from crypte.connection.profile import Profile, load_profile
from crypte.connection.session import (
    Asked,
    AskOptions,
    ExplainOptions,
    Handle,
    Number,
    Session,
    checked_dataset,
    checked_id,
    form_of,
)
from crypte.dataset import Dataset
from crypte.files import FilePath, SchemaSource, load_schema
from crypte.owner.consent.offer import Offer
from crypte.periods import DateRange, checked_dates
from crypte.query.operators import Measurable
from crypte.sandbox.rehearsal import stand_in
from crypte.sandbox.servers import running_servers
from crypte_common.crypto.paillier import KeyBits
from crypte_common.errors import Conflict, InvalidInput
from crypte_common.model import validating
from crypte_common.query.plan import Plan
from crypte_common.wire.datasets import (
    DatasetInfo,
    IssuedToken,
    NewDataset,
    NewToken,
    TokenInfo,
    UserRole,
)
from crypte_common.wire.queries import Explanation, PastQuery, RunningJob
lazy from crypte.models.kinds import fit_of

Query = str | Plan | Measurable[Any]
# Each value is a Query or a (Query, weight). A checker infers `object` for a dict that has both.
Tables = Mapping[str, object]


class Overrides(TypedDict, total=False):
    analytics_url: str | None
    csp_url: str | None
    token: str | None
    csp_token: str | None
    analytics_ca: FilePath | None
    csp_ca: FilePath | None
    analytics_certificate: str | None
    csp_certificate: str | None
    receipts_dir: FilePath | None


class Client(Handle[Mode]):
    """Made by `connect`, `connect_async` or `local`."""

    def __init__(self, profile: Profile, mode: Mode, owned: ExitStack | None = None) -> None:
        self._session, self._owned = Session(profile, mode), owned or ExitStack()
        self.profile = profile
        self.analytics_url, self.csp_url = profile.analytics_url, profile.csp_url

    def dataset(self, name: str) -> Dataset[Mode]:
        """The dataset of that name. No server is asked until it is used."""
        return Dataset(self._session, checked_dataset(name))

    @operation
    async def create_dataset(
        self,
        name: str,
        schema: SchemaSource,
        *,
        budget: Number,
        delta: Number | None = None,
        gaussian: bool = False,
        key_bits: KeyBits = 3072,
        period: str | None = None,
        dates: DateRange | None = None,
        date_column: str | None = None,
        lifetime_budget: Number | None = None,
    ) -> Dataset[Mode]:
        """For the CSP's operator: make a dataset. Its budget can never be changed, and its schema
        can only grow. With `gaussian`, part of the budget pays at once for opening Gaussian noise.
        With `period`, the name of the first, each period gets the budget, and `lifetime_budget`
        caps their sum. `dates` and `date_column` are as for `Dataset.open_period`."""
        session = self._session
        fields = {"name": checked_dataset(name), "schema": load_schema(schema), "budget": budget}
        with validating("dataset"):
            request = NewDataset.model_validate(
                fields
                | {"delta": delta, "gaussian": gaussian, "key_bits": key_bits}
                | {"period": period, "lifetime_budget": lifetime_budget}
                | {"dates": checked_dates(dates, date_column)}
            )
        reply = await session.once(session.csp_as_operator, "POST", "/datasets", request)
        (offer := Offer(session, reply)).trust_own_csp()
        return Dataset(session, name, offer.info.id)

    @operation
    async def datasets(self) -> list[DatasetInfo]:
        """The datasets that your token may use, from the CSP."""
        return await self._session.fetch(list[DatasetInfo], self._session.csp, "/datasets")

    @operation
    async def sql(
        self, query: Query, *, epsilon: Number | None = None, **options: Unpack[AskOptions]
    ) -> Result:
        """Spend `epsilon`, the whole charge, on a noisy answer."""
        return await self._session.result(query, epsilon, options)

    @operation
    async def release(
        self, tables: Tables, *, epsilon: Number | None = None, **options: Unpack[AskOptions]
    ) -> TableRelease:
        """A set of tables whose margins agree, charged all or nothing. Give a table as a query, or
        as a pair of a query and its weight in the budget."""
        return TableRelease(await self._session.ask(_set_of(tables), epsilon, options))

    @operation
    async def explain(
        self, query: Query | Tables, **options: Unpack[ExplainOptions]
    ) -> Explanation:
        """The cost, source and expected error of a query or a table set. Free."""
        asked = _set_of(query) if isinstance(query, Mapping) else form_of(query)
        return await self._session.explain(asked, options)

    @operation
    async def history(self, limit: int = 100, offset: int = 0) -> list[PastQuery]:
        """Your past queries, newest first, or everyone's for the AS's operator."""
        path = f"/queries?limit={limit:d}&offset={offset:d}"
        return await self._session.fetch(list[PastQuery], self._session.analytics, path)

    @operation
    async def answer(self, query_id: str, *, analyst: str | None = None) -> Any:
        """A past `Result`, `TableRelease` or fit, free.
        An operator names the `analyst` if several have the id."""
        path = _query_path(query_id, analyst, evidence="true", wait="50")
        response = await self._session.once(self._session.analytics, "GET", path)
        if "done" in (fields := response.json()):
            raise Conflict(f"The query {query_id!r} is still running.")
        if "model" in fields["evidence"]:
            return await self._mode.compute(lambda: fit_of(TableRelease(response.content)))
        return TableRelease(response.content) if "tables" in fields else Result(**fields)

    def rehearsal(
        self: Client[Blocking], *datasets: str, rows: int | None = None
    ) -> Client[Blocking]:
        """Local servers with made-up rows under the same names, schemas and budgets. Free."""
        infos = [self.dataset(name).info() for name in datasets] or self.datasets()
        analyst = self._mode.run(self._session.own_name())
        with ExitStack() as stack:
            stage = stack.enter_context(local())
            for info in infos:
                create = partial(stage.create_dataset, info.name, key_bits=2048)
                stand_in(self.dataset(info.name), info, analyst, create, rows)
            stack.pop_all()
        return stage

    @operation
    async def jobs(self) -> list[RunningJob]:
        """Your running queries, previews, caches and indexes, or everyone's for an operator."""
        return await self._session.fetch(list[RunningJob], self._session.analytics, "/jobs")

    @operation
    async def cancel(self, query_id: str, *, analyst: str | None = None) -> None:
        """Stop a running job, which then costs nothing."""
        await self._session.once(self._session.analytics, "DELETE", _query_path(query_id, analyst))

    @operation
    async def create_token(
        self,
        name: str,
        role: UserRole,
        datasets: Sequence[str] | None = None,
        *,
        ahead: bool = False,
    ) -> IssuedToken:
        """For the AS's operator. Uploads and queries belong to `name`, so tokens can rotate. With
        `ahead`, a dataset need not exist yet: the token is for the next one of that name."""
        with validating("token"):
            request = NewToken(name=name, role=role, datasets=datasets, ahead=ahead)
        reply = await self._session.once(self._session.analytics, "POST", "/tokens", request)
        return IssuedToken.model_validate_json(reply.content)

    @operation
    async def tokens(self) -> list[TokenInfo]:
        """For the AS's operator: the issued tokens, without their secrets."""
        return await self._session.fetch(list[TokenInfo], self._session.analytics, "/tokens")

    @operation
    async def add_to_token(self, token_id: str, dataset: str) -> TokenInfo:
        """For the AS's operator: let a live token use the dataset that has this name now."""
        path = f"/tokens/{checked_id(token_id)}/datasets/{checked_dataset(dataset)}"
        reply = await self._session.call(self._session.analytics, "PUT", path)
        return TokenInfo.model_validate_json(reply)

    @operation
    async def revoke_token(self, token_id: str) -> None:
        """For the AS's operator: revoke a token by the id that `tokens` lists."""
        path = f"/tokens/{checked_id(token_id)}"
        await self._session.call(self._session.analytics, "DELETE", path)

    @operation
    async def close(self) -> None:
        """Close the connections, and stop the servers if `local` started them."""
        with self._owned:
            await self._mode.close()

    def __enter__(self: Client[Blocking]) -> Client[Blocking]:
        return self

    def __exit__(self: Client[Blocking], *_: object) -> None:
        self.close()

    async def __aenter__(self: Client[Async]) -> Client[Async]:
        return self

    async def __aexit__(self: Client[Async], *_: object) -> None:
        await self.close()


def _query_path(query_id: str, analyst: str | None, **parameters: str) -> str:
    whose = {} if analyst is None else {"analyst": analyst}
    return f"/queries/{checked_id(query_id)}?{urlencode(parameters | whose)}"


def _set_of(tables: Tables) -> Asked:
    if not isinstance(tables, Mapping):
        raise InvalidInput("A table set is a dict of names and queries.")
    pairs = {n: t if isinstance(t, tuple) and len(t) == 2 else (t, 1) for n, t in tables.items()}
    return {"tables": {n: {**form_of(query), "weight": w} for n, (query, w) in pairs.items()}}


@spelled_out
def connect(
    profile: Profile | FilePath | None = None, **overrides: Unpack[Overrides]
) -> Client[Blocking]:
    """Use the given profile, or else CRYPTE_PROFILE and the other CRYPTE_ variables."""
    return Client(load_profile(profile, dict(overrides)), Blocking())


@spelled_out
def connect_async(
    profile: Profile | FilePath | None = None, **overrides: Unpack[Overrides]
) -> Client[Async]:
    """Like `connect`, but every call that reaches a server is awaited."""
    return Client(load_profile(profile, dict(overrides)), Async())


def local(folder: FilePath | None = None) -> Client[Blocking]:
    """Start both servers, as the operator of each. Their state is kept only if given a `folder`."""
    owned = ExitStack()
    return Client(owned.enter_context(running_servers(folder)), Blocking(), owned)
