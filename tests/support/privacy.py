"""Many runs of a measurement, and the privacy loss that their outcomes prove."""

import math
from functools import cache

import numpy as np
from scipy import stats

from crypte_common.mpc.mechanisms.joint_noise import make_stops
from crypte_common.mpc.mechanisms.table import mechanism_for
from tests.support.engine import public, share_numbers
from tests.support.laws import FALSE_ALARM

RUNS = 3000


def outcomes(pair, step, noise, cells):
    async def measure(party, shares):
        return await mechanism_for(step, noise, rows=50).run(party, shares)

    shares = share_numbers(np.tile(np.ravel(cells), (RUNS, 1)))
    return pair.opened(measure, shares).reshape(RUNS, -1)


def outcomes_on_each(pair, step, noise, neighbours):
    """For `privacy_loss_shown`, whose bounds each rest on one table's runs.

    So runs on different tables may draw from the same stock, which is most of joint noise's cost.
    """
    found = []
    for cells in neighbours:
        pair.run(_add_to_stock, _stops(pair))
        found.append(outcomes(pair, step, noise, cells))
        pair.empty_the_stock()
    return found


async def _add_to_stock(party, stops):
    party.ot.stock.stops.add(stops.mine)


@cache
def _stops(pair):
    return pair.run(make_stops, public(32 * RUNS))


def privacy_loss_shown(a, b, delta=0):
    """A lower bound, from Clopper-Pearson intervals on events of the form `w . outcome >= t`."""
    shown, runs = 0, len(a)
    direction = np.sign(a.mean(axis=0) - b.mean(axis=0))
    for x, y in ((a @ direction, b @ direction), (b @ -direction, a @ -direction)):
        for threshold in np.unique(x):
            often, seldom = (x >= threshold).sum(), (y >= threshold).sum()
            low = stats.beta.ppf(FALSE_ALARM, often, runs - often + 1)
            high = stats.beta.isf(FALSE_ALARM, seldom + 1, runs - seldom) if seldom < runs else 1
            shown = max(shown, math.log(max(low - delta, 1e-300) / high))
    return shown
