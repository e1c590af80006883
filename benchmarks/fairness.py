"""A small query's time while another token keeps its limits full, and a scan's under withdrawals.

python -m benchmarks.fairness
"""

import itertools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import crypte
from benchmarks.harness import EXACT, schema_of, seconds, server_peaks, table

GRID = {"x": 256, "y": 256, "z": 2}
FLAGS = {f"b{n}": 2 for n in range(12)}
ROWS = 2**20
SMALL = {
    "count, one-row dataset": "SELECT COUNT(*) FROM one WHERE z = 1",
    "group-by from the totals": "SELECT x, COUNT(*) FROM grid GROUP BY x",
    "cached scan": "SELECT COUNT(*) FROM grid WHERE x = 1 AND y = 2",
}
# Each groups by all flags but one.
MARGINS = {
    left_out: f"SELECT COUNT(*) FROM flags GROUP BY {', '.join(sorted(FLAGS.keys() - {left_out}))}"
    for left_out in FLAGS
}
LOADS = {
    "scan": lambda client: client.dataset("grid").cache("x", "y"),
    "noise": lambda client: client.sql("SELECT x, y, COUNT(*) FROM one GROUP BY x, y", epsilon=1),
    "preview": lambda client: client.explain(MARGINS, error=50),
}
JOBS = 64  # all that a token may have


def times(client, sql, pause):
    found = []
    for _ in range(40):
        time.sleep(pause)
        found.append(seconds(client.sql, sql, epsilon=1))
    return sorted(found)


@contextmanager
def flooded(operator, loads):
    issued, stop = (
        operator.create_token("greedy", "analyst", ["grid", "one", "flags"]),
        threading.Event(),
    )

    def keep_asking(client, load):
        with suppress(crypte.Unauthenticated, crypte.Cancelled):
            while not stop.is_set():
                load(client)

    with (
        crypte.connect(operator.profile, token=issued.token) as greedy,
        ThreadPoolExecutor(JOBS) as pool,
    ):
        each = itertools.islice(itertools.cycle(loads), JOBS)
        askers = [pool.submit(keep_asking, greedy, load) for load in each]
        time.sleep(3)
        try:
            yield
        finally:
            stop.set()
            operator.revoke_token(issued.id)
        for asker in askers:
            asker.result()


def under_load(client):
    cases = list(itertools.product(SMALL, (0.1, 0)))
    idle = {(name, pause): times(client, SMALL[name], pause) for name, pause in cases}
    print("| Load | Small query | Pause | Idle ms | Median | Mean | Slowest of 40, ms |")
    for load, work in (
        {name: [each] for name, each in LOADS.items()} | {"all": LOADS.values()}
    ).items():
        with flooded(client, work):
            for name, pause in cases:
                busy, quiet = times(client, SMALL[name], pause), idle[name, pause]
                median, mean = (of(busy) / of(quiet) for of in (statistics.median, statistics.mean))
                print(
                    f"| {load} | {name} | {pause} | {statistics.median(quiet) * 1000:.0f} "
                    f"| {median:.1f}x | {mean:.1f}x | {busy[-1] * 1000:.0f} |",
                    flush=True,
                )


def under_withdrawals(client, grid):
    sql, row = "SELECT x, SUM(y) FROM grid GROUP BY x", dict.fromkeys(GRID, 0)
    receipt = grid.upload(row)
    grid.count().explain(epsilon=1)
    truth, quiet = None, None
    for pause in (None, 2, 0.2):
        grid.clear_cache()
        with ThreadPoolExecutor(1) as pool:
            start, answer = time.perf_counter(), pool.submit(client.sql, sql, epsilon=EXACT * 10**2)
            while True:
                with suppress(TimeoutError):
                    rows = answer.result(pause).rows
                    break
                receipt = grid.upload(row, replace=receipt)
        took = time.perf_counter() - start
        truth, quiet = truth or rows, quiet or took
        assert rows == truth
        print(f"A scan with a replacement every {pause} s: {took:.1f} s, {took / quiet:.2f}x")


def main():
    with crypte.local() as client:
        for name, sizes, rows in (("one", GRID, 1), ("flags", FLAGS, 100), ("grid", GRID, ROWS)):
            dataset = client.create_dataset(name, schema_of(sizes), budget=10**10)
            dataset.upload(table(rows, sizes))
            dataset.count().explain(epsilon=1)
        under_withdrawals(client, dataset)
        under_load(client)
        print("Peak MB:", server_peaks())


if __name__ == "__main__":
    main()
