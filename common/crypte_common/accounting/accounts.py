"""Every rule on what one period may spend, as one pure function."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from crypte_common.accounting.budget import Budget, added, plain, times
from crypte_common.errors import BudgetExceeded
from crypte_common.model import UNNAMED


@dataclass(frozen=True)
class Charge:
    analyst: str
    epsilon: Decimal
    delta: Decimal = Decimal()
    gaussian: Literal["opens", "needs"] | None = None
    granted_delta: Decimal = Decimal()  # what the CSP's operator lets it take, whatever its epsilon
    is_past: bool = False  # its answer is out, so it counts whether or not the rules allow it
    periods: tuple[str, ...] = (UNNAMED,)  # each of them pays all of it

    @property
    def lifetime_epsilon(self) -> Decimal:
        """The loss of someone who is in all its periods. Rho grows as the square of their rows."""
        return times(self.epsilon, len(self.periods) ** (2 if self.gaussian == "needs" else 1))


@dataclass(frozen=True)
class Accounts:
    """What has been spent of one period, in all and by each analyst, and what may be."""

    epsilon: Budget
    delta: Budget
    is_gaussian_open: bool = False
    spent: Mapping[str, Decimal] = field(default_factory=dict)
    allowances: Mapping[str, Decimal] = field(default_factory=dict)

    def after(self, charge: Charge) -> Accounts:
        """What the charge would leave, or `BudgetExceeded`."""
        if not charge.is_past:
            self._require(charge)
        own = added(self.spent.get(charge.analyst, Decimal()), charge.epsilon)
        return Accounts(
            self.epsilon.plus(charge.epsilon),
            self.delta.plus(charge.delta),
            self.is_gaussian_open or charge.gaussian == "opens",
            {**self.spent, charge.analyst: own},
            self.allowances,
        )

    def allowance_of(self, analyst: str) -> Budget:
        return Budget.of(self.allowances[analyst], self.spent.get(analyst, Decimal()))

    def remaining_for(self, analyst: str) -> Decimal:
        own = self.allowance_of(analyst) if analyst in self.allowances else self.epsilon
        return min(self.epsilon.remaining, own.remaining)

    def _require(self, charge: Charge) -> None:
        if charge.gaussian == "needs" and not self.is_gaussian_open:
            raise BudgetExceeded(
                "Gaussian noise is not open. Opening it has a price of its own, "
                "so only the CSP's operator can: `crypte dataset open-gaussian`, or "
                "`open_gaussian()`. Nothing was charged."
            )
        _require_room(self.epsilon, charge.epsilon, "epsilon")
        if charge.delta and not self.delta.total:
            raise BudgetExceeded("This needs delta, and the dataset was created without any.")
        _require_room(self.delta, charge.delta, "delta")
        if charge.analyst in self.allowances:
            own = self.allowance_of(charge.analyst)
            _require_room(own, charge.epsilon, "epsilon", whose="your allowance of ")
        # Or a query of next to no epsilon could leave everyone else without delta.
        fair = Fraction(self.delta.total) * Fraction(charge.epsilon) / Fraction(self.epsilon.total)
        if charge.delta > charge.granted_delta and Fraction(charge.delta) > fair:
            raise BudgetExceeded(
                f"Epsilon {plain(charge.epsilon)} goes with a delta of at most about "
                f"{float(fair):.3g}: the same part of the dataset's. The CSP's operator can allow "
                "one query more, with `crypte dataset allow-delta`. Nothing was charged."
            )


def _require_room(budget: Budget, cost: Decimal, unit: str, whose: str = "") -> None:
    if cost > budget.remaining:
        raise BudgetExceeded(
            f"The query costs {unit} {plain(cost)}, but only {plain(budget.remaining)} "
            f"of {whose}{plain(budget.total)} is left. Nothing was charged."
        )
