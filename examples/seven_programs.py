"""The seven programs of the Crypte paper, each in SQL and as operators, noisy beside true.

    python examples/seven_programs.py [adult.data] [--epsilon 0.1]

Without a file, the table is made up. The paper is Roy Chowdhury, Wang, He, Machanavajjhala and Jha,
SIGMOD 2020. Its table is UCI Adult, by Becker and Kohavi (doi:10.24432/C5XW20, CC BY 4.0).
"""

import argparse
import csv
import random
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import crypte
from crypte import col

SCHEMA = {
    # With this view all seven run on the Paillier totals. Without it, P3 to P6 scan the rows.
    "views": [["sex", "country", "age"]],
    "columns": {
        "age": {"range": [1, 100]},
        "sex": {"values": ["Female", "Male"]},
        "country": {"values": ["Mexico", "United-States"], "other": "Other", "missing": ["?"]},
    },
}
PLACES_IN_ADULT = {"age": 0, "sex": 9, "country": 13}
SHOWN_AGES = (25, 35, 50)


@dataclass(frozen=True)
class Program:
    title: str
    sql: str
    operators: Callable[[crypte.Dataset, float], crypte.Result]


PROGRAMS = [
    Program(
        "The cumulative distribution of age",
        "SELECT age, SUM(COUNT(*)) OVER (ORDER BY age) FROM adult GROUP BY age",
        lambda adult, epsilon: adult.cdf("age", epsilon=epsilon),
    ),
    Program(
        "The five commonest ages",
        "SELECT age FROM adult GROUP BY age ORDER BY COUNT(*) DESC LIMIT 5",
        lambda adult, epsilon: adult.group_by_count("age").noisy_max(k=5, epsilon=epsilon),
    ),
    Program(
        "People by age and sex",
        "SELECT age, sex, COUNT(*) FROM adult GROUP BY age, sex",
        lambda adult, epsilon: (
            adult.cross_product("age", "sex", name="age_and_sex")
            .group_by_count("age_and_sex")
            .laplace(epsilon)
        ),
    ),
    Program(
        "People from Mexico by age and sex",
        "SELECT age, sex, COUNT(*) FROM adult WHERE country = 'Mexico' GROUP BY age, sex",
        lambda adult, epsilon: (
            adult.filter(col("country") == "Mexico").group_by_count("age", "sex").laplace(epsilon)
        ),
    ),
    Program(
        "Men of 30 from Mexico",
        "SELECT COUNT(*) FROM adult WHERE age = 30 AND sex = 'Male' AND country = 'Mexico'",
        lambda adult, epsilon: (
            adult.project("age", "sex", "country")
            .filter((col("age") == 30) & (col("sex") == "Male") & (col("country") == "Mexico"))
            .count()
            .laplace(epsilon)
        ),
    ),
    Program(
        "Different ages among men",
        "SELECT COUNT(DISTINCT age) FROM adult WHERE sex = 'Male'",
        lambda adult, epsilon: (
            adult.filter(col("sex") == "Male").count_distinct("age").laplace(epsilon)
        ),
    ),
    Program(
        "Ages that at least 100 people have",
        "SELECT COUNT(*) FROM (SELECT age FROM adult GROUP BY age HAVING COUNT(*) >= 100)",
        lambda adult, epsilon: (
            adult.group_by_count("age").filter(col("count") >= 100).count().laplace(epsilon)
        ),
    ),
]


def read_adult(path: Path) -> list[dict]:
    with path.open(newline="") as file:
        lines = [line for line in csv.reader(file, skipinitialspace=True) if line]
    return [{name: line[place] for name, place in PLACES_IN_ADULT.items()} for line in lines]


def made_up_census(size: int = 30_000) -> list[dict]:
    draw = random.Random(1)
    return [
        {
            "age": min(17 + int(draw.gammavariate(3, 7)), 90),
            "sex": draw.choices(["Female", "Male"], [1, 2])[0],
            "country": draw.choices(["United-States", "Mexico", "Canada", "?"], [90, 3, 5, 2])[0],
        }
        for _ in range(size)
    ]


def true_answers(people: list[dict]) -> list[list[tuple]]:
    """Only a demonstration can know these: neither server ever sees the rows."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE adult (age INTEGER, sex TEXT, country TEXT)")
        database.executemany("INSERT INTO adult VALUES (:age, :sex, :country)", people)
        return [database.execute(program.sql).fetchall() for program in PROGRAMS]


def side_by_side(truth: list[tuple], *results: crypte.Result) -> list[tuple]:
    """Lines of a label, the true value and each noisy one. A long table shows a few ages."""
    answers = [truth, *(result.rows for result in results)]
    if len(results[0].columns) == 1:
        ranked = len(results[0].rows) > 1
        return [
            (f"rank {rank}" if ranked else "count", *(value for (value,) in rows))
            for rank, rows in enumerate(zip(*answers, strict=True), 1)
        ]
    counts = [{row[:-1]: row[-1] for row in rows} for rows in answers]
    return [
        (" ".join(map(str, group)), *(each.get(group, 0) for each in counts))
        for group in counts[-1]
        if group[0] in SHOWN_AGES
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("adult", nargs="?", type=Path, help="the path of adult.data")
    parser.add_argument("--epsilon", type=float, default=0.1, help="for each answer")
    arguments = parser.parse_args()
    people = read_adult(arguments.adult) if arguments.adult else made_up_census()
    epsilon = arguments.epsilon

    with crypte.local() as client:
        adult = client.create_dataset("adult", SCHEMA, budget=15 * epsilon)
        print(f"Uploaded {adult.upload(people).rows:,} rows. Each answer costs epsilon {epsilon}.")
        for number, (program, truth) in enumerate(
            zip(PROGRAMS, true_answers(people), strict=True), 1
        ):
            from_sql = client.sql(program.sql, epsilon=epsilon)
            from_operators = program.operators(adult, epsilon)
            print(f"\nP{number}. {program.title}\n{program.sql}")
            lines = side_by_side(truth, from_sql, from_operators)
            for label, *values in [("", "true", "SQL", "operators"), *lines]:
                print(f"  {label:<10}" + "".join(f"{value:>11}" for value in values))
        budget = adult.budget()
        print(f"\nSpent epsilon {budget.spent} of {budget.total}.")


if __name__ == "__main__":
    main()
