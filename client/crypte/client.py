"""The SDK's entry point."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TypedDict, Unpack

from pydantic import TypeAdapter

from crypte.dataset import Dataset
from crypte.files import FilePath, SchemaSource, load_schema
from crypte.modes import Async, Blocking, Mode, operation
from crypte.profile import Profile, load_profile
from crypte.result import Result
from crypte.session import Handle, Number, OnProgress, Session, checked_dataset, checked_id
from crypte_common.messages import (
    DatasetInfo,
    Explanation,
    IssuedToken,
    NewDataset,
    NewToken,
    TokenInfo,
    UserRole,
)
from crypte_common.model import validating
from crypte_common.paillier import KeyBits
from crypte_common.plan import Noise, Plan


class Overrides(TypedDict, total=False):
    analytics_url: str | None
    csp_url: str | None
    token: str | None
    csp_token: str | None
    analytics_ca: FilePath | None
    csp_ca: FilePath | None
    receipts_dir: FilePath | None


class Client(Handle[Mode]):
    """Made by `connect`, `connect_async` or `local`."""

    def __init__(self, profile: Profile, mode: Mode, owned: ExitStack | None = None) -> None:
        self._session, self._owned = Session(profile, mode), owned or ExitStack()
        self.profile = profile
        self.analytics_url, self.csp_url = profile.analytics_url, profile.csp_url

    def dataset(self, name: str) -> Dataset[Mode]:
        return Dataset(self._session, checked_dataset(name))

    @operation
    async def create_dataset(
        self, name: str, schema: SchemaSource, *, budget: Number, key_bits: KeyBits = 3072
    ) -> Dataset[Mode]:
        """For the CSP's operator. The schema and the budget can never be changed."""
        dataset, session = self.dataset(name), self._session
        fields = {"schema": load_schema(schema), "budget": budget, "key_bits": key_bits}
        with validating("dataset"):
            request = NewDataset.model_validate({"name": name, **fields})
        await session.once(session.csp_as_operator, "POST", "/datasets", request)
        return dataset

    @operation
    async def datasets(self) -> list[DatasetInfo]:
        reply = await self._session.call(self._session.csp, "GET", "/datasets")
        return TypeAdapter(list[DatasetInfo]).validate_json(reply)

    @operation
    async def sql(
        self,
        query: str | Plan,
        *,
        epsilon: Number,
        noise: Noise = "joint",
        query_id: str | None = None,
        progress: OnProgress | None = None,
    ) -> Result:
        """Spend `epsilon`, the whole charge. A repeat under the same `query_id` is free."""
        return await self._session.ask(query, epsilon, noise, query_id, progress)

    @operation
    async def explain(
        self, query: str | Plan, *, epsilon: Number, noise: Noise = "joint"
    ) -> Explanation:
        """What a query would cost and how it would run. Free."""
        return await self._session.explain(query, epsilon, noise)

    @operation
    async def cancel(self, query_id: str) -> None:
        """Stop a running query, which then costs nothing."""
        await self._session.once(
            self._session.analytics, "DELETE", f"/queries/{checked_id(query_id)}"
        )

    @operation
    async def create_token(
        self, name: str, role: UserRole, datasets: Sequence[str] | None = None
    ) -> IssuedToken:
        """For the AS's operator. Uploads and queries belong to `name`, so tokens can rotate."""
        with validating("token"):
            request = NewToken.model_validate({"name": name, "role": role, "datasets": datasets})
        reply = await self._session.once(self._session.analytics, "POST", "/tokens", request)
        return IssuedToken.model_validate_json(reply.content)

    @operation
    async def tokens(self) -> list[TokenInfo]:
        reply = await self._session.call(self._session.analytics, "GET", "/tokens")
        return TypeAdapter(list[TokenInfo]).validate_json(reply)

    @operation
    async def revoke_token(self, token_id: str) -> None:
        await self._session.call(
            self._session.analytics, "DELETE", f"/tokens/{checked_id(token_id)}"
        )

    @operation
    async def close(self) -> None:
        """Close the connections, and stop the servers if `local` started them."""
        with self._owned:
            await self._mode.close()

    def __enter__(self: "Client[Blocking]") -> "Client[Blocking]":
        return self

    def __exit__(self: "Client[Blocking]", *_: object) -> None:
        self.close()

    async def __aenter__(self: "Client[Async]") -> "Client[Async]":
        return self

    async def __aexit__(self: "Client[Async]", *_: object) -> None:
        await self.close()


def connect(
    profile: Profile | FilePath | None = None, **overrides: Unpack[Overrides]
) -> Client[Blocking]:
    """Use the given profile, or else CRYPTE_PROFILE and the other CRYPTE_ variables."""
    return Client(load_profile(profile, dict(overrides)), Blocking())


def connect_async(
    profile: Profile | FilePath | None = None, **overrides: Unpack[Overrides]
) -> Client[Async]:
    """Like `connect`, but every call that reaches a server is awaited."""
    return Client(load_profile(profile, dict(overrides)), Async())
