"""One SELECT over a dataset: its names, and the outputs and measures that it asks for."""

from sqlglot import exp

from crypte_analytics.sql.aggregates import aggregate
from crypte_analytics.sql.conditions import condition
from crypte_analytics.sql.syntax import allow_only, bare, quote, refuse, whole_number
from crypte_common.columns import fold
from crypte_common.conditions import ALWAYS, Condition
from crypte_common.errors import InvalidInput
from crypte_common.plan import Count, Key, Measure, Measured, Ordering, Output, Running, Term


class Block:
    def __init__(self, select: exp.Select, table: str, columns: dict[str, str]) -> None:
        """`columns` maps each name that the block may use to the schema's column."""
        self._select, self._table = select, fold(table)
        self._columns = {fold(name): column for name, column in columns.items()}
        self.measures: list[Measure] = []
        self.outputs: list[Output] = []

        self.where: Condition = ALWAYS
        if where := select.args.get("where"):
            self.where = condition(where.this, self.column)
        self.by = self._grouping()
        for item in select.expressions:
            term = self._term(item.unalias())
            self._add(term, item.alias or self._unused_name(term), hidden=False)
        self.having: Condition = ALWAYS
        if having := select.args.get("having"):
            self.having = condition(having.this, self._having_subject)
        order = select.args.get("order")
        self.order_by = tuple(map(self._ordering, order.expressions if order else ()))

    def column(self, node: exp.Expr) -> str:
        if not isinstance(node := bare(node), exp.Column):
            refuse(node, "only a column's name can stand here")
        allow_only(node, "this", "table")
        if node.table and fold(node.table) != self._table:
            raise InvalidInput(f"{quote(node)} names a table that is not in FROM.")
        if fold(node.name) not in self._columns:
            known = ", ".join(self._columns.values())
            raise InvalidInput(f"No column {node.name!r}. The columns are: {known}.")
        return self._columns[fold(node.name)]

    def _grouping(self) -> tuple[str, ...]:
        if (group := self._select.args.get("group")) is None:
            return ()
        allow_only(group, "expressions")
        aliased = {fold(item.alias): item for item in self._select.expressions if item.alias}
        nodes = []
        for node in group.expressions:
            if (position := self._position(node)) is not None:
                node = self._select.expressions[position].unalias()
            elif (name := _plain_name(node)) in aliased and name not in self._columns:
                node = aliased[name].unalias()
            nodes.append(node)
        return tuple(dict.fromkeys(map(self.column, nodes)))

    def _position(self, node: exp.Expr) -> int | None:
        if (position := whole_number(node)) is None:
            return None
        if not 1 <= position <= len(self._select.expressions):
            raise InvalidInput(f"The select list has no position {position}.")
        return position - 1

    def _term(self, node: exp.Expr) -> Term:
        match node := bare(node):
            case _ if node.is_star and not isinstance(node, exp.Func):
                refuse(node, "rows never leave the servers, so select aggregates such as COUNT(*)")
            case exp.Column():
                if (name := self.column(node)) not in self.by:
                    raise InvalidInput(f"{name!r} must be in GROUP BY, or inside an aggregate.")
                return Key(column=name)
            case exp.Window():
                return self._running(node)
        return Measured(measure=self._measure(aggregate(node, self.column)))

    def _running(self, window: exp.Window) -> Running:
        allow_only(window, "this", "order", "over")
        order = window.args.get("order")
        if isinstance(window.this, exp.Sum) and order and len(order.expressions) == 1:
            counted, [along] = aggregate(window.this.this, self.column), order.expressions
            if isinstance(counted, Count) and self.by == (self.column(along.this),):
                return Running(measure=self._measure(counted), **_direction(along))
        refuse(window, "the one window is SUM(COUNT(*)) OVER (ORDER BY x), with GROUP BY x")

    def _measure(self, measure: Measure) -> int:
        """A measure that is named twice is measured and paid for once."""
        if measure not in self.measures:
            self.measures.append(measure)
        return self.measures.index(measure)

    def _having_subject(self, node: exp.Expr) -> str:
        is_grouped = self._columns.get(_plain_name(node)) in self.by
        return (None if is_grouped else self._shown(node)) or self._output(node)

    def _ordering(self, ordered: exp.Ordered) -> Ordering:
        node, position = ordered.this, self._position(ordered.this)
        name = self._shown(node) if position is None else self.outputs[position].name
        return Ordering(output=name or self._output(node), **_direction(ordered))

    def _shown(self, node: exp.Expr) -> str | None:
        """The output of the select list that a bare name refers to."""
        names = (output.name for output in self.outputs if not output.hidden)
        return next((name for name in names if fold(name) == _plain_name(node)), None)

    def _output(self, node: exp.Expr) -> str:
        """The output that holds an expression, added as a hidden one if there is none."""
        term = self._term(node)
        for output in self.outputs:
            if output.term == term:
                return output.name
        return self._add(term, self._unused_name(term), hidden=True)

    def _add(self, term: Term, name: str, hidden: bool) -> str:
        self.outputs.append(Output(name=name, term=term, hidden=hidden))
        return name

    def _unused_name(self, term: Term) -> str:
        taken = {fold(item.alias) for item in self._select.expressions}
        taken |= {fold(output.name) for output in self.outputs}
        name = stem = term.column if isinstance(term, Key) else "count"
        if not isinstance(term, Key):
            taken |= set(map(fold, self.by))
        suffix = 1
        while fold(name) in taken:
            name = f"{stem}_{(suffix := suffix + 1)}"
        return name


def _plain_name(node: exp.Expr) -> str:
    node = bare(node)
    return fold(node.name) if isinstance(node, exp.Column) and not node.table else "\0"


def _direction(ordered: exp.Expr) -> dict[str, bool]:
    allow_only(ordered, "this", "desc", "nulls_first")
    flags = ordered.args
    return {"descending": bool(flags.get("desc")), "nulls_first": bool(flags.get("nulls_first"))}
