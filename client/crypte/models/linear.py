"""Least squares on noisy sums of products."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crypte.models.design import CompleteRows, Design
from crypte.models.fit import Fit, Row
from crypte.models.gram import Gram
from crypte.models.inference import Mixture
from crypte.models.linear_design import linear_design
from crypte.models.measurements import Floats, Measurements
from crypte_common.query.matching import Label
from crypte_common.query.plan import name_of
from crypte_common.query.predicates import Indices
from crypte_common.wire.models import LinearRegression
lazy from crypte.models import plots

INTERCEPT = "Intercept"

_CLEAR_OF_NOISE = 4.5  # standard deviations, above which a value's count shows that it has rows
_LEAST_SPREAD = 2  # the same, below which no direction's spread is believed
_SINGULAR = 1e-12


@dataclass(frozen=True)
class _Coefficient:
    name: str
    # In its own units it is `offset` plus these times the scaled ones. None if it has too few rows.
    factors: Floats | None
    span: float  # at which it takes the outcome from one bound to the other
    offset: float = 0


class LinearFit(Fit[LinearRegression]):
    """A linear regression. `to_dicts` has the intercept, and then each term."""

    def __init__(self, description: LinearRegression, measured: Measurements) -> None:
        super().__init__(description, measured)
        gram = Gram.of(description, measured)
        coding = _Coding(description, gram)
        self.references = coding.references
        """For each category, the value with which the others are compared."""
        self._too_rare, self._moved = coding.too_rare, coding.moved
        sums = coding.applied(gram.sums, measured.random())
        best, self._r_squared = _best(sums)
        self._count = max(0, round(gram.rows[0]))
        slopes, inverses, variances, freedoms = _solved(sums[1:], gram.rows[1:])
        self._mixtures, self._swamped = [], []
        for each in coding.coefficients:
            mixture = Mixture.unknown()
            if (factors := each.factors) is not None:
                estimate = None if best is None else float(each.offset + best @ factors)
                errors = np.sqrt(variances * (inverses @ factors @ factors))
                centres = each.offset + slopes @ factors
                mixture = Mixture(estimate, centres, errors, freedoms, measured.simulations)
            self._mixtures.append((each.name, mixture))
            self._swamped.append(mixture.is_swamped(each.span))

    @classmethod
    def _design(cls, description: LinearRegression, rows: CompleteRows) -> Design:
        return linear_design(description, rows)

    @classmethod
    def _forecast(
        cls, description: LinearRegression, noise: Measurements
    ) -> tuple[Mapping[str, float], str]:
        gram = Gram.of(description, noise)
        means, variances = np.zeros(size := gram.sums.shape[1]), np.eye(size) / 3
        means[0], variances[0, 0] = 1, 0
        for name, levels in gram.levels.items():
            means[own := gram.places[name]] = share = 1 / len(levels)
            variances[own, own] = (np.eye(len(levels)) - share) * share
        schema = noise.physical.schema
        count = noise.physical.rows / schema.rows_per_person
        typical = (np.outer(means, means) + variances) * count / (2 if description.weights else 1)
        sums = typical + gram.sums - gram.sums[0]
        coding = _Coding(description, Gram(sums, gram.rows, gram.places, gram.levels))
        draws = coding.applied(sums, noise.random())[1:]
        slopes, *_ = _solved(draws, np.full(len(draws), count))
        is_bounded = len(slopes) > 0.975 * noise.simulations
        errors = {
            each.name: float(np.quantile(abs(slopes @ each.factors), 0.95))
            if is_bounded and each.factors is not None
            else math.inf
            for each in coding.coefficients
        }
        return errors, (
            "The errors are of the noise alone, if all rows count and the terms are independent, "
            "evenly spread and of no effect. A filter, or a term that fills little of its bounds, "
            "makes them larger, and sampling adds to them."
        )

    @property
    def swamped(self) -> bool:
        """Whether noise has made every slope meaningless. `to_dicts` tells it of each one."""
        return all(self._swamped[1:])

    def _rows(self, confidence: float) -> list[Row]:
        return [
            mixture.row(name, confidence, swamped)
            for (name, mixture), swamped in zip(self._mixtures, self._swamped, strict=True)
        ]

    def _facts(self) -> Mapping[str, object]:
        facts: dict[str, object] = {"Rows (noisy)": self._count}
        if self._r_squared is not None and not self.swamped:
            facts["R-squared (noisy)"] = round(self._r_squared, 3)
        if self.references:
            facts["Reference"] = ", ".join(term_name(*each) for each in self.references.items())
        return facts

    def _remarks(self) -> list[str]:
        remarks = []
        if not self._count:
            remarks.append("No rows show through the noise.")
        elif not self._mixtures[0][1].is_bounded():
            remarks.append(
                "The terms vary too little apart from each other to show through the noise, or are "
                "collinear. Use fewer terms, tighter bounds (clip), or more epsilon."
            )
        if self._too_rare:
            remarks.append(
                f"Too few rows show through the noise to estimate {', '.join(self._too_rare)}."
            )
        remarks += (
            f"So the reference of {name} is {self.references[name]}, and not its first value."
            for name in self._moved
        )
        return remarks

    def _method(self) -> list[str]:
        variance = "inverse to its weight" if self.description.weights else "the same in all rows"
        return [
            "The coefficients solve the normal equations on noisy sums of products. A direction "
            "whose spread is within twice its noise is damped. Values of a category that have too "
            "few rows are pooled, and the intervals allow for their unknown effects.",
            f"Least squares was repeated on {self._measured.simulations:,} tables with simulated "
            "noise taken off, and the t distributions were mixed. That assumes independent rows, "
            f"and that a residual's variance is {variance}.",
        ]

    def _draw(self, axes: Any, confidence: float) -> float:
        axes.set_xlabel(f"Change in {name_of(self.description.outcome)}")
        return plots.intervals(axes, self._rows(confidence)[1:])


def term_name(name: str, level: Label) -> str:
    return f"{name}[{level}]"


class _Coding:
    """From the matrix's columns to coefficients. A value whose rows do not show gets none."""

    def __init__(self, description: LinearRegression, gram: Gram) -> None:
        self.references: dict[str, Label] = {}
        self.too_rare: list[str] = []
        self.moved: list[str] = []
        self._rare: list[Indices] = []  # the columns of each category's rare values
        outcome = description.scales[name_of(description.outcome)]
        half, unit = outcome.unit * outcome.reach, np.eye(gram.sums.shape[1])
        columns, shifts = [unit[0]], [half]
        slopes: list[tuple[str, int | None, float]] = []
        for name, place in gram.places.items():
            if scale := description.scales.get(name):
                slopes.append((name, len(columns), factor := half / scale.unit / scale.reach))
                columns.append(unit[place.start])
                shifts.append(-factor * scale.origin)
                continue
            counts, levels = gram.sums[:, 0, place], gram.levels[name]
            shows = _shows(counts)
            shows[counts[0].argmax()] = True
            reference, rare = int(shows.argmax()), place.start + np.flatnonzero(~shows)
            self.references[name] = levels[reference]
            self.moved += [name] * (reference > 0)
            self._rare += [rare] if rare.size else []
            # Together they may show. If not, they get the mean effect, which tilts no contrast.
            together, is_pooled = unit[rare].sum(0), _shows(counts[:, ~shows].sum(1))
            if is_pooled:
                columns.append(together)
                shifts.append(0)
            for n, level in enumerate(levels):
                if not shows[n]:
                    self.too_rare.append(term_name(name, level))
                    slopes.append((term_name(name, level), None, half))
                elif n != reference:
                    share = 0 if is_pooled else counts[0, n] / counts[0, shows].sum()
                    slopes.append((term_name(name, level), len(columns), half))
                    columns.append(unit[place.start + n] + share * together)
                    shifts.append(0)
        self._columns, kept = np.array([*columns, unit[-1]]), np.eye(len(columns))
        self.coefficients = [_Coefficient(INTERCEPT, np.array(shifts), math.inf, outcome.origin)]
        for name, column, factor in slopes:
            factors = None if column is None else kept[column] * factor
            span = factor if name in description.scales else 2 * factor
            self.coefficients.append(_Coefficient(name, factors, span))

    def applied(self, sums: Floats, random: np.random.Generator) -> Floats:
        """The effects of rare values are unknown, so each draw takes off others: one for each
        value, and one that they share. Each is up to half of the outcome's range."""
        coded: Floats = self._columns @ sums @ self._columns.T
        for rare in self._rare:
            effects = random.uniform(-1, 1, (len(sums) - 1, rare.size, 1))
            effects += random.uniform(-1, 1, (len(sums) - 1, 1, 1)) * (rare.size > 1)
            unknown = (self._columns[:-1] @ sums[1:, :, rare] @ effects)[..., 0]
            slopes, _ = _best(coded)
            coded[1:, :-1, -1] -= unknown
            coded[1:, -1, :-1] -= unknown
            coded[1:, -1, -1] -= 0 if slopes is None else 2 * unknown @ slopes
        return coded


def _shows(counts: Floats) -> Any:
    return counts[0] > _CLEAR_OF_NOISE * counts[1:].std(0)


def _best(sums: Floats) -> tuple[Floats | None, float | None]:
    """The scaled coefficients and R-squared, unless no rows show."""
    if (total := sums[0, 0, 0]) <= 0:
        return None, None
    means = sums[0, 0] / total
    centring = np.eye(len(means))[1:] - np.outer(means[1:], np.eye(len(means))[0])
    centred = centring @ sums @ centring.T
    spreads, directions = np.linalg.eigh(centred[0, :-1, :-1])
    noise = (centred[1:, :-1, :-1] @ directions * directions).sum(1).std(0)
    spreads = np.maximum(spreads, np.maximum(_LEAST_SPREAD * noise, _SINGULAR * total))
    slopes = directions @ (directions.T @ centred[0, :-1, -1] / spreads)
    explained, whole = slopes @ centred[0, :-1, -1], centred[0, -1, -1]
    r_squared = min(float(explained / whole), 1) if whole > 0 else None
    return np.array([means[-1] - means[1:-1] @ slopes, *slopes]), r_squared


def _solved(sums: Floats, rows: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """For each draw that data could have given: the coefficients, the inverse of the matrix, the
    residual variance, and its degrees of freedom."""
    products, freedoms = sums[:, :-1, :-1], rows - (sums.shape[1] - 1)
    spreads = np.linalg.eigvalsh(products)
    possible = (spreads[:, 0] > _SINGULAR * abs(spreads[:, -1])) & (freedoms > 0.5)
    sums, freedoms, inverses = sums[possible], freedoms[possible], np.linalg.inv(products[possible])
    slopes = (inverses @ sums[:, :-1, -1:])[..., 0]
    residuals = sums[:, -1, -1] - (slopes * sums[:, -1, :-1]).sum(1)
    return slopes, inverses, residuals.clip(0) / freedoms, freedoms
