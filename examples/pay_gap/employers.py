"""Five made-up employers, whose payroll systems each export in their own way.

python examples/pay_gap/employers.py FOLDER
"""

import csv
import json
import random
import sys
from pathlib import Path
from typing import NamedTuple

import pyarrow
import pyarrow.parquet
import xlsxwriter


class Job(NamedTuple):
    share_of_staff: float
    share_of_women: float
    pay_of_men: int
    gap: float


class Employee(NamedTuple):
    sex: str
    job: str
    pay: float


JOBS = {
    "Care": Job(0.26, 0.70, 34_000, 0.03),
    "Clerical": Job(0.20, 0.60, 40_000, 0.08),
    "Sales": Job(0.22, 0.50, 50_000, 0.17),
    "Engineering": Job(0.19, 0.30, 70_000, 0.11),
    "Management": Job(0.128, 0.35, 88_000, 0.19),
    "Legal": Job(0.002, 0.50, 80_000, 0.12),  # too few people for a private answer
}
HEADCOUNTS = {"factory": 9000, "hospital": 6000, "shops": 11_000, "bank": 10_000, "council": 4000}


def staff_of(employer: str) -> list[Employee]:
    """The same people on every call."""
    draw, staff = random.Random(employer), []
    shares = [job.share_of_staff for job in JOBS.values()]
    for name in draw.choices(list(JOBS), shares, k=HEADCOUNTS[employer]):
        job = JOBS[name]
        is_woman = draw.random() < job.share_of_women
        pay = job.pay_of_men * (1 - job.gap * is_woman) * draw.lognormvariate(0, 0.2)
        staff.append(Employee("Female" if is_woman else "Male", name, round(pay, 2)))
    return staff


def write_files(folder: Path | str) -> dict[str, Path]:
    """Each employer's first export. The council's has a mistake, and a correction beside it."""
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    exports = {
        "factory": ("factory.csv", _with_semicolons),
        "hospital": ("hospital.xlsx", _as_workbook),
        "shops": ("shops.parquet", _as_parquet),
        "bank": ("bank.jsonl", _as_json_lines),
        "council": ("council_corrected.csv", _in_lower_case),
    }
    files = {}
    for employer, (name, write) in exports.items():
        files[employer] = folder / name
        write(files[employer], staff_of(employer))
    files["council"] = folder / "council.csv"
    monthly = [each._replace(pay=round(each.pay / 12, 2)) for each in staff_of("council")]
    _in_lower_case(files["council"], monthly)
    return files


def _with_semicolons(path: Path, staff: list[Employee]) -> None:
    with path.open("w", newline="") as file:
        rows = [(sex, job, f"{pay:.2f}".replace(".", ",")) for sex, job, pay in staff]
        csv.writer(file, delimiter=";").writerows([("Sex", "Job", "Pay"), *rows])


def _as_workbook(path: Path, staff: list[Employee]) -> None:
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Payroll")
        sheet.write(0, 0, "Payroll extract, full-time staff")
        sheet.write_row(2, 0, ["Staff number", "Gender", "Job family", "Annual pay"])
        for number, employee in enumerate(staff, 1):
            sheet.write_row(2 + number, 0, [number, *employee])


def _as_parquet(path: Path, staff: list[Employee]) -> None:
    rows = [{"job": job, "salary": pay, "sex": sex[0]} for sex, job, pay in staff]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def _as_json_lines(path: Path, staff: list[Employee]) -> None:
    path.write_text("".join(json.dumps(employee._asdict()) + "\n" for employee in staff))


def _in_lower_case(path: Path, staff: list[Employee]) -> None:
    with path.open("w", newline="") as file:
        rows = [(sex.lower(), job.lower(), pay) for sex, job, pay in staff]
        csv.writer(file).writerows([Employee._fields, *rows])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(*write_files(sys.argv[1]).values(), sep="\n")
