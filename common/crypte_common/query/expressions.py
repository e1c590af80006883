"""Building, walking and naming expressions on rows. SQL and the SDK both go through these."""

from collections.abc import Iterable, Iterator
from datetime import date
from fractions import Fraction
from typing import Any, assert_never

from crypte_common import limits
from crypte_common.errors import LimitExceeded
from crypte_common.faults import LONGEST_NAME
from crypte_common.model import digest
from crypte_common.query.conditions import (
    ALWAYS,
    And,
    Call,
    Choice,
    ColumnValue,
    Comparator,
    Compare,
    Condition,
    Constant,
    Expression,
    Fixed,
    Function,
    In,
    IsNull,
    Like,
    Not,
    Or,
    Truth,
)
from crypte_common.query.functions import Scalar, as_date, kind_of, label_of, resolve, scalar_of

Part = Expression | Condition

MIRRORED: dict[Comparator, Comparator] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_INFIX = {"+": "+", "-": "-", "*": "*", "/": "/", "%": "%", "div": "//", "concat": "||"}


def fixed(value: Constant | date | None) -> Expression:
    if isinstance(value, date):
        return Call(function="date", arguments=(Fixed(value=value.isoformat()),))
    return Fixed(value=value)


def constant_of(expression: Expression) -> tuple[Scalar] | None:
    """Its value, if it is written as a constant."""
    match expression:
        case Fixed():
            return (scalar_of(expression.value),)
        case Call(function="date", arguments=(Fixed(value=str(text)),)):
            return (as_date(text),)
    return None


def call(function: Function, *arguments: Expression) -> Expression:
    """A call on constants becomes its value, if that can be written exactly."""
    whole = Call(function=function, arguments=arguments)
    if constant_of(whole):
        return whole
    values = [found[0] for each in arguments if (found := constant_of(each))]
    if len(values) < len(arguments):
        return whole
    value = resolve(function, list(map(kind_of, values)))[1](*values)
    label = value if isinstance(value, date) else label_of(value)
    is_exact = not isinstance(value, Fraction) or scalar_of(label_of(value)) == value
    return (
        fixed(label) if is_exact and not (isinstance(label, int) and abs(label) >= 2**63) else whole
    )


def about(expression: Expression) -> dict[str, Any]:
    """The fields by which a test or an aggregate names it."""
    if isinstance(expression, ColumnValue):
        return {"column": expression.name}
    return {"column": name_for(expression), "of": expression}


def compared(left: Expression, op: Comparator, right: Expression) -> Condition:
    if constant_of(left) and not constant_of(right):
        left, op, right = right, MIRRORED.get(op, op), left
    if (found := constant_of(right)) and (value := label_of(found[0])) is not None:
        return Compare(**about(left), op=op, value=value)
    return Compare(**about(Call(function="compare", arguments=(left, right))), op=op, value=0)


def each_part(*roots: Part) -> Iterator[Part]:
    """They and all that they are made of. Shared parts can make those exponentially many."""
    count, waiting = 0, [(root, 1) for root in reversed(roots)]
    while waiting:
        part, depth = waiting.pop()
        if depth > 2 * limits.NESTING:  # a test and its expression take two levels
            raise LimitExceeded(f"Expressions may nest at most {limits.NESTING} deep.")
        count += isinstance(part, ColumnValue | Fixed | Call | Choice | Truth)
        if count > limits.EXPRESSION_PARTS:
            raise LimitExceeded(
                f"A query's expressions may have at most {limits.EXPRESSION_PARTS:,} parts."
            )
        yield part
        waiting += [(each, depth + 1) for each in _within(part)]


def columns_in(*roots: Part) -> set[str]:
    """Of the schema."""
    parts = list(each_part(*roots))
    tests = (each for each in parts if isinstance(each, Compare | In | IsNull | Like))
    names = {each.name for each in parts if isinstance(each, ColumnValue)}
    return names | {test.column for test in tests if test.of is None}


def _within(part: Part) -> Iterable[Part]:
    match part:
        case ColumnValue() | Fixed():
            return ()
        case Call():
            return part.arguments
        case Choice():
            return (*(x for each in part.branches for x in (each.when, each.then)), part.otherwise)
        case Truth():
            return (part.of,)
        case Not():
            return (part.term,)
        case And() | Or():
            return part.terms
        case Compare() | In() | IsNull() | Like():
            return (part.of,) if part.of else ()
        case _:
            assert_never(part)


def name_for(expression: Expression) -> str:
    """Its text, short enough for a name, and on one line."""
    list(each_part(expression))  # refuses what is too large to write out
    text = "".join(c if c.isprintable() else " " for c in text_of(expression))
    return (
        text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 12]}... {digest(text)[:8]}"
    )


def text_of(part: Part) -> str:
    """Much as SQL would write it."""
    match part:
        case ColumnValue():
            return part.name
        case Fixed():
            return constant_text(part.value)
        case Call() if part.function in _INFIX:
            return f" {_INFIX[part.function]} ".join(map(_operand, part.arguments))
        case Call():
            return f"{part.function}({', '.join(map(text_of, part.arguments))})"
        case Choice():
            whens = (f"when {text_of(x.when)} then {text_of(x.then)}" for x in part.branches)
            return f"case {' '.join(whens)} else {text_of(part.otherwise)} end"
        case Truth():
            return text_of(part.of)
        case Not():
            return f"not {_operand(part.term)}"
        case And() | Or():
            return f" {part.op} ".join(map(_operand, part.terms)) or constant_text(part == ALWAYS)
        case Compare(of=Call(function="compare", arguments=(left, right)), value=0):
            return f"{text_of(left)} {part.op} {text_of(right)}"
        case Compare():
            return f"{text_of(part.subject)} {part.op} {constant_text(part.value)}"
        case In():
            return f"{text_of(part.subject)} in ({', '.join(map(constant_text, part.values))})"
        case IsNull():
            return f"{text_of(part.subject)} is null"
        case Like():
            return f"{text_of(part.subject)} like {constant_text(part.pattern)}"
        case _:
            assert_never(part)


def _operand(part: Part) -> str:
    is_open = isinstance(part, And | Or | Truth) or (
        isinstance(part, Call) and part.function in _INFIX
    )
    return f"({text_of(part)})" if is_open else text_of(part)


def constant_text(value: Constant | None) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "null" if value is None else str(value).lower()
