"""A test of whether two columns are independent."""

import math
from collections.abc import Mapping
from itertools import compress
from typing import Any

from crypte.models.counts.chi_square import chi_square
from crypte.models.counts.counting import Counts, counted
from crypte.models.design import CompleteRows, Design
from crypte.models.fit import Fit, Row
from crypte.models.measurements import Measurements
from crypte_common.query.plan import name_of
from crypte_common.wire.models import IndependenceTest
lazy from crypte.models.counts import plots

_FEW_ROWS = 5  # expected in a cell: Cochran's rule
_FAINTEST = 0.2  # of the degrees of freedom that noise leaves, over the root of all of them


class IndependenceFit(Fit[IndependenceTest]):
    """A chi-square test of independence. Its plot shows which cells depart from independence."""

    def __init__(self, description: IndependenceTest, measured: Measurements) -> None:
        super().__init__(description, measured)
        self._counts = Counts.of(measured, [2])
        self._test = test = chi_square(self._counts.cells, self._counts.law)
        self.p_value = test.p_value
        """The chance of so large a statistic, from sampling and noise, under independence."""
        self.statistic = test.statistic
        """Pearson's, with the variance of the noise added to that of each cell."""
        self.degrees_of_freedom = test.degrees_of_freedom
        """Of the values whose noisy totals are above 0."""

    @classmethod
    def _design(cls, description: IndependenceTest, rows: CompleteRows) -> Design:
        for variable in description.variables:
            rows.levels(variable)
        return Design(description, counted(rows, description.variables))

    @classmethod
    def _forecast(
        cls, description: IndependenceTest, noise: Measurements
    ) -> tuple[Mapping[str, float], str]:
        counts = Counts.of(noise, [2])
        return {"count": counts.law.half_width(0.95)}, (
            f"The error is that of each of {counts.cells.size:,} counts. The test is valid at any "
            "epsilon, and keeps most of its power where a count is above its error squared."
        )

    @property
    def swamped(self) -> bool:
        """Whether it found no dependence, and noise would have hidden even a strong one."""
        left = (1 - self._test.noise_share) * math.sqrt(self.degrees_of_freedom)
        return self.p_value >= 0.05 and left < _FAINTEST

    def _rows(self, confidence: float) -> list[Row]:
        names = "statistic", "degrees_of_freedom", "p_value", "swamped"
        return [{name: getattr(self, name) for name in names}]

    def _facts(self) -> Mapping[str, object]:
        return {
            "Rows (noisy)": self._counts.rows,
            "Table": " by ".join(map(str, self._test.residuals.shape)),
            "Noise": f"{self._test.noise_share:.0%} of the variance",
        }

    def _remarks(self) -> list[str]:
        test, remarks = self._test, []
        if not self.degrees_of_freedom:
            return ["One of the two has rows for fewer than two values, so nothing is tested."]
        if absent := int((~test.rows).sum() + (~test.columns).sum()):
            remarks.append(f"Values that show no rows are left out: {absent:,} in all.")
        if self.swamped:
            remarks.append("Its p-value is no sign of independence. Merge values, or spend more.")
        elif test.least_variance < _FEW_ROWS:
            remarks.append(
                f"Some cells expect fewer than {_FEW_ROWS} rows, so the p-value is rough. Merge "
                "rare values."
            )
        return remarks

    def _method(self) -> list[str]:
        return [
            "The statistic is the squared distance from the nearest independent table, with each "
            "cell weighted by its variance from sampling and noise. Values with a noisy total of "
            "0 or less are left out.",
            "The p-value is that of the chi-square law, raised for the heavy tails of any Laplace "
            "noise. It assumes independent rows.",
        ]

    def _draw(self, axes: Any, confidence: float) -> float:
        kept = self._test.rows, self._test.columns
        down, across = map(list, map(compress, self._counts.levels, kept, strict=True))
        axes.set(ylabel=name_of(self.description.first), xlabel=name_of(self.description.second))
        return plots.residuals(axes, self._test.residuals, down, across, self.p_value)
