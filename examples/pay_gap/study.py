"""A pay-gap study, from five employers' files to published tables and the gap adjusted for job.

    python examples/pay_gap/study.py [FOLDER]

One process plays every party here. docs/tutorial.md goes through the steps. The plot needs
matplotlib.
"""

import argparse
import math
import tomllib
import warnings
from importlib.util import find_spec
from pathlib import Path

from employers import write_files

import crypte

HERE = Path(__file__).parent
TABLE_SET = tomllib.loads((HERE / "tables.toml").read_text())
TABLES = {name: (table["sql"], table["weight"]) for name, table in TABLE_SET["tables"].items()}
TITLES = {name: table["title"] for name, table in TABLE_SET["tables"].items()}
OPTIONS = {"epsilon": TABLE_SET["epsilon"], "nonnegative": TABLE_SET["nonnegative"]}


def connect_as(operator: crypte.Client, name: str, role: str) -> crypte.Client:
    token = operator.create_token(name, role, ["payroll"]).token
    return crypte.connect(operator.profile, token=token, csp_token=None)


def collect(operator: crypte.Client, folder: Path) -> None:
    for employer, file in write_files(folder).items():
        with connect_as(operator, employer, "owner") as owner:
            payroll = owner.dataset("payroll")
            receipt = payroll.upload(file)
            print(f"{file.name}: {receipt.rows:,} rows.", *receipt.report.notes())
            if employer == "bank":
                with warnings.catch_warnings(record=True, action="always") as caught:
                    payroll.upload(file)
                print(f"{file.name} again:", *(warning.message for warning in caught))
            if employer == "council":  # every value was clamped: it had exported monthly pay
                corrected = file.with_stem("council_corrected")
                receipt = payroll.upload(corrected, replace=receipt)
                print(f"{corrected.name} replaces it: {receipt.rows:,} rows.")
    operator.dataset("payroll").set_collection(open=False)


def preview(analyst: crypte.Client) -> None:
    explanation = analyst.explain(TABLES, **OPTIONS)
    print(f"\nExpected errors, if the {explanation.dataset_rows:,} rows were spread evenly:")
    for each in explanation.errors:
        error = "unbounded" if each.error is None else f"+-{each.error:,.1f}"
        print(f"  {each.table}.{each.output}: {error}")


def publish(analyst: crypte.Client, folder: Path) -> crypte.TableRelease:
    # Under a fixed id, running this again reads the stored answer and spends nothing.
    release = analyst.release(TABLES, query_id="pay-gap", **OPTIONS)
    folder.mkdir(exist_ok=True)
    for name in ("pay_gap.html", "pay_gap.xlsx"):
        release.save(folder / name, title=TABLE_SET["title"], titles=TITLES)
    if find_spec("matplotlib"):
        title = "The gap in mean pay, in percent"
        release["mean_pay"].plot(folder / "mean_gap.png", output="gap_percent", title=title)
    return release


def adjust(analyst: crypte.Client) -> str:
    log_pay = crypte.col("pay").apply("ln")
    fit = analyst.dataset("payroll").linear_regression(
        log_pay, ["sex", "job"], epsilon=0.25, query_id="adjusted-gap"
    )
    men = fit.to_dicts()[1]
    ends = men["estimate"], men["estimate_low"], men["estimate_high"]
    if men["swamped"]:
        return f"{fit}\n\nNoise hides the gap adjusted for job."
    gap, low, high = (100 * (1 - math.exp(-each)) for each in ends)
    return f"{fit}\n\nAdjusted for job, the gap is {gap:.1f}% ({low:.1f} to {high:.1f})."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("pay-gap"))
    folder = parser.parse_args().folder

    with crypte.local() as operator:
        payroll = operator.create_dataset("payroll", HERE / "schema.toml", budget=1.25)
        collect(operator, folder / "files")
        with connect_as(operator, "analyst", "analyst") as analyst:
            preview(analyst)
            with analyst.rehearsal("payroll", rows=2000) as stage:
                publish(stage, folder / "rehearsal")
                adjust(stage)
            print(f"\nRehearsed on made-up rows. Epsilon spent: {payroll.budget().spent}.")
            print(publish(analyst, folder / "published"), end="\n\n")
            print(f"Published in {folder / 'published'}. Epsilon spent: {payroll.budget().spent}.")
            print(f"\n{adjust(analyst)}")


if __name__ == "__main__":
    main()
