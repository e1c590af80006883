"""Nothing in a statement is ignored: the tree holds each token, and the compiler reads each part.

Neither check knows the supported SQL, so whatever sqlglot learns to parse is refused by default.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sqlglot import Dialect, TokenType, exp
from sqlglot.generator import Generator

from crypte_analytics.sql.syntax import refuse_part
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput

_WORDS_SHOWN = 5
# sqlglot's notes on how a node was spelled.
_NO_MEANING = {
    (exp.Count, "big_int"),
    (exp.DPipe, "safe"),
    (exp.Identifier, "quoted"),
    (exp.TryCast, "safe"),
}
_CALL = "function"
_NO_NAME = ("COMMA", "R_PAREN", "SEMICOLON", "")
_CLAUSES = {
    "JOIN": 0,
    "WHERE": 1,
    "GROUP_BY": 2,
    "HAVING": 3,
    "ORDER_BY": 4,
    "LIMIT": 5,
    "OFFSET": 5,
}


class _Parts(dict[str, Any]):
    """A node's arguments. One counts as read if it is asked for by name, and not in a walk."""

    def __init__(self, parts: dict[str, Any]) -> None:
        super().__init__(parts)
        self.unread = {name for name, part in parts.items() if part}

    def __getitem__(self, name: str) -> Any:
        self.unread.discard(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        return super().get(name, default)


def watch(tree: exp.Expr) -> None:
    for node in tree.walk():
        node.args = _Parts(node.args)


def mark_read(repeat: exp.Expr) -> None:
    """For an expression that repeats one which is compiled elsewhere."""
    for node in repeat.walk():
        node.args = dict(node.args)


def require_all_read(tree: exp.Expr) -> None:
    for node in tree.walk():
        for name in sorted(node.args.unread) if isinstance(node.args, _Parts) else ():
            if (type(node), name) not in _NO_MEANING:
                refuse_part(node, name)


def require_all_parsed(sql: str, tree: exp.Expr) -> None:
    """The parser drops some tokens and supplies others, so the tree is written out and compared."""
    echo = _Echo(comments=False).generate(tree, copy=False)
    if echo == sql:
        return
    written, kept = list(_words(sql)), list(_words(echo))
    for words, others, fault in (
        (written, kept, "would be ignored. Remove it, or check the arguments of its function"),
        (kept, written, "is missing"),
    ):
        if extra := Counter(word for word, _ in words) - Counter(word for word, _ in others):
            texts = dict(words)
            shown = " ".join(texts[word][:40] for word in list(extra)[:_WORDS_SHOWN])
            raise InvalidInput(f"The SQL has a syntax error: `{shown}` {fault}.")
    order, usual = ([_CLAUSES[w] for w, _ in words if w in _CLAUSES] for words in (written, kept))
    if order != usual:
        raise InvalidInput(
            "Put the clauses in the order JOIN, WHERE, GROUP BY, HAVING, ORDER BY, LIMIT."
        )


class _Echo(Generator):
    """Keeps calls that sqlglot would write as other syntax."""

    def if_sql(self, expression: exp.If) -> str:
        return self.func("IF", *expression.iter_expressions())

    def limit_sql(self, expression: exp.Limit, top: bool = False) -> str:
        return super().limit_sql(expression, top="top" in expression.meta)

    def mod_sql(self, expression: exp.Mod) -> str:
        if "start" not in expression.meta:  # where the name of a function stands
            return super().mod_sql(expression)
        return self.func("MOD", *expression.iter_expressions())


def _words(sql: str) -> Iterator[tuple[str, str]]:
    """Each token in a form that its synonyms share, and its text. Optional ones are left out."""
    tokens = Dialect().tokenize(sql)
    kinds = [t.text.lower() if t.token_type is TokenType.VAR else t.token_type.name for t in tokens]
    padded = ["", "", *kinds, "", ""]
    for index, token in enumerate(tokens):
        checkpoint()
        words: tuple[str, ...]
        match padded[index : index + 5]:
            case [_, _, "SEMICOLON", _, _] | [_, "SELECT" | "L_PAREN", "ALL", _, _]:
                words = ()
            case [_, _, "PLUS", "NUMBER" | "DOT", _] | ["FILTER", "L_PAREN", "WHERE", _, _]:
                words = ()
            case [_, before, "ALIAS", after, _] if before != "SELECT" and after not in _NO_NAME:
                words = ()
            case [_, _, "DOT", "NUMBER", _] | ["OFFSET", _, "ROW" | "ROWS", _, _]:
                words = ()
            case [_, _, "nulls", "FIRST" | "last", after] if after != "nulls":
                words = ()
            case [_, "nulls", "FIRST" | "last", _, _]:
                words = ()
            case ["LIMIT", "NUMBER", "COMMA", _, _]:
                words = ("OFFSET",)
            case [_, _, "DCOLON", _, _]:
                words = (_CALL, "L_PAREN", "R_PAREN")
            case [_, _, "DATE", "STRING", _]:
                words = (_CALL, "L_PAREN", "DATE", "R_PAREN")
            case [_, "INTERVAL", "STRING" | "NUMBER", _, _]:
                words = tuple(token.text.lower().split())
            case [_, _, "ISNULL", _, _]:
                words = ("IS", "NULL")
            case [_, _, "NOTNULL", _, _]:
                words = ("IS", "NOT", "NULL")
            case [_, _, _, "L_PAREN", _] if token.token_type is TokenType.VAR:
                words = (_CALL,)
            case [_, _, "NUMBER", _, _]:
                words = (token.text.removeprefix("0."),)  # .5 is a dot and a 5
            case [_, _, "STRING" | "IDENTIFIER", _, _]:
                words = (f"{kinds[index]} {token.text}",)
            case _:
                words = (kinds[index],)
        yield from ((word, sql[token.start : token.end + 1]) for word in words)
