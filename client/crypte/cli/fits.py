"""A fitted model as the command line prints it."""

import math
from pathlib import Path
from typing import Any

from crypte.cli.common import Format, note, show
lazy from crypte.answers.explanations import price_of
lazy from crypte.models.fit import Fit


def show_fit(
    fit: Fit[Any], confidence: float, plot: Path | None, form: Format, is_stored: bool = True
) -> None:
    try:
        if form is Format.table:
            print(fit.summary(confidence))
        else:
            rows = fit.to_dicts(confidence)
            cells = [[_finite(cell) for cell in row.values()] for row in rows]
            show(list(rows[0]) if rows else [], cells, form)
            for text in fit.notes:
                note(text)
    finally:  # the id is the way back to a fit that was paid for
        if is_stored:
            price = price_of(fit.tables.answer)
            note(f"{price}. To read it again, free: crypte model read {fit.id}")
    if plot:
        fit.plot(plot, confidence=confidence)


def _finite(cell: object) -> object:
    """JSON has no infinity."""
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell
