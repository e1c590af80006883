"""Distinct people and joins in the console, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.analytics_server.conftest import browser as browser
from tests.analytics_server.conftest import console as console
from tests.analytics_server.test_console_asking import add_filter, exact_count

pytestmark = pytest.mark.slow

PERSON = {"id": "patient", "max_rows": 2, "register": "health number"}
WARD = {"ward": {"values": ["A", "B"]}}
# 30 patients, of whom the first 10 have two visits. Every third has died, always in ward B.
VISITS = [{"patient": f"p{n % 30}", "ward": "AB"[n % 2]} for n in range(40)]
DEATHS = [{"nhs number": f"p{n}", "ward": "B"} for n in range(0, 60, 3)]


@pytest.fixture(scope="module")
def dataset(browser, shared_servers):
    return shared_servers.new_dataset({"person": PERSON, "columns": WARD}, VISITS)


@pytest.fixture
def deaths(servers):
    """A new one, so that it has yet to be linked."""
    person = PERSON | {"id": "nhs number", "max_rows": 1}
    name = f"registry_{len(servers.client.datasets())}"
    options = {"budget": 10**9, "period": "2025", "key_bits": 2048}
    created = servers.client.create_dataset(name, {"person": person, "columns": WARD}, **options)
    created.upload(DEATHS)
    return created


def sign_in(console, dataset, *others):
    console.sign_in("analyst", *(other.name for other in others))
    console.field("Dataset").last.select_option(dataset.name)


def test_distinct_people_and_no_join_outside_the_token_or_register(
    console, servers, dataset, deaths
):
    elsewhere = servers.new_dataset({"person": PERSON | {"register": "tax"}, "columns": WARD})
    sign_in(console, dataset, elsewhere)
    console.field("Measure").select_option(label="Distinct people")
    expect(console.field("Join with")).to_be_hidden()
    assert exact_count(console) == 30
    expect(console.page.locator("#tables")).to_contain_text("Number of people")


def test_a_picked_join_names_and_charges_both_datasets(console, dataset, deaths):
    sign_in(console, dataset, deaths)
    console.field("Join with").select_option(label=f"{deaths.name} in 2025, only rows with a match")
    for group in ("ward", f"{deaths.name}.ward"):
        console.page.locator("#groups").get_by_label(group, exact=True).check()
    console.field("Epsilon").fill("1000")
    console.page.reload()
    dialog = console.review()
    expect(dialog).to_contain_text(f"budget of {dataset.name}, and of that of {deaths.name}")
    expect(dialog).to_contain_text("First the servers link people")
    console.page.locator("#spend").click()
    assert [row[:3] for row in console.table() if row[1] == "B"] == [
        ("A", "B", "7"),
        ("B", "B", "7"),
    ]
    expect(console.page.locator("#preview")).not_to_contain_text("link people")
    for each in (dataset, deaths):
        console.field("Dataset").last.select_option(each.name)
        expect(console.field("SQL")).to_have_value(re.compile(f'FROM "{each.name}"'))
        expect(console.page.locator("#about")).to_be_visible()
        if each is dataset:
            console.page.locator("#about-ledger summary").click()
        expect(console.page.locator("#ledger li").first).to_contain_text("epsilon 1000")


def test_a_left_join_can_pick_the_people_without_a_match(console, dataset, deaths):
    sign_in(console, dataset, deaths)
    label = f"{deaths.name} in 2025, keeping rows without a match"
    console.field("Join with").select_option(label=label)
    console.field("Measure").select_option(label="Distinct people")
    row = add_filter(console, f"{deaths.name}.nhs number", "is NULL")
    expect(row.get_by_label("Comparison").locator("option")).to_have_count(2)
    assert exact_count(console) == 20


def test_written_sql_with_a_join_in_a_subquery(console, dataset, deaths):
    sign_in(console, dataset, deaths)
    console.write(
        f"SELECT COUNT(*) FROM (SELECT patient FROM {{}} JOIN {deaths.name} "
        'ON patient = "nhs number" GROUP BY patient HAVING COUNT(*) >= 2)'
    )
    assert exact_count(console) == 4
