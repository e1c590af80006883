"""Time sums of expressions against that of one wide number, and TPC-H's Q6 against SPU CHEETAH.

python -m benchmarks.expressions [--rows 1000000]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import crypte
from benchmarks.harness import seconds
from benchmarks.peers.environments import ENVIRONMENTS, Peer
from benchmarks.peers.workload import lineitem, q6

LARGEST = 10**6
COLUMNS = {
    "x": {"bounds": [0, LARGEST]},
    "y": {"bounds": [0, LARGEST]},
    "l_extendedprice": {"bounds": [900, 105_000], "step": 0.01},
    "l_discount": {"bounds": [0, 0.1], "step": 0.01},
    "l_quantity": {"range": [1, 50]},
    "l_shipdate": {"dates": ["1992-01-01", "1998-12-31"]},
}
QUERIES = {
    "SUM(x)": "SELECT SUM(x) FROM t",
    "SUM(x * y)": "SELECT SUM(x * y) FROM t",
    "Q6": """select sum(l_extendedprice * l_discount) as revenue from t
        where l_shipdate >= date '1994-01-01' and l_shipdate < date '1994-01-01' + interval '1' year
        and l_discount between .06 - 0.01 and .06 + 0.01 and l_quantity < 24""",
}


def table(items):
    x, y = np.random.default_rng(0).integers(0, LARGEST, (2, len(items["day"])))
    days = np.datetime64("1992-01-01") + items["day"].astype("timedelta64[D]")
    columns = x, y, items["price"] / 100, items["discount"] / 100, items["quantity"], days
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--environments", type=Path, default=ENVIRONMENTS)
    given = parser.parse_args()
    spu, items = Peer("spu", given.environments).install(), lineitem(given.rows)
    times = {name: [] for name in QUERIES}
    with crypte.local() as client:
        dataset = client.create_dataset("t", {"columns": COLUMNS}, budget=10**11)
        dataset.upload(table(items))
        assert round(client.sql(QUERIES["Q6"], epsilon=10**10).value * 10**4) == q6(**items)
        for name in [*QUERIES] * given.runs:  # in turn, so that all meet the same load
            dataset.clear_cache()
            times[name].append(seconds(client.sql, QUERIES[name], epsilon=1))
    least = {name: min(each) for name, each in times.items()}
    for name, taken in least.items():
        print(f"{name:12}{taken:7.2f} s{taken / least['SUM(x)']:6.1f} times SUM(x)", flush=True)
    [theirs] = spu.measure(given.rows, "--queries", "Q6", "--runs", 1)
    print(f"Q6 on CHEETAH: {theirs['wall_s']:.1f} s, {theirs['wall_s'] / least['Q6']:.1f} times")


if __name__ == "__main__":
    main()
