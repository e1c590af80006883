"""A result by period, as lines in time order."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

from crypte_common.presentation.points import Point, label_of, series_of, split
from crypte_common.presentation.shown import Cell, Chart, Mark, Scale, Series, Tick

_LINES_A_CHART = 6  # as many as there are colours
_MOST_CHARTS = 4
_MOST_BANDS = 2  # more cannot be told apart, so they give way to whiskers where those fit
_MOST_DOTS = 24  # along a line
_AXIS_LENGTH = 64  # the characters that fit below a wide chart, and twice those of a narrow one
_DODGE = 0.07  # of a period, between the whiskers of two lines


class Trend:
    """Each of the dataset's periods has a place, so one that the result lacks leaves a gap."""

    def __init__(
        self, points: Sequence[Point], along: int, name: str, periods: Sequence[str]
    ) -> None:
        self._name, self._periods = name, periods
        place_of = {period: place for place, period in enumerate(periods)}
        self._lines = {
            others: {
                place_of[point.keys[along].text]: point for point in line if not point.is_total
            }
            for others, line in split(points, along).items()
        }
        places = {place for line in self._lines.values() for place in line}
        self._places = range(min(places, default=0), max(places, default=0) + 1)
        # Points share a place if the query groups by something that it does not show.
        are_distinct = sum(map(len, self._lines.values())) == len(points)
        fits = len(self._lines) <= _LINES_A_CHART * _MOST_CHARTS
        self.can_be_drawn = len(places) > 1 and are_distinct and fits

    def charts(self, blank: Chart, level: str, remarks: Sequence[str]) -> list[Chart]:
        """Many lines are spread evenly over several charts, which share a scale."""
        count = -(-len(self._lines) // _LINES_A_CHART)
        batches = batched(self._lines, -(-len(self._lines) // count), strict=False)
        return [self._chart(blank, names, level, remarks) for names in batches]

    def _chart(
        self, blank: Chart, names: Sequence[tuple[Cell, ...]], level: str, remarks: Sequence[str]
    ) -> Chart:
        has_dots = len(self._places) <= _MOST_DOTS
        has_bands = len(names) <= _MOST_BANDS or not has_dots
        series, drawn = [], []
        for number, name in enumerate(names):
            shift, line = (number - (len(names) - 1) / 2) * _DODGE, self._lines[name]
            marks = [
                line[at].mark(at + shift, blank.scale) if at in line else _gap(at)
                for at in self._places
            ]
            series.append(_line(label_of(name), marks, has_dots, has_bands))
            drawn += marks
        key = []
        if any(mark.low != mark.high for mark in drawn):
            key.append(f"{'Whiskers' if has_dots else 'Bands'} are {level} intervals.")
        if any(mark.swamped for mark in drawn):
            key.append("Hollow points are swamped by noise, and may lie off the scale.")
        if any(mark.value is None for mark in drawn):
            key.append("A gap is a period with no value in the table.")
        key += remarks
        return replace(blank, series=tuple(series), across=self._across(), key=" ".join(key))

    def _across(self) -> Scale:
        places, periods = self._places, self._periods
        longest = max(len(periods[at]) for at in places)
        fitting = max(2, _AXIS_LENGTH // (longest + 1))
        labelled = places[:: -(-len(places) // fitting)]
        is_crowded = len(labelled) > fitting // 2
        ticks = (Tick(at, periods[at], is_crowded and n % 2 == 1) for n, at in enumerate(labelled))
        return Scale(places[0] - 0.5, places[-1] + 0.5, tuple(ticks), self._name)


def _line(name: str, marks: Sequence[Mark], has_dots: bool, has_band: bool) -> Series:
    line = series_of(name, marks, [mark.value is not None and not mark.swamped for mark in marks])
    if not has_band:
        bare = (tuple(replace(m, low=None, high=None) for m in run) for run in line.strokes)
        line = replace(line, strokes=tuple(bare))
    dots = tuple(mark for mark in marks if mark.value is not None)
    return replace(line, marks=dots) if has_dots else line


def _gap(at: int) -> Mark:
    return Mark(at, "", "", None, None, None, swamped=False, is_total=False)
