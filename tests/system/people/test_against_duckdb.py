"""Seeded histories of uploads, with random queries about people between their steps."""

from random import Random

import pytest

from tests.system.people.drawing import (
    DEATHS,
    REGISTER,
    VISITS,
    WIDE_DEATHS,
    Queries,
    rows_of,
    schema_of,
)
from tests.system.people.model import Judge

OWNERS = "north", "south", "west"
PEOPLE = 24


def seeds(quick, count):
    return [pytest.param(n, marks=() if n in quick else pytest.mark.slow) for n in range(count)]


def drawn_rows(random, twin):
    """Some people come more often than the cap allows."""
    people = random.choices(range(PEOPLE), k=random.choice([1, 7, 20, 45]))
    return rows_of(random, twin.schema, people)


def upload(random, twin):
    twin.upload(
        random.choice(OWNERS), drawn_rows(random, twin), random.choice(twin.periods or [None])
    )


def change(random, twin, **revision):
    steps = ["upload", "replace", "revise", *["withdraw"] * (len(twin.uploads) > 1)]
    match random.choice(steps):
        case "withdraw":
            twin.withdraw(random.choice(twin.uploads))
        case "replace":
            twin.replace(random.choice(twin.uploads), drawn_rows(random, twin))
        case step:
            if step == "revise" and revision.keys() - twin.schema["columns"]:
                twin.revise(**revision)
            upload(random, twin)


def new_visits(random, new_twin, register):
    schema = schema_of(VISITS, random.choice([2, 3, 4, 5]), register)
    visits = new_twin(schema, random.choice([(), ("Q1", "Q2"), ("Q1", "Q2", "Q3")]))
    for _ in range(random.randint(2, 5)):
        upload(random, visits)
    return visits


def change_visits(random, visits):
    change(
        random,
        visits,
        ward={"values": ["A", "B"], "missing": []},
        site={"values": ["North", "South", "West", "East"]},
        cost={"bounds": [-400, 9000], "step": 0.25, "missing": []},
    )


@pytest.mark.parametrize("seed", seeds((), 8))
def test_people_of_one_dataset(client, new_twin, seed):
    random = Random(seed)
    visits = new_visits(random, new_twin, REGISTER if seed % 2 else None)
    for _ in range(3):
        judge, queries = Judge(client, visits=visits), Queries(random, visits)
        judge.check(queries.of_rows(), queries.of_people(), queries.any())
        change_visits(random, visits)
    Judge(client, visits=visits).check_set(*Queries(random, visits).table_set())


@pytest.mark.parametrize("seed", seeds([0], 12))
def test_people_of_two_datasets(client, new_twin, seed):
    random = Random(1000 + seed)
    visits = new_visits(random, new_twin, REGISTER)
    schema = schema_of(
        random.choice([DEATHS, WIDE_DEATHS]), id=random.choice(["patient", "nhs no"])
    )
    deaths = new_twin(schema, random.choice([(), (), ("2025", "2026")]))
    for _ in range(random.randint(1, 3)):
        upload(random, deaths)
    for _ in range(3):
        judge = Judge(client, visits=visits, deaths=deaths)
        for kind in (Queries.of_rows, Queries.of_people, Queries.any):
            judge.check(kind(Queries(random, visits, deaths)))
        if random.random() < 0.5:
            change_visits(random, visits)
        else:
            coroner = {"boolean": True, "missing": []}
            change(random, deaths, coroner=coroner, age={"range": [57, 72], "missing": []})
    judge = Judge(client, visits=visits, deaths=deaths)
    judge.check_set(*Queries(random, visits, deaths).table_set())


@pytest.mark.slow
def test_thousands_of_people(client, new_twin):
    random = Random(7)
    visits, deaths = new_twin(schema_of(VISITS, 3)), new_twin(schema_of(DEATHS))
    for owner, count in zip(OWNERS, (3000, 130, 1500), strict=True):
        visits.upload(owner, rows_of(random, visits.schema, random.choices(range(2000), k=count)))
    deaths.upload("registry", rows_of(random, deaths.schema, random.sample(range(3000), 1025)))
    judge = Judge(client, visits=visits, deaths=deaths)
    for kind in (Queries.of_rows, Queries.of_people, Queries.of_groups):
        judge.check(kind(Queries(random, visits)), kind(Queries(random, visits, deaths)))
