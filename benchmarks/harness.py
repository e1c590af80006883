"""What the benchmarks share: the peers' table, the paper's programs, and ways to time them."""

import os
import time
from pathlib import Path

import numpy as np
import pyarrow

SIZES = {"age": 100, "sex": 2, "country": 42, "race": 5}
PROGRAMS = {
    "P1": "SELECT age, SUM(COUNT(*)) OVER (ORDER BY age) FROM {} GROUP BY age",
    "P2": "SELECT age FROM {} GROUP BY age ORDER BY COUNT(*) DESC LIMIT 5",
    "P3": "SELECT age, sex, COUNT(*) FROM {} GROUP BY age, sex",
    "P4": "SELECT age, sex, COUNT(*) FROM {} WHERE country = 7 GROUP BY age, sex",
    "P5": "SELECT COUNT(*) FROM {} WHERE age = 30 AND sex = 1 AND country = 7",
    "P6": "SELECT COUNT(DISTINCT age) FROM {} WHERE sex = 1",
    "P7": "SELECT COUNT(*) FROM (SELECT age FROM {} GROUP BY age HAVING COUNT(*) >= 100)",
}
EXACT = 10**7  # an epsilon at which the noise is zero
IDLE_SECONDS = 0.6  # enough for the servers to fill their pools


def schema_of(sizes=SIZES, **more):
    return {"columns": {name: {"range": [0, size - 1]} for name, size in sizes.items()}, **more}


def table(rows, sizes=SIZES):
    """Uniform rows, the same as the peers' scripts draw."""
    random = np.random.default_rng(0)
    return pyarrow.table({name: random.integers(0, size, rows) for name, size in sizes.items()})


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def loaded(client, name, rows, **more):
    """A dataset whose upload has been checked, and whose P5 equals the plaintext's."""
    dataset = client.create_dataset(name, schema_of(**more), budget=10**9, delta=1e-6)
    dataset.upload(plain := table(rows))
    age, sex, country = (plain[column].to_numpy() for column in ("age", "sex", "country"))
    truth = np.sum((age == 30) & (sex == 1) & (country == 7))
    assert client.sql(PROGRAMS["P5"].format(name), epsilon=EXACT).value == truth
    return dataset


def forget_cells(dataset):
    if hasattr(dataset, "clear_cache"):
        dataset.clear_cache()
    else:  # in release 0.2.0, which `against` can run, a withdrawal does it
        dataset.withdraw(dataset.upload(dict.fromkeys(dataset.info().definition.columns, 0)))


def first_time(client, dataset, query, repeats=3):
    """The best of some runs, each with no cached cells and after a pause."""
    times = []
    for _ in range(repeats):
        forget_cells(dataset)
        time.sleep(IDLE_SECONDS)
        times.append(seconds(client.sql, query.format(dataset.name), epsilon=1))
    return min(times)


def repeated(client, dataset, query, repeats=5):
    return min(seconds(client.sql, query.format(dataset.name), epsilon=1) for _ in range(repeats))


def server_peaks():
    """The peak memory in MB of each server that this process has started. Linux only."""
    peaks = {}
    for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
        status = dict(
            line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines()
        )
        for name in ("analytics", "csp"):
            if f"crypte_{name}" in Path(f"/proc/{pid}/cmdline").read_text():
                peaks[name] = round(int(status["VmHWM"].split()[0]) * 1024 / 1e6)
    return peaks
