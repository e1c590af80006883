"""A whole statement: a SELECT over a dataset, or a count of the groups of one."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import TypeAdapter
from sqlglot import exp

from crypte_analytics.sql.leftovers import require_all_parsed, require_all_read, watch
from crypte_analytics.sql.select import Select
from crypte_analytics.sql.syntax import parse, refuse, whole_number
from crypte_common import limits
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.model import DatasetName, validating
from crypte_common.query.conditions import ALWAYS, all_of
from crypte_common.query.picks import TopGroups
from crypte_common.query.plan import Plan
from crypte_common.query.terms import Count, CountGroups, Key
from crypte_common.schema import Schema

_DATASET_NAME = TypeAdapter(DatasetName)


class Statement:
    """Parsed first, which gives the dataset's name; compiled once its schema is at hand."""

    def __init__(self, sql: str) -> None:
        with _reporting():
            self._sql, self._outer = sql, parse(sql)
            watch(self._outer)
            self._source = self._table = _source(self._outer)
            self._inner = None
            if isinstance(self._source, exp.Subquery):
                if not isinstance(self._source.this, exp.Select):
                    refuse(self._source, "a subquery in FROM must be a plain SELECT")
                self._inner = self._source.this
                self._table = _source(self._inner)
            if not (
                isinstance(self._table, exp.Table) and isinstance(self._table.this, exp.Identifier)
            ):
                refuse(self._table, "FROM takes a dataset, or one subquery that groups it")
            with validating("dataset name"):
                self.dataset: str = _DATASET_NAME.validate_python(self._table.name.lower())

    def compile(self, schema: Schema) -> Plan:
        columns = {name: name for name in schema.columns}
        with _reporting():
            block = Select(self._inner or self._outer, self._table.alias_or_name, columns, schema)
            if self._inner is not None:
                block = self._over_groups(block, schema)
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

    def _over_groups(self, inner: Select, schema: Schema) -> Select:
        """The outer block, with each COUNT(*) turned into a count of the inner block's groups."""
        if inner.order_by:
            refuse(self._source, "ORDER BY belongs outside the subquery")
        keys = {
            output.name: output.term.name
            for output in inner.outputs
            if isinstance(output.term, Key) and not output.hidden
        }
        outer = Select(self._outer, self._source.alias, keys, schema)
        counted = tuple(key for key in inner.by if isinstance(key, str) and key not in outer.by)
        outputs = (*inner.outputs, *outer.outputs)
        if not (
            counted
            and not (inner.rollup or outer.rollup)
            and all(isinstance(key, str) for key in (*inner.by, *outer.by))
            and all(isinstance(each.term, Key) or each.term == Count() for each in outputs)
        ):
            refuse(self._source, "write SELECT COUNT(*) FROM (SELECT ... GROUP BY ... HAVING ...)")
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


def _source(select: exp.Select) -> exp.Expr:
    if (clause := select.args.get("from_")) is None:
        raise InvalidInput("The query needs FROM and the name of a dataset.")
    source: exp.Expr = clause.this
    return source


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
