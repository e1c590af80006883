"""What the peers' scripts share. Their environments have numpy, but not Crypte."""

import json
import time

import numpy as np

SIZES = {"age": 100, "sex": 2, "country": 42, "race": 5}


def table(rows):
    """Uniform rows, the same as `benchmarks.harness.table` draws."""
    random = np.random.default_rng(0)
    return {name: random.integers(0, size, rows) for name, size in SIZES.items()}


def lineitem(rows):
    """The columns of TPC-H's Q6, uniform: cents, percent, units, and days from 1992-01-01."""
    random = np.random.default_rng(6)
    ranges = {
        "price": (90_000, 10_500_001),
        "discount": (0, 11),
        "quantity": (1, 51),
        "day": (0, 2557),
    }
    return {name: random.integers(*ends, rows) for name, ends in ranges.items()}


def q6(price, discount, quantity, day):
    """On numpy's arrays, or on JAX's."""
    kept = (day >= 731) & (day < 1096) & (discount >= 5) & (discount <= 7) & (quantity < 24)
    return (price * discount * kept).sum()


def two_tables(people):
    """The ids and the flags of each. Half of either's people are in the other."""
    random, half = np.random.default_rng(0), people // 2
    ids = random.integers(0, 2**60, half + half // 2)
    return [(own, random.integers(0, 2, half)) for own in (ids[:half], ids[-half:])]


def flagged_matches(people):
    return len(np.intersect1d(*(ids[flags == 1] for ids, flags in two_tables(people))))


def best(work, runs=3):
    """The last result, and the least seconds."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def report(**measurement):
    print(json.dumps(measurement), flush=True)
