"""Draws a table's charts with matplotlib."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure

from crypte.answers import colours
from crypte.answers.destinations import check_plot_format
from crypte.answers.text_tables import printable
from crypte.files import FilePath, using_file
from crypte_common.errors import InvalidInput
from crypte_common.presentation.shown import Chart, Scale, Table

_WIDTH, _TALLEST, _TEXT_LINE = 8, 250, 0.17  # in inches
_LINE_LENGTH, _LABEL_LENGTH = 105, 36  # in characters
_MOST_LABELS = 60  # along a heat map's side
_MOST_PRINTED_COLUMNS = 10
STYLE: Any = {
    "text.parse_math": False,  # a value such as $5-$9 is text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
}


def plot(
    table: Table,
    output: str | None,
    title: str | None,
    remarks: Sequence[str],
    path: FilePath | None,
) -> Figure:
    charts = [chart for chart in table.charts if output in (None, chart.output)]
    if output and not charts and table.rows:
        raise InvalidInput(f"The answer has no noisy output {output!r} to plot.")
    title = title or (charts[0].caption if output and charts else table.title)
    if path is not None:
        check_plot_format(Path(path))
    with matplotlib.rc_context(STYLE):
        figure = Figure(layout="constrained")
        grid, heights = figure.add_gridspec(len(charts) or 1), []
        for place, chart in enumerate(charts):
            axes = figure.add_subplot(grid[place])
            heights.append(_KINDS[chart.kind](axes, chart))
            caption = [chart.caption] * (chart.caption != title)
            axes.set_title(wrapped([*caption, chart.key], 68), loc="left", size="medium")
        grid.set_height_ratios(heights or [1])
        height = sum(heights) + 0.6 * len(charts)
        finish(figure, height, title, [*remarks, " ".join(table.notes)], path)
    return figure


def finish(
    figure: Figure, height: float, title: str, remarks: Sequence[str], path: FilePath | None
) -> None:
    """Add the title and the footer, make room for them above `height`, and save."""
    title, footer = wrapped([title], 75), wrapped(remarks, _LINE_LENGTH)
    figure.suptitle(title, size="large", weight="bold")
    figure.supxlabel(footer, size="small", color=colours.FAINT)
    texts = [title, footer, *(axes.get_title("left") for axes in figure.axes)]
    around = _TEXT_LINE * sum(text.count("\n") + 1 for text in texts)
    figure.set_size_inches(_WIDTH, min(height + around + 0.3, _TALLEST))
    if path is not None:
        with using_file(path):
            figure.savefig(Path(path), dpi=120)


def _bars(axes: Axes, chart: Chart) -> float:
    [series], scale = chart.series, chart.scale
    marks, places = series.marks, range(len(series.marks))
    fills = list(map(colours.bar, marks))
    axes.barh(places, [mark.value or 0 for mark in marks], color=fills, height=0.7)
    lows, highs = np.array([(mark.low, mark.high) for mark in marks], float).T
    inks = [colours.FAINT if mark.swamped else colours.TEXT for mark in marks]
    axes.hlines(places, lows, highs, colors=inks, linewidth=1.1)
    axes.axvline(0, color=colours.FAINT, linewidth=0.6)
    labels = [_label(mark.label) for mark in marks]
    axes.set_yticks(places, labels)
    for place, mark, ink in zip(places, marks, inks, strict=True):
        axes.text(
            1.015, place, mark.text, transform=axes.get_yaxis_transform(), va="center", color=ink
        )
    axes.set_xticks(*_ticks(scale))
    axes.set(xlim=(scale.low, scale.high), ylim=(len(marks) - 0.4, -0.6), xlabel=_label(scale.name))
    axes.tick_params(axis="x", labeltop=len(marks) > _MOST_LABELS)
    axes.grid(axis="x")
    return 0.2 + len(marks) * (0.08 + _TEXT_LINE * max(text.count("\n") + 1 for text in labels))


def _lines(axes: Axes, chart: Chart) -> float:
    keys = []
    for series, colour in zip(chart.series, colours.LINES, strict=False):
        for stroke in series.strokes:
            at, value, low, high = np.array(
                [(m.at, m.value, m.low, m.high) for m in stroke], float
            ).T
            axes.fill_between(at, low, high, color=colour, alpha=0.22, linewidth=0)
            axes.plot(at, value, color=colour, clip_on=False)
        for swamped, face in ((True, "white"), (False, colour)):
            alone = [(m.at, m.value, m.low, m.high) for m in series.marks if m.swamped == swamped]
            at, value, low, high = np.array(alone, float).reshape(-1, 4).T
            axes.vlines(at, low, high, color=colour, alpha=0.55, linewidth=1)
            axes.scatter(at, value, 16, face, edgecolors=colour, clip_on=False, zorder=3)
        keys += axes.plot([], color=colour)
    if any(names := [_label(series.name) for series in chart.series]):
        axes.legend(keys, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.set_xticks(*_ticks(chart.across))
    axes.set_yticks(*_ticks(chart.scale))
    axes.set(xlim=(chart.across.low, chart.across.high), xlabel=_label(chart.across.name))
    axes.set(ylim=(chart.scale.low, chart.scale.high), ylabel=_label(chart.scale.name))
    axes.grid(axis="y")
    return 3


def _heatmap(axes: Axes, chart: Chart) -> float:
    shape = len(chart.series), len(chart.across.ticks)
    values, swamped = np.full(shape, np.nan), np.full(shape, np.nan)
    is_printed = shape[0] <= _MOST_LABELS and shape[1] <= _MOST_PRINTED_COLUMNS
    for row, series in enumerate(chart.series):
        for mark in series.marks:
            (swamped if mark.swamped else values)[row, int(mark.at)] = mark.value
            if is_printed:
                axes.text(mark.at, row, mark.text, ha="center", va="center", size="small")
    tiles: Any = {"aspect": "auto", "interpolation": "nearest"}
    heat = LinearSegmentedColormap.from_list("heat", colours.HEAT)
    image = axes.imshow(values, heat, vmin=chart.scale.low, vmax=chart.scale.high, **tiles)
    axes.imshow(swamped, ListedColormap([colours.SWAMPED]), **tiles)
    legend = axes.figure.colorbar(image, label=_label(chart.scale.name), aspect=40)
    places, texts = _ticks(chart.scale)
    legend.set_ticks(places, labels=texts)
    axes.set_yticks(range(shape[0]), labels := [_label(series.name) for series in chart.series])
    step = 1 + 2 * shape[1] // _MOST_LABELS
    places, texts = _ticks(chart.across)
    places, texts = places[::step], texts[::step]
    is_crowded = len(texts) * max(map(len, texts)) > _MOST_LABELS
    axes.tick_params(axis="x", labeltop=shape[0] > _MOST_LABELS)
    axes.set_xticks(places, texts, rotation=90 * is_crowded)
    return 1 + shape[0] * _TEXT_LINE * max(text.count("\n") + 1 for text in labels)


def _ranks(axes: Axes, chart: Chart) -> float:
    marks = chart.series[0].marks
    for mark in marks:
        axes.text(0, mark.at, f"{mark.at}.  {printable(mark.label)[:_LINE_LENGTH]}", va="center")
    axes.set_ylim(len(marks) + 0.5, 0.5)
    axes.set_axis_off()
    return 0.25 * len(marks)


def _ticks(scale: Scale) -> tuple[list[float], list[str]]:
    return [tick.at for tick in scale.ticks], [_label(tick.text) for tick in scale.ticks]


def _label(text: str) -> str:
    return textwrap.fill(printable(text), _LABEL_LENGTH, max_lines=3, placeholder=" …")


def wrapped(paragraphs: Sequence[str], length: int) -> str:
    return "\n".join(textwrap.fill(printable(text), length) for text in paragraphs if text)


_KINDS = {"bars": _bars, "line": _lines, "cdf": _lines, "heatmap": _heatmap, "ranks": _ranks}
