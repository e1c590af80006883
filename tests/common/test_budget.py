import decimal
from decimal import Decimal
from fractions import Fraction

import pytest
from pydantic import TypeAdapter, ValidationError

from crypte_common.accounting.accounts import Accounts, Charge
from crypte_common.accounting.budget import Budget, Epsilon, split
from crypte_common.errors import BudgetExceeded, InvalidInput

EPSILON = TypeAdapter(Epsilon)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (0.1, "0.1"),
        ("0.10", "0.1"),
        (1e7, "10000000"),
        (1 / 3, "0.333333333333"),
        (0.1 + 0.2, "0.3"),
    ],
)
def test_epsilon_travels_as_a_short_decimal_and_never_rounds_up(given, text):
    assert EPSILON.dump_python(EPSILON.validate_python(given), mode="json") == text


@pytest.mark.parametrize(
    "given",
    [True, None, 0, -1, "nan", float("inf"), "1e15", "1e999999999", 1e-13, "0.1234567890123", [1]],
)
def test_what_is_no_epsilon_is_refused(given):
    with pytest.raises(ValidationError):
        EPSILON.validate_python(given)


def test_budgets_are_exact_whatever_the_callers_decimal_context():
    with decimal.localcontext(prec=3):
        accounts = Accounts(Budget.of(Decimal("999999999999999.3"), Decimal(0)), Budget.of(0, 0))
        for charge in ("999999999999999", "0.1", "0.2"):
            accounts = accounts.after(Charge("ann", Decimal(charge)))
        assert accounts.epsilon.remaining == 0
        with pytest.raises(BudgetExceeded):
            accounts.after(Charge("ann", Decimal("1e-12")))


@pytest.mark.parametrize("ways", [1, 3, 7, 32])
def test_splits_add_up_exactly(ways):
    parts = split(Decimal("0.5"), [Fraction(1)] * ways)
    assert sum(parts) == Decimal("0.5")
    assert max(parts) - min(parts) <= Decimal("1e-12")


def test_an_epsilon_too_small_to_split_is_refused():
    with pytest.raises(InvalidInput, match="too small"):
        split(Decimal("1e-12"), [Fraction(1)] * 2)
