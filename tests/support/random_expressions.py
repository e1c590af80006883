"""Random expression trees on tiny columns, and their values, worked out one row at a time."""

import re
from datetime import date, timedelta
from fractions import Fraction
from functools import cache

from crypte_common.query.conditions import (
    And,
    Branch,
    Call,
    Choice,
    ColumnValue,
    Compare,
    Fixed,
    In,
    IsNull,
    Like,
    Not,
    Or,
    Truth,
)
from crypte_common.query.expressions import about, compared, fixed
from crypte_common.query.functions import DATE_UNITS, kind_of, resolve, scalar_of
from crypte_common.query.matching import COMPARATORS

COLUMNS = {
    "r": ("number", {"range": [-2, 3], "missing": []}),
    "v": ("number", {"values": [10, 2, 4]}),
    "x": ("number", {"bounds": [-5, 6], "missing": []}),
    "y": ("number", {"bounds": ["0.5", 3], "step": "0.25"}),
    "z": ("number", {"bounds": [-12, -2], "step": 2, "missing": []}),
    "u": ("number", {"bounds": [0, 9]}),
    "t": ("text", {"values": ["a1", "B2", "a-3 ", "12"], "missing": []}),
    "b": ("boolean", {"boolean": True, "missing": []}),
    "d": ("date", {"dates": ["2023-12-27", "2024-01-05"], "missing": []}),
    "e": ("date", {"dates": ["2024-01-29", "2024-02-03"]}),
    "q": (
        "date",
        {"bins": ["2023-12-30", "2024-01-01", "2024-01-02", "2024-01-03"], "missing": []},
    ),
}
_CONSTANTS = {
    "number": [-4, -2, -1, 0, 0, 1, 1, 2, 2, 3, 4, 0.5, 1.25, -1.5, 0.3],
    "text": ["a1", "B2", "12", "-", "a"],
    "boolean": [True, False],
    "date": [date(2023, 12, 30) + timedelta(days) for days in (0, 2, 3, 4, 33)],
}
_KINDS = {"n": "number", "t": "text", "b": "boolean", "d": "date"}
# A small letter is an argument of that kind, K a small whole constant and U a unit of dates.
_CALLS = {
    "number": "+:nn -:nn *:nn +:nn -:nn *:nn *:nb /:nn /:nK %:nn %:nK div:nn div:nK abs:n sign:n "
    "floor:n ceil:n round:n round:nK trunc:n power:nK power:nn sqrt:n cbrt:n ln:n log2:n log10:n "
    "exp:n number:b number:t compare:nn length:t -:dd -:dd year:d quarter:d month:d week:d day:d "
    "weekday:d day_of_year:d",
    "text": "lower:t upper:t trim:t substr:tK substr:tKK left:tn right:tK concat:tt replace:ttt "
    "split_part:ttK text:n text:d text:b",
    "boolean": "boolean:n",
    "date": "+:dn +:nd -:dn date_trunc:Ud add_months:dK date:d",
}


class Trees:
    def __init__(self, random, names):
        self.random, self.names, self._made = random, names, []

    def kind(self):
        return COLUMNS[self.random.choice(self.names)][0]

    def expression(self, kind, depth):
        """Often one that it has made before, so that filters have something to narrow."""
        earlier = [made for its_kind, made in self._made if its_kind == kind]
        if earlier and self.random.random() < 0.25:
            return self.random.choice(earlier)
        made = self._new(kind, depth)
        if depth:
            self._made.append((kind, made))
        return made

    def _new(self, kind, depth):
        pick, chance = self.random.choice, self.random.random()
        if not depth:
            names = [name for name in self.names if COLUMNS[name][0] == kind]
            if names and chance < 0.8:
                return ColumnValue(name=pick(names))
            return fixed(None if chance > 0.98 else pick(_CONSTANTS[kind]))

        def inner(kind):
            return self.expression(kind, self.random.randrange(depth))

        def argument(letter):
            if letter in _KINDS:
                return inner(_KINDS[letter])
            return fixed(pick(DATE_UNITS if letter == "U" else range(-2, 4)))

        if chance < 0.25:
            thens = [inner(kind) for _ in range(pick([1, 1, 2]))]
            otherwise = pick([inner(kind), thens[0], fixed(None)])
            branches = [Branch(when=self.condition(depth - 1), then=then) for then in thens]
            return Choice(branches=branches, otherwise=otherwise)
        if chance < 0.4:
            function = pick(["least", "greatest", "coalesce", "nullif"])
            return Call(function=function, arguments=(inner(kind), inner(kind)))
        if kind == "boolean" and chance < 0.9:
            return Truth(of=self.condition(depth - 1))
        function, letters = pick(_CALLS[kind].split()).split(":")
        return Call(function=function, arguments=tuple(map(argument, letters)))

    def condition(self, depth, joins=2):
        pick, chance = self.random.choice, self.random.random()
        if joins and chance < 0.15:
            return Not(term=self.condition(depth, joins - 1))
        if joins and chance < 0.4:
            return pick([And, Or])(terms=[self.condition(depth, joins - 1) for _ in range(2)])
        kind, chance = self.kind(), self.random.random()
        subject = self.expression(kind, self.random.randint(0, depth))
        if chance < 0.12:
            return IsNull(**about(subject))
        if chance < 0.22 and kind != "date":
            return In(**about(subject), values=self.random.sample(_CONSTANTS[kind], 2))
        if chance < 0.5 and kind == "text":
            return Like(**about(subject), pattern=pick(["a%", "%2", "_1%"]))
        other = self.expression(kind, 0) if chance > 0.8 else fixed(pick(_CONSTANTS[kind]))
        return compared(subject, pick(list(COMPARATORS)), other)


@cache
def _applied(function, *typed):
    values = [value for _, value in typed]
    return resolve(function, list(map(kind_of, values)))[1](*values)


def value_of(expression, row):
    match expression:
        case ColumnValue():
            return row[expression.name]
        case Fixed():
            return scalar_of(expression.value)
        case Truth():
            return truth_of(expression.of, row)
        case Choice():
            taken = (each.then for each in expression.branches if truth_of(each.when, row))
            return value_of(next(taken, expression.otherwise), row)
    values = [value_of(each, row) for each in expression.arguments]
    return _applied(expression.function, *((type(value), value) for value in values))


def truth_of(condition, row):
    if isinstance(condition, Not):
        return None if (truth := truth_of(condition.term, row)) is None else not truth
    if isinstance(condition, And | Or):
        truths, decisive = [truth_of(x, row) for x in condition.terms], isinstance(condition, Or)
        return decisive if decisive in truths else None if None in truths else not decisive
    value = value_of(condition.subject, row)
    if isinstance(condition, IsNull):
        return value is None
    if value is None:
        return None
    if isinstance(condition, Like):
        pattern = condition.pattern.replace("%", ".*").replace("_", ".")
        return bool(re.fullmatch(pattern, value, re.IGNORECASE))
    if isinstance(condition, Compare):
        return COMPARATORS[condition.op](value, _like(value, condition.value))
    return any(value == _like(value, each) for each in condition.values)


def _like(value, constant):
    if isinstance(value, date):
        return date.fromisoformat(constant)
    return Fraction(str(constant)) if isinstance(value, Fraction) else constant
