"""A released table set, and its publication as CSV files or a workbook with a methods note."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import TypeAdapter

from crypte.answers.result import Result, checked_confidence
from crypte.files import FilePath, using_file
from crypte_common.estimation.evidence import costs_of, estimates_of, evidence_of, grids_of
from crypte_common.planner.selections import Selection
from crypte_common.query.plan import SINGLE
from crypte_common.spreadsheets import csv_file, write_workbook
from crypte_common.wire.queries import Answer, Grid, SetAnswer

_METHODS = "methods"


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

    def methods(self, confidence: float = 0.95) -> str:
        """A note on how the tables were made, to publish with them."""
        answer, evidence = self.answer, evidence_of(self.answer)
        lines = [
            f"Release {answer.id} of the dataset {answer.dataset}, {answer.answered:%Y-%m-%d}, "
            f"from {_population(answer)}",
            *_guarantee(answer),
            *_noise(answer),
            "Tables of the same rows were reconciled by least squares, so their margins add up.",
            "Counts were made non-negative with their total kept, which biases small cells upwards."
            if evidence.plans.nonnegative
            else "A small count can be negative. That keeps the counts unbiased.",
            f"Columns ending in _low and _high bound a {confidence * 100:g}% confidence interval. "
            "It covers the noise, not sampling error. _swamped marks a value that noise hides.",
            "Numbers outside a column's declared bounds were clamped to them before upload.",
            *(f"{name}: {' '.join(sql.split())}" for name, sql in evidence.sql.items()),
        ]
        return "\n".join(lines) + "\n"

    def save(self, path: FilePath, confidence: float = 0.95) -> None:
        """Write a workbook if `path` ends in .xlsx, or else a folder of CSV files."""
        grids, methods = self.grids(confidence), self.methods(confidence)
        named = dict(zip(_file_names(grids), grids.values(), strict=True))
        with using_file(path := Path(path)):
            if path.suffix.lower() == ".xlsx":
                sheets = {name: [grid.columns, *grid.rows] for name, grid in named.items()}
                write_workbook(
                    path, sheets | {_METHODS: [(line,) for line in methods.splitlines()]}
                )
                return
            path.mkdir(parents=True, exist_ok=True)
            (path / f"{_METHODS}.txt").write_text(methods, encoding="utf-8")
            for name, grid in named.items():
                (path / f"{name}.csv").write_bytes(csv_file(grid.columns, grid.rows))


def _population(answer: SetAnswer) -> str:
    schema = evidence_of(answer).definition
    counted = f"{answer.dataset_rows:,} uploaded rows"
    if schema.person:  # each person is padded to the cap, so the true number of rows is unknown
        people = answer.dataset_rows // schema.person.max_rows
        counted = f"the rows of {people:,} people, each counted once for every upload they are in"
    stated = "" if schema.rows else ", and is as the owners stated it"
    cut = " Each person's rows beyond the cap were left out." if schema.person else ""
    return f"{counted}. That number is public{stated}.{cut}"


def _guarantee(answer: SetAnswer) -> Iterator[str]:
    evidence = evidence_of(answer)
    subject, epsilon = "All tables together", answer.epsilon
    if (
        question := evidence.plans.sparse_vector
    ):  # all but the first are free, yet none reveals nothing
        subject, epsilon = "All answers of this sparse-vector session together", question.epsilon
    price, multiple = f"epsilon {epsilon:f}", "k times epsilon"
    if answer.rho:
        price, multiple = f"rho {answer.rho:.6g} (zero-concentrated)", "k squared times rho"
    elif answer.delta:
        price, multiple = f"{price} and delta {answer.delta:f}", f"{multiple}, and a larger delta"
    unit, repeated = "one row", "with k rows"
    if person := evidence.definition.person:
        unit = f"one person's rows within one upload, at most {person.max_rows:,}"
        repeated = "in k uploads"
    yield (
        f"{subject} are differentially private with {price}, against the replacement of {unit}. "
        f"Someone {repeated} is protected at {multiple}."
    )
    yield (
        f"That covers this {'session' if question else 'release'} only: others from the same rows "
        "add to it. It holds while the two servers follow the protocol and do not collude."
    )


def _noise(answer: SetAnswer) -> Iterator[str]:
    physical = estimates_of(answer, None).physical
    draws = "one draw" if physical.draws == 1 else "two independent draws"
    yield f"Each measured cell or score has {draws} of noise:"
    for step, cost in zip(physical.steps, costs_of(physical), strict=True):
        law = "discrete Gaussian" if answer.rho else "discrete Laplace"
        if isinstance(step.measure, Selection) and step.measure.is_exponential:
            law = "geometric (the exponential mechanism)"
        price = f"epsilon {cost.epsilon}"
        if step.renyi_order:
            price = f"rho {float(step.epsilon) / step.renyi_order:.6g}"
        yield (
            f"  {cost.measure}: {law}, {price}, "
            f"sensitivity {cost.sensitivity:g}, scale {cost.scale:.6g}"
        )
    if evidence_of(answer).plans.sparse_vector:
        yield "The threshold has one draw at half that scale, for the whole session."


def _as_set(reply: bytes) -> SetAnswer:
    answer: Answer | SetAnswer = TypeAdapter(Answer | SetAnswer).validate_json(reply)
    if isinstance(answer, SetAnswer):
        return answer
    fields = dict(answer)
    grid = Grid.model_construct(columns=fields.pop("columns"), rows=fields.pop("rows"))
    return SetAnswer(**fields, tables={SINGLE: grid})


def _file_names(names: Mapping[str, object]) -> list[str]:
    """Safe for a file and for a sheet, and distinct even where letter case does not count."""
    taken, found = {_METHODS, "history"}, []
    for number, name in enumerate(names, 1):
        safe = re.sub(r"[^\w -]", "_", name)[:24].strip() or "table"
        while safe.casefold() in taken:
            safe = f"{safe[:24]}_{(number := number + 1)}"
        taken.add(safe.casefold())
        found.append(safe)
    return found
