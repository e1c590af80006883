"""Coverage, size and power of the models that rest on tables of counts, over simulated samples.

python -m benchmarks.models_of_counts [logistic|independence|survival|lifelines ...] [--samples N]

Samples and noise are drawn with numpy, and go through the models' own numerics.
"""

import argparse
import math
import tempfile
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow
from scipy import special

import crypte
from benchmarks.peers.environments import ENVIRONMENTS, Peer
from crypte.models.counts.chi_square import chi_square
from crypte.models.counts.logit import Logit
from crypte.models.counts.odds_tables import FullTable, Margins, margins_of, prefers_margins
from crypte.models.counts.product_limit import bins_for, product_limit
from crypte.models.counts.time_grid import band_ends
from crypte_common.estimation.laws import Law

DELTA = 1e-6
DECLARED_DAYS = [{"range": [0, 900]}, {"bounds": [0, 10_000]}, {"bounds": [0, 100_000]}]


def gaussian(epsilon):
    """Of about the size that a table of counts gets for (epsilon, DELTA)."""
    log = math.log(1 / DELTA)
    return Law(1 / (math.sqrt(log + epsilon) - math.sqrt(log)), 1, gaussian=True)


LAWS = {
    "Laplace 1": Law(2, 1),
    "Laplace 0.25": Law(8, 1),
    "Gaussian 1": gaussian(1),
    "Gaussian 0.25": gaussian(0.25),
}


def skewed(values):
    return (shares := 0.6 ** np.arange(values)) / shares.sum()


EVEN, UNEVEN = [0.5, 0.5], [0.9, 0.1]
# Rows, each predictor's shares, and the true terms. The first term is an effect, and the last nil.
LOGISTIC = {
    "2x2, 200 rows": (200, [EVEN, EVEN], [-0.5, 1, 0]),
    "2x3, 2,000 rows": (2000, [EVEN, [0.3, 0.4, 0.3]], [-1, 0.4, 0.5, 0]),
    "rare outcome, 1,000 rows": (1000, [EVEN, UNEVEN], [-3.5, 1, 0]),
    "rare first value, 500 rows": (500, [EVEN, [0.03, 0.5, 0.47]], [-1, 0.8, 1.5, 0]),
    "2x5x8, 20,000 rows": (20_000, [EVEN, skewed(5), skewed(8)], [-1, 0.1, *np.linspace(1, 0, 11)]),
    "4x4x4x4, 2,000 rows": (2000, [[0.25] * 4] * 4, [-1, 0.7, *np.linspace(-0.5, 0, 11)]),
    "2x8x8x8, 20,000 rows": (20_000, [EVEN, *[skewed(8)] * 3], [-1, 0.2, *np.linspace(-1, 0, 21)]),
}
# Rows, the two columns' shares, and how strongly they depend on each other when they do.
INDEPENDENCE = {
    "2x2, 100 rows": (100, EVEN, EVEN, 0.4),
    "2x2, 2,000 rows": (2000, EVEN, EVEN, 0.08),
    "2x2 uneven, 500 rows": (500, UNEVEN, UNEVEN, 0.6),
    "2x5, 1,000 rows": (1000, EVEN, skewed(5), 0.3),
    "6x10, 5,000 rows": (5000, skewed(6), skewed(10), 0.3),
    "3x20 half empty, 2,000 rows": (2000, [0.5, 0.5, 0], [0.1] * 10 + [0] * 10, 0.8),
    "20x20, 1,000 rows": (1000, [0.05] * 20, [0.05] * 20, 2),
}
# Rows, the number of times, and as fractions of that the mean times to an event and to censoring,
# and the end of the study.
SURVIVAL = {
    "12 times, 100 rows": (100, 12, 0.7, 1.5, 1),
    "60 times, 1,000 rows": (1000, 60, 0.7, 1.5, 1),
    "rare events, 365 times, 1,000 rows": (1000, 365, 20, 1, 1),
    "early end, 1,000 times, 2,000 rows": (2000, 1000, 5, 2, 0.365),
    "heavy censoring, 3,650 times, 5,000 rows": (5000, 3650, 0.3, 0.15, 1),
    "365 times, 100,000 rows": (100_000, 365, 0.7, 1.5, 1),
}


def noisy(counts, law, random):
    return counts + law.simulate(random, counts.shape)


def measured(counts, law, random):
    """As a logistic regression does it. With margins, the large table gets half of the budget."""
    if not prefers_margins(sizes := counts.shape[:-1]):
        return FullTable(noisy(counts, law, random), law)
    power = 0.5 if law.gaussian else 1
    large, small = (replace(law, scale=law.scale * n**power) for n in (2, 2 * len(sizes)))
    margins = map(np.column_stack, zip(*map(margins_of, np.moveaxis(counts, -1, 0)), strict=True))
    margins = [noisy(each, small, random) for each in margins]
    return Margins(noisy(counts.sum(-1), large, random), large, margins, small)


def logistic(case, law, samples, random):
    rows, shares, terms = case
    starts = np.cumsum([1, *(len(each) - 1 for each in shares)])
    effects = [np.r_[0, each] for each in np.split(terms, starts)[1:-1]]
    p = special.expit(terms[0] + reduce(np.add.outer, effects))
    cells = reduce(np.multiply.outer, map(np.array, shares))[..., None] * np.stack([1 - p, p], -1)
    p_values = []
    for _ in range(samples):
        counts = random.multinomial(rows, cells.ravel()).reshape(cells.shape)
        fit = Logit(measured(counts, law, random))
        # An interval holds every value that is not rejected, so it covers at least as often.
        p_values.append([fit.p_value(1), *(fit.p_value(*each) for each in enumerate(terms))])
    power, *missed = np.mean(np.array(p_values) < 0.05, 0)
    return {"least coverage": 1 - max(missed), "size": missed[-1], "power": power}


def independence(case, law, samples, random):
    rows, first, second, strength = case
    slopes = np.outer(np.linspace(-1, 1, len(first)), np.linspace(-1, 1, len(second)))
    found = {}
    for name, tilt in {"size": 0, "power": strength}.items():
        cells = np.outer(first, second) * np.exp(tilt * slopes)
        tables = random.multinomial(rows, cells.ravel() / cells.sum(), samples)
        tables = noisy(tables.reshape(-1, *cells.shape), law, random)
        found[name] = np.mean([chi_square(table, law).p_value < 0.05 for table in tables])
    return found


def survival(case, law, samples, random):
    """Whoever is left is censored at the study's end. The width is a quarter of the way in."""
    rows, times, to_event, to_censoring, end = case
    alive, watched = (np.exp(-np.arange(times + 1) / times / x) for x in (to_event, to_censoring))
    watched[round(end * times) :] = 0
    cells = np.stack([-np.diff(alive) * watched[:-1], alive[1:] * -np.diff(watched)])
    ends = np.arange(1, times + 1)
    if times > (bins := bins_for(rows, law)):
        ends = np.array(band_ends(*map(Fraction, (1, times, 1)), bins), int)
    starts = np.r_[0, ends[:-1]]
    cells, truth = np.add.reduceat(cells, starts, 1), alive[ends]
    covered, widths = [], []
    for _ in range(samples):
        counts = random.multinomial(rows, cells.ravel()).reshape(cells.shape)
        curve = product_limit(*noisy(counts, law, random), ends - starts > 1, law, 0.95)
        covered.append((curve.low <= truth) & (truth <= curve.high))
        widths.append((curve.high - curve.low)[len(ends) // 4])
    coverage = np.mean(covered, 0)
    return {"least coverage": coverage.min(), "coverage": coverage.mean(), "width": np.mean(widths)}


STUDIES = {
    "logistic": (logistic, LOGISTIC),
    "independence": (independence, INDEPENDENCE),
    "survival": (survival, SURVIVAL),
}


def against_lifelines(environments):
    """The largest gap from its estimates and intervals, through both servers and without noise."""
    random, rows = np.random.default_rng(0), 1000
    leaves, watched = random.exponential(300, rows), random.uniform(0, 900, rows)
    table = {"days": np.minimum(leaves, watched).astype(int), "left": leaves <= watched}
    peer = Peer("lifelines", environments).install()
    with crypte.local() as client, tempfile.TemporaryDirectory() as folder:
        for n, days in enumerate(DECLARED_DAYS):
            columns = {"days": days, "left": {"boolean": True}}
            dataset = client.create_dataset(f"spells{n}", {"columns": columns}, budget=10**13)
            dataset.upload(pyarrow.table(table))
            ours = dataset.kaplan_meier("days", event="left", epsilon=10**12).to_pandas()
            np.savez(path := Path(folder) / "rows.npz", **table, times=ours.time)
            [theirs] = peer.measure(path)
            gaps = ", ".join(f"{x} {abs(ours[x] - theirs[x]).max():.1e}" for x in theirs)
            print(f"lifelines, days in {days}, {len(ours):,} times: {gaps}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*STUDIES, "lifelines"])
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--environments", type=Path, default=ENVIRONMENTS)
    arguments = parser.parse_args()
    for part in arguments.parts or [*STUDIES, "lifelines"]:
        if part == "lifelines":
            against_lifelines(arguments.environments)
            continue
        study, cases = STUDIES[part]
        for name, case in cases.items():
            for noise, law in LAWS.items():
                found = study(case, law, arguments.samples, np.random.default_rng(0))
                figures = ", ".join(f"{what} {value:.3f}" for what, value in found.items())
                print(f"{part}, {name}, {noise}: {figures}", flush=True)


if __name__ == "__main__":
    main()
