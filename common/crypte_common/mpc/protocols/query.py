"""A query, from shares of each segment's cells to shares of its noisy answer."""

import hmac
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.mechanisms.own_noise import draw_for
from crypte_common.mpc.mechanisms.table import mechanism_for
from crypte_common.mpc.protocols.cached_cells import Cached, CellCache
from crypte_common.mpc.protocols.held_rows import HeldRows
from crypte_common.mpc.protocols.segment_cells import Cells, Passes, SegmentProgram
from crypte_common.mpc.shares import Numbers
from crypte_common.planner.gathers import Gather, ciphertexts_of, gathers_of
from crypte_common.planner.measures import Tally
from crypte_common.planner.physical import PhysicalPlan
from crypte_common.planner.segments import SegmentPlan
from crypte_common.wire.orders import Order


@dataclass(frozen=True)
class Sources:
    """What one server has of one segment."""

    from_totals: Cells
    cached: dict[Tally, Cached]
    passes: Passes


@dataclass(frozen=True, eq=False)
class Program:
    """A physical plan with the segments that it reads. Both servers derive it from the order."""

    physical: PhysicalPlan
    segments: Sequence[SegmentProgram]

    @cached_property
    def gathers(self) -> list[dict[Tally, Gather]]:
        found, count = [], 0
        for each in self.segments:
            found.append(gathers_of(each.segment.layout, each.plan, each.halvings.values(), count))
            count += ciphertexts_of(found[-1])
        return found

    @property
    def ciphertext_sizes(self) -> list[int]:
        """In bytes, for each segment."""
        pairs = zip(self.gathers, self.segments, strict=True)
        return [ciphertexts_of(own) * each.segment.paillier_key.width for own, each in pairs]

    @property
    def needs_rounds(self) -> bool:
        """False when masked decryptions are the whole protocol."""
        linear = all(isinstance(step.measure, Tally) for step in self.physical.steps)
        scans = any(each.plan.scanned for each in self.segments)
        return scans or not linear or self.physical.noise != "independent"

    def with_own_noise(self, from_totals: Sequence[Cells], first: bool) -> Numbers:
        """Without rounds: this server's share of the answer."""
        plans = [each.plan for each in self.segments]
        cells = added_up(self.physical, plans, from_totals, first)
        noisy = [
            cells[tally] + Numbers(draw_for(step, tally.cells), first)
            for step in self.physical.steps
            for tally in step.tallies
        ]
        return Numbers.concatenate(noisy)

    async def run(
        self,
        party: Party,
        order: Order,
        sources: Sequence[Sources],
        cache: CellCache,
        are_whole: Callable[[], Awaitable[bool]],
        secret: bytes,
    ) -> Numbers | None:
        """`are_whole` is False if a withdrawal has spoilt a pass. The AS tells the CSP."""
        segments = list(zip(self.segments, sources, strict=True))
        added = [await each.scan(party, own.cached, own.passes) for each, own in segments]
        held = [await own.passes.hold(party) for each, own in segments if each.plan.zooms]
        is_whole = not (any(added) or held) or await are_whole()
        entries = [
            each.merge(own.from_totals, own.cached, new, cache, f"{order.attempt}.{n}", is_whole)
            for n, ((each, own), new) in enumerate(zip(segments, added, strict=True))
        ]
        if order.kind == "cache" or not is_whole:
            return None
        of_each = [
            own.from_totals | {t: entry.give(t, each.plan.schema) for t, entry in found.items()}
            for (each, own), found in zip(segments, entries, strict=True)
        ]
        cells = added_up(self.physical, [each.plan for each in self.segments], of_each, party.first)
        seed = _session_seed(secret, order)
        return await measure(party, self.physical, cells, seed, held, len(order.periods))


def added_up(
    physical: PhysicalPlan, plans: Sequence[SegmentPlan], cells: Sequence[Cells], first: bool
) -> Cells:
    """The query's tallies, from those of each segment."""
    sums = {tally: np.zeros((1, *tally.result_shape), np.uint64) for tally in physical.tallies}
    for plan, own in zip(plans, cells, strict=True):
        for tally, placed in plan.placed.items():
            sums[tally][:, *placed.place] += own[placed.tally].mine.reshape(
                placed.tally.result_shape
            )
    return {tally: Numbers(mine.ravel(), first) for tally, mine in sums.items()}


async def measure(
    party: Party,
    physical: PhysicalPlan,
    cells: Cells,
    seed: bytes = b"",
    held: Sequence[HeldRows] = (),
    periods: int = 1,
) -> Numbers:
    """This server's share of every step's noisy result, one after another."""
    results, cap = [], 1 if physical.plans.people else physical.schema.rows_per_person * periods
    for step in physical.steps:
        exact = Numbers.concatenate([cells[tally] for tally in step.tallies])
        mechanism = mechanism_for(step, physical.noise, physical.rows, cap, seed, held)
        results.append(await mechanism.run(party, exact))
    return Numbers.concatenate(results)


def _session_seed(secret: bytes, order: Order) -> bytes:
    """From a secret that this server keeps for the dataset; empty unless it is a sparse vector."""
    if (question := order.plans.sparse_vector) is None:
        return b""
    # Two analysts may name their sessions alike. One that 0.2.0 began has only its name.
    label = f"threshold {order.threshold_id}" if order.threshold_id else None
    return hmac.digest(secret, (label or f"sparse vector {question.session}").encode(), "sha256")
