"""One SELECT whose results are noisy or counted: its groupings and its outputs."""

from typing import cast

from sqlglot import exp

from crypte_analytics.sql.aggregates import aggregate
from crypte_analytics.sql.conditions import Conditions, results
from crypte_analytics.sql.expressions import OnKeys
from crypte_analytics.sql.groupings import grouping, keys_of, selected
from crypte_analytics.sql.leftovers import mark_read
from crypte_analytics.sql.names import plain_name, unused
from crypte_analytics.sql.sources import Rows
from crypte_analytics.sql.syntax import ROW_FUNCTIONS, bare, constant, refuse, whole_number
from crypte_common import limits
from crypte_common.checkpoints import checkpoint
from crypte_common.errors import InvalidInput
from crypte_common.query.conditions import ALWAYS, ColumnValue, Condition, IsNull
from crypte_common.query.plan import Grouping, Ordering, Output, name_of
from crypte_common.query.terms import (
    Arithmetic,
    Chosen,
    Count,
    Key,
    Number,
    OfKeys,
    Operator,
    Option,
    Rising,
    RisingFunction,
    RolledUp,
    Running,
    Term,
    Total,
    default_name,
    each_term,
)
from crypte_common.schema.columns import fold

_RISING: dict[type[exp.Expr], RisingFunction] = {exp.Floor: "floor", exp.Ceil: "ceil"}
_BOUNDING: tuple[RisingFunction, ...] = "least", "greatest"
_RISING_NAMES: dict[str, RisingFunction] = {
    "SQRT": "sqrt", "LN": "ln", "EXP": "exp", "LEAST": "least", "GREATEST": "greatest"
}  # fmt: skip
_OPERATORS: dict[type[exp.Expr], Operator] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
}
_ARITHMETIC: tuple[type, ...] = (*_OPERATORS, exp.Literal, exp.Neg, exp.Star)


class Select:
    def __init__(self, select: exp.Select, rows: Rows, is_subquery: bool = False) -> None:
        self._select, self._is_subquery = select, is_subquery
        self._rows, self._scope, self.where = rows.values, rows.values.scope, rows.where
        self._keys: dict[str, Grouping] = {}  # by the spelling of its expression
        self._key_nodes: dict[str, exp.Expr] = {}
        self._key_sizes: set[int] = set()
        self.outputs: list[Output] = []
        self.rollup = self._depth = 0

        order = select.args.get("order")
        orderings = order.expressions if order else ()
        if max(len(select.expressions), len(orderings)) > limits.COLUMNS:
            raise InvalidInput(f"A query may have at most {limits.COLUMNS} outputs or orderings.")
        self._aliases = {fold(item.alias) for item in select.expressions}
        if group := select.args.get("group"):
            self._read_groupings(self._with_rollup(group))
        elif is_subquery:
            self._read_groupings(keys_of(select))
        self.by = tuple(self._keys.values())
        for item in select.expressions:
            term = self._term(item.unalias())
            columns = self._scope.candidates(item) if isinstance(term, Key) else ()
            written = columns[0].name if columns else None
            self._add(term, item.alias or self._unused_name(term, written), hidden=False)
        self.having: Condition = ALWAYS
        if having := select.args.get("having"):
            outputs = Conditions(lambda node: ColumnValue(name=self._output(node)), on_results=True)
            self.having = outputs.read(having.this)
        self.order_by = tuple(map(self._ordering, orderings)) or self._as_summed()

    def _with_rollup(self, group: exp.Group) -> list[exp.Expr]:
        nodes = list(group.expressions)
        if len(group.args.get("rollup") or ()) == 1:  # a, b WITH ROLLUP
            self.rollup = len(nodes)
        elif nodes and isinstance(nodes[-1], exp.Rollup):
            self.rollup = len(rolled := nodes.pop().expressions)
            nodes += rolled
        if not nodes or (group.find(exp.Rollup) and not self.rollup):
            refuse(group, "name what to group by, with one ROLLUP at most, at the end")
        return nodes

    def _read_groupings(self, nodes: list[exp.Expr]) -> None:
        too_many = InvalidInput(f"A query may have at most {limits.GROUPINGS} groupings.")
        if len(nodes) > limits.COLUMNS:
            raise too_many
        # A position or an alias can name one long expression many times.
        spellings: dict[int, str] = {}
        for node in (selected(each, self._select, self._scope) for each in nodes):
            if id(node) not in spellings:
                spellings[id(node)] = self._spelling(node)
            if (spelling := spellings[id(node)]) in self._keys:
                if self.rollup:
                    refuse(node, "a rollup names a grouping twice")
                self._repeated(spelling, node)
                continue
            if len(self._keys) == limits.GROUPINGS:
                raise too_many
            name = f"group {len(self._keys) + 1}"
            self._keys[spelling] = self._grouping(node, name)
            self._key_nodes[spelling] = bare(node)
            self._key_sizes.add(_size(bare(node)))

    def _grouping(self, node: exp.Expr, name: str) -> Grouping:
        if (found := self._scope.id(node)) is None:
            return grouping(node, name, self._rows)
        if not self._is_subquery:
            written = exp.to_identifier(found.name).sql()
            raise InvalidInput(
                f"No answer has a row for each person. Group by {written} in a subquery, as in "
                f"SELECT AVG(n) FROM (SELECT {written}, COUNT(*) AS n FROM ... GROUP BY {written})."
            )
        if found.match:
            refuse(node, "it is NULL without a match, so group by the first dataset's id")
        return self._scope.id_column

    def _repeated(self, spelling: str, node: exp.Expr) -> Key:
        if bare(node) is not self._key_nodes[spelling]:
            mark_read(node)
        return Key(name=name_of(self._keys[spelling]))

    def _spelling(self, node: exp.Expr) -> str:
        """The same for two expressions that differ only in how they name their columns."""

        def normal(part: exp.Expr) -> exp.Expr:
            checkpoint()
            if isinstance(part, exp.Column) and len(found := self._scope.candidates(part)) == 1:
                part.set("this", exp.to_identifier(found[0].spelling, quoted=True))
                part.set("table", None)
            return part

        return bare(node).transform(normal).sql(comments=False)

    def _term(self, node: exp.Expr) -> Term:
        checkpoint()
        self._depth += 1
        if self._depth > 2 * limits.NESTING:  # the plan checks the limit itself
            raise RecursionError
        term = self._read_term(bare(node))
        self._depth -= 1
        return term

    def _read_term(self, node: exp.Expr) -> Term:
        if spelling := self._spelt_as_key(node):
            return self._repeated(spelling, node)
        if not isinstance(node, _ARITHMETIC) and self._is_of_keys(node):
            return OfKeys(of=OnKeys(self._key_in, self._scope).read(node))
        match node:
            case exp.Star() | exp.Column(this=exp.Star()):
                refuse(node, "rows never leave the servers, so select aggregates such as COUNT(*)")
            case exp.Column():
                if name := self._shown(node):
                    return next(output.term for output in self.outputs if output.name == name)
                name = self._scope.value(node).name
                raise InvalidInput(f"{name!r} must be in GROUP BY, or in an aggregate.")
            case exp.Literal() if isinstance(value := constant(node), int | float):
                return Number(value=value)
            case exp.Neg():
                return -self._term(node.this)
            case exp.Abs():
                return abs(self._term(node.this))
            case exp.Round() if (
                digits := whole_number(node.args.get("decimals") or exp.convert(0))
            ) is not None:
                return round(self._term(node.this), digits)
            case exp.Cast() if (
                node.to.is_type(*exp.DataType.REAL_TYPES) and not node.to.expressions
            ):
                return self._term(node.this) * 1.0
            case exp.Grouping() if len(node.expressions) == 1:
                return RolledUp(name=self._key(node.expressions[0]))
            case _ if type(node) in _RISING:
                return Rising(function=_RISING[type(node)], term=self._term(node.this))
            case exp.Anonymous() if node.name.upper() in _RISING_NAMES:
                return self._rising(node)
            case exp.Anonymous() if node.name.upper() in ("COALESCE", "IFNULL"):
                terms = {str(n): self._term(each) for n, each in enumerate(node.expressions)}
                known = (Option(when=~IsNull(column=name), then=x) for name, x in terms.items())
                return Chosen(tested=terms, options=tuple(known))
            case exp.Case() | exp.If():
                return self._chosen(node)
            case exp.Window():
                return self._window(node)
            case _ if type(node) in _OPERATORS:
                return self._arithmetic(node)
        return aggregate(node, self._rows)

    def _spelt_as_key(self, node: exp.Expr) -> str | None:
        may_be_key = self._keys and not node.find(exp.AggFunc) and _size(node) in self._key_sizes
        return spelling if may_be_key and (spelling := self._spelling(node)) in self._keys else None

    def _is_of_keys(self, node: exp.Expr) -> bool:
        """Whether it is made of groupings, constants and functions on rows alone."""
        checkpoint()
        if self._spelt_as_key(node):
            return True
        if isinstance(node, exp.Anonymous) and node.name.upper() not in ROW_FUNCTIONS:
            return False
        is_other = isinstance(node, exp.Column | exp.AggFunc | exp.Window | exp.Grouping)
        return not is_other and all(map(self._is_of_keys, node.iter_expressions()))

    def _key_in(self, node: exp.Expr) -> str | None:
        spelling = self._spelt_as_key(node := bare(node))
        return spelling and self._repeated(spelling, node).name

    def _rising(self, node: exp.Anonymous) -> Rising:
        function, arguments = _RISING_NAMES[node.name.upper()], list(node.expressions)
        bound = constant(arguments.pop()) if arguments[1:] and function in _BOUNDING else None
        if len(arguments) != 1 or (function in _BOUNDING) != isinstance(bound, int | float):
            refuse(node, "on a result, LEAST and GREATEST take it and a number, and others only it")
        return Rising(function=function, term=self._term(arguments[0]), bound=bound or 0)

    def _chosen(self, node: exp.Expr) -> Chosen:
        tested: dict[str, Term] = {}

        def named(subject: exp.Expr) -> ColumnValue:
            tested[name := str(len(tested) + 1)] = self._term(subject)
            return ColumnValue(name=name)

        whens, options = Conditions(named, on_results=True).whens(node), []
        for when, then in zip((*whens, ALWAYS), map(bare, results(node)), strict=True):
            options.append(
                Option(when=when, then=None if isinstance(then, exp.Null) else self._term(then))
            )
        return Chosen(tested=tested, options=tuple(options))

    def _arithmetic(self, node: exp.Expr) -> Term:
        op, right = _OPERATORS[type(node)], bare(node.expression)
        if op == "/" and isinstance(right, exp.Nullif) and constant(right.expression) == 0:
            right = right.this  # dividing by zero gives NULL anyway
        return Arithmetic(left=self._term(node.this), op=op, right=self._term(right))

    def _key(self, node: exp.Expr) -> str:
        if not isinstance(term := self._term(node), Key):
            refuse(node, "only a grouping can stand here")
        return term.name

    def _window(self, window: exp.Window) -> Running | Total:
        order, within = window.args.get("order"), window.args.get("partition_by") or []
        if isinstance(window.this, exp.Sum) and window.args.get("over") == "OVER":
            summed = self._term(window.this.this)
            if order is None:
                return Total(term=summed, within=tuple(map(self._key, within)))
            if isinstance(summed, Count) and len(order.expressions) == 1:
                keys = tuple(map(self._key, within))
                if self._key(order.expressions[0].this) not in keys:
                    return Running(term=summed, within=keys, **_direction(order.expressions[0]))
        refuse(
            window,
            "a window is SUM(...) OVER (PARTITION BY ...) or SUM(COUNT(*)) OVER (ORDER BY x)",
        )

    def _ordering(self, ordered: exp.Ordered) -> Ordering:
        node = ordered.this
        if (position := whole_number(node)) is not None:
            selected(node, self._select, self._scope)  # refuses a position that the list lacks
            name = self._holding(self.outputs[position - 1].term)
        elif constant(node) is not None:
            refuse(ordered, "order by an output or its position")
        else:
            name = self._shown(node) or self._output(node)
        return Ordering(output=name, **_direction(ordered))

    def _as_summed(self) -> tuple[Ordering, ...]:
        """Without ORDER BY, rows come in the order of the first running total."""
        for term in each_term(*(output.term for output in self.outputs)):
            if isinstance(term, Running):
                names = (*term.within, *term.along(map(name_of, self.by)))
                *within, key = (self._holding(Key(name=name)) for name in names)
                first = bool(term.nulls_first)
                last = Ordering(output=key, descending=term.descending, nulls_first=first)
                return (*(Ordering(output=each) for each in within), last)
        return ()

    def _shown(self, node: exp.Expr) -> str | None:
        """The output of the select list that a bare name refers to."""
        names = (output.name for output in self.outputs if not output.hidden)
        wanted = plain_name(node)
        columns = (x for x in map(bare, self._select.expressions) if isinstance(x, exp.Column))
        if len({fold(each.table) for each in columns if fold(each.name) == wanted}) > 1:
            self._scope.find(cast(exp.Column, bare(node)))  # refuses it if both datasets have it
        return next((name for name in names if fold(name) == wanted), None)

    def _output(self, node: exp.Expr) -> str:
        return self._holding(self._term(node))

    def _holding(self, term: Term) -> str:
        """The output that holds a term, added as a hidden one if there is none."""
        for output in self.outputs:
            if output.term == term:
                return output.name
        return self._add(term, self._unused_name(term), hidden=True)

    def _add(self, term: Term, name: str, hidden: bool) -> str:
        self.outputs.append(Output(name=name, term=term, hidden=hidden))
        # An alias stands for a whole term, so each output could double the one before.
        list(each_term(*(output.term for output in self.outputs)))
        return name

    def _unused_name(self, term: Term, written: str | None = None) -> str:
        taken = self._aliases | {fold(output.name) for output in self.outputs}
        if not isinstance(term, Key):
            taken |= {fold(name_of(key)) for key in self.by}
        return unused(written or default_name(term), taken)


def _size(node: exp.Expr) -> int:
    """The same for two expressions of one spelling, and far cheaper to find."""
    return sum(isinstance(part, exp.Column | exp.Literal) for part in node.walk())


def _direction(ordered: exp.Expr) -> dict[str, bool]:
    flags = ordered.args
    return {"descending": bool(flags.get("desc")), "nulls_first": bool(flags.get("nulls_first"))}
