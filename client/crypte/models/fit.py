"""What every fitted model can do: rows, a summary, a plot and a methods note."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from crypte.answers.methods import methods_note
from crypte.answers.result import checked_confidence, optional_library
from crypte.answers.table_release import TableRelease
from crypte.files import FilePath
from crypte.models.design import CompleteRows, Design
from crypte.models.measurements import Measurements
from crypte.models.summary import Summary
from crypte_common.estimation.evidence import evidence_of
from crypte_common.presentation.presenter import Presenter
from crypte_common.wire.models import Description
lazy from crypte.models import plots

Row = dict[str, Any]

SWAMPED = "Noise has made this fit meaningless. Do not report it."


class Fit[D: Description](ABC):
    """A fitted model. Its intervals and p-values cover sampling and noise together. Nothing that
    it does costs more budget."""

    tables: TableRelease
    """The noisy counts and sums behind it."""

    def __init__(self, description: D, measured: Measurements) -> None:
        self.description, self._measured = description, measured

    @classmethod
    @abstractmethod
    def _design(cls, description: D, rows: CompleteRows) -> Design:
        """Its tables. Whatever public facts rule out is refused here, before the charge."""

    @classmethod
    def _forecast(cls, description: D, noise: Measurements) -> tuple[Mapping[str, float], str]:
        """For each estimate, half of a 95% interval for its noise. And what that assumes."""
        return {}, ""

    @property
    @abstractmethod
    def swamped(self) -> bool:
        """Whether noise has made the fit meaningless."""

    @abstractmethod
    def _rows(self, confidence: float) -> list[Row]: ...

    @abstractmethod
    def _facts(self) -> Mapping[str, object]:
        """For the head of the summary."""

    @abstractmethod
    def _method(self) -> list[str]:
        """How the estimates follow from the tables."""

    def _remarks(self) -> list[str]:
        """What a reader of this one fit must know."""
        return []

    def _draw(self, axes: Any, confidence: float) -> float:
        """On matplotlib's axes. It gives their height in inches."""
        return plots.intervals(axes, self._rows(confidence))

    @property
    def id(self) -> str:
        """With it, `Client.answer` gives this fit again."""
        return self.tables.id

    @property
    def epsilon(self) -> Any:
        """The one charge."""
        return self.tables.epsilon

    @property
    def notes(self) -> list[str]:
        """What a reader must know, as printed below the summary."""
        evidence = evidence_of(answer := self.tables.answer)
        notes = [SWAMPED] * self.swamped + self._remarks()
        notes.append("Intervals and p-values cover sampling and privacy noise together.")
        if not evidence.plans.people and (cap := evidence.definition.rows_per_person) > 1:
            notes.append(
                f"A person can have up to {cap:,} rows, and the fit takes all rows as independent. "
                "If a person's rows are alike, its intervals are too narrow and its p-values too "
                "small. To avoid that, fit on per_person(...)."
            )
        notes += (
            f"{name} was rounded to steps of {scale.unit:g}, so that its sums cannot overflow."
            for name, scale in self.description.scales.items()
            if scale.rounded
        )
        return [*notes, *answer.notes]

    def to_dicts(self, confidence: float = 0.95) -> list[Row]:
        """Its estimates, a dict for each. An interval's end that nothing bounds is infinite."""
        return self._rows(checked_confidence(confidence))

    def to_pandas(self, confidence: float = 0.95) -> Any:
        """The rows of `to_dicts`, as a pandas frame."""
        return optional_library("pandas").DataFrame(self.to_dicts(confidence))

    def summary(self, confidence: float = 0.95) -> Summary:
        """What `print` and a notebook show."""
        facts = {**self._facts(), "Privacy": Presenter(self.tables.answer).about(), "Id": self.id}
        rows = self.to_dicts(confidence)
        return Summary(self._title, facts, rows, confidence, self.notes)

    def plot(
        self, path: FilePath | None = None, *, confidence: float = 0.95, title: str | None = None
    ) -> Any:
        """A matplotlib figure of the estimates and their intervals; saved too if given a `path`."""
        optional_library("matplotlib")
        level = f"{checked_confidence(confidence) * 100:g}% intervals."
        remarks = [Presenter(self.tables.answer).about(), " ".join([level, *self.notes])]
        title = title or self._title
        return plots.figure(lambda axes: self._draw(axes, confidence), title, remarks, path)

    def methods(self) -> str:
        """A note on how the fit was made, to publish with it."""
        answer = self.tables.answer
        own = [
            f"{self._title}.",
            "It was worked out from those noisy tables alone. Rows with NULL in any of its "
            "variables were left out.",
            *self._method(),
            *(note for note in self.notes if note not in answer.notes),
        ]
        return methods_note(answer, 0.95, None, processing=own)

    @property
    def _title(self) -> str:
        return self.description.wording_on(next(iter(self.tables.values())).plan)

    def __str__(self) -> str:
        return str(self.summary())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
