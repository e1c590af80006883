"""Statistical models: coverage and power, error against diffprivlib, and the time of a fit.

python -m benchmarks.models coverage [STUDY ...] [--samples 1000]
python -m benchmarks.models adult FOLDER [--runs 100]
python -m benchmarks.models speed [--rows 1000000]

The first two need no servers. Each model's own tables are summed in the clear, and get noise of
the law that the planner gives them. benchmarks/models_of_counts.py has the coverage of the rest.
"""

import argparse
import itertools
import tempfile
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

import crypte
from benchmarks.harness import seconds
from benchmarks.peers.environments import ENVIRONMENTS, Peer
from crypte.models.design import CompleteRows
from crypte.models.kinds import FITS
from crypte.models.measurements import Measurements
from crypte.query.scope import Scope
from crypte_common.estimation.estimates import law_of
from crypte_common.planner.physical import plan_tables
from crypte_common.query.plan import PLANNER, TableSet
from crypte_common.query.predicates import may_hold
from crypte_common.wire import models

RENYI_ORDER = 8  # Gaussian noise has a rho of epsilon over this


class Simulated:
    """A model on `count` rows, without servers."""

    def __init__(self, description, columns, count, epsilon, gaussian=False):
        self._schema, self._kind = crypte.Schema(columns=columns), FITS[type(description)]
        source = Scope("t").plan((), {"count": crypte.count()})
        rows = CompleteRows(description, source, self._schema, count, epsilon)
        self._design = self._kind._design(description, rows)
        tables = TableSet(tables=self._design.tables, planner=PLANNER)
        order = RENYI_ORDER if gaussian else None
        physical = plan_tables(tables, self._schema, Decimal(str(epsilon)), "joint", order)
        self._physical = replace(physical, rows=count)
        self._physical.check_rows()

    def exact(self, table):
        """A number is given in steps of 1, and a category by the place of its value."""
        slots = {}
        for name, column in self._schema.columns.items():
            lowest = getattr(column, "range", None) or getattr(column, "span", [0])
            slots[name] = np.asarray(table[name], np.int64) - lowest[0]
        return [self._cells(step.measure, slots) for step in self._physical.steps]

    def fit(self, exact, random):
        noisy = [
            cells + law_of(step, self._physical).simulate(random, cells.shape).astype(np.int64)
            for step, cells in zip(self._physical.steps, exact, strict=True)
        ]
        measured = Measurements(self._physical, np.concatenate(noisy))
        return self._kind(self._design.description, measured)

    def _cells(self, tally, slots):
        cells, place = np.zeros(tally.cells, np.int64), np.zeros(self._physical.rows, np.intp)
        for axis in tally.axes:
            place = place * axis.size + axis.groups(slots)
        terms = tally.summand.weights(slots).view(np.int64) if tally.summand else 1
        np.add.at(cells, place, terms * may_hold(tally.predicate, slots))
        return cells


# Each study gives a model, its columns, and a function that draws a sample and its true values.
# Among the terms, "effect" has one, and "nil" has none.
NUMBER, TWO = {"range": [0, 100]}, {"values": ["a", "b"]}


def with_errors(random, means, spread=10):
    """Rounded at random, which keeps the mean. Next to none reach the bounds."""
    drawn = np.floor(means + random.normal(0, spread, len(means)) + random.random(len(means)))
    return drawn.clip(0, 200)


def regression(terms, **more):
    return models.LinearRegression(outcome="y", terms=list(terms), **more), {
        "y": {"range": [0, 200]},
        **terms,
    }


def even():
    def sample(random, count):
        effect, nil = random.integers(0, 101, (2, count))
        y = with_errors(random, 85 + 0.3 * effect)
        return {"y": y, "effect": effect, "nil": nil}, [85, 0.3, 0]

    return *regression({"effect": NUMBER, "nil": NUMBER}), sample


def correlated():
    """At 0.9, with a steep slope, where the noise on the terms' own products matters most."""

    def sample(random, count):
        effect = random.integers(0, 101, count)
        nil = (effect + random.normal(0, 14, count)).clip(0, 100).round()
        y = with_errors(random, 30 + 1.4 * effect, spread=6)
        return {"y": y, "effect": effect, "nil": nil}, [30, 1.4, 0]

    return *regression({"effect": NUMBER, "nil": NUMBER}), sample


def skewed():
    def sample(random, count):
        effect = random.lognormal(2.3, 0.8, count).clip(0, 100).round()
        nil = random.random(count) < 0.05 + effect / 200
        y = with_errors(random, 50 + effect)
        return {"y": y, "effect": effect, "nil": nil}, [50, 1, 0]

    return *regression({"effect": NUMBER, "nil": TWO}), sample


def ten_terms():
    """All are correlated at 0.5, and all but one have an effect."""
    names = ["effect", "nil", *(f"x{n}" for n in range(8))]
    slopes = np.array([0.4, 0, *[0.1] * 8])

    def sample(random, count):
        shared = random.normal(0, 17, count)
        terms = (50 + shared + random.normal(0, 17, (10, count))).clip(0, 100).round()
        y = with_errors(random, 40 + slopes @ terms)
        return {"y": y, **dict(zip(names, terms, strict=True))}, [40, *slopes]

    return *regression(dict.fromkeys(names, NUMBER)), sample


def categories():
    """Of the jobs, one is rare and far from the others, and one has no rows."""
    pay = np.array([0, 20, -15, 50, 0])

    def sample(random, count):
        job = random.choice(5, count, p=[0.5, 0.3, 0.19, 0.01, 0])
        effect = random.random(count) < np.array([0.3, 0.7, 0.5, 0.9, 0])[job]
        nil = random.integers(0, 81, count) + 20 * effect
        y = with_errors(random, 80 + 10 * effect + pay[job])
        return {"y": y, "effect": effect, "nil": nil, "job": job}, [80, 10, 0, *pay[1:]]

    return *regression({"effect": TWO, "nil": NUMBER, "job": {"values": list("abcde")}}), sample


def rare_values():
    """A fifth of the rows are spread over twenty jobs, all well paid, and mostly of one group."""
    pay = np.array([0, 10, *[40] * 20])

    def sample(random, count):
        job = random.choice(22, count, p=[0.5, 0.3, *[0.01] * 20])
        effect, nil = random.integers(0, 101, count), random.random(count) < 0.3 + 0.6 * (job > 1)
        y = with_errors(random, 50 + 0.5 * effect + pay[job])
        return {"y": y, "effect": effect, "nil": nil, "job": job}, [50, 0.5, 0, *pay[1:]]

    jobs = {"values": [f"job {n}" for n in range(22)]}
    return *regression({"effect": NUMBER, "nil": TWO, "job": jobs}), sample


def weighted():
    def sample(random, count):
        effect, nil = random.integers(0, 101, count), random.integers(0, 2, count)
        weight = random.integers(1, 5, count)
        y = with_errors(random, 70 + 0.5 * effect, spread=15 / np.sqrt(weight))
        return {"y": y, "effect": effect, "nil": nil, "weight": weight}, [70, 0.5, 0]

    model, columns = regression({"effect": NUMBER, "nil": TWO}, weights="weight")
    return model, columns | {"weight": {"range": [1, 4]}}, sample


def means(difference, share):
    """Skewed, and with unequal variances. `share` of the rows are in the second group."""

    def sample(random, count):
        group = random.random(count) < share
        tail = np.where(group, 10, 20)
        y = 30 + difference * group - tail + random.negative_binomial(4, 4 / (4 + tail))
        return {"y": y.clip(0, 200), "group": group}, [difference, 30, 30 + difference]

    columns = {"y": {"range": [0, 200]}, "group": TWO}
    return models.DifferenceInMeans(outcome="y", by="group"), columns, sample


STUDIES = {
    "even": even,
    "correlated": correlated,
    "skewed": skewed,
    "ten terms": ten_terms,
    "categories": categories,
    "rare values": rare_values,
    "weighted": weighted,
    "equal means": lambda: means(0, 0.2),
    "unequal means": lambda: means(10, 0.5),
}


def study(name, count, epsilon, gaussian, samples, seed=0):
    """In percent: the least coverage of any term, the rejections of a true null, the power, and
    the fits that were flagged. An interval covers just if the truth is not rejected."""
    description, columns, sample = STUDIES[name]()
    model = Simulated(description, columns, count, epsilon, gaussian)
    random = np.random.default_rng([seed, count, round(100 * epsilon), gaussian])
    covered, rejected, flagged = [], [], []
    for _ in range(samples):
        table, truths = sample(random, count)
        fit = model.fit(model.exact(table), random)
        mixtures = list(dict(fit._mixtures).values())
        pairs = zip(mixtures, truths, strict=True)
        covered.append([mixture.p_value(truth) >= 0.05 for mixture, truth in pairs])
        tested = 1 if isinstance(description, models.LinearRegression) else 0
        rejected.append(mixtures[tested].p_value() < 0.05)
        flagged.append(fit.swamped)
    coverage, nil = 100 * np.mean(covered, 0), [n for n, x in enumerate(truths) if x == 0]
    return {
        "coverage": coverage.min(),
        "size": 100 - coverage[nil[0]] if nil else np.nan,
        "power": 100 * np.mean(rejected) if truths[tested] else np.nan,
        "flagged": 100 * np.mean(flagged),
    }


def coverage(given):
    print(f"{'':14}{'rows':>7}{'epsilon':>8} {'noise':9} coverage     size    power  flagged")
    settings = given.studies or STUDIES, given.sizes, (0.25, 1), (False, True)
    for name, count, epsilon, gaussian in itertools.product(*settings):
        found = study(name, count, epsilon, gaussian, given.samples)
        shown = "".join(f"{each:9.1f}" for each in found.values()).replace("nan", "  -")
        noise = "Gaussian" if gaussian else "Laplace"
        print(f"{name:14}{count:7}{epsilon:8} {noise:9}{shown}", flush=True)


ADULT_NAMES = [
    "age", "workclass", "fnlwgt", "education", "schooling", "marital", "occupation",
    "relationship", "race", "sex", "gain", "loss", "hours", "country", "income",
]  # fmt: skip
ADULT_NUMBERS = {"age": [17, 90], "schooling": [1, 16], "hours": [1, 99], "gain": [0, 99_999]}
ADULT_MODELS = [
    models.LinearRegression(outcome="hours", terms=["age", "schooling"]),
    models.LinearRegression(outcome="hours", terms=["age", "schooling", "sex", "income"]),
    models.LinearRegression(outcome="schooling", terms=["age", "hours", "gain", "sex", "race"]),
    models.LinearRegression(outcome="hours", terms=["age", "schooling", "sex", "relationship"]),
    models.LogisticRegression(outcome="income", terms=["sex", "age band"]),
    models.LogisticRegression(outcome="income", terms=["sex", "age band", "school band", "race"]),
    models.LogisticRegression(
        outcome="income", terms=["sex", "age band", "school band", "hours band", "relationship"]
    ),
]
ADULT_BANDS = {
    "age band": ("age", [30, 40, 50]),
    "school band": ("schooling", [10, 13]),
    "hours band": ("hours", [35, 45]),
}


def adult(given):
    """The error is the distance from the plaintext's slopes, each times its column's spread."""
    frame = pd.read_csv(given.folder / "adult.data", names=ADULT_NAMES, skipinitialspace=True)
    frame = frame.assign(
        **{
            name: np.digitize(frame[of], cuts).astype(str)
            for name, (of, cuts) in ADULT_BANDS.items()
        }
    )
    peer, random = Peer("diffprivlib", given.environments).install(), np.random.default_rng(0)
    for description in ADULT_MODELS:
        if given.only not in (None, kind := description.kind.removesuffix("_regression")):
            continue
        columns, coded, plain = {}, {}, {}
        for name in (*description.terms, description.outcome):
            if name in ADULT_NUMBERS:
                columns[name], coded[name] = {"bounds": ADULT_NUMBERS[name]}, frame[name]
                plain[name] = frame[name]
                continue
            values = list(frame[name].value_counts().index)  # the commonest is the reference
            columns[name], coded[name] = {"values": values}, frame[name].map(values.index)
            plain |= {f"{name}[{value}]": frame[name] == value for value in values[1:]}
        rows = pd.DataFrame(plain).astype(float)
        exact = {"linear": sm.OLS, "logistic": sm.Logit}[kind]
        plaintext = exact(rows.iloc[:, -1], sm.add_constant(rows.iloc[:, :-1]))
        truth = plaintext.fit(disp=False).params.to_numpy()
        model = Simulated(description, columns, len(frame), 1)
        sums = model.exact(coded)
        fits = (model.fit(sums, random).to_dicts() for _ in range(given.runs))
        ours = [[row["estimate"] or 0 for row in fit[1:]] for fit in fits]
        low, high = np.array([ADULT_NUMBERS.get(name, [0, 1]) for name in plain], float).T
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, rows=rows, low=low, high=high, categories=len(description.terms))
            theirs = peer.measure(kind, file.name, given.runs)
        spreads = rows.std().to_numpy()[:-1]
        own = median_error(ours, truth, spreads)
        errors = {x["way"]: median_error(x["slopes"], truth, spreads) for x in theirs}
        print(f"{description.wording}\n  {'Crypte':28}{own:10.4f}")
        for way, error in errors.items():
            print(f"  {'diffprivlib, ' + way:28}{error:10.4f}   ratio {own / error:.2f}")


def median_error(fits, truth, spreads):
    return np.median(np.linalg.norm((np.array(fits) - truth[1:]) * spreads, axis=1))


def speed(given):
    names, largest = [f"x{n}" for n in range(10)], 10**6
    values = np.random.default_rng(0).integers(0, largest, (given.rows, 11))
    frame = pd.DataFrame(values, columns=["y", *names])
    with crypte.local() as client:
        columns = {name: {"bounds": [0, largest]} for name in frame}
        dataset = client.create_dataset("t", {"columns": columns}, budget=100)
        dataset.upload(frame)
        total = dataset.agg(total=crypte.col("y").sum())
        total.laplace(1)  # waits for the upload's check
        work = {"SUM": total.laplace, "fit": dataset.linear_regression("y", names).fit}
        times = {name: [] for name in work}
        for name in [*work] * given.runs:  # in turn, so that both meet the same load
            dataset.clear_cache()
            times[name].append(seconds(work[name], 1))
    one, fit = (min(each) for each in times.values())
    print(f"SUM {one:.2f} s, a fit of ten terms {fit:.2f} s: {fit / one:.1f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = parser.add_subparsers(required=True)
    (part := parts.add_parser("coverage")).set_defaults(run=coverage)
    part.add_argument("studies", nargs="*", choices=list(STUDIES), metavar="STUDY")
    part.add_argument("--samples", type=int, default=1000)
    part.add_argument("--sizes", type=int, nargs="+", default=[200, 2000, 20_000])
    (part := parts.add_parser("adult")).set_defaults(run=adult)
    part.add_argument("folder", type=Path, help="with adult.data")
    part.add_argument("--runs", type=int, default=100)
    part.add_argument("--only", choices=["linear", "logistic"])
    part.add_argument("--environments", type=Path, default=ENVIRONMENTS)
    (part := parts.add_parser("speed")).set_defaults(run=speed)
    part.add_argument("--rows", type=int, default=10**6)
    part.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    given.run(given)


if __name__ == "__main__":
    main()
