"""How an adaptive analyst overfits a sample, with exact answers and with Gaussian ones.

    python benchmarks/overfitting.py [--figure overfitting.png]

Rows are uniform in {0,1}^(k+1). The analyst asks how often each of k features agrees with the last
bit, turns round those that agree less than half the time, and asks for the accuracy of their
majority vote. In the population every one of these is 1/2. All runs on plaintext, with seeded
noise: the servers never give an exact answer. Needs matplotlib.
"""

import argparse
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

FEATURES = (10, 100, 1000)
ROWS_PER_FEATURE = (0.1, 0.5, 1, 2, 10)
RUNS = 10
SIGMAS = np.geomspace(0.001, 1, 31)
POPULATION = 0.5
FIGURE = Path(__file__).parents[1] / "docs" / "images" / "overfitting.png"


@dataclass(frozen=True)
class Errors:
    """Means over the runs. The first two are of the worst among a run's k + 1 answers."""

    sample: float
    population: float
    overfit: float  # the vote's accuracy on the sample, less that in the population


@dataclass(frozen=True)
class Outcome:
    features: int
    rows: int
    rounded: Errors
    sigma: float
    gaussian: Errors


def one_run(features: int, rows: int, sigmas: np.ndarray, draw: np.random.Generator) -> np.ndarray:
    """The fields of `Errors` for each sigma. A sigma of 0 means answers rounded to 1/n."""
    bits = draw.integers(0, 2, (rows, features + 1), dtype=bool)
    inputs, labels = bits[:, :-1], bits[:, -1:]

    def answer(exact: np.ndarray) -> np.ndarray:
        noisy = exact + sigmas * draw.standard_normal((len(exact), len(sigmas)))
        return np.where(sigmas > 0, noisy.clip(0, 1), np.round(exact * rows) / rows)

    agreements = (inputs == labels).mean(axis=0)[:, None]
    told = answer(agreements)
    directions = np.where(told >= POPULATION, np.float32(1), np.float32(-1))
    votes = (2 * inputs.astype(np.float32) - 1) @ directions > 0
    accuracy = (votes == labels).mean(axis=0, keepdims=True)
    answers = np.vstack([told, answer(accuracy)])
    on_sample = np.vstack([np.broadcast_to(agreements, told.shape), accuracy])
    worst = (np.abs(answers - truth).max(axis=0) for truth in (on_sample, POPULATION))
    return np.column_stack([*worst, accuracy[0] - POPULATION])


def study(features: int, rows: int, draw: np.random.Generator) -> Outcome:
    def mean_errors(sigmas: np.ndarray) -> list[Errors]:
        runs = [one_run(features, rows, sigmas, draw) for _ in range(RUNS)]
        return [Errors(*each) for each in np.mean(runs, axis=0)]

    best = SIGMAS[np.argmin([each.population for each in mean_errors(SIGMAS)])]
    # Fresh runs, lest the choice of sigma overfit in its turn.
    rounded, gaussian = mean_errors(np.array([0, best]))
    return Outcome(features, rows, rounded, best, gaussian)


def plot(outcomes: list[Outcome], path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = figure.subplots(1, len(FEATURES), sharey=True)
    for panel, features in zip(panels, FEATURES, strict=True):
        own = [each for each in outcomes if each.features == features]
        rows = [each.rows for each in own]
        for colour, label, errors in (
            ("C3", "rounded to 1/n", [each.rounded for each in own]),
            ("C0", "Gaussian, best sigma", [each.gaussian for each in own]),
        ):
            for kind, style in (("population", "o-"), ("sample", "x--")):
                values = [getattr(each, kind) for each in errors]
                panel.semilogx(rows, values, style, color=colour, label=f"{label}: {kind}")
        panel.set(title=f"k = {features}", xlabel="rows, n")
        panel.set_xticks(rows, map(str, rows))
        panel.minorticks_off()
    panels[0].set_ylabel("error of the worst answer")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--figure", type=Path, default=FIGURE)
    arguments = parser.parse_args()
    draw = np.random.default_rng(1)
    outcomes = [study(k, round(k * each), draw) for k, each in product(FEATURES, ROWS_PER_FEATURE)]

    errors = f"{'sample':>11}{'population':>11}{'overfit':>11}"
    print(f"{'':12}{'rounded to 1/n':>33}{'Gaussian':>44}")
    print(f"{'k':>6}{'n':>6}{errors}{'best sigma':>11}{errors}")
    for each in outcomes:
        figures = (*vars(each.rounded).values(), each.sigma, *vars(each.gaussian).values())
        print(f"{each.features:>6}{each.rows:>6}" + "".join(f"{x:>11.3f}" for x in figures))
    plot(outcomes, arguments.figure)


if __name__ == "__main__":
    main()
