"""Time sums of expressions, against the sum of one wide number.

python -m benchmarks.expressions [--rows 1000000]
"""

import argparse

import numpy as np
import pandas as pd

import crypte
from benchmarks.harness import seconds

LARGEST = 10**6
SUMS = "x", "x * y", "LEAST(x, 5000)", "LN(x)"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    numbers = np.random.default_rng(0).integers(0, LARGEST, (arguments.rows, 2))
    schema = {"columns": {name: {"bounds": [0, LARGEST]} for name in "xy"}}
    with crypte.local() as client:
        dataset = client.create_dataset("t", schema, budget=10**6)
        dataset.upload(pd.DataFrame(numbers, columns=["x", "y"]))
        dataset.count().laplace(1)  # waits for the upload's check
        times = {each: [] for each in SUMS}
        for each in SUMS * arguments.runs:  # in turn, so that all meet the same load
            dataset.clear_cache()
            times[each].append(seconds(client.sql, f"SELECT SUM({each}) FROM t", epsilon=1))
    for each, own in times.items():
        print(f"SUM({each})".ljust(22) + f"{min(own):7.2f} s{min(own) / min(times['x']):7.1f}")


if __name__ == "__main__":
    main()
