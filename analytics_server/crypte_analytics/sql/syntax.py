"""From text to sqlglot's tree, and the constants in it."""

import math
import re
from typing import ClassVar, NoReturn, cast

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.base import BaseParser

from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.query.conditions import Constant, Function
from crypte_common.query.matching import is_number

_QUOTE_LENGTH = 80
_STEPS_PER_TOKEN, _SPARE_STEPS = 8, 10_000
_WORD = re.compile(r"[\w.]*")
# Without AS, these would be taken for names, as in `SELECT COUNT(*) DESC`.
_MODIFIERS = {TokenType.ASC, TokenType.DESC, TokenType.ALL}
_CLAUSES = {
    "distinct": "SELECT DISTINCT",
    "group": "GROUP BY",
    "joins": "JOIN",
    "order": "ORDER BY",
    "partition_by": "PARTITION BY",
    "query": "A subquery",
    "spec": "A window frame",
    "db": "A qualified table name",
}
FUNCTIONS: dict[str, Function] = {
    "SIGN": "sign", "TRUNC": "trunc", "SQRT": "sqrt", "CBRT": "cbrt", "EXP": "exp",
    "LN": "ln", "LOG": "log10", "LOG10": "log10", "LOG2": "log2", "POWER": "power", "POW": "power",
    "LEAST": "least", "GREATEST": "greatest", "COALESCE": "coalesce", "IFNULL": "coalesce",
    "LOWER": "lower", "UPPER": "upper", "LENGTH": "length", "LEFT": "left", "RIGHT": "right",
    "REPLACE": "replace", "SPLIT_PART": "split_part",
    "YEAR": "year", "QUARTER": "quarter", "MONTH": "month", "WEEK": "week", "DAY": "day",
    "DAYOFWEEK": "weekday", "DAYOFYEAR": "day_of_year",
}  # fmt: skip
# These stay a name and its arguments. sqlglot would add, reorder or respell some arguments.
_AS_WRITTEN = {*FUNCTIONS, "CONCAT", "DATE_TRUNC", "DATE_DIFF", "DATEDIFF"}
ROW_FUNCTIONS = {*_AS_WRITTEN, "DATE_PART"}


class _Parser(BaseParser):
    """sqlglot backtracks, which takes exponential time on some nestings, such as many JOINs."""

    ALIAS_TOKENS = BaseParser.ALIAS_TOKENS - _MODIFIERS
    TABLE_ALIAS_TOKENS = BaseParser.TABLE_ALIAS_TOKENS - _MODIFIERS
    FUNCTIONS: ClassVar = {
        name: build for name, build in BaseParser.FUNCTIONS.items() if name not in _AS_WRITTEN
    }
    steps_left = 0

    def _advance(self, times: int = 1) -> None:
        checkpoint()
        self.steps_left -= 1
        if self.steps_left < 0:
            raise LimitExceeded("The SQL is too involved to read. Write it with less nesting.")
        super()._advance(times)

    def _parse_cube_or_rollup(self, with_prefix: bool = False) -> exp.Cube | exp.Rollup | None:
        """sqlglot takes a condition in a ROLLUP only in parentheses."""
        if with_prefix or not self._match(TokenType.ROLLUP):
            return super()._parse_cube_or_rollup(with_prefix)
        keys = self._parse_wrapped_csv(self._parse_disjunction)
        return self.expression(exp.Rollup(expressions=keys))


def parse(sql: str) -> exp.Select:
    try:
        parser, tokens = _Parser(), Dialect().tokenize(sql)
        for index, token in enumerate(tokens):
            # sqlglot would read 0x10 as 0 AS x10.
            if token.token_type is TokenType.NUMBER:
                _require_end_of_number(sql, token.start, token.end + 1)
                # Anywhere else, TOP can be a column's name.
                words = [sql[x.start : x.end + 1] for x in tokens[max(index - 2, 0) : index]]
                if list(map(str.upper, words)) == ["SELECT", "TOP"]:
                    tokens[index - 1].token_type = TokenType.TOP
        parser.steps_left = _SPARE_STEPS + _STEPS_PER_TOKEN * len(tokens)
        parsed = [
            each for each in parser.parse(tokens, sql) if not isinstance(each, exp.Semicolon | None)
        ]
    except ParseError as error:
        fault = error.errors[0] if error.errors else {}
        if "recursion depth" in fault.get("description", ""):
            raise RecursionError from None
        place = f" at line {fault['line']}, near {fault['highlight']!r}" if fault else ""
        raise InvalidInput(f"The SQL has a syntax error{place}.") from None
    except TokenError:
        raise InvalidInput("The SQL has an unclosed quote or comment.") from None
    if len(parsed) != 1:
        raise InvalidInput("Send exactly one SQL statement.")
    if not isinstance(parsed[0], exp.Select):
        raise InvalidInput(f"Only a plain SELECT is supported, not {parsed[0].key.upper()}.")
    # Named at once, since they would otherwise show as an unknown dataset or column.
    for node in parsed[0].find_all(exp.Select, exp.Table):
        names = ("joins", "db") if isinstance(node, exp.Table) else ("with_",)
        for name in filter(node.args.get, names if node.parent else ()):
            refuse_part(node, name)
    return parsed[0]


def _require_end_of_number(sql: str, start: int, end: int) -> None:
    if (rest := _WORD.match(sql, end)) and rest.group():
        raise InvalidInput(
            f"`{sql[start : rest.end()][:_QUOTE_LENGTH]}` is not a number. Write numbers in "
            "decimal and without underscores, and a name that begins with a digit in double quotes."
        )


def quote(node: exp.Expr) -> str:
    text = node.sql()
    return f"`{text if len(text) <= _QUOTE_LENGTH else text[:_QUOTE_LENGTH] + '...'}`"


def refuse(node: exp.Expr, reason: str) -> NoReturn:
    raise InvalidInput(f"{quote(node)} is not supported: {reason}.")


def refuse_part(node: exp.Expr, name: str) -> NoReturn:
    if name in ("this", "expression", "expressions", "decimals", "to"):
        refuse(node, "it has an argument that would be ignored")
    clause = _CLAUSES.get(name, name.strip("_").replace("_", " ").upper())
    raise InvalidInput(f"{clause} is not supported in {quote(node)}.")


def bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def constant(node: exp.Expr) -> Constant | None:
    """The value of a literal, or None if the node is not one."""
    match node := bare(node):
        case exp.Null():
            refuse(node.parent or node, "nothing equals NULL; write IS NULL")
        case exp.Boolean():
            return bool(node.this)
        case exp.Literal() if node.is_string:
            return str(node.this)
        case exp.Literal():
            return _number(node)
        case exp.Neg() if is_number(inner := constant(node.this)):
            return -cast(float, inner)
    return None


def whole_number(node: exp.Expr) -> int | None:
    value = constant(node)
    return value if type(value) is int else None


def _number(node: exp.Literal) -> int | float:
    try:
        if math.isfinite(value := float(node.this)):
            return int(node.this) if node.this.isdecimal() else value
    except ValueError:
        pass
    refuse(node, "it is not a usable number")
