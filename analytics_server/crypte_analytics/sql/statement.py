"""A whole statement: a SELECT over rows, over people, or over the groups of a subquery."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlglot import exp

from crypte_analytics.sql.leftovers import require_all_parsed, require_all_read, watch
from crypte_analytics.sql.names import Id, Named, Scope, Value
from crypte_analytics.sql.people import People, is_by_person
from crypte_analytics.sql.select import Select
from crypte_analytics.sql.sources import Rows, Source, source_of
from crypte_analytics.sql.syntax import parse, refuse, whole_number
from crypte_common import limits
from crypte_common.errors import LimitExceeded
from crypte_common.model import validating
from crypte_common.query.conditions import ALWAYS, all_of
from crypte_common.query.picks import TopGroups
from crypte_common.query.plan import Plan
from crypte_common.query.terms import Count, CountGroups, Key
from crypte_common.schema import Schema
from crypte_common.schema.columns import fold


class Statement:
    """Parsed first, which gives the datasets' names; compiled once their schemas are at hand."""

    def __init__(self, sql: str) -> None:
        with _reporting():
            self._sql, self._outer = sql, parse(sql)
            watch(self._outer)
            self._inner = _subquery(self._outer)
            self._source = Source(self._inner or self._outer)
        self.dataset = self._source.dataset
        self.joined = self._source.join.dataset if self._source.join else None

    def compile(self, schema: Schema, right: Schema | None = None) -> Plan:
        """`right` is the schema of the joined dataset."""
        with _reporting():
            rows, people = self._source.rows(schema, right), None
            if self._inner is None:
                block = Select(self._outer, rows)
            elif self._inner.args.get("order"):
                refuse(self._inner, "ORDER BY belongs outside the subquery")
            elif is_by_person(self._inner, rows.values.scope):
                people = People(self._inner, source_of(self._outer).alias_or_name, rows)
                block = Select(self._outer, Rows.of(self._outer, people.outer_scope))
                block.where = all_of(people.having, block.where)
            else:
                block = self._over_groups(self._inner, rows)
            plan = Plan(
                dataset=self.dataset,
                where=block.where,
                by=block.by,
                rollup=block.rollup,
                outputs=tuple(block.outputs),
                having=block.having,
                order_by=block.order_by,
                offset=self._paging("offset") or 0,
                limit=self._paging("limit"),
                join=rows.join,
                people=people.table if people else None,
            )
            require_all_read(self._outer)
            require_all_parsed(self._sql, self._outer)
            return _as_noisy_max(plan)

    def _paging(self, clause: str) -> int | None:
        if (node := self._outer.args.get(clause)) is None:
            return None
        if node.expression is None or (count := whole_number(node.expression)) is None or count < 0:
            refuse(node, f"write {clause.upper()} and a whole number")
        return count

    def _over_groups(self, subquery: exp.Select, rows: Rows) -> Select:
        """The outer block, with each COUNT(*) turned into a count of the inner block's groups."""
        inner, schema = Select(subquery, rows, is_subquery=True), rows.values.scope.schema
        person = schema.person.id if schema.person else None
        keys: list[Named] = [
            Id(x.name) if x.term.name == person else Value.of_column(x.name, x.term.name, schema)
            for x in inner.outputs
            if isinstance(x.term, Key) and not x.hidden
        ]
        scope = Scope(schema, {source_of(self._outer).alias_or_name: keys})
        outer = Select(self._outer, Rows.of(self._outer, scope))
        counted = tuple(key for key in inner.by if isinstance(key, str) and key not in outer.by)
        outputs = (*inner.outputs, *outer.outputs)
        if not (
            counted
            and not (inner.rollup or outer.rollup)
            and all(isinstance(key, str) for key in (*inner.by, *outer.by))
            and all(isinstance(each.term, Key) or each.term == Count() for each in outputs)
        ):
            refuse(
                subquery,
                "write SELECT COUNT(*) FROM (SELECT ... GROUP BY ... HAVING ...), or group the "
                "subquery by a person's id alone",
            )
        if person in counted and len(counted) > 1:
            refuse(subquery, "the outer query must group by all its keys but the person's id")
        counts = [output.name for output in inner.outputs if output.term == Count()]
        groups = CountGroups.having(counted, inner.having, counts)
        outer.outputs = [
            output if isinstance(output.term, Key) else output.model_copy(update={"term": groups})
            for output in outer.outputs
        ]
        outer.where = all_of(inner.where, outer.where)
        return outer


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        with validating("query"):
            yield
    except RecursionError:
        raise LimitExceeded(f"SQL may nest at most {limits.NESTING} deep.") from None


def _subquery(outer: exp.Select) -> exp.Select | None:
    """The one in FROM, or the one that FROM names after WITH."""
    source = source_of(outer)
    if clause := outer.args.get("with_"):
        named, *more = clause.expressions
        if more or not isinstance(source, exp.Table) or fold(source.name) != fold(named.alias):
            refuse(clause, "WITH takes one subquery, and FROM must name it")
        source = named
    elif not isinstance(source, exp.Subquery):
        return None
    if not isinstance(source.this, exp.Select):
        refuse(source, "a subquery must be a plain SELECT")
    if joins := outer.args.get("joins"):
        refuse(joins[0], "only datasets can be joined, so put the JOIN inside the subquery")
    return source.this


def _as_noisy_max(plan: Plan) -> Plan:
    """If the counts serve only to rank the groups, open nothing but the winners."""
    *shown, last = plan.outputs
    if not (
        plan.limit
        and plan.by
        and last.hidden
        and last.term == Count()
        and all(isinstance(output.term, Key) for output in shown)
        and [(each.output, each.descending) for each in plan.order_by] == [(last.name, True)]
        and (plan.having, plan.rollup) == (ALWAYS, 0)
    ):
        return plan
    top = TopGroups(k=plan.offset + plan.limit)
    return Plan(**dict(plan) | {"pick": top, "outputs": shown, "order_by": (), "limit": None})
