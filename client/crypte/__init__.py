"""Crypte's SDK: upload encrypted rows, and ask for differentially private answers.

Names are loaded on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crypte.answers.range_tree import RangeTree as RangeTree
    from crypte.answers.result import Result as Result
    from crypte.answers.table_release import TableRelease as TableRelease
    from crypte.client import Client as Client
    from crypte.client import connect as connect
    from crypte.client import connect_async as connect_async
    from crypte.client import local as local
    from crypte.connection.profile import Profile as Profile
    from crypte.dataset import Dataset as Dataset
    from crypte.dataset import check as check
    from crypte.models.counts.independence import IndependenceFit as IndependenceFit
    from crypte.models.counts.logistic import LogisticFit as LogisticFit
    from crypte.models.counts.survival import SurvivalFit as SurvivalFit
    from crypte.models.fit import Fit as Fit
    from crypte.models.linear import LinearFit as LinearFit
    from crypte.models.means import DifferenceFit as DifferenceFit
    from crypte.models.query import ModelQuery as ModelQuery
    from crypte.owner.consent.terms import Terms as Terms
    from crypte.owner.receipts import Receipt as Receipt
    from crypte.owner.report import BadCells as BadCells
    from crypte.owner.report import Report as Report
    from crypte.query.expressions import cases as cases
    from crypte.query.expressions import col as col
    from crypte.query.expressions import count as count
    from crypte.query.expressions import share as share
    from crypte.query.expressions import when as when
    from crypte_common.errors import BudgetExceeded as BudgetExceeded
    from crypte_common.errors import Cancelled as Cancelled
    from crypte_common.errors import Conflict as Conflict
    from crypte_common.errors import CrypteError as CrypteError
    from crypte_common.errors import Forbidden as Forbidden
    from crypte_common.errors import InvalidInput as InvalidInput
    from crypte_common.errors import LimitExceeded as LimitExceeded
    from crypte_common.errors import NotCovered as NotCovered
    from crypte_common.errors import NotFound as NotFound
    from crypte_common.errors import TooManyRequests as TooManyRequests
    from crypte_common.errors import Unauthenticated as Unauthenticated
    from crypte_common.errors import Unavailable as Unavailable
    from crypte_common.schema import Schema as Schema
else:
    _NAMES = {
        "crypte.answers.range_tree": "RangeTree",
        "crypte.answers.result": "Result",
        "crypte.answers.table_release": "TableRelease",
        "crypte.client": "Client connect connect_async local",
        "crypte.connection.profile": "Profile",
        "crypte.dataset": "Dataset check",
        "crypte.models.fit": "Fit",
        "crypte.models.counts.independence": "IndependenceFit",
        "crypte.models.linear": "LinearFit",
        "crypte.models.counts.logistic": "LogisticFit",
        "crypte.models.counts.survival": "SurvivalFit",
        "crypte.models.means": "DifferenceFit",
        "crypte.models.query": "ModelQuery",
        "crypte.owner.consent.terms": "Terms",
        "crypte.owner.receipts": "Receipt",
        "crypte.owner.report": "BadCells Report",
        "crypte.query.expressions": "cases col count share when",
        "crypte_common.errors": "BudgetExceeded Cancelled Conflict CrypteError Forbidden "
        "InvalidInput LimitExceeded NotCovered NotFound TooManyRequests Unauthenticated "
        "Unavailable",
        "crypte_common.schema": "Schema",
    }
    _HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'crypte' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
