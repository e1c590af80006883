"""Crypte's SDK: upload encrypted rows, and ask for differentially private answers.

Names are loaded on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crypte.client import Client, connect, connect_async
    from crypte.dataset import Dataset
    from crypte.expressions import col
    from crypte.local_servers import local
    from crypte.owner.encoding import check
    from crypte.owner.receipts import Receipt
    from crypte.owner.report import BadCells, Report
    from crypte.profile import Profile
    from crypte.result import Result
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
    "Receipt",
    "Report",
    "Result",
    "Schema",
    "Unauthenticated",
    "Unavailable",
    "check",
    "col",
    "connect",
    "connect_async",
    "local",
]

_HOMES = {
    "BadCells": "crypte.owner.report",
    "Client": "crypte.client",
    "Dataset": "crypte.dataset",
    "Profile": "crypte.profile",
    "Receipt": "crypte.owner.receipts",
    "Report": "crypte.owner.report",
    "Result": "crypte.result",
    "Schema": "crypte_common.schema",
    "check": "crypte.owner.encoding",
    "col": "crypte.expressions",
    "connect": "crypte.client",
    "connect_async": "crypte.client",
    "local": "crypte.local_servers",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'crypte' has no attribute {name!r}")
        return getattr(import_module(_HOMES.get(name, "crypte_common.errors")), name)

    def __dir__() -> list[str]:
        return __all__
