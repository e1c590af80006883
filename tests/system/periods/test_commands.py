"""Periods and revisions on the command line."""

import json
import secrets
import tomllib

import pytest

from crypte.files import load_schema
from crypte.revisions import additions
from tests.support.cli import run_cli
from tests.support.servers.deployment import Deployment
from tests.support.servers.restoring import back_up, recover, restore
from tests.system.periods.hospital import FIRST, FOURTH

SCHEMA = '[columns.site]\nvalues = ["North"]\n[columns.icu]\nboolean = true\n'
WIDER = (
    SCHEMA.replace('"North"', '"North", "East"') + "[columns.days]\nrange = [1, 9]\nmissing = []\n"
)


@pytest.fixture
def run(client):
    return lambda *arguments, status=0: run_cli(client.profile, *arguments, status=status)


@pytest.fixture
def table(run):
    return lambda *arguments: json.loads(run(*arguments, "-f", "json").stdout)


def test_from_the_first_period_to_its_drop(client, run, table, tmp_path):
    name, schema, rows = f"cli_{secrets.token_hex(4)}", tmp_path / "s.toml", tmp_path / "q1.csv"
    schema.write_text(SCHEMA)
    rows.write_text("admitted,site,icu\n2026-02-01,North,yes\n")
    run(
        *("dataset", "create", name, schema, "--budget", 2, "--key-bits", 2048, "--period", "Q1"),
        *("--lifetime-budget", 3, "--dates", "2026-01-01", "2026-03-31"),
        *("--date-column", "admitted"),
    )
    opened = run("dataset", "open-period", name, "Q2", "--dates", "2026-04-01", "2026-06-30")
    assert "admitted must lie from 2026-04-01 to 2026-06-30" in opened.stderr
    checked = run("upload", name, rows, "--period", "Q2", "--check", status=1)
    assert "It belongs to the period 'Q1'" in checked.stdout
    assert table("upload", name, rows, "--period", "Q1")[0]["period"] == "Q1"
    client.dataset(name).upload({"admitted": "2026-05-01", "site": "North", "icu": 0}, period="Q2")
    assert sorted(each["period"] for each in table("dataset", "uploads", name)) == ["Q1", "Q2"]

    sql = f"SELECT COUNT(*) FROM {name} WHERE icu"
    assert "0.5 in the period Q1," in run("query", f"{sql} AND period = 'Q1'", "-e", 0.5).stderr
    assert (
        "epsilon 1 in each of 2 periods (Q1, Q2); the most that each of them can pay is 1.25."
    ) in run("explain", sql, "-e", 1).stderr
    assert table("budget", name) == [
        {"period": "Q1", "total": "2", "spent": "0.5", "remaining": "1.5"},
        {"period": "Q2", "total": "2", "spent": "0", "remaining": "2"},
    ]
    listed = [each for each in table("dataset", "list") if each["name"] == name]
    assert [(each["period"], each["remaining"]) for each in listed] == [("Q1", "1.5"), ("Q2", "2")]
    ledger = run("ledger", name)
    assert ledger.stdout.splitlines()[-1].split()[-2:] == ["Q1", "0.5"]
    for figure in ("0.5 of 2 in Q1.", "0 of 2 in Q2.", "0.5 of 3 is spent"):
        assert figure in ledger.stderr

    schema.write_text(WIDER)
    assert run("dataset", "revise", name, schema).stdout.splitlines() == [
        'Column site: `values` gains "East".',
        "New column days: it is NULL in the rows so far, and files may lack it.",
    ]
    assert client.dataset(name).info().definition == load_schema(tomllib.loads(WIDER))

    assert "for good?" in run("dataset", "drop-period", name, "Q1", status=1).stdout
    assert client.dataset(name).info().open_periods == ("Q1", "Q2")
    run("dataset", "drop-period", name, "Q1", "--yes")
    assert [(p["state"], p["last"], p["spent"]) for p in table("dataset", "periods", name)] == [
        ("dropped", "2026-03-31", "0.5"),
        ("open", "2026-06-30", "0"),
    ]
    assert "Q1 is dropped" in run("budget", name, "--period", "Q1").stderr


def test_an_index_and_gaussian_noise_are_paid_by_one_period(client, run):
    name = f"cli_{secrets.token_hex(4)}"
    dataset = client.create_dataset(name, FIRST, budget=9, delta="1e-5", period="A", key_bits=2048)
    dataset.upload({"site": "North", "icu": True, "days": 1, "cost": 100})
    dataset.open_period("B")
    assert "several open periods" in run("dataset", "open-gaussian", name, status=1).stderr
    run("dataset", "open-gaussian", name, "--period", "B", "--yes")
    run("dataset", "index", name, "site", "--epsilon", 1, "--delta", "1e-6", "--period", "A")
    first, second = dataset.periods()
    assert (first.budget.spent, first.gaussian_open, second.gaussian_open) == (1, False, True)


def test_each_kind_of_addition_is_told():
    told = list(additions(load_schema(FIRST), load_schema(FOURTH)))
    assert {
        "Column days: range 0 to 300, in place of 1 to 6.",
        "Column cost: NULL is allowed.",
        "Column cost: bounds -333 to 70000, in place of 100 to 900.",
        "New column dose: it is NULL in the rows so far, and files must have it.",
        "New view: ward, icu.",
    } <= set(told)


@pytest.mark.slow
def test_an_export_of_the_ledger_recovers_each_period(tmp_path):
    (backups := tmp_path / "backups").mkdir()
    with Deployment(tmp_path) as servers:
        client, row = servers.client, {"site": "North", "icu": True, "days": 1, "cost": 100}
        dataset = client.create_dataset(
            "visits", FIRST, budget=3, period="Q1", lifetime_budget=5, key_bits=2048
        )
        dataset.upload(row)
        dataset.open_period("Q2")
        dataset.upload(row, period="Q2")
        backup = back_up(servers.csp, backups)
        client.sql("SELECT COUNT(*) FROM visits WHERE icu", epsilon=1)
        client.sql("SELECT COUNT(*) FROM visits WHERE icu AND period = 'Q2'", epsilon=1)
        export = run_cli(client.profile, "ledger", "visits", "-f", "json").stdout
        restore(servers.csp, backup)
        recover(servers.csp, export)
        servers.start()
        assert run_cli(client.profile, "ledger", "visits", "-f", "json").stdout == export
        assert [period.budget.spent for period in dataset.periods()] == [1, 2]
