"""Three years of a made-up hospital network: a budget for each quarter, and a schema that grows.

    python examples/hospitals/network.py [FOLDER]

One process plays every party here. docs/periods.md describes each step.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path

from stays import QUARTERS, REVISED_IN, STAYS_PER_QUARTER, dates_of, sites_in, write_export

import crypte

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


def connect_as(operator: crypte.Client, name: str, role: str) -> crypte.Client:
    token = operator.create_token(name, role, ["stays"]).token
    return crypte.connect(operator.profile, token=token, csp_token=None)


def dated(quarter: str) -> dict:
    return {"dates": dates_of(quarter), "date_column": "admitted"}


def collect(owners: dict[str, crypte.Dataset], quarter: str, folder: Path) -> None:
    for site in sites_in(quarter):
        if quarter in (QUARTERS[0], REVISED_IN):
            owners[site].accept_terms()
        owners[site].upload(write_export(folder, site, quarter), period=quarter)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("hospitals"))
    folder = parser.parse_args().folder

    with crypte.local() as operator, ExitStack() as clients:
        first = QUARTERS[0]
        stays = operator.create_dataset(
            "stays", HERE / "first_schema.toml", budget=1, period=first, **dated(first)
        )
        analyst = clients.enter_context(connect_as(operator, "surveillance", "analyst"))
        owners = {
            site: clients.enter_context(connect_as(operator, site, "owner")).dataset("stays")
            for site in STAYS_PER_QUARTER
        }
        for quarter in QUARTERS:
            if quarter != first:
                stays.open_period(quarter, **dated(quarter))
            if quarter == REVISED_IN:
                stays.revise(HERE / "second_schema.toml")
            collect(owners, quarter, folder / "files")
            *_, (_, share) = analyst.sql(QUARTERLY.format(quarter), epsilon=0.4).rows
            print(f"{quarter}: {share:.1%} of stays needed intensive care.")

        release = analyst.release(TABLES, epsilon=0.5, query_id="three-years")
        for name in ("three_years.html", "three_years.xlsx"):
            release.save(folder / name, title="Three years of stays", titles=TITLES)
        print(f"\n{release['trend']}\n\nPublished in {folder}.")

        stays.drop_period(first)
        spent = stays.budget(period=first).spent
        print(f"{first} is dropped, with its keys and rows. Its ledger keeps epsilon {spent}.")


if __name__ == "__main__":
    main()
