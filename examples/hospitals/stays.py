"""Made-up hospital stays and deaths. Intensive care peaks each winter, and slowly falls."""

import csv
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Any

type Row = dict[str, Any]

STAYS_PER_QUARTER = {"North": 1300, "South": 950, "Harbour": 600, "Valley": 350}
YEARS = 2024, 2025, 2026
QUARTERS = [f"{year}-Q{number}" for year in YEARS for number in (1, 2, 3, 4)]
LAST_YEAR = QUARTERS[-4:]
CAUSES = "Circulatory", "Cancer", "Respiratory", "Other"
REVISED_IN = "2025-Q2"  # Valley joins, and all sites but Harbour start to record vaccination


def dates_of(quarter: str) -> tuple[date, date]:
    year, number = int(quarter[:4]), int(quarter[-1])
    following = date(year + number // 4, 1 + 3 * number % 12, 1)
    return date(year, 3 * number - 2, 1), following - timedelta(days=1)


def sites_in(quarter: str) -> list[str]:
    return [site for site in STAYS_PER_QUARTER if site != "Valley" or quarter >= REVISED_IN]


def stays_at(site: str, quarter: str) -> list[Row]:
    return [stay for stay in stays_in(quarter) if stay["site"] == site]


@cache
def stays_in(quarter: str) -> list[Row]:
    """Some are of people who came before, to any site. Nobody has over two in a quarter."""
    chance, (first, last) = random.Random(quarter), dates_of(quarter)
    number = QUARTERS.index(quarter)
    risk = 0.11 - 0.002 * number + 0.03 * math.cos(math.pi * number / 2)
    earlier = stays_in(QUARTERS[number - 1]) if number else []
    may_return = list({stay["patient"]: stay["age"] for stay in earlier}.items())
    stays = []
    for site in sites_in(quarter):
        for _ in range(STAYS_PER_QUARTER[site]):
            if may_return and chance.random() < 0.25:
                patient, age = may_return.pop(chance.randrange(len(may_return)))
            else:
                patient, age = f"H{number:02}{len(stays):04}", round(chance.triangular(0, 105, 75))
                may_return.append((patient, age))
            vaccinated = chance.random() < 0.55
            icu = chance.random() < risk * (0.7 if vaccinated else 1.37)
            stay = {
                "patient": patient,
                "admitted": first + timedelta(days=chance.randint(0, (last - first).days)),
                "site": site,
                "age": age,
                "icu": icu,
                "days": min(60, round(chance.expovariate(1 / (11 if icu else 4)))),
            }
            is_recorded = quarter >= REVISED_IN and site != "Harbour"
            stays.append(stay | {"vaccinated": vaccinated} if is_recorded else stay)
    return stays


def patients_in(quarters: Sequence[str]) -> dict[str, list[Row]]:
    patients = defaultdict(list)
    for quarter in quarters:
        for stay in stays_in(quarter):
            patients[stay["patient"]].append(stay)
    return patients


def deaths() -> list[Row]:
    """Of the last year's patients, more often after intensive care, and of others."""
    chance = random.Random("deaths")
    deceased = [
        patient
        for patient, stays in patients_in(LAST_YEAR).items()
        if chance.random() < (0.24 if any(stay["icu"] for stay in stays) else 0.05)
    ]
    deceased += [f"H99{number:04}" for number in range(700)]
    return [{"deceased": person, "cause": chance.choice(CAUSES)} for person in deceased]


def write_export(path: Path, rows: list[Row]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return path
