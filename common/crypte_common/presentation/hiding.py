"""The rule that hides what is known of small groups. It reads noisy counts only, so it is free."""

from collections.abc import Hashable, Iterator, Sequence

from crypte_common.errors import InvalidInput
from crypte_common.estimation.estimates import Estimates
from crypte_common.planner.allocation import covers
from crypte_common.planner.binding import Binding
from crypte_common.planner.measures import Tally
from crypte_common.presentation.records import records_of, replanned, unarranged
from crypte_common.presentation.units import measured_by, sources_of
from crypte_common.query.conditions import And, Compare, Condition, In, IsNull, all_of
from crypte_common.query.expressions import about
from crypte_common.query.matching import Label
from crypte_common.query.picks import StableCounts
from crypte_common.query.plan import Output, Plan
from crypte_common.query.terms import Aggregate, Count, Moment, Quantile, Running, Term

Group = frozenset[tuple[Hashable, Label]]
"""All that its rows have in common. So `GROUP BY sex` and `FILTER (WHERE sex = 'Male')` meet."""


class SmallGroups:
    """The groups for which any table of a release has a noisy count below `least`."""

    def __init__(self, estimates: Estimates, least: int) -> None:
        if isinstance(least, bool) or not isinstance(least, int) or least < 1:
            raise InvalidInput("hide_below is a whole number of rows, 1 or more.")
        self.least = least
        self._counted: set[Group] = {frozenset()}  # the number of all rows is public
        self._small: set[Group] = set()
        for binding in estimates.physical.bindings.values():
            for group, count in _counts(binding, estimates):
                self._counted.add(group)
                if count + 0.5 < least:
                    self._small.add(group)
        self._subjects = {frozenset(subject for subject, _ in group) for group in self._small}

    def hide(self, table: str, plan: Plan, output: Output, labels: Sequence[Label]) -> bool:
        """Whether the output is worked out from a small group, or from a part of one."""
        for source in sources_of(measured_by(output.term, plan), own_group=True):
            groups = [_group(plan, count, labels) for count in _counts_behind(source)]
            if self._counted.isdisjoint(groups):
                raise InvalidInput(
                    f"hide_below needs to know how many rows are behind {output.name!r} in the "
                    f"table {table!r}. Add a COUNT(*) with the same groups and filters."
                )
            if any(
                frozenset(fact for fact in groups[-1] if fact[0] in subjects) in self._small
                for subjects in self._subjects
            ):
                return True
        return False


def _counts_behind(source: Aggregate | Running) -> list[Count | Running]:
    """The last is the narrowest."""
    if isinstance(source, Running):
        return [source]
    conditions = [source.only]
    if isinstance(source, Moment | Quantile):
        conditions.append(all_of(source.only, ~IsNull(column=source.column, of=source.of)))
    if isinstance(source, Moment) and source.beside:
        conditions[-1] &= ~IsNull(**about(source.beside))
    return [Count(only=only) for only in conditions]


def _counts(binding: Binding, estimates: Estimates) -> Iterator[tuple[Group, float]]:
    """Those that the table shows, and those that were measured for its means and shares."""
    plan = binding.plan
    noisy = [step.measure for step in estimates.physical.steps if isinstance(step.measure, Tally)]

    def is_measured(count: Count | Running) -> bool:
        if isinstance(count, Running):
            return True
        tally = binding.tallies(count, binding.axes)[0]
        return tally in estimates.measured or any(covers(each, tally) for each in noisy)

    sources = [source for output in plan.outputs for source in sources_of(output.term)]
    counts = list(filter(is_measured, dict.fromkeys(c for s in sources for c in _counts_behind(s))))
    terms: Sequence[Term] = counts
    if isinstance(plan.pick, StableCounts):
        terms = [
            output.term for output in plan.outputs if measured_by(output.term, plan) == Count()
        ]
        counts = [Count()] * len(terms)
    if not counts:
        return
    outputs = tuple(Output(name=str(n), term=term) for n, term in enumerate(terms))
    counting = unarranged(plan).model_copy(update={"outputs": outputs})
    for record in records_of(replanned(binding, counting), estimates)[1]:
        for count, (value, *_) in zip(counts, record.outputs, strict=True):
            assert isinstance(value, int | float)
            yield _group(plan, count, record.group), value


def _group(plan: Plan, count: Count | Running, labels: Sequence[Label]) -> Group:
    if isinstance(count, Running):  # its rows are those of many groups
        return frozenset([((count, plan.where, plan.by), labels[0])])
    return frozenset(
        [*zip(plan.by, labels, strict=False), *_facts(plan.where), *_facts(count.only)]
    )


def _facts(condition: Condition) -> Iterator[tuple[Hashable, Label]]:
    match condition:
        case And():
            for term in condition.terms:
                yield from _facts(term)
        case Compare(op="=", value=value) | In(values=(value,)):
            yield condition.column, value
        case IsNull():
            yield condition.column, None
        case _:
            yield condition, True
