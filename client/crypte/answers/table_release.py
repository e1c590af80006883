"""A released table set, and its publication as a page, a workbook or CSV files."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import TypeAdapter

from crypte.answers.destinations import folder_files, form_of
from crypte.answers.methods import methods_note
from crypte.answers.page import notebook_html, page_html
from crypte.answers.result import Result, checked_confidence
from crypte.answers.text_tables import printable, shown_text
from crypte.files import FilePath, using_file
from crypte_common.estimation.evidence import grids_of
from crypte_common.presentation.flat import flattened
from crypte_common.presentation.presenter import Presenter
from crypte_common.query.plan import SINGLE
from crypte_common.spreadsheets import csv_file
from crypte_common.wire.queries import Answer, Grid, SetAnswer
lazy from crypte.answers.workbook import workbook_file


class TableRelease(Mapping[str, Result]):
    """Each table by its name. `epsilon` is the one charge for all of them."""

    def __init__(self, reply: bytes) -> None:
        self.answer = _as_set(reply)
        self.id, self.epsilon = self.answer.id, self.answer.epsilon

    def __getitem__(self, name: str) -> Result:
        fields = dict(self.answer)
        return Result.model_construct(**dict(fields.pop("tables")[name]), **fields, table=name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.answer.tables)

    def __len__(self) -> int:
        return len(self.answer.tables)

    def __repr__(self) -> str:
        return f"<TableRelease of {', '.join(self)} at epsilon {self.epsilon}>"

    def grids(self, confidence: float = 0.95) -> dict[str, Grid]:
        """Each table's columns and rows, with intervals."""
        return grids_of(self.answer, checked_confidence(confidence))

    def methods(self, confidence: float = 0.95, *, hide_below: int | None = None) -> str:
        """A note on how the tables were made, to publish with them."""
        return methods_note(self.answer, checked_confidence(confidence), hide_below)

    def save(
        self,
        path: FilePath,
        confidence: float = 0.95,
        *,
        title: str | None = None,
        titles: Mapping[str, str] | None = None,
        hide_below: int | None = None,
    ) -> None:
        """Write the tables, labelled and rounded, with the methods note: as one page (.html) or a
        workbook (.xlsx), both with charts, or else as a folder of CSV files. `titles` is by table.
        `hide_below` hides the values of groups whose noisy count is below it."""
        form = form_of(path := Path(path))
        presenter = Presenter(self.answer, checked_confidence(confidence), hide_below)
        shown, methods = (
            presenter.whole(title, titles),
            self.methods(confidence, hide_below=hide_below),
        )
        with using_file(path):
            if form == "page":
                path.write_text(page_html(shown, methods), encoding="utf-8")
            elif form == "workbook":
                path.write_bytes(workbook_file(shown, methods))
            else:
                path.mkdir(parents=True, exist_ok=True)
                note, *files = folder_files(path, self)
                headings = (
                    f"{f.name}: {t.title}\n" for f, t in zip(files, shown.tables, strict=True)
                )
                note.write_text(f"{shown.title}\n{''.join(headings)}\n{methods}", encoding="utf-8")
                for file, table in zip(files, shown.tables, strict=True):
                    file.write_bytes(csv_file(*flattened(table, intervals=True)))

    def __str__(self) -> str:
        tables = Presenter(self.answer).whole().tables
        texts = (f"{printable(table.name)}\n{shown_text(table)}" for table in tables)
        return "\n\n".join([*texts, *map(printable, self.answer.notes)])

    def _repr_html_(self) -> str:
        shown = Presenter(self.answer).whole()
        return notebook_html(shown.tables, shown.about, shown.level, shown.notes)


def _as_set(reply: bytes) -> SetAnswer:
    answer: Answer | SetAnswer = TypeAdapter(Answer | SetAnswer).validate_json(reply)
    if isinstance(answer, SetAnswer):
        return answer
    fields = dict(answer)
    grid = Grid.model_construct(columns=fields.pop("columns"), rows=fields.pop("rows"))
    return SetAnswer(**fields, tables={SINGLE: grid})
