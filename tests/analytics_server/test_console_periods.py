"""The console on a dataset with many periods, a drop and a revision."""

import secrets
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.analytics_server.test_console_asking import add_filter

pytestmark = pytest.mark.slow

MONTHS = [f"{2020 + n // 12}-{n % 12 + 1:02}" for n in range(14)]
COLUMNS = {"site": {"values": ["North", "South", "East"]}, "icu": {"boolean": True}}
WARD = {"ward": {"values": ["A", "B"], "missing": []}}
ICU = "SELECT COUNT(*) FROM {} WHERE icu"


@pytest.fixture(scope="module")
def dataset(browser, shared_servers):
    """The first month is dropped, the second is nearly spent, and the last has no rows."""
    client, name = shared_servers.client, f"monthly_{secrets.token_hex(4)}"
    options = {"budget": 10, "lifetime_budget": 500, "period": MONTHS[0], "key_bits": 2048}
    dataset = client.create_dataset(name, {"columns": COLUMNS}, **options)
    for month in MONTHS[1:]:
        dataset.open_period(month)
    for number, month in enumerate(MONTHS[:-1]):
        sites = ["North", "North", "North", "South", "South", "East"]
        rows = [{"site": sites[n % 6], "icu": n % 5 < 2} for n in range(300 + 10 * number)]
        dataset.upload(rows, period=month)
    client.sql(f"{ICU.format(name)} AND period = '2020-02'", epsilon="9.5")
    dataset.drop_period(MONTHS[0])
    dataset.revise({"columns": COLUMNS | WARD})
    return dataset


def test_periods_added_columns_and_the_ledger(console):
    console.sign_in()
    about, periods = console.page.locator("#about"), console.page.locator("#periods li")
    for text in ("Each period has a budget of epsilon 10.", "Lifetime budget", "periods, "):
        expect(about).to_contain_text(text)
    expect(about.locator("dt", has_text="added")).to_have_text(["ward added"])
    expect(periods).to_have_count(6)
    for _ in range(2):
        console.page.locator("#about-periods button").click()
    expect(periods.filter(has_text="2020-02")).to_have_text("2020-020.5 leftOpen, 310 rows")
    expect(periods.last).to_have_text("2020-01Dropped0 spent")

    about.get_by_text("Ledger").click()
    ledger = console.page.locator("#ledger")
    expect(ledger.locator("li")).to_have_count(10)
    console.button("Show older (").click()
    for text in (
        "Revised the schema",
        "Dropped the period 2020-01",
        "Query: epsilon 9.5 from 2020-02",
        "Opened the period 2020-02",
    ):
        expect(ledger).to_contain_text(text)


def test_a_refusal_shows_the_filter_that_works(console, dataset):
    console.sign_in()
    console.write(ICU, epsilon=1)
    expect(preview := console.page.locator("#preview")).to_contain_text("period >= '2020-03'")
    console.field("Epsilon").fill("0.2")
    expect(preview).to_contain_text("Left afterwards in 2020-02, the tightest0.3")
    dialog = console.review()
    expect(dialog).to_contain_text("each of the 12 periods 2020-02 to 2021-01.")
    expect(dialog).to_contain_text("that is epsilon 2.4.")
    left = dataset.info().lifetime.remaining
    expect(dialog).to_contain_text(f"Left of the lifetime budget{float(left) - 2.4:g}")
    assert console.charges == 0


def test_a_picked_trend_charges_the_picked_periods_and_fits_a_telephone(console, dataset):
    before = dataset.info()
    console.page.set_viewport_size({"width": 375, "height": 800})
    console.sign_in()
    for group in ("period", "site"):
        console.page.locator("#groups").get_by_label(group).check()
    add_filter(console, "period", "from").get_by_label("Value").select_option(label="2020-04")
    add_filter(console, "period", "before").get_by_label("Value").select_option(label="2021-01")
    console.field("Epsilon").fill("0.5")
    console.spend()
    expect(console.page.locator(".lines polyline")).to_have_count(3)
    expect(console.page.locator("#tables")).to_contain_text("the 9 periods 2020-04 to 2020-12")
    after = dataset.info()
    charged = [m for m in MONTHS if after.period(m).budget != before.period(m).budget]
    assert charged == MONTHS[3:12]

    console.page.locator("#about-periods summary").click()
    assert console.page.evaluate("document.documentElement.scrollWidth") <= 375
    ticks = [x.bounding_box() for x in console.page.locator(".lines .across span:visible").all()]
    assert len(ticks) > 1
    assert all(a["x"] + a["width"] < b["x"] for a, b in pairwise(ticks))


def test_a_new_period_cannot_move_a_picked_filter(console, servers):
    name = f"moving_{secrets.token_hex(4)}"
    options = {"budget": 1, "period": "B", "key_bits": 2048}
    moving = servers.client.create_dataset(name, {"columns": COLUMNS}, **options)
    console.sign_in("analyst", name)
    console.page.locator("#dataset").select_option(name)
    expect(sql := console.field("SQL")).to_have_value(f'SELECT COUNT(*) FROM "{name}"')
    add_filter(console, "period", "is one of").get_by_label("B").check()
    picked = f"""SELECT COUNT(*) FROM "{name}"\nWHERE "period" IN ('B')"""
    expect(sql).to_have_value(picked)
    moving.open_period("A")
    console.page.reload()
    expect(console.page.locator("#about")).to_contain_text("2 periods")
    expect(sql).to_have_value(picked)
