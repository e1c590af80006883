"""Takes the rows that may be no records out of the batches, unless the owner keeps them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, compress

from crypte.owner.batches import Batch, RowMarks
from crypte.owner.doubts.finder import TOTALS, Finder
from crypte.owner.doubts.window import Window
from crypte.owner.options import Choice, ReadOptions
from crypte.owner.report import BadCell

_HIDDEN = "it is hidden. Say whether hidden rows count: --hidden-rows skip or keep"


def sift(
    batches: Iterable[Batch], options: ReadOptions, marks: RowMarks | None = None
) -> Iterator[Batch]:
    """A row that the owner has not settled becomes a bad row. Reads one batch ahead."""
    finder, marks = Finder(), marks or RowMarks()
    before = held = None
    rowless: list[Batch] = []
    for after in chain(batches, [None]):
        if after and not (after.numbers and after.whole and after.whole.names):
            rowless.append(after)
            continue
        if held:
            doubts = {}
            if options.doubtful_rows != "keep":
                doubts = _doubts(finder, Window(before, held, after), held, options, marks)
            yield _settled(held, doubts, options, marks)
        yield from rowless
        before, held, rowless = held, after, []


def _doubts(
    finder: Finder, window: Window, batch: Batch, options: ReadOptions, marks: RowMarks
) -> dict[int, str]:
    doubts = dict(batch.doubts)
    if marks.adding_up:
        formulas = marks.adding_up.intersection(batch.numbers)
        if 3 * len(formulas) <= 2 * len(batch.numbers):  # in more rows, it is a running figure
            doubts |= dict.fromkeys(formulas, TOTALS)
    known = set()
    if doubts:
        known = {row for row, number in enumerate(window.numbers.tolist()) if number in doubts}
    found = finder.doubts(window, known)
    return {
        int(window.numbers[row]): why for row, why in found.items() if row in window.own
    } | doubts


def _settled(batch: Batch, doubts: dict[int, str], options: ReadOptions, marks: RowMarks) -> Batch:
    if not (doubts or marks.hidden or options.skip_rows):
        return batch
    kept, bad_rows, skipped = [], list(batch.bad_rows), batch.skipped_rows
    for number in batch.numbers:
        questions: dict[str, Choice | None] = {}
        if number in options.skip_rows:
            questions[""] = "skip"
        elif number not in options.keep_rows:
            if number in marks.hidden:
                questions[_HIDDEN] = options.hidden_rows
            if number in doubts:
                advice = f"--skip-row {number} or --keep-row {number}, or for all such rows"
                question = f"{doubts[number]}. Say {advice} --doubtful-rows skip or keep"
                questions[question] = options.doubtful_rows
        kept.append(all(choice == "keep" for choice in questions.values()))
        if "skip" in questions.values():
            skipped += 1
        elif not kept[-1]:
            question = next(each for each, choice in questions.items() if not choice)
            bad_rows.append(BadCell(number, None, question))
    return replace(
        batch,
        numbers=list(compress(batch.numbers, kept)),
        cells={name: list(compress(cells, kept)) for name, cells in batch.cells.items()},
        labelled={
            name: (labels, list(compress(codes, kept)))
            for name, (labels, codes) in batch.labelled.items()
        },
        skipped_rows=skipped,
        bad_rows=bad_rows,
        whole=None,
    )
