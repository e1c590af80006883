"""Many runs of a measurement, and the privacy loss that their outcomes prove."""

import math
from functools import cache

import numpy as np
from scipy import stats

from crypte_common.mpc.joint_noise import make_stops
from crypte_common.mpc.measurements import Measurement
from tests.support.engine import public, share_numbers
from tests.support.laws import FALSE_ALARM

RUNS = 3000


def outcomes(pair, step, noise, cells, stops=(None, None)):
    async def measure(party, shares, stops):
        if stops is not None:
            party.ot.stock.stops.add(stops.mine)
        return await Measurement(party, step, noise, rows=50).of(shares)

    pair.empty_the_stock()
    shares = share_numbers(np.tile(np.ravel(cells), (RUNS, 1)))
    return pair.opened(measure, shares, stops).reshape(RUNS, -1)


def outcomes_on_each(pair, step, noise, neighbours):
    """For `privacy_loss_shown`, whose bounds each rest on one table's runs.

    So runs on different tables may draw from the same stock, which is most of joint noise's cost.
    """
    return [outcomes(pair, step, noise, cells, _stops(pair)) for cells in neighbours]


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
