"""Releases on plaintext with seeded noise, for questions that need thousands of them."""

import numpy as np
from scipy import stats

from crypte_common.estimation.estimates import Estimates
from crypte_common.estimation.tables import tabulate


def simulated_tables(physical, exact, random, confidence=0.95):
    """Each table of one release, as dicts. `exact` holds the results without noise."""
    scales = np.concatenate([np.full(step.results, float(step.scale)) for step in physical.steps])
    draws = 1 + (physical.noise == "independent")
    noise = stats.dlaplace.rvs(1 / scales, size=(draws, len(scales)), random_state=random)
    estimates = Estimates(physical, exact + noise.sum(axis=0), confidence)
    grids = {name: tabulate(binding, estimates) for name, binding in physical.bindings.items()}
    return {
        name: [dict(zip(grid.columns, row, strict=True)) for row in grid.rows]
        for name, grid in grids.items()
    }
