"""Every error that a user can cause, and its form on the wire (RFC 9457 problem details).

A message is built from public facts only: it may travel to either server and into their logs.
"""

from collections.abc import Mapping
from typing import ClassVar

_TYPE_PREFIX = "urn:crypte:problem:"


class CrypteError(Exception):
    """The base of all of Crypte's errors."""

    code: ClassVar[str] = "error"
    status: ClassVar[int] = 500

    def to_problem(self) -> dict[str, str | int]:
        return {
            "type": _TYPE_PREFIX + self.code,
            "title": self.code.replace("-", " ").capitalize(),
            "status": self.status,
            "detail": str(self),
        }

    @staticmethod
    def from_problem(problem: Mapping[str, object]) -> CrypteError:
        kinds = {_TYPE_PREFIX + kind.code: kind for kind in CrypteError.__subclasses__()}
        return kinds.get(str(problem.get("type")), CrypteError)(problem.get("detail"))


class InvalidInput(CrypteError):
    """A schema, file, query or setting is wrong or not supported."""

    code, status = "invalid-input", 422


class NotCovered(CrypteError):
    """The dataset keeps no rows, and none of its views holds the query's columns."""

    code, status = "not-covered", 422


class NotSealed(CrypteError):
    """Between the servers: the seed of an upload's rows does not open."""

    code, status = "not-sealed", 422


class LimitExceeded(CrypteError):
    """A request is past a stated limit of size or nesting."""

    code, status = "limit-exceeded", 413


class TooManyRequests(CrypteError):
    """The token is past its rate, or too many queries are running. Nothing was done."""

    code, status = "too-many-requests", 429

    def __init__(self, detail: object, retry_after: int = 1) -> None:
        super().__init__(detail)
        self.retry_after = retry_after  # seconds


class OutOfStep(CrypteError):
    """A frame between the servers does not fit the protocol. No upload or query is to blame."""

    code, status = "out-of-step", 422


class Unauthenticated(CrypteError):
    """The token is missing, unknown or revoked."""

    code, status = "unauthenticated", 401


class Forbidden(CrypteError):
    """The token's role or scope does not allow this."""

    code, status = "forbidden", 403


class BudgetExceeded(CrypteError):
    """The query costs more than the dataset has left. Nothing was charged."""

    code, status = "budget-exceeded", 403


class NotFound(CrypteError):
    """No such dataset, upload, query or token."""

    code, status = "not-found", 404


class Conflict(CrypteError):
    """The request contradicts what is stored, such as a used id with other content."""

    code, status = "conflict", 409


class NotCompared(CrypteError):
    """Between the servers: the AS must first compare the dataset with the CSP."""

    code, status = "not-compared", 409


class Cancelled(CrypteError):
    """The query was cancelled before its release. Nothing was charged."""

    code, status = "cancelled", 409


class Unavailable(CrypteError):
    """A server cannot be reached. It is safe to repeat the request under the same id."""

    code, status = "unavailable", 503


def missing_extra(feature: str, extra: str) -> InvalidInput:
    """It spells out the command, since the name `crypte` on PyPI is another project's."""
    return InvalidInput(
        f"{feature} needs Crypte's extra `{extra}`. In a checkout, run: "
        f"pip install -c requirements/cluster.txt '.[{extra}]'"
    )
