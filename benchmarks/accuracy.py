"""Measure Crypte's error against a trusted curator and two baselines, and its intervals' coverage.

    python benchmarks/accuracy.py adult.data [--size 1] [--parts curator cdf sets coverage selected]

Crypte's answers come through the SDK from two real servers, with joint noise. Neighbouring tables
differ by replacing one row. Each figure is followed by its standard error, which falls with the
square root of `--size`. The table is UCI Adult, by Becker and Kohavi (doi:10.24432/C5XW20,
CC BY 4.0). Needs the `dev` extra.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import opendp.prelude as dp
import pandas as pd
from scipy.optimize import isotonic_regression

import crypte
from crypte import col
from crypte_common.query.plan import TableSet

PLACES = {
    "age": 0, "weight": 2, "education": 3, "marital": 5, "occupation": 6, "race": 8, "sex": 9,
    "hours": 12, "income": 14,
}  # fmt: skip
LISTED = ("education", "marital", "occupation", "race", "sex", "income")
# Views only make the run shorter: an answer has the same noise from the totals as from a scan.
VIEWS = [
    ["race", "sex", "age"],
    ["race", "sex", "income"],
    ["education", "occupation"],
    ["education", "sex", "income"],
    ["marital", "sex", "income"],
    ["education", "age"],
]
AGES = range(1, 101)
EPSILONS = (0.1, 1)
COUNTS_PER_RELEASE = 250

THREE = ("race", "sex", "income")
TABLE_SETS = {
    "race x sex x income, with all its margins": [
        by for size in (3, 2, 1) for by in combinations(THREE, size)
    ],
    "education x occupation, with both margins": [
        ("education", "occupation"),
        ("education",),
        ("occupation",),
    ],
    "age x sex, with both margins": [("age", "sex"), ("age",), ("sex",)],
    "income by each of four columns, with margins": [
        *((name, "income") for name in ("education", "marital", "race", "sex")),
        *((name,) for name in ("education", "marital", "race", "sex", "income")),
    ],
}


@dataclass(frozen=True)
class Bench:
    client: crypte.Client
    adult: crypte.Dataset
    frame: pd.DataFrame
    size: float

    def repeats(self, at_full_size: int) -> range:
        return range(max(3, round(at_full_size * self.size)))

    def true_counts(self, by: Sequence[str]) -> Callable[[crypte.Result], np.ndarray]:
        """A function from a noisy table of these groups to the error of each cell."""
        counts = self.frame.value_counts(list(by)).to_dict()
        return lambda result: np.array([row[-1] - counts.get(row[:-1], 0) for row in result.rows])


def ratio(top: Sequence[float], bottom: Sequence[float]) -> str:
    """Of the means of two independent samples."""
    value = np.mean(top) / np.mean(bottom)
    variance = sum(np.var(each, ddof=1) / len(each) / np.mean(each) ** 2 for each in (top, bottom))
    places = 3 if value < 10 else 1
    return f"{value:.{places}f} +- {value * math.sqrt(variance):.{places}f}"


def report(label: str, *figures: str) -> None:
    print(f"  {label:<56}" + "".join(f"{figure:>18}" for figure in figures), flush=True)


def opendp_laplace(sensitivity: int, epsilon: float) -> Callable[[np.ndarray], np.ndarray]:
    """OpenDP's mechanism for counts, at the least scale that its own accounting accepts."""
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    mechanism = dp.binary_search_chain(
        lambda scale: dp.m.make_laplace(*space, scale), d_in=sensitivity, d_out=float(epsilon)
    )
    return lambda counts: np.array(mechanism(counts.tolist()))


def against_a_curator(bench: Bench) -> None:
    print("Squared error, Crypte over OpenDP as a trusted curator (target: within 5% of 1)")
    # Counts under different filters are measured apart, each with an equal share of the charge.
    filters = list(combinations(bench.frame.education.unique(), 3))[:COUNTS_PER_RELEASE]
    counts = bench.adult.agg(
        **{" ".join(each): crypte.count().where(col("education").is_in(each)) for each in filters}
    )
    truths = np.array([bench.frame.education.isin(each).sum() for each in filters])
    by = ("race", "sex", "age")
    histogram, errors_of = bench.adult.group_by_count(*by), bench.true_counts(by)
    every_cell = pd.MultiIndex.from_product([*(bench.frame[n].unique() for n in by[:2]), AGES])
    true_cells = bench.frame.value_counts(list(by)).reindex(every_cell, fill_value=0).to_numpy()

    for epsilon in EPSILONS:
        charge, repeats = epsilon * len(filters), bench.repeats(300)
        shares = [float(each.epsilon) for each in counts.explain(epsilon=charge).measures]
        assert shares == [epsilon] * len(filters)
        ours = np.ravel([counts.laplace(charge).rows[0] - truths for _ in repeats])
        curator = opendp_laplace(1, epsilon)
        theirs = np.ravel([curator(truths) - truths for _ in bench.repeats(1000)])
        report(f"a count, epsilon {epsilon}", ratio(ours**2, theirs**2))

        ours = np.ravel([errors_of(histogram.laplace(epsilon)) for _ in bench.repeats(150)])
        curator = opendp_laplace(2, epsilon)
        theirs = np.ravel([curator(true_cells) - true_cells for _ in bench.repeats(250)])
        report(
            f"a histogram of {len(true_cells):,} cells, epsilon {epsilon}",
            ratio(ours**2, theirs**2),
        )


def against_separate_counts(bench: Bench) -> None:
    print("Squared error of the age CDF, 100 separate counts over Crypte (target: at least 100)")
    report("", "as measured", "isotonic")
    truth = np.array([(bench.frame.age <= age).sum() for age in AGES])

    def squared_errors(cdfs: Sequence[Sequence[float]]) -> np.ndarray:
        return np.mean((np.array(cdfs) - truth) ** 2, axis=1)

    for epsilon in EPSILONS:
        releases = (bench.adult.cdf("age", epsilon=epsilon) for _ in bench.repeats(1500))
        ours = squared_errors([[count for _, count in each.rows] for each in releases])
        add_noise = opendp_laplace(1, epsilon / len(AGES))
        one_draw = [add_noise(truth) for _ in bench.repeats(1500)]
        two_draws = list(map(add_noise, one_draw))
        for label, cdfs in (("two draws, as in the paper", two_draws), ("one draw", one_draw)):
            fitted = [isotonic_regression(each).x.clip(0, len(bench.frame)) for each in cdfs]
            report(
                f"{label}, epsilon {epsilon}",
                *(ratio(squared_errors(each), ours) for each in (cdfs, fitted)),
            )


def against_equal_shares(bench: Bench) -> None:
    print("Squared error of a table set at epsilon 1, equal shares over Crypte (target: 2 or more)")
    report("averaged over", "cells", "tables")
    for label, groupings in TABLE_SETS.items():
        tables = {" ".join(by): bench.adult.group_by_count(*by) for by in groupings}
        errors_of = {" ".join(by): bench.true_counts(by) for by in groupings}
        together, apart = [], []
        for _ in bench.repeats(300):
            one_by_one = {name: table.laplace(1 / len(tables)) for name, table in tables.items()}
            as_a_set = bench.client.release(tables, epsilon=1)
            for scores, results in ((apart, one_by_one), (together, as_a_set)):
                squares = [errors_of[name](result) ** 2 for name, result in results.items()]
                scores.append((np.concatenate(squares).mean(), np.mean([*map(np.mean, squares)])))
        pairs = zip(np.transpose(apart), np.transpose(together), strict=True)
        report(f"{label} ({len(tables)} tables)", *(ratio(*pair) for pair in pairs))


def coverage(bench: Bench) -> None:
    print("Coverage of 95% intervals at epsilon 1, by level of education")
    print("(target: 93 to 98% for counts and sums, at least 93% for the others)")
    report("", "all intervals", "not swamped")
    hours, women, men = col("hours"), col("sex") == "Female", col("sex") == "Male"
    cases = {
        "count": (crypte.count(), len),
        "sum of hours": (hours.sum(), lambda rows: rows.hours.sum()),
        "mean of hours": (hours.mean(), lambda rows: rows.hours.mean()),
        "mean of a wide number": (col("weight").mean(), lambda rows: rows.weight.mean()),
        "share of women": (crypte.share(women), lambda rows: (rows.sex == "Female").mean()),
        "ratio of women's to men's mean hours": (
            hours.mean().where(women) / hours.mean().where(men),
            lambda rows: np.divide(*rows.groupby("sex").hours.mean()[["Female", "Male"]]),
        ),
        "median of age": (col("age").median(), lambda rows: rows.age.median()),
        "0.9 quantile of age": (col("age").quantile(0.9), lambda rows: rows.age.quantile(0.9)),
    }
    for label, (aggregate, truth_of) in cases.items():
        truths = {level: truth_of(rows) for level, rows in bench.frame.groupby("education")}
        query = bench.adult.group_by("education").agg(x=aggregate)
        rows = [row for _ in bench.repeats(150) for row in query.laplace(1).to_dicts(0.95)]
        hits = np.array([covers(row, truths[row["education"]]) for row in rows])
        report(label, percentage(hits), percentage(hits[[not row["x_swamped"] for row in rows]]))


def selected_rows(bench: Bench) -> None:
    print("95% intervals of rows that noise helped to choose, at epsilon 1 (target: at least 93%)")
    report("", "coverage", "if not widened", "width ratio")
    count, mean = crypte.count(), col("hours").mean()
    cells, jobs = ("education", "age"), ("education", "occupation")

    def top(rows: int, descending: bool = True) -> Callable[[Any], Any]:
        return lambda query: query.order_by("x", descending=descending).limit(rows)

    def at_least(least: int) -> Callable[[Any], Any]:
        return lambda query: query.having(col("x") >= least)

    doctors = count.where(col("education") == "Doctorate")
    cases = {
        "the 10 largest of 240 counts": (jobs, count, top(10)),
        "the 10 smallest of 240 counts": (jobs, count, top(10, descending=False)),
        "the 10 largest of 1,600 counts, most of them 0": (cells, doctors, top(10)),
        "counts of at least 10, of 1,600, most of them 0": (cells, doctors, at_least(10)),
        "counts of at least 10, of 240": (jobs, count, at_least(10)),
        "the 3 highest of 16 mean hours": (("education",), mean, top(3)),
        "the 10 highest of 240 mean hours": (jobs, mean, top(10)),
    }
    for label, (by, aggregate, choose) in cases.items():
        rows = (
            bench.frame.query("education == 'Doctorate'") if aggregate is doctors else bench.frame
        )
        hours = rows.groupby(list(by)).hours
        truths = (hours.mean() if aggregate is mean else hours.size()).to_frame().to_records()
        truth_of = {tuple(each)[:-1]: each[-1] for each in truths}
        whole, scores = bench.adult.group_by(*by).agg(x=aggregate), []
        for _ in bench.repeats(120):
            result = choose(whole).laplace(1)
            # The same measurements, read as if no row had been chosen.
            evidence = result.evidence.model_copy(update={"plans": TableSet.of(whole.plan)})
            unchosen = result.model_copy(update={"evidence": evidence}).to_dicts(0.95)
            plain = {tuple(row[name] for name in by): row for row in unchosen}
            for row in result.to_dicts(0.95):
                key = tuple(row[name] for name in by)
                if key in truth_of or aggregate is not mean:  # an empty group has no mean
                    both = row, plain[key]
                    widths = (each["x_high"] - each["x_low"] for each in both)
                    scores.append([*(covers(each, truth_of.get(key, 0)) for each in both), *widths])
        hits, plain_hits, width, plain_width = np.transpose(scores)
        ratio_of_widths = f"{np.median(width / plain_width):.1f}"
        report(label, percentage(hits), percentage(plain_hits), ratio_of_widths)


def covers(row: dict, truth: float) -> bool:
    low, high = row["x_low"], row["x_high"]
    return (low is None or low <= truth) and (high is None or truth <= high)


def percentage(hits: np.ndarray) -> str:
    return f"{hits.mean():.1%} +- {100 * hits.std() / math.sqrt(len(hits)):.1f}"


def read_adult(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, header=None, skipinitialspace=True)
    frame = frame[list(PLACES.values())].set_axis(list(PLACES), axis="columns")
    return frame.replace({"occupation": {"?": "Unknown"}})


def schema_of(frame: pd.DataFrame) -> dict:
    """Only because Adult is public may its rows supply the lists of values."""
    numbers = {
        "age": {"range": [AGES[0], AGES[-1]]},
        "hours": {"bounds": [0, 99]},
        "weight": {"bounds": [0, 1_500_000]},
    }
    listed = {name: {"values": sorted(frame[name].unique())} for name in LISTED}
    return {"views": VIEWS, "columns": numbers | listed}


PARTS = {
    "curator": against_a_curator,
    "cdf": against_separate_counts,
    "sets": against_equal_shares,
    "coverage": coverage,
    "selected": selected_rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("adult", type=Path, help="the path of adult.data")
    parser.add_argument("--size", type=float, default=1, help="scales the number of releases")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    dp.enable_features("contrib")
    frame = read_adult(arguments.adult)

    with crypte.local() as client:
        # The key's size has no bearing on the error.
        adult = client.create_dataset("adult", schema_of(frame), budget=10**9, key_bits=2048)
        adult.upload(frame)
        for part in arguments.parts:
            PARTS[part](Bench(client, adult, frame, arguments.size))
            print()


if __name__ == "__main__":
    main()
