"""Made-up stays at a network of hospitals. Intensive care peaks each winter, and slowly falls."""

import csv
import math
import random
from datetime import date, timedelta
from pathlib import Path

STAYS_PER_QUARTER = {"North": 2600, "South": 1900, "Harbour": 1200, "Valley": 700}
YEARS = 2024, 2025, 2026
QUARTERS = [f"{year}-Q{number}" for year in YEARS for number in (1, 2, 3, 4)]
REVISED_IN = "2025-Q2"  # Valley joins, and all sites but Harbour start to record vaccination


def dates_of(quarter: str) -> tuple[date, date]:
    year, number = int(quarter[:4]), int(quarter[-1])
    following = date(year + number // 4, 1 + 3 * number % 12, 1)
    return date(year, 3 * number - 2, 1), following - timedelta(days=1)


def sites_in(quarter: str) -> list[str]:
    return [site for site in STAYS_PER_QUARTER if site != "Valley" or quarter >= REVISED_IN]


def stays_at(site: str, quarter: str) -> list[dict[str, object]]:
    chance, (first, last) = random.Random(site + quarter), dates_of(quarter)
    number = QUARTERS.index(quarter)
    risk = 0.11 - 0.002 * number + 0.03 * math.cos(math.pi * number / 2)
    stays = []
    for _ in range(STAYS_PER_QUARTER[site]):
        vaccinated = chance.random() < 0.55
        icu = chance.random() < risk * (0.7 if vaccinated else 1.37)
        stay = {
            "admitted": first + timedelta(days=chance.randint(0, (last - first).days)),
            "site": site,
            "age": round(chance.triangular(0, 105, 75)),
            "icu": icu,
            "days": min(60, round(chance.expovariate(1 / (11 if icu else 4)))),
        }
        is_recorded = quarter >= REVISED_IN and site != "Harbour"
        stays.append(stay | {"vaccinated": vaccinated} if is_recorded else stay)
    return stays


def write_export(folder: Path, site: str, quarter: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    stays, path = stays_at(site, quarter), folder / f"{site.lower()}-{quarter}.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, stays[0].keys())
        writer.writeheader()
        writer.writerows(stays)
    return path
