"""Who may do what. Tokens are stored as hashes, and are revoked rather than deleted."""

import secrets
from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import Connection, Row, insert, select, update

from crypte_common.errors import Forbidden, NotFound, Unauthenticated
from crypte_common.messages import IssuedToken, NewToken, TokenInfo, UserRole
from crypte_common.orders import Reader
from crypte_common.server.database import Database
from crypte_common.tokens import new_token, reader_pass, token_hash

Role = UserRole | Literal["analytics", "reader"]
Origin = Literal["settings", "command", "pairing"]


class Principal(TokenInfo):
    """The holder of a live token. Uploads and queries belong to its name."""

    def require(self, *roles: Role) -> None:
        if self.role not in roles:
            raise Forbidden(f"This needs the role {' or '.join(roles)}; the token has {self.role}.")

    def may_use(self, dataset: str) -> bool:
        return self.datasets is None or dataset in self.datasets

    def require_dataset(self, dataset: str) -> None:
        if not self.may_use(dataset):
            scope = ", ".join(self.datasets or ())
            raise Forbidden(f"The token is not valid for this dataset, only for: {scope}.")


class TokenStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._tokens = database.tables["tokens"]

    def authenticate(self, authorization: str) -> Principal:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("Send a token in the header `Authorization: Bearer <token>`.")
        with self._database.reading() as connection:
            row = self._find(connection, token_hash(token.strip()))
        if row is None or row.revoked:
            raise Unauthenticated("The token is unknown or has been revoked.")
        return Principal(**_public(row))

    def issue(self, request: NewToken) -> IssuedToken:
        token = new_token()
        with self._database.writing() as connection:
            row = self._add(connection, token, origin="issued", **request.model_dump())
        return IssuedToken(**_public(row), token=token)

    def install(self, origin: Origin, role: Role, token: str | None) -> None:
        """Make `token` the only live one that came from `origin`."""
        tokens, hashed = self._tokens, token_hash(token or "")
        replaced = (tokens.c.origin == origin) & (tokens.c.hash != hashed) & ~tokens.c.revoked
        with self._database.writing() as connection:
            connection.execute(update(tokens).where(replaced).values(revoked=True, published=False))
            if token and self._find(connection, hashed) is None:
                self._add(connection, token, origin=origin, name=role, role=role, datasets=None)

    def revoke(self, token_id: str) -> TokenInfo:
        change = update(self._tokens).values(revoked=True, published=False)
        with self._database.writing() as connection:
            found = change.where(self._tokens.c.id == token_id).returning(self._tokens)
            row = connection.execute(found).first()
        if row is None:
            raise NotFound(f"No token has the id {token_id!r}.")
        return TokenInfo(**_public(row))

    def all(self) -> list[TokenInfo]:
        with self._database.reading() as connection:
            rows = connection.execute(select(self._tokens).order_by("name", "id"))
            return [TokenInfo(**_public(row)) for row in rows]

    def unpublished(self) -> Sequence[Reader]:
        """At the AS: the passes whose state the CSP has not confirmed."""
        with self._database.reading() as connection:
            rows = connection.execute(select(self._tokens).filter_by(published=False))
            return [
                Reader(pass_hash=row.pass_hash, datasets=row.datasets, revoked=row.revoked)
                for row in rows
            ]

    def mark_published(self, reader: Reader) -> None:
        unchanged = update(self._tokens).filter_by(**reader.model_dump(exclude={"datasets"}))
        with self._database.writing() as connection:
            connection.execute(unchanged.values(published=True))

    def publish_again(self) -> None:
        """A restored CSP has forgotten the passes that were issued or revoked since its backup."""
        with self._database.writing() as connection:
            connection.execute(update(self._tokens).values(published=False))

    def admit(self, reader: Reader) -> None:
        """At the CSP: record a pass. It can do nothing but read, and revoking it is final."""
        with self._database.writing() as connection:
            if self._find(connection, reader.pass_hash) is None:
                fields = {"origin": "analytics", "name": "reader", "role": "reader"}
                self._insert(connection, hash=reader.pass_hash, datasets=reader.datasets, **fields)
            if reader.revoked:
                own = update(self._tokens).filter_by(hash=reader.pass_hash, role="reader")
                connection.execute(own.values(revoked=True))

    def _find(self, connection: Connection, hashed: str) -> Row[Any] | None:
        return connection.execute(select(self._tokens).filter_by(hash=hashed)).first()

    def _add(self, connection: Connection, token: str, **fields: object) -> Row[Any]:
        pass_hash = token_hash(reader_pass(token))
        return self._insert(connection, hash=token_hash(token), pass_hash=pass_hash, **fields)

    def _insert(self, connection: Connection, **fields: object) -> Row[Any]:
        fresh = {"id": secrets.token_hex(8), "revoked": False, "published": False, **fields}
        return connection.execute(insert(self._tokens).values(fresh).returning(self._tokens)).one()


def _public(row: Row[Any]) -> dict[str, Any]:
    return {field: getattr(row, field) for field in TokenInfo.model_fields}
