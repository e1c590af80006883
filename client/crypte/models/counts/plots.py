"""Draws odds ratios, survival curves, and the residuals of a test of independence."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from crypte.answers import colours
from crypte.answers.plots import wrapped
from crypte.models.measurements import Floats
from crypte.models.plots import intervals
from crypte_common.query.matching import Label

_MOST_LABELS = 40
_DASHES = "-", "--", "-."


def odds_ratios(axes: Axes, rows: Sequence[Mapping[str, Any]]) -> float:
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.3g}")
    axes.update_datalim([(0.5, 0), (2, 0)])
    # An end at 0 is open, and this axis has no place for it.
    rows = [{**row, "odds_ratio_low": row["odds_ratio_low"] or -np.inf} for row in rows]
    return intervals(axes, rows, "odds_ratio", 1)


def curves(axes: Axes, rows: Sequence[Mapping[str, Any]], by: str | None, is_exact: bool) -> float:
    """Steps if every time is known, and else straight lines. What is swamped is dotted."""
    step: Literal["post"] | None = "post" if is_exact else None
    lines, labels = [], []
    for n, (group, own) in enumerate(groupby(rows, lambda row: row.get("group"))):
        names = "time", "survival", "survival_low", "survival_high", "swamped"
        points = [[0, 1, 1, 1, 0], *([row[name] for name in names] for row in own)]
        times, survival, low, high, swamped = np.array(points, float).clip(0).T
        turn, place = divmod(n, len(colours.LINES))
        colour = colours.LINES[place]
        style: dict[str, Any] = {"color": colour, "drawstyle": step and "steps-post"}
        axes.plot(times, survival, ":", linewidth=0.8, **style)
        lines += axes.plot(times, np.where(swamped, np.nan, survival), _DASHES[turn % 3], **style)
        axes.fill_between(times, low, high, swamped == 0, step=step, facecolor=(colour, 0.2))
        labels.append(wrapped([str(group)], 24))
    if by:
        axes.legend(lines, labels, title=by, frameon=False)
    axes.set_ylim(0, 1.02)
    axes.grid(axis="y")
    return 3.5


def residuals(
    axes: Axes, cells: Floats, down: Sequence[Label], across: Sequence[Label], p_value: float
) -> float:
    axes.set_title(f"p-value {p_value:.2g}")
    if not cells.size:
        return 1.5
    reach = max(3, float(abs(cells).max()))
    image = axes.imshow(cells, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    axes.figure.colorbar(image, label="Excess rows, in\nstandard deviations")
    for axis, levels, turn in (axes.yaxis, down, 0), (axes.xaxis, across, 90 * (len(across) > 5)):
        places = range(0, len(levels), len(levels) // _MOST_LABELS + 1)
        axis.set_ticks(places, [wrapped([str(levels[n])], 24) for n in places], rotation=turn)
    return 2 + 0.2 * min(len(down), _MOST_LABELS)
