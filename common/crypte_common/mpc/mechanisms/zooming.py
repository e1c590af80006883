"""The looks of a zoom, on shares. No server learns a window before the release.

A window's score is the margin, in ranks, by which it holds the wanted row. It is negative if the
row lies outside. The windows and the edges of the final histogram follow from earlier private
choices alone, so the looks and the histogram compose in sequence.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.circuits.argmax import positions
from crypte_common.mpc.circuits.compare import at_least
from crypte_common.mpc.circuits.convert import from_bits, to_bits
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.group_by import (
    code_bits,
    count_cells,
    sum_cells,
    times_bits,
    vector_bytes,
)
from crypte_common.mpc.circuits.look_up import look_up
from crypte_common.mpc.circuits.polynomials import Polynomials, transfers_for
from crypte_common.mpc.mechanisms.exponential import permute_and_flip
from crypte_common.mpc.mechanisms.joint_noise import joint_laplace
from crypte_common.mpc.mechanisms.mechanism import GATE_BYTES, OT_BYTES, TO_NUMBER_BYTES, Mechanism
from crypte_common.mpc.shares import Bits, Numbers
from crypte_common.planner.segments import ZoomedRows
from crypte_common.planner.zoom import Look, Zoom
from crypte_common.query.predicates import Predicate


class Zooming(Mechanism[Zoom]):
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        zoom = self.measure
        # The cells of the current window, while the tally has some for it.
        known = cells.reshape(-1, zoom.tally.axes[-1].size)
        rows = known.sum(axis=-1)[:, None]
        distance = min(zoom.safe_distance(self.step.scale), self.rows * zoom.heaviest)
        wanted = await aim(party, zoom, rows, distance, self._reach)
        start = before = nothing = rows - rows
        choices, below, above = list[Numbers](), [nothing], [rows]
        for look in zoom.looks:
            if not zoom.reads_rows:
                known = _in_bins(known, look)
                counts = known.sum(axis=-1)
            else:
                counts = await self._inside(party, look, start[:, 0]) if choices else known
            ranks = Numbers.concatenate([before, counts], axis=1).map(
                lambda mine: mine.cumsum(1, np.uint64)
            )
            scores = await margins(party, zoom, look, ranks, wanted, self._reach)
            chosen = await permute_and_flip(party, scores, self._reach, self.step.scale)
            is_chosen = await party.all_(~(positions(scores.shape, party.first) ^ chosen))
            rings = await _select(party, is_chosen, ranks[:, np.concatenate(look.rings)])
            lows, highs = rings[:, : len(look.rings[0])], rings[:, len(look.rings[0]) :]
            choices.append(await from_bits(party, chosen))
            below, above, before = [*below, lows], [highs, *above], lows[:, -1:]
            start = start.times(look.bins // 2) + choices[-1]
            if look.digit and not zoom.reads_rows:
                windows = Numbers.concatenate([known[:, :-1], known[:, 1:]], axis=2)
                known = await _select(party, is_chosen, windows.map(np.matrix_transpose))
        exact = Numbers.concatenate([*below, *above], axis=1).map(np.diff)
        scale = zoom.counts_scale(self.step.scale)
        noise = await joint_laplace(party, scale, math.prod(exact.shape))
        results = Numbers.concatenate([*choices, exact + noise.reshape(*exact.shape)], axis=1)
        return results.reshape(*cells.shape[:-1], -1)

    def traffic(self) -> float:
        width = (2 * self._reach + self.step.noise_bound).bit_length()
        choosing = self.measure.draws * (self.draw_bytes + GATE_BYTES * (width * 17 + 150))
        selecting = 0 if self.measure.reads_rows else 4 * TO_NUMBER_BYTES * self.measure.cells
        return choosing + selecting

    @property
    def _reach(self) -> int:
        return (self.rows * self.measure.heaviest + 2) * self.measure.whole

    async def _inside(self, party: Party, look: Look, start: Numbers) -> Numbers:
        """Each group's histogram of its window, which is the bins `start` and `start` + 1 of the
        last look. One is even and one odd, so a row's own parity says which it could be in."""
        zoom = self.measure
        shape, leading = zoom.tally.outer_shape, zoom.number.width - _parity(look) - 1
        halves = await to_bits(party, Numbers.stack([start.plus(1), start]), 1 + leading)
        windows = halves[1:].reshape(leading, 2, *shape)
        counts = np.zeros((look.bins, *shape), np.uint64)
        for held in self.held:
            if rows := held.zooms.get(zoom):
                table = windows[:, :, *rows.place].map(_by_code)
                sizes = [look.bins, *rows.shape]
                for facts in held.chunks(
                    vector_bytes(1, sizes, _cell_bytes(rows)) + table.mine.size // 4
                ):
                    found = await _count_inside(party, look, rows, facts, table)
                    counts[:, *rows.place] += found.mine
        even_first = Numbers(counts.reshape(look.bins, -1).T, party.first)
        change = even_first.map(lambda mine: np.roll(mine, look.bins // 2, axis=1)) - even_first
        is_odd = halves[0, 1, :, None].map(lambda mine: np.broadcast_to(mine, change.shape))
        return even_first + await times_bits(party, is_odd, change)


def bytes_per_row(zoom: Zoom, rows: ZoomedRows) -> float:
    """Of all its later looks."""
    size, codes = 0.0, len(rows.group_bits) + 1
    for look in zoom.looks[1:]:
        known, cells = zoom.number.width - _parity(look), math.prod(rows.shape) * look.bins
        size += 2 * OT_BYTES * (2 * codes + code_bits(look.bins)) + GATE_BYTES * known
        size += 2**codes * known / 4 + cells * (2 * _cell_bytes(rows) + TO_NUMBER_BYTES / 128)
        size += TO_NUMBER_BYTES * (transfers_for([rows.weight])[1] + 2) if rows.weight else 0
    return size


def _cell_bytes(rows: ZoomedRows) -> int:
    return 8 if rows.weight else 1


def _parity(look: Look) -> int:
    """The digit that tells the two halves of the last window apart."""
    return look.digit + code_bits(look.bins) - 1


async def _count_inside(
    party: Party, look: Look, rows: ZoomedRows, facts: Mapping[Predicate, Bits], windows: Bits
) -> Numbers:
    """`windows` has the leading digits of the window, for each parity and group."""
    parity, digits = _parity(look), Bits.stack([facts[each] for each in rows.digits])
    groups = (facts[each][None] for each in rows.group_bits)
    codes = Bits.concatenate([digits[look.digit : parity + 1], *groups])
    agrees = ~(await look_up(party, windows, codes[parity - look.digit :]) ^ digits[parity + 1 :])
    inside = await party.all_(Bits.concatenate([agrees, facts[rows.counted][None]]))
    sizes = [look.bins, *rows.shape]
    if rows.weight is None:
        return (await count_cells(party, inside[None], codes, sizes))[0]
    [weights] = await Polynomials(party, facts, len(inside)).values([rows.weight])
    return (await sum_cells(party, await times_bits(party, inside[None], weights), codes, sizes))[0]


async def aim(party: Party, zoom: Zoom, rows: Numbers, distance: int, reach: int) -> Numbers:
    """The wanted rank of each group, times `zoom.whole`, as all that follows is.

    It keeps `distance` from the nearer end, but stops at the middle.
    """
    whole, wanted = zoom.whole, rows.times(zoom.part).plus(zoom.rank_offset)
    if not distance:
        return wanted
    every = rows.times(whole)
    safe = await _smaller(
        party, rows.times(whole // 2), rows.times(0).plus(distance * whole), reach
    )
    if zoom.fraction > 0.5:
        return await _smaller(party, wanted, every - safe, reach)
    return wanted + safe - await _smaller(party, wanted, safe, reach)


async def margins(
    party: Party, zoom: Zoom, look: Look, ranks: Numbers, wanted: Numbers, reach: int
) -> Numbers:
    """Each window's score. `ranks` counts the rows up to each edge."""
    edges = ranks.times(zoom.whole)
    low, high = wanted - edges[:, : -look.window], (edges[:, look.window :] - wanted).plus(-1)
    return await _smaller(party, low, high, reach)


async def _smaller(party: Party, a: Numbers, b: Numbers, reach: int) -> Numbers:
    """For numbers from -reach to reach."""
    b_is_less = await at_least(party, (a - b).plus(2 * reach), 2 * reach, 4 * reach)
    return a + await times_bits(party, b_is_less, b - a)


async def _select(party: Party, is_chosen: Bits, options: Numbers) -> Numbers:
    """From options of shape (groups, anything, choices), each group's chosen ones."""
    for_each = is_chosen[:, None].map(lambda mine: np.broadcast_to(mine, options.shape))
    return (await times_bits(party, for_each, options)).sum(axis=-1)


def _in_bins(cells: Numbers, look: Look) -> Numbers:
    spare = [(0, 0), (0, (look.bins << look.digit) - cells.shape[1])]
    return cells.map(lambda mine: np.pad(mine, spare)).reshape(len(cells), look.bins, -1)


def _by_code(table: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """From (bits, *axes) to a column for each code, whose lowest digits are the first axis's."""
    spare = [(0, 2 ** code_bits(size) - size) for size in table.shape[1:]]
    return np.pad(table, [(0, 0), *spare]).reshape(len(table), -1, order="F")
