"""The tables of a linear regression, and their weights in the budget.

Least squares needs the sum of each product of two of its columns. Those of two numbers are plain
sums. Those with a category are sums by group, which cost no more than plain ones. Categories are
crossed in blocks: a larger block makes fewer tables, but adds up more noisy cells in each margin.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, combinations

from crypte.models.collinearity import refuse_collinear
from crypte.models.design import CompleteRows, Design, sum_of
from crypte_common import limits
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.query.plan import name_of
from crypte_common.wire.models import LinearRegression

OUTCOME, ROWS, TOTAL = "y", "rows", "1"

_MOST_BLOCKS = 5
_PRODUCTS_IN_A_TABLE = 12  # which keeps it within the limit on a plan's expressions

# What is typical of a number that is scaled to lie from -1 to 1. They steer only the weights.
_LEVERAGE = 8  # one over its variance
_OFFSET = 0.15  # the square of its mean
_EFFECTS = 0.3  # the squares of all slopes, added up

Blocks = Sequence[tuple[str, ...]]


@dataclass(frozen=True)
class _Sums:
    by: tuple[str, ...]
    products: Sequence[tuple[str, ...]]
    # Of each: the variance that it adds to the standardised coefficients, at an epsilon of 1.
    harm: float

    @property
    def weight(self) -> float:
        """Shares in this proportion give the least variance under Laplace noise."""
        return len(self.products) * math.cbrt(self.harm)


def symbols(description: LinearRegression) -> dict[str, str]:
    """What the tables call each term that is a number."""
    names = map(name_of, description.terms)
    return {name: f"x{n}" for n, name in enumerate(names, 1) if name in description.scales}


def linear_design(description: LinearRegression, rows: CompleteRows) -> Design:
    terms = {name_of(term): term for term in description.terms}
    sizes = {name: len(rows.levels(x)) for name, x in terms.items() if rows.is_category(x)}
    if (count := 1 + len(terms) + sum(sizes.values()) - 2 * len(sizes)) > limits.COEFFICIENTS:
        raise LimitExceeded(
            f"The model has {count:,} coefficients; the limit is {limits.COEFFICIENTS}. Group the "
            "values of a category with crypte.cases, or leave a term out."
        )
    bits, scaled, weight = rows.product_bits, {}, []
    numbers = [description.outcome, *(x for name, x in terms.items() if name not in sizes)]
    if weights := description.weights:
        if rows.number(weights).low < 0:
            raise InvalidInput(
                f"The weight {name_of(weights)!r} can be negative. Filter on it being at least 0."
            )
        widest = max(rows.number(each).width for each in numbers)
        own = rows.scaled(weights, max(bits // 3, bits - 2 * widest - 1), centred=False)
        scaled[name_of(weights)] = own
        bits, weight = bits - own.scale.reach.bit_length(), [own.expression]
    scaled |= {name_of(each): rows.scaled(each, bits // 2) for each in numbers}
    refuse_collinear(description.terms, rows)
    description = description.but(scales={name: each.scale for name, each in scaled.items()})
    named = symbols(description) | {name_of(description.outcome): OUTCOME}
    factors = {symbol: scaled[name].expression for name, symbol in named.items()}
    slopes = list(symbols(description).values())
    wanted = list(_wanted(slopes, _blocks(slopes, sizes), sizes))
    tables = {}
    for number, sums in enumerate(wanted, 1):
        outputs = {}
        for product in sums.products:
            name = "*".join(product) or TOTAL
            outputs[name] = sum_of(name, *weight, *(factors[symbol] for symbol in product))
        tables[f"sums {number}"] = rows.table([terms[x] for x in sums.by], outputs, sums.weight)
    if weight:  # only for the degrees of freedom
        least = min(math.cbrt(each.harm) for each in wanted)
        tables[ROWS] = rows.table((), {ROWS: sum_of(ROWS)}, least / 2)
    return Design(description, tables)


def _blocks(slopes: Sequence[str], sizes: Mapping[str, int]) -> Blocks:
    """Merges the best pair again and again, and keeps the best that it meets."""

    def cost(blocks: Blocks) -> float:
        return sum(each.weight for each in _wanted(slopes, blocks, sizes))

    stages: list[Blocks] = [[(name,) for name in sizes]]
    while len(last := stages[-1]) > 1:
        merged = ([*(x for x in last if x not in (a, b)), a + b] for a, b in combinations(last, 2))
        stages.append(min(merged, key=cost))
    return min((blocks for blocks in stages if len(blocks) <= _MOST_BLOCKS), key=cost)


def _wanted(slopes: Sequence[str], blocks: Blocks, sizes: Mapping[str, int]) -> Iterator[_Sums]:
    """A sum's harm is the square of its sensitivity, times what each equation makes of it."""
    effect = _EFFECTS / max(len(slopes) + len(sizes), 3)
    centring = 1 + len(slopes) * _OFFSET * _LEVERAGE

    def cells(by: tuple[str, ...]) -> int:
        return math.prod(sizes[name] for name in by)

    def contrasts(by: tuple[str, ...]) -> int:
        return sum(sizes[name] - 1 for name in by)

    for by in [a + b for a, b in combinations(blocks, 2)] or blocks or [()]:
        margins = (contrasts(by) + centring / max(len(blocks), 1)) / max(len(blocks) - 1, 1) ** 2
        yield _Sums(by, [()], 4 * cells(by) * (_OFFSET * margins + effect * contrasts(by)))
    for by in blocks or [()]:
        shared = 1 / max(len(blocks), 1) ** 2
        yield _Sums(by, [(OUTCOME,)], 4 * cells(by) * (contrasts(by) + centring * shared))
        if slopes:
            own = _LEVERAGE * (_OFFSET * shared + effect * max(len(by), 1))
            yield _Sums(by, [(x,) for x in slopes], 4 * cells(by) * (own + effect * contrasts(by)))
    for products, harm in [
        ([(x, OUTCOME) for x in slopes], 4 * _LEVERAGE),
        ([(x, x) for x in slopes], 2 * effect * _LEVERAGE),
        (list(combinations(slopes, 2)), 8 * effect * _LEVERAGE),
        ([(OUTCOME, OUTCOME)], 0.1),  # only for the residual variance
    ]:
        for some in batched(products, _PRODUCTS_IN_A_TABLE, strict=False):
            yield _Sums((), some, harm)
