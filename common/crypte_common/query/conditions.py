"""Conditions and expressions on rows, as an analyst states them. NULL is as in SQL."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn, assert_never, cast

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from crypte_common import limits
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.model import Model, Name

Constant = StrictBool | Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)] | StrictFloat | StrictStr
Comparator = Literal["=", "<>", "<", "<=", ">", ">="]


Function = Literal[
    "+", "-", "*", "/", "%", "div", "abs", "sign", "floor", "ceil", "round", "trunc",
    "sqrt", "cbrt", "ln", "log2", "log10", "exp", "power",
    "least", "greatest", "coalesce", "nullif", "compare", "number", "text", "boolean", "date",
    "lower", "upper", "length", "trim", "substr", "left", "right", "concat", "replace",
    "split_part",
    "year", "quarter", "month", "week", "day", "weekday", "day_of_year", "date_trunc", "add_months",
]  # fmt: skip


class _Node(Model):
    def __eq__(self, other: object) -> bool:
        """By their JSON, since in Python 1 equals True."""
        return isinstance(other, _Node) and self._json == other._json

    def __hash__(self) -> int:
        return hash(self._json)

    @cached_property
    def _json(self) -> str:
        return self.model_dump_json()


class ColumnValue(_Node):
    kind: Literal["column"] = "column"
    name: Name


class Fixed(_Node):
    """A constant. A number means the decimal that it is written as."""

    kind: Literal["constant"] = "constant"
    value: Constant | None


class Call(_Node):
    kind: Literal["call"] = "call"
    function: Function
    arguments: tuple[Expression, ...] = Field(min_length=1)


class Branch(_Node):
    when: Condition
    then: Expression


class Choice(_Node):
    """SQL's CASE."""

    kind: Literal["choice"] = "choice"
    branches: tuple[Branch, ...] = Field(min_length=1)
    otherwise: Expression = Fixed(value=None)


class Truth(_Node):
    """A condition as a value: true, false or NULL."""

    kind: Literal["truth"] = "truth"
    of: Condition


Expression = Annotated[ColumnValue | Fixed | Call | Choice | Truth, Field(discriminator="kind")]
Computed = Annotated[Expression | None, Field(exclude_if=lambda given: given is None)]
"""Where it is set, the `column` beside it is only a name for this expression."""


class _Condition(_Node):
    def __and__(self, other: Condition) -> Condition:
        return _joined(And, self, other)

    def __or__(self, other: Condition) -> Condition:
        return _joined(Or, self, other)

    def __invert__(self) -> Condition:
        return Not(term=cast("Condition", self))

    def __bool__(self) -> NoReturn:
        # Python would otherwise drop half of `a and b`, or of `30 <= col("age") < 40`.
        raise InvalidInput(
            "Combine conditions with &, | and ~, each in parentheses, "
            "not with and, or, not or a chained comparison."
        )


class _Test(_Condition):
    if TYPE_CHECKING:  # each test declares them, in the order that its stored JSON has
        column: Name
        of: Computed = None

    @property
    def subject(self) -> Expression:
        return self.of or ColumnValue(name=self.column)


class Compare(_Test):
    op: Comparator
    column: Name
    value: Constant
    of: Computed = None


class In(_Test):
    op: Literal["in"] = "in"
    column: Name
    values: tuple[Constant, ...] = Field(max_length=limits.VALUES_PER_COLUMN)
    of: Computed = None


class IsNull(_Test):
    op: Literal["is_null"] = "is_null"
    column: Name
    of: Computed = None


class Like(_Test):
    """`%` stands for any text and `_` for one character. Letter case does not count."""

    op: Literal["like"] = "like"
    column: Name
    pattern: StrictStr = Field(max_length=200)
    of: Computed = None


class Not(_Condition):
    op: Literal["not"] = "not"
    term: Condition


class And(_Condition):
    op: Literal["and"] = "and"
    terms: tuple[Condition, ...]


class Or(_Condition):
    op: Literal["or"] = "or"
    terms: tuple[Condition, ...]


Test = Compare | In | IsNull | Like
Condition = Annotated[Test | Not | And | Or, Field(discriminator="op")]

ALWAYS = And(terms=())


def all_of(*conditions: Condition) -> Condition:
    return _joined(And, *conditions)


def any_of(*conditions: Condition) -> Condition:
    return _joined(Or, *conditions)


def _joined(kind: type[And | Or], *sides: object) -> Condition:
    """Kept flat, so that SQL and the SDK arrive at the same plan."""
    terms: list[Condition] = []
    for side in sides:
        if not isinstance(side, Test | Not | And | Or):
            raise InvalidInput("Expected a condition, such as (col('age') >= 30), in parentheses.")
        terms += side.terms if isinstance(side, And | Or) and type(side) is kind else [side]
    return terms[0] if len(terms) == 1 else kind(terms=tuple(terms))


def each_test(condition: Condition, depth: int = 1) -> Iterator[Test]:
    if depth > limits.NESTING:
        raise LimitExceeded(f"Conditions may nest at most {limits.NESTING} deep.")
    match condition:
        case Not():
            yield from each_test(condition.term, depth + 1)
        case And() | Or():
            for term in condition.terms:
                yield from each_test(term, depth + 1)
        case Compare() | In() | IsNull() | Like():
            yield condition
        case _:
            assert_never(condition)
