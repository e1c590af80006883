"""Error against epsilon for the paper's seven programs, under five models of trust.

    python -m benchmarks.trust_models adult.data [--size 1] [--figure trust_models.png]

Joint and independent noise come from two real servers. The curator adds discrete Laplace noise to
the plaintext. The local and shuffle models take the better of randomized response and optimised
unary encoding (Wang, Blocki, Li and Jha, USENIX Security 2017), since randomized response alone
would be a weak rival on large tables. The table is UCI Adult, by Becker and Kohavi
(doi:10.24432/C5XW20, CC BY 4.0). Needs the `dev` extra.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import isotonic_regression

import crypte
from crypte.local_dp import RandomizedResponse, Shuffler
from examples.seven_programs import PROGRAMS, SCHEMA, read_adult

EPSILONS = (0.1, 0.3, 1)
DELTA = 1e-6
AGES = range(1, 101)
SEXES = ("Female", "Male")
TOP = 5
PLAINTEXT_RUNS = 1000
MODELS = ("curator", "joint", "independent", "shuffle", "local")
FIGURE = Path(__file__).parents[1] / "docs" / "images" / "trust_models.png"

Errors = dict[tuple[str, float, str], np.ndarray]  # each run's, by program, epsilon and model


@dataclass(frozen=True)
class Task:
    """A program, as exact cells that get noise and an error of the answer that follows."""

    name: str
    sql: str
    cells: np.ndarray
    sensitivity: int
    served_runs: int
    answer_of_rows: Callable[[list[tuple]], np.ndarray]
    answer_of_cells: Callable[[np.ndarray], np.ndarray] = np.asarray
    ranks: bool = False
    counts_people: bool = True  # else no person's report adds to the cell

    def error(self, answer: np.ndarray) -> float:
        truth = self.answer_of_cells(self.cells)
        if self.ranks:
            return self.cells[truth].mean() - self.cells[answer].mean()
        return np.abs(answer - truth).mean()


def tasks(people: list[dict]) -> Iterator[Task]:
    everyone, mexicans = np.zeros((2, len(AGES), len(SEXES)), int)
    for person in people:
        cell = AGES.index(int(person["age"])), SEXES.index(person["sex"])
        everyone[cell] += 1
        mexicans[cell] += person["country"] == "Mexico"
    ages, male = everyone.sum(axis=1), SEXES.index("Male")

    def table(rows: list[tuple]) -> np.ndarray:
        return np.array([row[-1] for row in sorted(rows)])

    def picks(rows: list[tuple]) -> np.ndarray:
        return np.array([AGES.index(age) for (age,) in rows])

    def running(cells: np.ndarray) -> np.ndarray:
        """Fitted as the servers fit theirs, or they would have an unfair lead."""
        adding_up = cells + (len(people) - cells.sum()) / len(cells)
        return isotonic_regression(np.cumsum(adding_up)).x.clip(0, len(people)).round()

    def largest(cells: np.ndarray) -> np.ndarray:
        return np.argsort(-cells)[:TOP]

    p1, p2, p3, p4, p5, p6, p7 = ((f"P{n}", each.sql) for n, each in enumerate(PROGRAMS, 1))
    yield Task(*p1, ages, 2, 40, table, running)
    yield Task(*p2, ages, 2, 40, picks, largest, ranks=True)
    yield Task(*p3, everyone.ravel(), 2, 6, table)
    yield Task(*p4, mexicans.ravel(), 2, 6, table)
    yield Task(*p5, mexicans[AGES.index(30), [male]], 1, 100, table)
    for program, ages_counted in ((p6, everyone[:, male] > 0), (p7, ages >= 100)):
        yield Task(*program, np.array([ages_counted.sum()]), 1, 40, table, counts_people=False)


def by_curator(task: Task, epsilon: float, draw: np.random.Generator) -> np.ndarray:
    """The difference of two geometric draws is discrete Laplace."""
    stop = -math.expm1(-epsilon / task.sensitivity)
    up, down = draw.geometric(stop, (2, PLAINTEXT_RUNS, len(task.cells)))
    return task.cells + up - down


def by_reports(task: Task, epsilon: float, people: int, draw: np.random.Generator) -> np.ndarray:
    """Estimated cells. The tallies of the reports are drawn whole, from their exact law."""
    left_out = people - task.cells.sum()
    holders = np.append(task.cells, left_out) if left_out else task.cells
    response = RandomizedResponse(epsilon, range(len(holders)))
    shape = PLAINTEXT_RUNS, len(holders)
    p, q = 0.5, 1 / (math.exp(epsilon) + 1)  # of unary encoding
    if people * q * (1 - q) / (p - q) ** 2 < response.variance(people):
        seen = draw.binomial(holders, p, shape) + draw.binomial(people - holders, q, shape)
    else:
        p, q = response.p, response.q
        truthful = draw.binomial(holders, p - q, shape)
        uniform = np.full(len(holders), 1 / len(holders))
        seen = truthful + draw.multinomial(people - truthful.sum(axis=1), uniform)
    return ((seen - people * q) / (p - q))[:, : len(task.cells)]


def measure(client: crypte.Client, people: list[dict], size: float) -> Errors:
    draw, errors = np.random.default_rng(1), {}
    for task, epsilon in product(tasks(people), EPSILONS):
        cells = {"curator": by_curator(task, epsilon, draw)}
        if task.counts_people:
            amplified = Shuffler(epsilon, DELTA, len(people)).local_epsilon
            cells["shuffle"] = by_reports(task, amplified, len(people), draw)
            cells["local"] = by_reports(task, epsilon, len(people), draw)
        answers = {model: list(map(task.answer_of_cells, runs)) for model, runs in cells.items()}
        for noise in ("joint", "independent"):
            answers[noise] = [
                task.answer_of_rows(client.sql(task.sql, epsilon=epsilon, noise=noise).rows)
                for _ in range(max(2, round(task.served_runs * size)))
            ]
        row = {model: np.array(list(map(task.error, runs))) for model, runs in answers.items()}
        errors |= {(task.name, epsilon, model): runs for model, runs in row.items()}
        report(
            task.name,
            epsilon,
            *(f"{row[model].mean():.2f}" if model in row else "" for model in MODELS),
            ratio(row["joint"], row["curator"]),
            ratio(row["local"], row["joint"]) if "local" in row else "",
        )
    return errors


def ratio(top: np.ndarray, bottom: np.ndarray) -> str:
    """Of two means, with its standard error."""
    if not (top.any() and bottom.any()):
        return "no error"
    value = top.mean() / bottom.mean()
    variance = sum(each.var(ddof=1) / len(each) / each.mean() ** 2 for each in (top, bottom))
    places = 2 if value < 10 else 0
    return f"{value:.{places}f} +- {value * math.sqrt(variance):.{places}f}"


def report(program: str, epsilon: object, *figures: str) -> None:
    print(f"{program:<3}{epsilon:>8}" + "".join(f"{each:>15}" for each in figures), flush=True)


def plot(errors: Errors, path: Path) -> None:
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    *panels, key = figure.subplots(2, 4).flat
    for number, (panel, program) in enumerate(zip(panels, PROGRAMS, strict=True), 1):
        for colour, (model, style) in enumerate(
            zip(MODELS, ("--", "o-", "s-", "^-", "v-"), strict=True)
        ):
            if (f"P{number}", EPSILONS[0], model) in errors:
                means = [errors[f"P{number}", epsilon, model].mean() for epsilon in EPSILONS]
                panel.loglog(EPSILONS, means, style, color=f"C{colour}", label=model, markersize=4)
        panel.set_title(f"P{number}. {program.title}", fontsize=8)
        panel.set_xticks(EPSILONS, map(str, EPSILONS))
        panel.minorticks_off()
    key.axis("off")
    key.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.supxlabel("epsilon")
    figure.supylabel("mean absolute error")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("adult", type=Path, help="the path of adult.data")
    parser.add_argument("--size", type=float, default=1, help="scales the number of releases")
    parser.add_argument("--figure", type=Path, default=FIGURE)
    arguments = parser.parse_args()
    people = read_adult(arguments.adult)

    with crypte.local() as client:
        # The key's size has no bearing on the error.
        client.create_dataset("adult", SCHEMA, budget=10**9, key_bits=2048).upload(people)
        print("Mean absolute error, and ratios with their standard errors")
        report("", "epsilon", *MODELS, "joint/curator", "local/joint")
        plot(measure(client, people, arguments.size), arguments.figure)


if __name__ == "__main__":
    main()
