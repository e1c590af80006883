"""Who may do what. Tokens are stored as hashes, and are revoked rather than deleted."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

from sqlalchemy import Connection, Row, insert, select, update

from crypte_common.errors import Conflict, Forbidden, NotFound, Unauthenticated
from crypte_common.server.database import Database
from crypte_common.wire.datasets import IssuedToken, NewToken, TokenInfo, UserRole
from crypte_common.wire.tokens import new_token, reader_pass, token_hash

Role = UserRole | Literal["analytics", "reader"]
Origin = Literal["settings", "command", "pairing"]


class Principal(TokenInfo):
    """The holder of a live token. Uploads and queries belong to its name."""

    dataset_ids: dict[str, str]  # lacks a name until a dataset has it

    def require(self, *roles: Role) -> None:
        if self.role not in roles:
            raise Forbidden(f"This needs the role {' or '.join(roles)}; the token has {self.role}.")

    @property
    def awaits_a_dataset(self) -> bool:
        return any(name not in self.dataset_ids for name in self.datasets or ())

    def may_use(self, name: str, dataset_id: str) -> bool:
        return self.datasets is None or self.dataset_ids.get(name) == dataset_id

    def require_name(self, name: str) -> None:
        """Comes first, so that a token cannot tell which other datasets exist."""
        if self.datasets is not None and name not in self.datasets:
            scope = ", ".join(self.datasets)
            raise Forbidden(
                f"This token's datasets are: {scope}. The one you named is not among them. Check "
                "its spelling, or ask the operator to add it to the token."
            )

    def require_dataset(self, name: str, dataset_id: str) -> None:
        self.require_name(name)
        if not self.may_use(name, dataset_id):
            raise Forbidden(
                f"The token is for another dataset that had the name {name!r}. Ask the operator "
                "to add this one to it."
            )


class TokenStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._tokens = database.tables["tokens"]
        self._threads = ThreadPoolExecutor(2, "authenticate")  # so that it waits behind no work

    async def authenticate(self, authorization: str) -> Principal:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("Send a token in the header `Authorization: Bearer <token>`.")
        return await asyncio.wrap_future(
            self._threads.submit(self._holder, token_hash(token.strip()))
        )

    def issue(self, request: NewToken, dataset_ids: dict[str, str]) -> IssuedToken:
        token, fields = new_token(), request.model_dump(exclude={"ahead"})
        with self._database.writing() as connection:
            row = self._add(connection, token, origin="issued", dataset_ids=dataset_ids, **fields)
        return IssuedToken(**_public(row), token=token)

    def install(self, origin: Origin, role: Role, token: str | None) -> None:
        """Make `token` the only live one that came from `origin`."""
        tokens, hashed = self._tokens, token_hash(token or "")
        replaced = (tokens.c.origin == origin) & (tokens.c.hash != hashed) & ~tokens.c.revoked
        with self._database.writing() as connection:
            connection.execute(update(tokens).where(replaced).values(revoked=True, published=False))
            if token and self._find(connection, hashed) is None:
                self._add(connection, token, origin=origin, name=role, role=role, datasets=None)

    def add_dataset(self, token_id: str, name: str, dataset_id: str) -> TokenInfo:
        """It takes the place of any earlier dataset of that name."""
        tokens = self._tokens
        with self._database.writing() as connection:
            locked = select(tokens).filter_by(id=token_id).with_for_update()
            if (row := connection.execute(locked).first()) is None:
                raise _unknown(token_id)
            if row.revoked:
                raise Conflict(f"The token {token_id!r} has been revoked.")
            if row.datasets is None:
                raise Conflict(f"The token {token_id!r} is an operator's, and has every dataset.")
            wider = update(tokens).values(
                datasets=list(dict.fromkeys([*row.datasets, name])),
                dataset_ids=(row.dataset_ids or {}) | {name: dataset_id},
                published=False,
            )
            row = connection.execute(wider.filter_by(id=token_id).returning(tokens)).one()
        return TokenInfo(**_public(row))

    def revoke(self, token_id: str) -> TokenInfo:
        change = update(self._tokens).values(revoked=True, published=False)
        with self._database.writing() as connection:
            found = change.where(self._tokens.c.id == token_id).returning(self._tokens)
            row = connection.execute(found).first()
        if row is None:
            raise _unknown(token_id)
        return TokenInfo(**_public(row))

    def revoked(self, token_ids: set[str]) -> set[str]:
        tokens = self._tokens.c
        with self._database.reading() as connection:
            return set(
                connection.scalars(
                    select(tokens.id).where(tokens.id.in_(token_ids), tokens.revoked)
                )
            )

    def all(self) -> list[TokenInfo]:
        with self._database.reading() as connection:
            rows = connection.execute(select(self._tokens).order_by("name", "id"))
            return [TokenInfo(**_public(row)) for row in rows]

    def _holder(self, hashed: str) -> Principal:
        with self._database.reading() as connection:
            row = self._find(connection, hashed)
        if row is None or row.revoked:
            raise Unauthenticated("The token is unknown or has been revoked.")
        return Principal(**_public(row), dataset_ids=row.dataset_ids or {})

    def _find(self, connection: Connection, hashed: str) -> Row[Any] | None:
        return connection.execute(select(self._tokens).filter_by(hash=hashed)).first()

    def _add(self, connection: Connection, token: str, **fields: object) -> Row[Any]:
        pass_hash = token_hash(reader_pass(token))
        new = insert(self._tokens).values(new_row(token_hash(token), pass_hash=pass_hash, **fields))
        return connection.execute(new.returning(self._tokens)).one()


def new_row(hashed: str, **fields: object) -> dict[str, object]:
    fresh = {"id": secrets.token_hex(8), "revoked": False, "published": False}
    return {"hash": hashed, **fresh, **fields}


def _unknown(token_id: str) -> NotFound:
    return NotFound(f"No token has the id {token_id!r}.")


def _public(row: Row[Any]) -> dict[str, Any]:
    return {field: getattr(row, field) for field in TokenInfo.model_fields}
