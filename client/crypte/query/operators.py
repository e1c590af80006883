"""The paper's operators, and aggregates. Each returns a new object; only a release spends."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Protocol, Unpack

from crypte.answers.range_tree import RangeTree
from crypte.answers.result import Result
from crypte.answers.table_release import TableRelease
from crypte.connection.modes import Mode, operation
from crypte.connection.session import AskOptions, ExplainOptions, Handle, Number, Session, form_of
from crypte.query.adaptive import Ladder, SparseVector
from crypte.query.branching import tree_levels
from crypte.query.expressions import ColumnRef, col
from crypte.query.modelling import Modelling
from crypte.query.scope import By, Scope
from crypte_common.errors import InvalidInput
from crypte_common.model import validating
from crypte_common.presentation.dry_run import schema_behind
from crypte_common.query.conditions import Condition, IsNull, all_of
from crypte_common.query.people import Join
from crypte_common.query.plan import Grouping, Plan
from crypte_common.query.terms import Count, CountGroups, Running, Term, Winner
from crypte_common.schema import Schema
from crypte_common.wire.queries import Explanation

Score = Condition | Sequence[tuple[int, Condition]]


class _Dataset(Protocol):
    name: str


class _Operator(Handle[Mode]):
    def __init__(self, session: Session[Mode], scope: Scope, by: Sequence[Grouping] = ()) -> None:
        self._session, self._scope, self._by = session, scope, by

    def _measurable(self, by: Sequence[Grouping], terms: Mapping[str, Term]) -> Measurable[Mode]:
        return Measurable(self._session, self._scope.plan(by, terms))


class Rows(_Operator[Mode], Modelling[Mode]):
    """A dataset's rows, or those that earlier operators have left."""

    def project(self, *columns: str) -> Rows[Mode]:
        """Keep only `columns` for the operators that follow."""
        return self._with(projected=self._scope.columns(columns))

    def filter(self, condition: Condition) -> Rows[Mode]:
        """Keep the rows that meet `condition`."""
        return Rows(self._session, self._scope.filtered(condition))

    def cross_product(self, *columns: str, name: str) -> Rows[Mode]:
        """Let `name` stand for the combination of `columns`."""
        return self._with(products={**self._scope.products, name: self._scope.columns(columns)})

    def join(
        self,
        other: _Dataset | str,
        *,
        how: Literal["inner", "left"] = "inner",
        period: str | None = None,
    ) -> Rows[Mode]:
        """Give each row the columns of its person's row in the dataset `other`, named as in
        `col("deaths.died")`. With `how="left"`, rows without a match stay, with NULL there.
        `period` is the one of `other` to read. Both datasets pay."""
        if how not in ("inner", "left"):
            raise InvalidInput('`how` is "inner" or "left".')
        if not isinstance(name := getattr(other, "name", other), str):
            raise InvalidInput("Join a whole dataset, or its name, and filter after the join.")
        with validating("join"):
            join = Join(dataset=name, outer=how == "left", period=period)
        return Rows(self._session, self._scope.joined(join))

    def per_person(self, /, **values: Term) -> Rows[Mode]:
        """One row for each person, with only these columns. Each is a `count`, `sum`, `min`, `max`
        or `count_distinct` of that person's rows, such as `total=col("cost").sum()`."""
        return Rows(self._session, self._scope.per_person(values))

    def count(self) -> Measurable[Mode]:
        """The number of rows."""
        return self.agg(count=Count())

    def agg(self, /, **outputs: Term) -> Measurable[Mode]:
        """Aggregates over all rows, such as `pay=col("salary").mean()`."""
        return self._measurable((), outputs)

    def group_by(self, *groupings: By, rollup: bool = False) -> Grouped[Mode]:
        """Groups for `agg`. `rollup` adds subtotals and a total, with None for what they sum."""
        return Grouped(self._session, self._scope, self._scope.groupings(groupings), rollup)

    def group_by_count(self, *groupings: By) -> GroupCounts[Mode]:
        """The number of rows in each group."""
        return GroupCounts(self._session, self._scope, self._scope.groupings(groupings))

    def count_distinct(self, *columns: str, by: str | Sequence[str] = ()) -> Measurable[Mode]:
        """How many different values occur, NULL aside, in all or within each group of `by`."""
        counted = self._scope.columns(columns)
        with validating("query"):
            distinct = CountGroups(of=counted, only=all_of(*(~IsNull(column=n) for n in counted)))
        return self._measurable(
            self._scope.groupings([by] if isinstance(by, str) else by), {"count": distinct}
        )

    def count_each(self, candidates: Mapping[str, Condition]) -> CandidateCounts[Mode]:
        """A count for each named condition. Unlike groups, they may overlap."""
        if not isinstance(candidates, Mapping):
            raise InvalidInput("count_each takes a dict of names and conditions.")
        checked = {name: self._scope.checked(each) for name, each in candidates.items()}
        return CandidateCounts(self._session, self._scope, checked)

    def sparse_vector(
        self, *, epsilon: Number, session: str | None = None, asked: int = 0
    ) -> SparseVector[Mode]:
        """Any number of threshold questions for one `epsilon`, until one is above. To go on with a
        session elsewhere, give its id and how many questions it has asked."""
        return SparseVector(self._session, self._scope, epsilon, session, asked)

    def ladder(
        self, truth: Condition, *, epsilon: Number, improvements: int, margin: int
    ) -> Ladder[Mode]:
        """A leaderboard for classifiers of `truth`, which spends at most `epsilon` in all."""
        return Ladder(self._session, self._scope, truth, epsilon, improvements, margin)

    @operation
    async def pick_best(
        self, scores: Mapping[str, Score], *, epsilon: Number, **options: Unpack[AskOptions]
    ) -> Result:
        """One candidate, by the exponential mechanism. A score is a condition, which counts rows,
        or pairs of points and a condition."""
        pick = {"kind": "best_score", "candidates": self._points(scores)}
        plan = self._scope.plan((), {"candidate": Winner()}, pick=pick)
        return await self._session.result(plan, epsilon, options)

    @operation
    async def pick_quantile(
        self,
        column: str,
        fraction: float = 0.5,
        *,
        epsilon: Number,
        by: Sequence[By] = (),
        bins: int = 1024,
        **options: Unpack[AskOptions],
    ) -> Result:
        """A value near a quantile, by the exponential mechanism: less noise, but no interval."""
        [name] = self._scope.columns([column])
        pick = {"kind": "near_quantile", "column": name, "fraction": fraction, "bins": bins}
        groupings = self._scope.groupings([by] if isinstance(by, str) else by)
        plan = self._scope.plan(groupings, {"quantile": Winner()}, pick=pick)
        return await self._session.result(plan, epsilon, options)

    @operation
    async def estimate_bounds(
        self,
        of: str | ColumnRef,
        *,
        epsilon: Number,
        tail: float = 0.01,
        **options: Unpack[AskOptions],
    ) -> tuple[float, float]:
        """Bounds for `clip`, with about `tail` of the rows beyond each. They are two quantiles."""
        if not (isinstance(tail, float) and 0 < tail < 0.5):
            raise InvalidInput("`tail` is a fraction above 0 and below 0.5, such as 0.01.")
        number = col(of) if isinstance(of, str) else of
        ends = {"low": tail, "high": 1 - tail}
        terms = {name: number.quantile(end, interpolated=False) for name, end in ends.items()}
        [row] = (await self._session.result(self._scope.plan((), terms), epsilon, options)).rows
        if None in row:
            raise InvalidInput("Too few rows show through the noise. The epsilon was spent.")
        low, high = sorted(float(each or 0) for each in row)
        return low, high

    @operation
    async def cdf(self, column: str, *, epsilon: Number, **options: Unpack[AskOptions]) -> Result:
        """For each value, the rows at or below it, from one noisy histogram. NULL comes last,
        with the count of NULLs alone."""
        by = self._scope.columns([column])
        schema = await self._schema_with(by[0])
        # Without NULL the two mean the same, and a stored query id is bound to the second.
        running = Running(nulls_first=None if schema.column(by[0]).nullable else False)
        plan = self._scope.plan(by, {"count": running})
        return await self._session.result(plan, epsilon, options)

    @operation
    async def range_tree(
        self, column: str, *, epsilon: Number, leaves: int = 1024, **options: Unpack[AskOptions]
    ) -> RangeTree:
        """One release that answers any range, CDF or quantile of a number at no further cost. A
        wide number is cut into at most `leaves` equal bins."""
        [name] = self._scope.columns([column])
        schema = await self._schema_with(name)
        known = self.filter(~IsNull(column=name))._scope
        tables = {
            f"level {len(by)}": {"plan": known.plan(by, {"count": Count()})}
            for by in tree_levels(name, schema, leaves)
        }
        reply = await self._session.ask({"tables": tables}, epsilon, options)
        tree = RangeTree(TableRelease(reply))
        for text in tree.notes:
            warnings.warn(text, stacklevel=4)
        return tree

    async def _schema_with(self, column: str) -> Schema:
        session, scope = self._session, self._scope
        info = await session.dataset_info(scope.dataset)
        if not (scope.join or scope.people):
            return info.definition
        plan = scope.plan((), {"count": col(column).count()})
        preview = await session.explain(form_of(plan), {"epsilon": 1})
        joined = await session.dataset_info(scope.join.dataset) if scope.join else None
        return schema_behind(preview, info, joined)

    def _points(self, scores: Mapping[str, Score]) -> dict[str, list[dict[str, object]]]:
        try:
            return {
                name: [
                    {"points": points, "when": self._scope.checked(when)}
                    for points, when in (score if isinstance(score, Sequence) else [(1, score)])
                ]
                for name, score in scores.items()
            }
        except AttributeError, TypeError, ValueError:
            raise InvalidInput("Give each name a condition, or pairs of points and one.") from None

    def _with(self, **changes: Any) -> Rows[Mode]:
        return Rows(self._session, replace(self._scope, **changes))


class Grouped(_Operator[Mode]):
    """Rows in groups, waiting for their aggregates."""

    def __init__(
        self, session: Session[Mode], scope: Scope, by: Sequence[Grouping], rollup: bool
    ) -> None:
        super().__init__(session, scope, by)
        self._rollup = len(by) if rollup else 0

    def agg(self, /, **outputs: Term) -> Measurable[Mode]:
        """Aggregates for each group, named by their keywords."""
        return Measurable(self._session, self._scope.plan(self._by, outputs, rollup=self._rollup))


class Measurable(Handle[Mode]):
    """Exact results, which stay secret. `laplace` releases them with noise."""

    def __init__(self, session: Session[Mode], plan: Plan) -> None:
        self._session, self.plan = session, plan

    def having(self, condition: Condition) -> Measurable[Mode]:
        """Keep the rows whose noisy outputs meet `condition`."""
        return self._with(having=all_of(self.plan.having, condition))

    def order_by(self, output: str, *, descending: bool = False) -> Measurable[Mode]:
        """Sort the noisy answer. Call it again to break ties. NULL is the smallest value."""
        ordering = {"output": output, "descending": descending, "nulls_first": not descending}
        return self._with(order_by=(*self.plan.order_by, ordering))

    def limit(self, rows: int, *, offset: int = 0) -> Measurable[Mode]:
        """Keep at most `rows` rows of the noisy answer, after skipping `offset`."""
        return self._with(limit=rows, offset=offset)

    @operation
    async def laplace(self, epsilon: Number, **options: Unpack[AskOptions]) -> Result:
        """Release with discrete Laplace noise. `epsilon` is the whole charge."""
        return await self._session.result(self.plan, epsilon, options)

    @operation
    async def gaussian(self, **options: Unpack[AskOptions]) -> Result:
        """Release with discrete Gaussian noise, for `rho=`."""
        return await self._session.result(self.plan, None, options)

    @operation
    async def explain(self, **options: Unpack[ExplainOptions]) -> Explanation:
        """The cost, source and expected error of releasing this. Free."""
        return await self._session.explain(form_of(self.plan), options)

    def _with(self, **changes: object) -> Measurable[Mode]:
        if self.plan.limit is not None:
            raise InvalidInput("limit() must be the last operator before the release.")
        with validating("query"):
            return Measurable(self._session, Plan.model_validate(dict(self.plan) | changes))


class GroupCounts(Measurable[Mode]):
    """The secret count of each group."""

    def __init__(self, session: Session[Mode], scope: Scope, by: Sequence[Grouping]) -> None:
        super().__init__(session, scope.plan(by, {"count": Count()}))
        self._scope = scope

    def filter(self, bounds: Condition) -> Groups[Mode]:
        """The groups whose exact count is within bounds, such as `col("count") >= 100`."""
        columns = tuple(each for each in self.plan.by if isinstance(each, str))
        if columns != self.plan.by:
            raise InvalidInput("Only groups of plain columns can be counted.")
        return Groups(self._session, self._scope, columns, all_of(bounds))

    @operation
    async def noisy_max(
        self, k: int = 1, *, epsilon: Number, **options: Unpack[AskOptions]
    ) -> Result:
        """The `k` groups with the largest noisy counts, largest first, without the counts.
        The result's `notes` say how large a lead it can tell."""
        plan = self._scope.plan(self.plan.by, {}, pick={"kind": "top_groups", "k": k})
        return await self._session.result(plan, epsilon, options)

    @operation
    async def stable(
        self, *, epsilon: Number, delta: Number, **options: Unpack[AskOptions]
    ) -> Result:
        """Only the groups that occur and reach a threshold, so that no empty one shows noise."""
        pick = {"kind": "stable_counts", "delta": delta}
        plan = self._scope.plan(self.plan.by, {"count": Winner()}, pick=pick)
        return await self._session.result(plan, epsilon, options)


class Groups(_Operator[Mode]):
    """A secret set of groups, of which only the number can be measured."""

    def __init__(
        self, session: Session[Mode], scope: Scope, of: tuple[str, ...], bounds: Condition
    ) -> None:
        super().__init__(session, scope)
        self._of, self._bounds = of, bounds

    def filter(self, bounds: Condition) -> Groups[Mode]:
        """Keep the groups whose exact count is also within `bounds`."""
        return Groups(self._session, self._scope, self._of, all_of(self._bounds, bounds))

    def count(self) -> Measurable[Mode]:
        """The number of groups."""
        with validating("query"):
            groups = CountGroups.having(self._of, self._bounds, ["count"])
        return self._measurable((), {"count": groups})


class CandidateCounts(_Operator[Mode]):
    """The secret count of each named condition."""

    def __init__(
        self, session: Session[Mode], scope: Scope, candidates: dict[str, Condition]
    ) -> None:
        super().__init__(session, scope)
        self._candidates = candidates

    @operation
    async def noisy_max(
        self, k: int = 1, *, epsilon: Number, **options: Unpack[AskOptions]
    ) -> Result:
        """The names of the `k` best candidates. Each pick takes an equal share of `epsilon`."""
        pick = {"kind": "best_counts", "candidates": self._candidates, "k": k}
        plan = self._scope.plan((), {"candidate": Winner()}, pick=pick)
        return await self._session.result(plan, epsilon, options)
