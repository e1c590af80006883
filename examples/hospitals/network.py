"""Three years of a made-up hospital network: a budget for each quarter, and a schema that grows.
Patients are followed across sites, and into a registry of deaths.

    python examples/hospitals/network.py [FOLDER]

One process plays every party here. docs/periods.md and docs/people.md describe each step.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path
from statistics import mean

from stays import (
    LAST_YEAR,
    QUARTERS,
    REVISED_IN,
    STAYS_PER_QUARTER,
    dates_of,
    deaths,
    patients_in,
    sites_in,
    stays_at,
    write_export,
)

import crypte
from crypte import col, count, share

HERE = Path(__file__).parent
QUARTERLY = "SELECT site, AVG(icu) AS icu FROM stays WHERE period = '{}' GROUP BY ROLLUP (site)"
TABLES = {
    "trend": "SELECT period, 100 * AVG(icu) AS icu_percent FROM stays GROUP BY period",
    "stay": "SELECT period, AVG(days) AS days FROM stays GROUP BY period",
    "vaccine": "SELECT vaccinated, 100 * AVG(icu) AS icu_percent FROM stays GROUP BY vaccinated",
}
TITLES = {
    "trend": "Stays that needed intensive care, in percent",
    "stay": "Mean length of stay, in days",
    "vaccine": "Intensive care by vaccination, in percent",
}


def dated(quarter: str) -> dict:
    return {"dates": dates_of(quarter), "date_column": "admitted"}


def collect(owners: dict[str, crypte.Dataset], quarter: str, folder: Path) -> None:
    for site in sites_in(quarter):
        if quarter in (QUARTERS[0], REVISED_IN):
            owners[site].accept_terms()
        export = write_export(folder / f"{site.lower()}-{quarter}.csv", stays_at(site, quarter))
        owners[site].upload(export, period=quarter)


def report_on_patients(analyst: crypte.Client) -> None:
    """Only made-up data has a truth to print beside each answer."""
    year = analyst.dataset("stays").filter(col("period").is_in(LAST_YEAR))
    patients = year.join("deaths", how="left").per_person(
        stays=count(), sites=col("site").count_distinct(), deaths=col("deaths.deceased").count()
    )
    answer = patients.agg(
        patients=count(),
        readmitted=share(col("stays") >= 2),
        moved=share(col("sites") >= 2),
        died=share(col("deaths") > 0),
    ).laplace(0.5)

    people, deceased = patients_in(LAST_YEAR), {death["deceased"] for death in deaths()}
    sites = [[stay["site"] for stay in stays] for stays in people.values()]
    lines = [
        ("patients", "Distinct patients", ",.0f", len(people)),
        ("readmitted", "Readmitted", ".2%", mean(len(own) >= 2 for own in sites)),
        ("moved", "Readmitted at another site", ".2%", mean(len(set(own)) >= 2 for own in sites)),
        ("died", "Died", ".2%", mean(patient in deceased for patient in people)),
    ]
    [row] = answer.to_dicts(confidence=0.95)
    print(f"\nFrom {LAST_YEAR[0]} to {LAST_YEAR[-1]}, with 95% intervals:")
    for name, label, form, truth in lines:
        value, low, high = (format(row[name + end], form) for end in ("", "_low", "_high"))
        print(f"{label}: {value} ({low} to {high}). The truth is {truth:{form}}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("hospitals"))
    folder = parser.parse_args().folder

    with crypte.local() as operator, ExitStack() as clients:
        first = QUARTERS[0]
        stays = operator.create_dataset(
            "stays", HERE / "first_schema.toml", budget=2, period=first, **dated(first)
        )
        operator.create_dataset("deaths", HERE / "deaths_schema.toml", budget=1)

        def party(name: str, role: str, *datasets: str) -> crypte.Client:
            token = operator.create_token(name, role, datasets).token
            return clients.enter_context(
                crypte.connect(operator.profile, token=token, csp_token=None)
            )

        analyst = party("surveillance", "analyst", "stays", "deaths")
        owners = {
            site: party(site, "owner", "stays").dataset("stays") for site in STAYS_PER_QUARTER
        }
        for quarter in QUARTERS:
            if quarter != first:
                stays.open_period(quarter, **dated(quarter))
            if quarter == REVISED_IN:
                stays.revise(HERE / "second_schema.toml")
            collect(owners, quarter, folder / "files")
            *_, (_, icu) = analyst.sql(QUARTERLY.format(quarter), epsilon=0.4).rows
            print(f"{quarter}: {icu:.1%} of stays needed intensive care.")

        release = analyst.release(TABLES, epsilon=1, query_id="three-years")
        for name in ("three_years.html", "three_years.xlsx"):
            release.save(folder / name, title="Three years of stays", titles=TITLES)
        print(f"\n{release['trend']}\n\nPublished in {folder}.")

        registry = party("registry", "owner", "deaths").dataset("deaths")
        registry.accept_terms()
        registry.upload(write_export(folder / "files" / "deaths.csv", deaths()))
        report_on_patients(analyst)

        stays.drop_period(first)
        spent = stays.budget(period=first).spent
        print(f"\n{first} is dropped, with its keys and rows. Its ledger keeps epsilon {spent}.")


if __name__ == "__main__":
    main()
