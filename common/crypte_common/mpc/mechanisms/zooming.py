"""The looks of a zoom, on shares. No server learns a window before the release.

A window's score is the margin, in ranks, by which it holds the wanted row. It is negative if the
row lies outside. The windows and the edges of the final histogram follow from earlier private
choices alone, so the looks and the histogram compose in sequence.
"""

import math

import numpy as np
from numpy.typing import NDArray

from crypte_common.mpc.circuits.argmax import positions
from crypte_common.mpc.circuits.compare import at_least
from crypte_common.mpc.circuits.convert import from_bits, to_bits
from crypte_common.mpc.circuits.gmw import Party
from crypte_common.mpc.circuits.group_by import code_bits, count_cells, times_bits, vector_bytes
from crypte_common.mpc.circuits.look_up import look_up
from crypte_common.mpc.mechanisms.exponential import permute_and_flip
from crypte_common.mpc.mechanisms.joint_noise import joint_laplace
from crypte_common.mpc.mechanisms.mechanism import GATE_BYTES, OT_BYTES, TO_NUMBER_BYTES, Mechanism
from crypte_common.mpc.shares import Bits, Numbers
from crypte_common.planner.zoom import Look, Zoom


class Zooming(Mechanism[Zoom]):
    async def run(self, party: Party, cells: Numbers) -> Numbers:
        zoom = self.measure
        # The cells of the current window, while the tally has some for it.
        known = cells.reshape(-1, zoom.tally.axes[-1].size)
        rows = known.sum(axis=-1)[:, None]
        start = before = nothing = rows - rows
        choices, below, above = list[Numbers](), [nothing], [rows]
        for look in zoom.looks:
            if not zoom.row_facts:
                known = _in_bins(known, look)
                counts = known.sum(axis=-1)
            else:
                counts = await self._inside(party, look, start[:, 0]) if choices else known
            ranks = Numbers.concatenate([before, counts], axis=1).map(
                lambda mine: mine.cumsum(1, np.uint64)
            )
            scores = await margins(party, zoom, look, ranks, rows, self._reach)
            chosen = await permute_and_flip(party, scores, self._reach, self.step.scale)
            is_chosen = await party.all_(~(positions(scores.shape, party.first) ^ chosen))
            rings = await _select(party, is_chosen, ranks[:, np.concatenate(look.rings)])
            lows, highs = rings[:, : len(look.rings[0])], rings[:, len(look.rings[0]) :]
            choices.append(await from_bits(party, chosen))
            below, above, before = [*below, lows], [highs, *above], lows[:, -1:]
            start = start.times(look.bins // 2) + choices[-1]
            if look.digit and not zoom.row_facts:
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
        selecting = 0 if self.measure.row_facts else 4 * TO_NUMBER_BYTES * self.measure.cells
        return choosing + selecting + self.rows * self.bytes_per_row

    @property
    def bytes_per_row(self) -> float:
        zoom, size = self.measure, 0.0
        codes = len(zoom.group_bits) + 1
        for look in zoom.looks[1:] if zoom.row_facts else ():
            known, cells = zoom.number.width - self._parity(look), zoom.groups * look.bins
            size += 2 * OT_BYTES * (2 * codes + code_bits(look.bins)) + GATE_BYTES * known
            size += 2**codes * known / 4 + cells * (2 + TO_NUMBER_BYTES / 128)
        return size

    @property
    def _reach(self) -> int:
        return (self.rows + 2) * self.measure.fraction.denominator

    @staticmethod
    def _parity(look: Look) -> int:
        """The digit that tells the two halves of the last window apart."""
        return look.digit + code_bits(look.bins) - 1

    async def _inside(self, party: Party, look: Look, start: Numbers) -> Numbers:
        """Each group's histogram of its window, which is the bins `start` and `start` + 1 of the
        last look. One is even and one odd, so a row's own parity says which it could be in."""
        assert self.held
        zoom, parity, digits = self.measure, self._parity(look), self.measure.number.digits()
        shape, leading = zoom.tally.outer_shape, digits[parity + 1 :]
        halves = await to_bits(party, Numbers.stack([start.plus(1), start]), 1 + len(leading))
        table = halves[1:].map(lambda mine: _by_code(mine.reshape(-1, 2, *shape)))
        sizes, counts = [look.bins, *shape], Numbers.zeros(look.bins * zoom.groups, party.first)
        for facts in self.held.chunks(vector_bytes(1, sizes, 1) + table.mine.size // 4):
            codes = Bits.stack(
                [facts[x] for x in (*digits[look.digit : parity + 1], *zoom.group_bits)]
            )
            wanted = await look_up(party, table, codes[parity - look.digit :])
            agrees = ~(wanted ^ Bits.stack([facts[each] for each in leading]))
            inside = await party.all_(Bits.concatenate([agrees, facts[zoom.counted][None]]))
            counts += (await count_cells(party, inside[None], codes, sizes)).reshape(-1)
        even_first = counts.reshape(look.bins, -1).map(np.transpose)
        change = even_first.map(lambda mine: np.roll(mine, look.bins // 2, axis=1)) - even_first
        is_odd = halves[0, 1, :, None].map(lambda mine: np.broadcast_to(mine, change.shape))
        return even_first + await times_bits(party, is_odd, change)


async def margins(
    party: Party, zoom: Zoom, look: Look, ranks: Numbers, rows: Numbers, reach: int
) -> Numbers:
    """Each window's score, times the fraction's denominator. `ranks` counts up to each edge."""
    wanted = rows.times(zoom.fraction.numerator).plus(zoom.rank_offset)
    edges = ranks.times(zoom.fraction.denominator)
    low, high = wanted - edges[:, : -look.window], (edges[:, look.window :] - wanted).plus(-1)
    high_is_less = await at_least(party, (low - high).plus(2 * reach), 2 * reach, 4 * reach)
    return low + await times_bits(party, high_is_less, high - low)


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
