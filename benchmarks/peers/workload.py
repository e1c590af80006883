"""What the peers' scripts share. Their environments have numpy, but not Crypte."""

import json
import time

import numpy as np

SIZES = {"age": 100, "sex": 2, "country": 42, "race": 5}


def table(rows):
    """Uniform rows, the same as `benchmarks.harness.table` draws."""
    random = np.random.default_rng(0)
    return {name: random.integers(0, size, rows) for name, size in SIZES.items()}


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
