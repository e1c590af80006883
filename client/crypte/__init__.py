"""Crypte's SDK: upload encrypted rows, and ask for differentially private answers.

Names are loaded on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crypte.answers.range_tree import RangeTree
    from crypte.answers.result import Result
    from crypte.answers.table_release import TableRelease
    from crypte.client import Client, connect, connect_async, local
    from crypte.connection.profile import Profile
    from crypte.dataset import Dataset
    from crypte.owner.consent.terms import Terms
    from crypte.owner.encoding import check
    from crypte.owner.receipts import Receipt
    from crypte.owner.report import BadCells, Report
    from crypte.query.expressions import cases, col, count, share
    from crypte_common.errors import (
        BudgetExceeded,
        Cancelled,
        Conflict,
        CrypteError,
        Forbidden,
        InvalidInput,
        LimitExceeded,
        NotCovered,
        NotFound,
        TooManyRequests,
        Unauthenticated,
        Unavailable,
    )
    from crypte_common.schema import Schema

__all__ = [
    "BadCells",
    "BudgetExceeded",
    "Cancelled",
    "Client",
    "Conflict",
    "CrypteError",
    "Dataset",
    "Forbidden",
    "InvalidInput",
    "LimitExceeded",
    "NotCovered",
    "NotFound",
    "Profile",
    "RangeTree",
    "Receipt",
    "Report",
    "Result",
    "Schema",
    "TableRelease",
    "Terms",
    "TooManyRequests",
    "Unauthenticated",
    "Unavailable",
    "cases",
    "check",
    "col",
    "connect",
    "connect_async",
    "count",
    "local",
    "share",
]

_HOMES = {
    "BadCells": "crypte.owner.report",
    "Client": "crypte.client",
    "Dataset": "crypte.dataset",
    "Profile": "crypte.connection.profile",
    "Receipt": "crypte.owner.receipts",
    "Report": "crypte.owner.report",
    "Result": "crypte.answers.result",
    "Schema": "crypte_common.schema",
    "Terms": "crypte.owner.consent.terms",
    "check": "crypte.owner.encoding",
    "cases": "crypte.query.expressions",
    "count": "crypte.query.expressions",
    "share": "crypte.query.expressions",
    "RangeTree": "crypte.answers.range_tree",
    "TableRelease": "crypte.answers.table_release",
    "col": "crypte.query.expressions",
    "connect": "crypte.client",
    "connect_async": "crypte.client",
    "local": "crypte.client",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'crypte' has no attribute {name!r}")
        return getattr(import_module(_HOMES.get(name, "crypte_common.errors")), name)

    def __dir__() -> list[str]:
        return __all__
