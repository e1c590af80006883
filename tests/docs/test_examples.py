"""The examples run as a user would run them, and show what they say they do."""

import re
import subprocess
import sys
from pathlib import Path
from statistics import mean, median

import duckdb
import openpyxl
import pytest

from examples.hospitals.stays import QUARTERS, sites_in, stays_at
from examples.pay_gap.employers import HEADCOUNTS, JOBS, staff_of
from tests.support.cli import run_cli
from tests.support.data import EXACT

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
PAY_GAP = EXAMPLES / "pay_gap"


def run(script, *arguments):
    command = [sys.executable, script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def seven_programs(*arguments):
    """For each program, its lines of the true value and the two answers, at no noise."""
    printed = run(EXAMPLES / "seven_programs.py", *arguments, "--epsilon", EXACT)
    _, *programs = re.split(r"^P\d\. ", printed, flags=re.MULTILINE)
    return [re.findall(r" (\d+) +(\d+) +(\d+)$", each, re.MULTILINE) for each in programs]


def test_the_seven_programs_are_true_without_noise():
    programs = seven_programs()
    assert list(map(len, programs)) == [3, 5, 6, 6, 1, 1, 1]
    for true, from_sql, from_operators in (line for lines in programs for line in lines):
        assert true == from_sql == from_operators


def test_the_seven_programs_read_the_format_of_adult(tmp_path):
    line = "{}, Private, 1, HS-grad, 9, Divorced, Sales, Wife, White, {}, 0, 0, 40, {}, <=50K\n"
    people = [(30, "Male", "Mexico")] * 100 + [(30, "Male", "?"), (30, "Male", "Peru")]
    people += [(age, "Female", "Mexico") for age in (25, 35, 50, 60) for _ in range(age)]
    (file := tmp_path / "adult.data").write_text("".join(line.format(*p) for p in people) + "\n")
    assert seven_programs(file)[4:] == [[("100",) * 3], [("1",) * 3], [("1",) * 3]]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return folder, run(PAY_GAP / "study.py", folder)


def published(study, sheet):
    book = openpyxl.load_workbook(study[0] / "published" / "pay_gap.xlsx")
    header, *rows = book[sheet].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_the_study_counts_everyone_once_and_spends_epsilon_1(study):
    folder, printed = study
    assert "is not counted twice" in printed
    assert "clamped to the bounds: 4,000" in printed
    assert re.findall(r"Epsilon spent: (\d+)\.", printed) == ["0", "1"]
    methods = str(published(study, "methods"))
    assert f"from {sum(HEADCOUNTS.values()):,} uploaded rows" in methods
    assert "with epsilon 1," in methods
    *cells, everyone = published(study, "staff")
    assert sum(row["staff"] for row in cells if row["sex"] != "All") == everyone["staff"]
    assert (folder / "published" / "mean_gap.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("sheet", "statistic"), [("mean_pay", mean), ("median_pay", median)])
def test_the_published_pay_is_near_the_truth(study, sheet, statistic):
    staff = [employee for employer in HEADCOUNTS for employee in staff_of(employer)]
    rows = {row["job"]: row for row in published(study, sheet)}
    assert list(rows) == [*JOBS, "All"]
    del rows["Legal"]  # so small that any value is possible
    for job, row in rows.items():
        for output, sex in (("women", "Female"), ("men", "Male")):
            truth = statistic(e.pay for e in staff if e.sex == sex and job in (e.job, "All"))
            width = row[f"{output}_high"] - row[f"{output}_low"]
            assert job != "All" or width < truth / 5
            # Six half-widths of a 95% interval: Laplace noise exceeds that once in 10^8 draws.
            assert abs(row[output] - truth) < 3 * width
        gap = 100 * (1 - row["women"] / row["men"])
        assert row["gap_percent_low"] <= gap <= row["gap_percent_high"]
    assert rows["All"]["gap_percent_low"] > 15
    assert not rows["All"]["gap_percent_swamped"]


def test_the_command_line_takes_the_studys_schema_and_tables(client):
    payroll = client.create_dataset("payroll", PAY_GAP / "schema.toml", budget=1, key_bits=2048)
    payroll.upload({"sex": "Female", "job": "Care", "pay": 30_000})
    previewed = run_cli(client.profile, "release", PAY_GAP / "tables.toml", "--preview")
    assert "median_pay" in previewed.stdout
    assert "It would cost epsilon 1; 1 is left." in previewed.stderr


def test_three_years_of_hospitals_publish_a_trend_near_the_truth(tmp_path):
    printed = run(EXAMPLES / "hospitals" / "network.py", tmp_path)
    assert "2024-Q1 is dropped, with its keys and rows. Its ledger keeps epsilon 1.4." in printed
    book = openpyxl.load_workbook(tmp_path / "three_years.xlsx")
    header, *rows = book["trend"].values
    trend = [dict(zip(header, row, strict=True)) for row in rows]
    assert [row["period"] for row in trend] == QUARTERS
    for row in trend:
        stays = [stay for site in sites_in(row["period"]) for stay in stays_at(site, row["period"])]
        width = row["icu_percent_high"] - row["icu_percent_low"]
        assert 0 < width < 2
        assert abs(row["icu_percent"] - 100 * mean(stay["icu"] for stay in stays)) < 4 * width
    assert "before the column vaccinated was added" in str(list(book["methods"].values))

    [truths] = duckdb.execute(
        """SELECT COUNT(*), 100 * AVG((stays > 1)::INT), 100 * AVG((sites > 1)::INT),
            100 * AVG((patient IN (SELECT deceased FROM read_csv($deaths)))::INT)
        FROM (SELECT patient, COUNT(*) AS stays, COUNT(DISTINCT site) AS sites
            FROM read_csv($stays, union_by_name = true) GROUP BY patient)""",
        {"deaths": f"{tmp_path}/files/deaths.csv", "stays": f"{tmp_path}/files/*-2026-Q?.csv"},
    ).fetchall()
    lines = re.findall(r": (\S+) \((\S+) to (\S+)\)\. The truth is (\S+)\.$", printed, re.MULTILINE)
    for line, truth in zip(lines, truths, strict=True):
        value, low, high, stated = (float(re.sub("[,%]", "", text)) for text in line)
        assert stated == pytest.approx(truth, abs=0.005)
        assert 0 < high - low < truth / 5
        assert abs(value - truth) < 4 * (high - low)
