"""Kaplan-Meier curves, by group."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crypte.models.counts.counting import TABLE, Counts, counted, is_two_valued, not_two_valued
from crypte.models.counts.product_limit import Curve, product_limit
from crypte.models.counts.tails import critical, variance_of
from crypte.models.counts.time_grid import compared, plain, time_groupings
from crypte.models.design import CompleteRows, Design
from crypte.models.fit import Fit, Row
from crypte.models.measurements import Floats, Measurements
from crypte.models.summary import Summary
from crypte_common.query.conditions import all_of
from crypte_common.query.matching import Label
from crypte_common.query.plan import Cases, name_of
from crypte_common.wire.models import KaplanMeier, Scale
lazy from crypte.models.counts import plots

_PRINTED_TIMES = 12
_WIDEST = 0.5  # of a 95% interval for the noise that still tells something


class SurvivalFit(Fit[KaplanMeier]):
    """Kaplan-Meier curves. `to_dicts` has each `group` and `time`, with `survival` and its
    pointwise interval. Without `by` there is no `group`."""

    def __init__(self, description: KaplanMeier, measured: Measurements) -> None:
        super().__init__(description, measured)
        first = int(description.by is not None)
        self._counts = counts = Counts.of(measured, [first + 2, first + 3])
        self._groups = counts.levels[0] if first else (None,)
        self._scale = scale = description.scales[name_of(description.time)]
        order, self._ends = _times_of(counts.levels[first:-1], scale)
        yes = counts.levels[-1].index(True)
        cells = counts.cells.reshape(len(self._groups), -1, 2)[:, order]
        self._events, self._censored = cells[..., yes], cells[..., 1 - yes]
        self._start = 0 if scale.origin > 0 else -scale.unit
        self._is_banded = isinstance(measured.physical.bindings[TABLE].plan.by[-2], Cases)
        widths = np.diff(self._ends, prepend=max(scale.origin, 0) - scale.unit)
        self._is_coarse = self._is_banded & (widths > scale.unit * (1 + 1e-6))

    @classmethod
    def _design(cls, description: KaplanMeier, rows: CompleteRows) -> Design:
        time, event, by = description.time, description.event, description.by
        if not is_two_valued(rows, event) or set(rows.levels(event)) != {False, True}:
            raise not_two_valued(event, "the event")
        number, groups = rows.number(time), len(rows.levels(by)) if by else 1
        times = time_groupings(description, rows, number, groups)
        table = counted(rows, [*filter(None, [by]), *times, event])[TABLE]
        if number.low < 0:
            where = all_of(rows.where, compared(time, ">=", Fraction()))
            table = table.but(plan=table.plan.but(where=where))
        origin, unit = float(number.low * number.step), float(number.step)
        scale = Scale(origin=origin, unit=unit, reach=number.high - number.low)
        return Design(description.but(scales={name_of(time): scale}), {TABLE: table})

    @classmethod
    def _forecast(
        cls, description: KaplanMeier, noise: Measurements
    ) -> tuple[Mapping[str, float], str]:
        fit = cls(description, noise)
        spread = math.sqrt(variance_of(fit._counts.law) * fit._ends.size / 2) * len(fit._groups)
        return {"survival": float(critical(0.95, 0)) * spread / max(noise.physical.rows, 1)}, (
            f"The grid is {fit._grid}. The error is of the noise alone, where a curve is at a "
            "half, if all rows count, the groups are equal and no row is censored."
        )

    @property
    def swamped(self) -> bool:
        """Whether noise has made every curve meaningless. `to_dicts` tells it of each point."""
        return all(self._swamped(curve).all() for curve in self._curves(0.95))

    def summary(self, confidence: float = 0.95) -> Summary:
        """What `print` and a notebook show: a few times of each curve."""
        whole = super().summary(confidence)
        if self.description.times:
            return whole
        times = self._ends.tolist()
        stride = math.ceil(len(times) / _PRINTED_TIMES)
        shown = {*times[stride - 1 :: stride], times[-1]}
        note = f"Of {len(times):,} times, {len(shown)} are shown. All are in to_dicts()."
        rows = [row for row in whole.rows if row["time"] in shown]
        return replace(whole, rows=rows, notes=[*whole.notes, *[note] * (stride > 1)])

    def _curves(self, confidence: float) -> list[Curve]:
        return [
            product_limit(events, censored, self._is_coarse, self._counts.law, confidence)
            for events, censored in zip(self._events, self._censored, strict=True)
        ]

    def _swamped(self, curve: Curve) -> NDArray[np.bool_]:
        return curve.swamped | (curve.blur > _WIDEST / 2)

    def _rows(self, confidence: float) -> list[Row]:
        times = self.description.times or (self._start, *self._ends.tolist())
        rows: list[Row] = []
        places = np.searchsorted(self._ends, times, "right")
        curves = zip(self._groups, self._curves(confidence), self._curves(0.95), strict=True)
        for group, curve, usual in curves:
            columns = {
                "time": [plain(Fraction(time)) for time in times],
                "at_risk": np.r_[curve.at_risk, 0][places].round().astype(int),
                "survival": np.r_[1, curve.survival][places],
                "survival_low": np.r_[1, curve.low][places],
                "survival_high": np.r_[1, curve.high][places],
                "swamped": np.r_[False, self._swamped(usual)][places],
            }
            key = {"group": group} if self.description.by else {}
            values = (x if isinstance(x, list) else x.tolist() for x in columns.values())
            rows += (
                key | dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)
            )
        return rows

    @property
    def _grid(self) -> str:
        name, ends = name_of(self.description.time), self._ends
        if not self._is_coarse.any():
            return f"every value of {name} from {ends[0]:,.10g} to {ends[-1]:,.10g}"
        return f"{ends.size:,} bands of {name}, up to {ends[-1]:,.10g}"

    def _facts(self) -> Mapping[str, object]:
        events = max(0, round(self._events.sum()))
        return {"Rows (noisy)": self._counts.rows, "Events (noisy)": events, "Grid": self._grid}

    def _remarks(self) -> list[str]:
        remarks = []
        if self._scale.origin < 0:
            remarks.append("Rows with a time below 0 are left out.")
        if self._is_coarse.any():
            remarks.append("The intervals also cover any order of the rows within a band.")
        if any(self._swamped(curve).any() for curve in self._curves(0.95)):
            remarks.append("Where a curve is swamped, too few rows at risk show through the noise.")
        return remarks

    def _method(self) -> list[str]:
        return [
            f"The grid is {self._grid}. Each curve is the product-limit estimate on the noisy "
            "counts, made to fall by isotonic regression. Within a band, half of the censored "
            "rows are taken to leave before the events.",
            "Each pointwise interval joins the exponential Greenwood interval with one for the "
            "noise. It assumes independent rows, and censoring that tells nothing of the event.",
        ]

    def _draw(self, axes: Any, confidence: float) -> float:
        by = name_of(self.description.by) if self.description.by else None
        axes.set(xlabel=name_of(self.description.time), ylabel="Survival")
        is_exact = not (self.description.times or self._is_coarse.any())
        return plots.curves(axes, self._rows(confidence), by, is_exact)


def _times_of(levels: Sequence[Sequence[Label]], scale: Scale) -> tuple[NDArray[np.intp], Floats]:
    """The cells of the time's groupings that can have rows, in order, and their times."""
    labels = reduce(np.add.outer, (np.array(each, float) for each in levels)).ravel()
    order = np.argsort(labels)
    if len(levels) == 1:
        return order, labels[order]
    steps = labels[order] - round(scale.origin / scale.unit)
    order = order[(steps >= 0) & (steps <= scale.reach)]
    step = Fraction(scale.unit).limit_denominator(10**9)
    return order, labels[order] * step.numerator / step.denominator
