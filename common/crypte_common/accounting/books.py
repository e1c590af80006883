"""A dataset's accounts: those of each period, and the cap on their sum.

Periods hold different rows, so a query that reads several costs each its epsilon once. The AS's
previews, the CSP's ledger and its recovery all go through `Books.after`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

from crypte_common.accounting.accounts import Accounts, Charge
from crypte_common.accounting.budget import Budget, floored, plain
from crypte_common.errors import BudgetExceeded
from crypte_common.model import UNNAMED

_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Books:
    periods: Mapping[str, Accounts]
    lifetime: Budget | None = None

    def after(self, charge: Charge, lifetime_epsilon: Decimal | None = None) -> Books:
        """What the charge would leave, or `BudgetExceeded`. All its periods pay, or none.

        A charge that is past brings the `lifetime_epsilon` that its entry states.
        """
        paid, refusals = {}, {}
        for period in charge.periods:
            try:
                paid[period] = self.periods[period].after(charge)
            except BudgetExceeded as refusal:
                refusals[period] = refusal
        if refusals:
            raise refusals.get(UNNAMED) or _naming_periods(refusals, sorted(paid))
        cost = charge.lifetime_epsilon if lifetime_epsilon is None else lifetime_epsilon
        if self.lifetime and cost > self.lifetime.remaining and not charge.is_past:
            raise _past_the_lifetime(charge, self.lifetime)
        return Books({**self.periods, **paid}, self.lifetime and self.lifetime.plus(cost))

    def remaining_for(self, analyst: str, periods: Sequence[str]) -> Decimal:
        """The largest epsilon of Laplace noise that those periods can pay together."""
        left = [self.periods[period].remaining_for(analyst) for period in periods]
        if self.lifetime and periods:
            left.append(floored(self.lifetime.remaining, len(periods)))
        return min(left, default=Decimal())


@contextmanager
def paid_by_joined(dataset: str) -> Iterator[None]:
    try:
        yield
    except BudgetExceeded as refusal:
        raise BudgetExceeded(f"The joined dataset {dataset!r} must pay too. {refusal}") from None


def _naming_periods(refusals: Mapping[str, BudgetExceeded], able: Sequence[str]) -> BudgetExceeded:
    first, *others = spent = sorted(refusals)
    also = f" Nor can {_listed(others)} pay for it." if others else ""
    advice = f" To leave {'those' if others else 'it'} out, add the filter: " * bool(able)
    if able and spent[-1] < able[0]:
        advice += f"period >= {able[0]!r}"
    elif able and spent[0] > able[-1]:
        advice += f"period <= {able[-1]!r}"
    elif able:
        advice += f"period NOT IN ({', '.join(map(repr, spent))})"
    return BudgetExceeded(f"In the period {first!r}: {refusals[first]}{also}{advice}")


def _past_the_lifetime(charge: Charge, lifetime: Budget) -> BudgetExceeded:
    fewer = " Filter on `period` to read fewer." * (len(charge.periods) > 1)
    return BudgetExceeded(
        f"For someone who is in each period that it reads, the query costs epsilon "
        f"{plain(charge.lifetime_epsilon)}, but only {plain(lifetime.remaining)} of the lifetime "
        f"budget of {plain(lifetime.total)} is left. Nothing was charged.{fewer}"
    )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
