"""All the linking that a plan needs: what it is stored under, what it costs, and doing it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from crypte_common import limits
from crypte_common.encoding.masked_rows import Planes
from crypte_common.errors import InvalidInput, LimitExceeded
from crypte_common.model import digest
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.linking.cap import within_cap
from crypte_common.mpc.linking.census import Census
from crypte_common.mpc.linking.holdings import Holdings, Item
from crypte_common.mpc.linking.joining import Joining
from crypte_common.mpc.linking.link import ID_BITS, Link
from crypte_common.mpc.linking.marking import Marking
from crypte_common.mpc.linking.roll import Roll
from crypte_common.mpc.linking.rows import Rows
from crypte_common.mpc.linking.stage import Stage
from crypte_common.mpc.linking.summing import Summing
from crypte_common.mpc.mechanisms.mechanism import GATE_BYTES, OT_BYTES
from crypte_common.planner.linked_rows import View
from crypte_common.planner.physical import PhysicalPlan

_PAIR_BYTES = (ID_BITS + 2) * GATE_BYTES + 2 * (OT_BYTES + 9)


@dataclass(frozen=True)
class Recipe:
    """Without stages it is the cap alone, which each period has for itself."""

    stages: Sequence[Stage] = ()

    @classmethod
    def of(cls, view: View, physical: PhysicalPlan) -> Self:
        stages: list[Stage] = [Joining(view.right, view.join)] if view.right and view.join else []
        if view.table:
            stages.append(Summing(view.table))
        elif physical.marked:
            most_rows = view.rows.rows_per_person * len(physical.periods_read)
            stages.append(Marking(physical.marked, view.rows, most_rows, cls(stages).planes))
        if any(each.carried > limits.PERSON_BITS for each in stages):
            raise LimitExceeded(
                f"Linking can carry {limits.PERSON_BITS:,} bits for each person. "
                "Count people in fewer groups, or ask for fewer values of each."
            )
        return cls(stages)

    @property
    def planes(self) -> int:
        return self.stages[-1].planes if self.stages else 1

    @property
    def makes_new_rows(self) -> bool:
        """Then a scan reads its planes alone."""
        return any(isinstance(each, Summing) for each in self.stages)

    def key(self, run: str) -> str:
        """Of its planes. `run` stands for the uploads."""
        return digest("crypte linked 1", run, *(each.fingerprint for each in self.stages))


CAP = Recipe()


@dataclass(frozen=True)
class Cost:
    pairs: int = 0  # that are compared
    traffic: int = 0

    def require_within(self, scan_bytes: int | None, server: str) -> None:
        """Linking never runs on a cluster, so the lower default holds."""
        if self.traffic > (most := scan_bytes or limits.SCAN_BYTES):
            raise LimitExceeded(
                f"Linking would move {self.traffic:,} bytes between the servers, past the limit "
                f"of {most:,}. Ask the operator to raise CRYPTE_{server.upper()}_SCAN_BYTES."
            )


@dataclass(frozen=True, eq=False)
class Linkage:
    recipe: Recipe
    left: Sequence[Census]
    right: Census | None = None

    def __post_init__(self) -> None:
        if not self.recipe.stages:
            return
        if old := [upload for census in self.censuses for upload in census.without_ids]:
            raise InvalidInput(
                f"{len(old):,} of the uploads were made before release 0.5.0 and carry no ids, so "
                "their people cannot be counted. Their owners can upload them again, as "
                "replacements. Or filter on the periods that have none. Nothing was charged."
            )
        rows = sum(block.rows for census in self.left for block in census.blocks)
        entries = sum(census.entries for census in self.censuses)
        for stage in self.recipe.stages:
            if (bits := max(rows * stage.planes, entries * stage.carried)) > limits.LINKED_BITS:
                raise LimitExceeded(
                    f"Linking would hold {bits:,} bits at once; the limit is "
                    f"{limits.LINKED_BITS:,}. Read fewer periods, groups or joined columns."
                )

    def run_for(self, census: Census) -> str | None:
        """What stands for the uploads behind a period's added planes, if it needs any."""
        if self.recipe.stages:
            return self._run
        return census.key if census.may_repeat_people else None

    @cached_property
    def wanted(self) -> list[Item]:
        """What a scan reads."""
        if self.recipe.stages:
            return [self._item(self.recipe)]
        return [_capped(each) for each in self.left if each.may_repeat_people]

    def cost(self, stored: Callable[[Collection[str]], Collection[str]]) -> Cost:
        """Of what is left to do. `stored` says which of some keys are."""
        if not self.wanted or len(stored([x.key for x in self.wanted])) == len(self.wanted):
            return Cost()
        steps = list(self._steps())
        done = stored([item.key for item, _, _, _ in steps])
        steps = [step for step in steps if step[0].key not in done]
        units = {unit.key: unit.about_pairs for _, roll, _, _ in steps for unit, _ in roll.units}
        pairs = sum(units.values()) - sum(units[key] for key in stored(units))
        traffic = pairs * _PAIR_BYTES
        for item, roll, carried, gates in steps:
            switches = sum(unit.about_pairs for unit, _ in roll.units)
            traffic += 4 * switches * (OT_BYTES + 1 + carried // 8)
            traffic += GATE_BYTES * gates * sum(rows for _, rows in item.shapes)
            traffic += GATE_BYTES * ID_BITS * roll.entries * bool(pairs)
        return Cost(pairs, int(traffic))

    async def run(self, party: Party, holdings: Holdings, advance: Callable[[int], None]) -> None:
        """Afterwards all that is wanted is stored."""

        async def link_of(roll: Roll) -> Link:
            return await Link.of(party, roll, holdings, advance)

        async def capped(censuses: Sequence[Census]) -> Rows:
            added: list[Planes] = []
            for census in censuses:
                item, planes = _capped(census), None
                if not (census.may_repeat_people and (planes := await holdings.recall(item))):
                    planes = [(await holdings.rows(x)).planes[-1:].copy() for x in census.blocks]
                    if census.may_repeat_people:
                        uncapped = Rows(party, holdings, [census], planes)
                        planes = await within_cap(uncapped, await link_of(Roll([census])))
                        await holdings.keep(item, planes)
                added += planes
            return Rows(party, holdings, censuses, added)

        stages = self.recipe.stages
        rows = await capped([x for x in self.left if stages or x.may_repeat_people])
        for count, stage in enumerate(stages, 1):
            item = self._item(Recipe(stages[:count]))
            if (added := await holdings.recall(item)) is None:
                right = await capped([self.right]) if self.right and stage.reads_right else None
                added = await stage.add(rows, await link_of(self._roll_for(stage)), right)
                await holdings.keep(item, added)
            rows = replace(rows, added=added, joined=stage.joined)

    @property
    def censuses(self) -> list[Census]:
        return [*self.left, *filter(None, [self.right])]

    @cached_property
    def _run(self) -> str:
        return digest(*(each.key for each in self.censuses))

    def _item(self, recipe: Recipe) -> Item:
        shapes = [(recipe.planes, block.rows) for each in self.left for block in each.blocks]
        return Item.of(recipe.key(self._run), self.censuses, shapes)

    def _roll_for(self, stage: Stage) -> Roll:
        return Roll(self.left, self.right if stage.reads_right else None)

    def _steps(self) -> Iterator[tuple[Item, Roll, int, int]]:
        """Each with the bits that it carries, and its gates for each row."""
        for census in self.censuses:
            if census.may_repeat_people:
                yield _capped(census), Roll([census]), 1, 8
        for count, stage in enumerate(stages := self.recipe.stages, 1):
            item = self._item(Recipe(stages[:count]))
            yield item, self._roll_for(stage), stage.carried, stage.gates


def _capped(census: Census) -> Item:
    return Item.of(CAP.key(census.key), [census], [(1, block.rows) for block in census.blocks])
