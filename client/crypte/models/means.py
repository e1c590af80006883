"""Welch's test, on each group's noisy count, sum and sum of squares."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from crypte.models.design import CompleteRows, Design, sum_of
from crypte.models.fit import Fit, Row
from crypte.models.inference import Mixture
from crypte.models.linear import term_name
from crypte.models.measurements import Floats, Measurements
from crypte_common.errors import InvalidInput
from crypte_common.query.conditions import Fixed
from crypte_common.query.expressions import call
from crypte_common.query.plan import name_of
from crypte_common.wire.models import DifferenceInMeans
lazy from crypte.models import plots

# The sums matter most. The squares only size the sampling error, where that outweighs the noise.
_WEIGHTS = {"count": 4, "sum": 8, "squares": 1}


class DifferenceFit(Fit[DifferenceInMeans]):
    """A test of a difference in means. `to_dicts` has the difference, and then each mean."""

    def __init__(self, description: DifferenceInMeans, measured: Measurements) -> None:
        super().__init__(description, measured)
        scale = description.scales[name_of(description.outcome)]
        counts, sums, squares = (measured.tables[name].outputs[name] for name in _WEIGHTS)
        by = name_of(description.by)
        first, second = (term_name(by, x) for x in measured.tables["count"].levels[by])
        self._counts = dict(zip((first, second), counts[0].clip(0).round().tolist(), strict=True))
        self._span = 2 * scale.reach * scale.unit
        squares = squares + counts * _shift(scale.reach)
        with np.errstate(divide="ignore", invalid="ignore"):
            means = scale.origin + scale.unit * sums / counts
            variances = (squares - sums**2 / counts).clip(0) / (counts - 1) / counts * scale.unit**2
        means[0] = means[0].clip(scale.origin - self._span / 2, scale.origin + self._span / 2)
        contrasts = {f"{second} - {first}": (-1, 1), first: (1, 0), second: (0, 1)}
        self._mixtures = {
            name: _mixture(np.array(signs, float), counts, means, variances)
            for name, signs in contrasts.items()
        }
        self._difference = next(iter(self._mixtures.values()))

    @classmethod
    def _design(cls, description: DifferenceInMeans, rows: CompleteRows) -> Design:
        if (groups := len(rows.levels(description.by))) > 2:
            raise InvalidInput(
                f"{name_of(description.by)!r} has {groups:,} values, and the test compares two. "
                "Filter on two of them, or use linear_regression."
            )
        scaled = rows.scaled(description.outcome, rows.product_bits // 2)
        value = scaled.expression
        square = call("-", call("*", value, value), Fixed(value=_shift(scaled.scale.reach)))
        factors = {"count": (), "sum": (value,), "squares": (square,)}
        tables = {
            name: rows.table([description.by], {name: sum_of(name, *factors[name])}, weight)
            for name, weight in _WEIGHTS.items()
        }
        return Design(description.but(scales={name_of(description.outcome): scaled.scale}), tables)

    @classmethod
    def _forecast(
        cls, description: DifferenceInMeans, noise: Measurements
    ) -> tuple[Mapping[str, float], str]:
        scale, sums = description.scales[name_of(description.outcome)], noise.tables["sum"]
        each = noise.physical.rows / noise.physical.schema.rows_per_person / 2
        spread = float(np.quantile(abs(np.diff(sums.outputs["sum"][1:])), 0.95))
        return {"difference": spread * scale.unit / each if each else math.inf}, (
            "The error is of the noise alone, if each group has half of all rows and its mean is "
            "midway between the bounds. A smaller group makes it larger, and sampling adds to it."
        )

    @property
    def difference(self) -> float | None:
        """The second group's mean less the first's. None if a group shows no rows."""
        return self._difference.estimate

    @property
    def p_value(self) -> float:
        """Two-sided, of the hypothesis that the two means are equal."""
        return self._difference.p_value()

    @property
    def swamped(self) -> bool:
        """Whether noise has made the difference meaningless."""
        return self._difference.is_swamped(self._span)

    def _rows(self, confidence: float) -> list[Row]:
        difference, *means = (
            mixture.row(name, confidence, mixture.is_swamped(self._span))
            for name, mixture in self._mixtures.items()
        )
        return [difference, *(row | {"p_value": None} for row in means)]

    def _facts(self) -> Mapping[str, object]:
        return {f"Rows of {name} (noisy)": int(count) for name, count in self._counts.items()}

    def _method(self) -> list[str]:
        return [
            f"Welch's test was repeated on {self._measured.simulations:,} tables with simulated "
            "noise taken off, and the t distributions were mixed. That assumes independent rows, "
            "but not equal variances."
        ]

    def _draw(self, axes: Any, confidence: float) -> float:
        axes.set_xlabel(f"Difference in mean {name_of(self.description.outcome)}")
        return plots.intervals(axes, self._rows(confidence)[:1])


def _shift(reach: int) -> int:
    """Squares that lie evenly around zero take half the noise in a sum by group."""
    return reach**2 // 2


def _mixture(signs: Floats, counts: Floats, means: Floats, variances: Floats) -> Mixture:
    """Of a sum of means. `variances` are those of the means."""
    used = signs != 0
    possible = (counts[:, used] > 1.5).all(1)
    counts, means, variances = (each[possible][:, used] for each in (counts, means, variances))
    centres, total = means @ signs[used], variances.sum(1)
    shares = np.divide(variances.T, total, np.ones_like(variances.T), where=total > 0).T
    freedoms = 1 / (shares**2 / (counts - 1)).sum(1)
    draws = slice(int(possible[0]), None)
    estimate = float(centres[0]) if possible[0] else None
    errors = np.sqrt(total[draws])
    return Mixture(estimate, centres[draws], errors, freedoms[draws], len(possible) - 1)
