"""The paper's operators. Each returns a new object; only a measurement spends budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from crypte.modes import Mode, operation
from crypte.result import Result
from crypte.session import Handle, Number, OnProgress, Session
from crypte_common.conditions import ALWAYS, Condition, IsNull, all_of, each_test
from crypte_common.errors import InvalidInput
from crypte_common.messages import Explanation
from crypte_common.model import validating
from crypte_common.plan import (
    BestCounts,
    Count,
    CountGroups,
    Key,
    Measure,
    Measured,
    Noise,
    Output,
    Plan,
    Running,
    Term,
    TopGroups,
)


@dataclass(frozen=True)
class Scope:
    """The rows and columns that the operators so far have kept."""

    dataset: str
    where: Condition = ALWAYS
    projected: tuple[str, ...] | None = None
    products: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def columns(self, names: Sequence[str]) -> tuple[str, ...]:
        """The schema's columns behind `names`."""
        if not names or not all(isinstance(name, str) for name in names):
            raise InvalidInput("Name one or more columns, each as an argument of its own.")
        columns = tuple(each for name in names for each in self.products.get(name, (name,)))
        for name in columns:
            if self.projected is not None and name not in self.projected:
                raise InvalidInput(f"The column {name!r} was dropped by project().")
        return columns

    def checked(self, condition: Condition) -> Condition:
        for test in each_test(all_of(condition)):
            if self.columns([test.column]) != (test.column,):
                raise InvalidInput(f"Filter on the columns of {test.column!r}, one by one.")
        return condition

    def plan(self, by: tuple[str, ...], measure: Measure, **terms: Term) -> Plan:
        outputs = [Output(name=name, term=Key(column=name)) for name in by]
        outputs += [Output(name=n + "_2" * (n in by), term=term) for n, term in terms.items()]
        fields: dict[str, Any] = {"where": self.where, "measures": [measure], "outputs": outputs}
        return Plan(dataset=self.dataset, by=by, **fields)


class Rows(Handle[Mode]):
    """A dataset's rows, or those that earlier operators have left."""

    def __init__(self, session: Session[Mode], scope: Scope) -> None:
        self._session, self._scope = session, scope

    def project(self, *columns: str) -> "Rows[Mode]":
        return self._with(projected=self._scope.columns(columns))

    def filter(self, condition: Condition) -> "Rows[Mode]":
        return self._with(where=all_of(self._scope.where, self._scope.checked(condition)))

    def cross_product(self, *columns: str, name: str) -> "Rows[Mode]":
        """Let `name` stand for the combination of `columns`."""
        return self._with(products={**self._scope.products, name: self._scope.columns(columns)})

    def count(self) -> "Counts[Mode]":
        return Counts(self._session, self._scope, (), Count())

    def group_by_count(self, *columns: str) -> "GroupCounts[Mode]":
        return GroupCounts(self._session, self._scope, self._scope.columns(columns), Count())

    def count_distinct(self, *columns: str, by: str | Sequence[str] = ()) -> "Counts[Mode]":
        """How many different values occur, NULL aside, in all or within each group of `by`."""
        counted = self._scope.columns(columns)
        groups = self._scope.columns([by] if isinstance(by, str) else by) if by else ()
        with validating("query"):
            known = all_of(*(~IsNull(column=name) for name in counted))
            return Counts(self._session, self._scope, groups, CountGroups(of=counted, only=known))

    def count_each(self, candidates: Mapping[str, Condition]) -> "CandidateCounts[Mode]":
        """A count for each named condition. Unlike groups, they may overlap."""
        checked = {name: self._scope.checked(each) for name, each in candidates.items()}
        return CandidateCounts(self._session, self._scope, checked)

    @operation
    async def cdf(
        self,
        column: str,
        *,
        epsilon: Number,
        noise: Noise = "joint",
        query_id: str | None = None,
        progress: OnProgress | None = None,
    ) -> Result:
        """For each value, the rows at or below it, from one noisy histogram. NULL comes last."""
        with validating("query"):
            running = Running(nulls_first=False)
            plan = self._scope.plan(self._scope.columns([column]), Count(), count=running)
        return await self._session.ask(plan, epsilon, noise, query_id, progress)

    def _with(self, **changes: Any) -> "Rows[Mode]":
        return Rows(self._session, replace(self._scope, **changes))


class Counts(Handle[Mode]):
    """Exact counts, which stay secret. `laplace` releases them with noise."""

    def __init__(
        self, session: Session[Mode], scope: Scope, by: tuple[str, ...], measure: Measure
    ) -> None:
        self._session, self._scope, self._by = session, scope, by
        with validating("query"):
            self.plan = scope.plan(by, measure, count=Measured())

    @operation
    async def laplace(
        self,
        epsilon: Number,
        *,
        noise: Noise = "joint",
        query_id: str | None = None,
        progress: OnProgress | None = None,
    ) -> Result:
        """Spend `epsilon`. A repeat under the same `query_id` gets the stored answer, free."""
        return await self._session.ask(self.plan, epsilon, noise, query_id, progress)

    @operation
    async def explain(self, epsilon: Number, *, noise: Noise = "joint") -> Explanation:
        return await self._session.explain(self.plan, epsilon, noise)


class GroupCounts(Counts[Mode]):
    def filter(self, bounds: Condition) -> "Groups[Mode]":
        """The groups whose exact count is within bounds, such as `col("count") >= 100`."""
        return Groups(self._session, self._scope, self._by, all_of(bounds))

    @operation
    async def noisy_max(
        self,
        k: int = 1,
        *,
        epsilon: Number,
        noise: Noise = "joint",
        query_id: str | None = None,
        progress: OnProgress | None = None,
    ) -> Result:
        """The `k` groups with the largest noisy counts, largest first, without the counts."""
        with validating("query"):
            plan = self._scope.plan(self._by, TopGroups(k=k))
        return await self._session.ask(plan, epsilon, noise, query_id, progress)


class Groups(Handle[Mode]):
    """A secret set of groups, of which only the number can be measured."""

    def __init__(
        self, session: Session[Mode], scope: Scope, of: tuple[str, ...], bounds: Condition
    ) -> None:
        self._session, self._scope, self._of, self._bounds = session, scope, of, bounds

    def filter(self, bounds: Condition) -> "Groups[Mode]":
        return Groups(self._session, self._scope, self._of, all_of(self._bounds, bounds))

    def count(self) -> Counts[Mode]:
        with validating("query"):
            measure = CountGroups.having(self._of, self._bounds, ["count"])
        return Counts(self._session, self._scope, (), measure)


class CandidateCounts(Handle[Mode]):
    def __init__(
        self, session: Session[Mode], scope: Scope, candidates: dict[str, Condition]
    ) -> None:
        self._session, self._scope, self._candidates = session, scope, candidates

    @operation
    async def noisy_max(
        self,
        k: int = 1,
        *,
        epsilon: Number,
        noise: Noise = "joint",
        query_id: str | None = None,
        progress: OnProgress | None = None,
    ) -> Result:
        """The names of the `k` best candidates. Each pick takes an equal share of `epsilon`."""
        with validating("query"):
            best = BestCounts(candidates=self._candidates, k=k)
            plan = self._scope.plan((), best, candidate=Measured())
        return await self._session.ask(plan, epsilon, noise, query_id, progress)
