"""The console's filters on a date and on a long list, whose values are typed."""

import secrets

import pytest
from playwright.sync_api import expect

from tests.analytics_server.test_console_asking import add_filter, assert_review_says, exact_count
from tests.support.data import AMPLE_BUDGET

pytestmark = pytest.mark.slow

CODES = [f"{n:04}" for n in range(5000)]
SCHEMA = {"columns": {"day": {"dates": ["2024-01-01", "2024-12-31"]}, "code": {"values": CODES}}}
ROWS = [{"day": f"2024-{1 + n % 12:02}-15", "code": CODES[n]} for n in range(100)]


@pytest.fixture(scope="module")
def dataset(browser, shared_servers):
    name = f"typed_{secrets.token_hex(4)}"
    dataset = shared_servers.client.create_dataset(name, SCHEMA, budget=AMPLE_BUDGET, key_bits=2048)
    dataset.upload(ROWS)
    return dataset


def test_a_date_and_a_code_are_typed(console):
    console.sign_in()
    expect(console.page.locator("#about-columns")).to_contain_text("A list of 5,000 values.")
    day = add_filter(console, "day", "from").get_by_label("Value")
    expect(day).to_have_attribute("max", "2024-12-31")
    day.fill("")
    assert_review_says(console, "needs a whole date")
    day.fill("2024-03-15")
    add_filter(console, "code", "up to").get_by_label("Value").fill("0042")
    wanted = [row for row in ROWS if row["day"] >= "2024-03-15" and row["code"] <= "0042"]
    assert exact_count(console) == len(wanted)
