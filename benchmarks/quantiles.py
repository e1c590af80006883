"""Measure the error of a median against OpenDP's, under tight and under generous bounds.

    python benchmarks/quantiles.py adult.data [--releases 40]

OpenDP is a trusted curator with 1,001 evenly spaced candidates. For both, neighbouring tables
differ by replacing one row. The tables are the column fnlwgt of UCI Adult, by Becker and Kohavi
(doi:10.24432/C5XW20, CC BY 4.0), and made-up log-normal incomes. Needs the `dev` extra.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import opendp.prelude as dp
import pandas as pd

import crypte
from crypte import col

HUGE = 10**7


def opendp_median(low, high, rows, epsilon):
    domain = dp.vector_domain(dp.atom_domain(T=float, nan=False), size=rows)
    candidates = np.linspace(low, high, 1001).tolist()
    return dp.binary_search_chain(
        lambda scale: dp.m.make_private_quantile(
            domain, dp.symmetric_distance(), dp.max_divergence(), candidates, 0.5, scale
        ),
        d_in=2,
        d_out=float(epsilon),
    )


def compare(client, name, values, times, releases):
    low, truth = int(values.min()), np.median(values)
    high = low + times * (int(values.max()) - low)
    schema = {"columns": {"x": {"bounds": [low, high]}}}
    dataset = client.create_dataset(f"{name}_{times}", schema, budget=10**9, key_bits=2048)
    dataset.upload(pd.DataFrame({"x": values}))
    median = dataset.agg(x=col("x").median())
    exact = abs(median.laplace(HUGE).value / truth - 1)
    for epsilon in (1, 0.1):
        start = time.perf_counter()
        answers = [median.laplace(epsilon) for _ in range(releases)]
        seconds = (time.perf_counter() - start) / releases
        rows = pd.DataFrame(answer.to_dicts(0.95)[0] for answer in answers)
        curator = opendp_median(low, high, len(values), epsilon)
        theirs = np.mean([abs(curator(values.astype(float)) - truth) for _ in range(5 * releases)])
        errors, covered = abs(rows.x - truth), ~(rows.x_low > truth) & ~(rows.x_high < truth)
        print(
            f"{name:8}{times:6}{epsilon:9}{errors.mean():9.0f} +-{errors.sem():4.0f}{theirs:9.0f}"
            f"{errors.mean() / theirs:8.3f}{(rows.x_high - rows.x_low).median() / 2:12.0f}"
            f"{covered.mean():9.0%}{exact:12.4%}{seconds:9.2f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("adult", type=Path, help="the path of adult.data")
    parser.add_argument("--releases", type=int, default=40)
    arguments = parser.parse_args()
    dp.enable_features("contrib")
    tables = {
        "fnlwgt": pd.read_csv(arguments.adult, header=None)[2].to_numpy(),
        "income": np.random.default_rng(0).lognormal(10.4, 0.9, 20_000).astype(int),
    }
    print("Mean absolute error of the median, and half the width of its 95% interval")
    print(
        "table   bounds  epsilon   Crypte          OpenDP   ratio    interval  covered"
        "  at eps 1e7  seconds"
    )
    with crypte.local() as client:
        for name, values in tables.items():
            for times in (1, 100):
                compare(client, name, values, times, arguments.releases)


if __name__ == "__main__":
    main()
