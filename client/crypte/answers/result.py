"""A noisy answer: its rows, their intervals, and the forms that it can take."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from pydantic import TypeAdapter

from crypte.answers.page import notebook_html
from crypte.answers.text_tables import printable, shown_text
from crypte.files import FilePath
from crypte_common.errors import InvalidInput
from crypte_common.estimation.evidence import estimates_of, evidence_of
from crypte_common.estimation.tables import tabulate
from crypte_common.model import validating
from crypte_common.presentation.presenter import Presenter
from crypte_common.query.plan import SINGLE, Plan
from crypte_common.wire.queries import Answer, Confidence, Grid
lazy from crypte.answers.plots import plot

PlotKind = Literal["bars", "line", "cdf", "heatmap"]


class Result(Answer):
    """A noisy answer. Its intervals, frames and plots cost no further budget."""

    table: str = SINGLE  # its name within a table set
    if TYPE_CHECKING:  # only the query tells a cell's type
        rows: tuple[tuple[Any, ...], ...]

    @property
    def plan(self) -> Plan:
        """The plan that was answered."""
        return evidence_of(self).plans.tables[self.table].plan

    @property
    def value(self) -> Any:
        """The one value of an answer that has one row and one column."""
        if len(self.rows) != 1 or len(self.columns) != 1:
            raise InvalidInput(
                f"The answer has {len(self.rows)} rows and {len(self.columns)} columns, "
                "not one value. Use to_dicts()."
            )
        return self.rows[0][0]

    def grid(self, confidence: float | None = None) -> Grid:
        """With a confidence, each noisy `x` is followed by `x_low`, `x_high` and `x_swamped`."""
        if confidence is None:
            return self
        estimates = estimates_of(self, checked_confidence(confidence))
        return tabulate(estimates.physical.bindings[self.table], estimates)

    def to_dicts(self, confidence: float | None = None) -> list[dict[str, Any]]:
        """The rows of `grid`, each as a dict."""
        grid = self.grid(confidence)
        return [dict(zip(grid.columns, row, strict=True)) for row in grid.rows]

    def to_pandas(self, confidence: float | None = None) -> Any:
        """The rows of `grid`, as a pandas frame."""
        grid = self.grid(confidence)
        return optional_library("pandas").DataFrame(list(grid.rows), columns=list(grid.columns))

    def to_polars(self, confidence: float | None = None) -> Any:
        """The rows of `grid`, as a polars frame."""
        grid = self.grid(confidence)
        return optional_library("polars").DataFrame(
            list(grid.rows), list(grid.columns), orient="row", infer_schema_length=None
        )

    def plot(
        self,
        path: FilePath | None = None,
        *,
        kind: PlotKind | None = None,
        output: str | None = None,
        confidence: float = 0.95,
        title: str | None = None,
        hide_below: int | None = None,
    ) -> Any:
        """A matplotlib figure of the noisy outputs, or of one; saved too if given a `path`."""
        optional_library("matplotlib")
        presenter = Presenter(self, checked_confidence(confidence), hide_below)
        table = presenter.table(self.table, kind=kind)
        return plot(table, output, title, [presenter.about(), *self.notes], path)

    def __str__(self) -> str:
        table = Presenter(self).table(self.table, charted=False)
        return "\n".join([shown_text(table), *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        presenter = Presenter(self)
        table = presenter.table(self.table, charted=False)
        return notebook_html([table], presenter.about(), presenter.level, self.notes)


def checked_confidence(confidence: float) -> float:
    with validating("confidence"):
        return TypeAdapter[float](Confidence).validate_python(confidence)


def optional_library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise InvalidInput(f"This needs {name}: pip install {name}") from None
