"""Draws a fit with matplotlib."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crypte.answers import colours
from crypte.answers.destinations import check_plot_format
from crypte.answers.plots import STYLE, finish, wrapped
from crypte.files import FilePath


def figure(
    draw: Callable[[Axes], float], title: str, remarks: Sequence[str], path: FilePath | None
) -> Figure:
    if path is not None:
        check_plot_format(Path(path))
    with matplotlib.rc_context(STYLE):
        drawn = Figure(layout="constrained")
        finish(drawn, draw(drawn.add_subplot()) + 0.6, title, remarks, path)
    return drawn


def intervals(
    axes: Axes, rows: Sequence[Mapping[str, Any]], value: str = "estimate", neutral: float = 0
) -> float:
    """A point and an interval for each term. An end that nothing bounds runs off the edge."""
    ends = [(row[f"{value}_low"], row[f"{value}_high"]) for row in rows]
    axes.axvline(neutral, color=colours.FAINT, linewidth=0.8)
    for place, (row, pair) in enumerate(zip(rows, ends, strict=True)):
        colour = colours.FAINT if row["swamped"] else colours.LINES[0]
        if all(map(math.isfinite, pair)):
            axes.plot(pair, [place, place], color=colour)
        else:
            axes.axhline(place, color=colours.SWAMPED)
        if row[value] is not None:
            axes.plot(row[value], place, "o", color=colour)
    labels = [wrapped([row["term"] + " (swamped)" * row["swamped"]], 36) for row in rows]
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x")
    return 0.3 * len(rows) + 0.4
