"""Asking in the console: what is typed or picked is what is charged, and only once."""

import re
import secrets
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from crypte import col
from tests.support.data import AMPLE_BUDGET, EXACT
from tests.support.waiting import eventually
from tests.support.wire import says

pytestmark = pytest.mark.slow

JOBS = ["Care", "Sales", "O'Brien's"]
SCHEMA = {
    "columns": {
        "job": {"values": JOBS, "missing": []},
        "age": {"range": [20, 59]},
        "stay": {"bins": ["-inf", -1.5, 7, "inf"], "names": ["odd", "short", "long"]},
        "hired": {"bins": ["2020-01-01", "2022-01-01", "2024-01-01", "2026-01-01"]},
        "dose": {"bounds": [0, 10], "step": 0.5},
    }
}
ROWS = [
    {
        "job": [*JOBS, None][n * n % 7 % 4],
        "age": 20 + n % 40,
        "stay": n % 17 - 4,
        "hired": f"202{n % 6}-01-01",
        "dose": n % 11 / 2,
    }
    for n in range(200)
]
BY_JOB = "SELECT job, COUNT(*) FROM {} GROUP BY job"
SCAN = "SELECT job, stay, COUNT(*) FROM {} GROUP BY 1, 2"


@pytest.fixture(scope="module")
def dataset(browser, shared_servers):
    name = f"asking_{secrets.token_hex(4)}"
    dataset = shared_servers.client.create_dataset(
        name, SCHEMA, budget=AMPLE_BUDGET, delta="0.001", gaussian=True, key_bits=2048
    )
    dataset.upload(ROWS)
    return dataset


def add_filter(console, column, comparison):
    console.button("Add a filter").click()
    row = console.page.locator(".filter").last
    row.get_by_label("Column").select_option(label=column)
    row.get_by_label("Comparison").select_option(label=comparison)
    return row


def exact_count(console):
    console.field("Epsilon").fill(str(EXACT))
    console.spend()
    return int(console.table()[0][0])


def assert_review_says(console, words):
    console.button("Review the spend").click()
    expect(preview := console.page.locator("#preview")).to_be_focused()
    expect(preview).to_contain_text(words)
    expect(console.page.get_by_role("dialog")).to_be_hidden()


def held_requests(page, pattern):
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def test_two_values_of_a_column_lead_to_is_one_of(console):
    console.sign_in()
    for job in JOBS[:2]:
        add_filter(console, "job", "is").get_by_label("Value").select_option(label=job)
    assert_review_says(console, "use one filter with “is one of”")
    console.button("Remove").first.click()
    console.field("Comparison").select_option(label="is one of")
    assert_review_says(console, "Tick at least one value of job")
    for job in JOBS:
        console.field(job).check()
    console.field("Sales").uncheck()
    assert exact_count(console) == sum(row["job"] in ("Care", "O'Brien's") for row in ROWS)


def test_bins_are_cut_at_their_edges_and_a_decimal_comma_is_read(console):
    console.sign_in()
    for column, comparison, edge in [
        ("stay", "from", "-1.5 (short)"),
        ("stay", "before", "7 (long)"),
        ("hired", "from", "2022-01-01"),
    ]:
        add_filter(console, column, comparison).get_by_label("Value").select_option(label=edge)
    add_filter(console, "dose", "is at least").get_by_label("Value").fill("1,5")
    assert exact_count(console) == sum(
        -1.5 <= row["stay"] < 7 and row["hired"] >= "2022" and row["dose"] >= 1.5 for row in ROWS
    )


def test_a_number_box_says_what_it_needs_and_does_not_block_sql(console):
    console.sign_in()
    box = add_filter(console, "age", "is at least").get_by_label("Value")
    for typed in ("", "1,000", "30-49"):
        box.fill(typed)
        assert_review_says(console, "For a range, add two filters")
    console.field("Write SQL").check()
    assert_review_says(console, "'30-49'")
    console.write("SELECT COUNT(*) FROM {} WHERE age BETWEEN 30 AND 49")
    assert exact_count(console) == sum(30 <= row["age"] <= 49 for row in ROWS)


def test_review_waits_for_the_preview(console):
    console.sign_in()
    held = held_requests(console.page, "**/v1/explain")
    console.write(BY_JOB, "0,5")
    console.button("Review the spend").click()
    assert eventually(lambda: console.page.title() and held)
    console.page.unroute("**/v1/explain")  # which lets them go
    expect(console.page.locator("#spend")).to_have_text("Spend 0.5")
    assert console.charges == 0


def test_the_sql_is_that_of_the_last_pick_and_of_the_chosen_dataset(console, servers, dataset):
    other = servers.new_dataset({"columns": {"ward": {"values": ["A", "B"]}}}, [{"ward": "A"}])
    console.sign_in("analyst", other.name)
    chooser, sql = console.field("Dataset").last, console.field("SQL")
    chooser.select_option(dataset.name)
    console.write(BY_JOB)
    chooser.select_option(other.name)
    console.page.get_by_role("checkbox", name="ward").check()
    console.field("Write SQL").check()
    console.spend()
    assert [row[0] for row in console.table()] == ["A", "B"]
    assert (console.charges, len(servers.charges(other))) == (0, 1)

    chooser.select_option(dataset.name)
    expect(sql).to_have_value(BY_JOB.format(dataset.name))
    console.field("Pick columns").check()
    console.page.get_by_role("checkbox", name="age").check()
    console.field("Write SQL").check()
    expect(sql).to_have_value(re.compile('GROUP BY "age"$'))


def test_the_dialog_has_the_error_what_is_left_and_the_free_answer(console, dataset):
    console.sign_in()
    console.write(BY_JOB, "0.1")
    before, dialog = dataset.budget().remaining, console.review()
    # Half of a 95% interval of Laplace noise of scale 2/epsilon is about 6/epsilon.
    expect(dialog).to_contain_text(f"Left afterwards{before - Decimal('0.1'):f}Expected")
    expect(dialog).to_contain_text("± 60")
    console.field("Wanted error").fill("ten")
    expect(dialog).to_contain_text("The wanted error must be a number above 0")
    expect(spend := console.page.locator("#spend")).to_be_disabled()
    console.field("Wanted error").fill("30")
    expect(dialog).to_contain_text("± 30")
    named = Decimal(spend.text_content().removeprefix("Spend "))
    assert float(named) == pytest.approx(0.2, rel=0.05)
    spend.click()
    first = console.table()
    assert before - dataset.budget().remaining == named

    console.page.reload()
    console.review()
    console.button("Open that answer").click()
    assert console.table() == first
    assert console.charges == 1


def test_a_public_question_reads_as_free_with_its_note(console):
    console.sign_in()
    console.write("SELECT COUNT(*) FROM {}", 1)
    dialog = console.review()
    for place in (dialog, console.page.locator("#preview")):
        expect(place).to_contain_text(re.compile("CostFree.*is public"))
    expect(dialog).not_to_contain_text("spends")
    console.button("Get the free answer").click()
    assert console.table() == [(str(len(ROWS)), f"{len(ROWS)} to {len(ROWS)}")]
    assert console.charges == 0


def test_past_answers_list_what_the_ledger_charged(console, servers, dataset):
    console.sign_in()
    analyst = servers.connect(console.token)
    own = analyst.dataset(dataset.name)
    session = own.sparse_vector(epsilon=0.5)
    for age in (30, 40):
        assert not session.is_above(col("age") < age, threshold=10**6)
    analyst.sql(BY_JOB.format(dataset.name), rho="0.001")
    own.group_by_count("job").stable(epsilon=EXACT, delta="1e-12")
    analyst.release({"jobs": BY_JOB.format(dataset.name)}, epsilon="0.25")

    ledger = {entry.query_id: entry for entry in dataset.ledger().entries}
    entries = [ledger.get(past.query.id) for past in analyst.history()]
    charged = [(entry.epsilon, entry.delta) if entry else (0, 0) for entry in entries]
    assert [(past.epsilon, past.delta) for past in analyst.history()] == charged
    console.page.reload()
    prices = [
        "epsilon 0.25",
        f"epsilon {EXACT}, delta 0.000000000001",
        f"epsilon {charged[2][0]}",
        "free",
        "epsilon 0.5",
    ]
    expect(console.page.locator("#past .hint")).to_have_text(
        [re.compile(f"· {price}$") for price in prices]
    )
    assert console.page.locator("#past pre").all_text_contents()[:4] == [
        "Tables: jobs",
        'noisy counts, without the groups that fall below a threshold\nfor each "job"',
        BY_JOB.format(dataset.name),
        'whether a noisy count reaches 1000000\namong rows where "age" < 40',
    ]


@pytest.mark.parametrize(
    ("loss", "way"),
    [
        *(("a closed tab", way) for way in ("Watch", "Review the spend", "Cancel", "wait")),
        *(("a network blip", way) for way in ("Review the spend", "Cancel")),
    ],
)
def test_a_scan_that_lost_its_watcher_is_listed_and_paid_once(console, servers, dataset, loss, way):
    context = console.page.context
    dataset.clear_cache()
    console.sign_in()
    console.write(SCAN)
    with servers.analytics_to_csp.holding(says("end of rows")) as trap:
        console.spend()
        expect(console.button("Cancel it")).to_be_visible()
        trap.wait()
        if loss == "a closed tab":
            url = console.page.url
            console.page.close()
            console.page = context.new_page()
            console.page.goto(url)
            console.sign_in()
            console.write(SCAN, 1)
        else:
            context.set_offline(True)
            console.button("Dismiss").click()
            context.set_offline(False)
        expect(listed := console.page.locator("#jobs li")).to_contain_text(
            SCAN.format(dataset.name)
        )
        if way == "Cancel":
            listed.get_by_role("button", name=way).click()
            expect(console.page.locator("#jobs")).to_contain_text("Nothing was charged")
        elif way != "wait":
            console.button(way).click()
            expect(console.button("Cancel it")).to_be_visible()
    if way == "wait":
        console.button("Open").click()
    if way != "Cancel":
        assert sum(int(row[2]) for row in console.table()) == len(ROWS)
    assert console.charges == (way != "Cancel")


def test_a_reload_keeps_the_question(console, dataset):
    console.sign_in()
    console.field("Measure").select_option(label="Mean of dose")
    console.page.get_by_role("checkbox", name="hired").check()
    add_filter(console, "job", "is one of").get_by_label("Sales").check()
    add_filter(console, "age", "is at most").get_by_label("Value").fill("45")
    console.field("Epsilon").fill("0.3")
    picked = console.page.locator("#picker").aria_snapshot(), console.field("SQL").input_value()
    console.page.reload()
    expect(console.field("Epsilon")).to_have_value("0.3")
    assert console.page.locator("#picker").aria_snapshot() == picked[0]
    expect(console.field("SQL")).to_have_value(picked[1])

    console.write("SELECT unfinished FROM {}")
    console.page.reload()
    expect(console.field("SQL")).to_have_value(f"SELECT unfinished FROM {dataset.name}")
    expect(console.field("SQL")).to_be_editable()


@pytest.mark.parametrize("role", ["analyst", "owner"])
def test_a_revoked_token_is_signed_out_though_the_page_is_idle(console, servers, role):
    console.sign_in(role)
    if role == "analyst":
        console.write(BY_JOB)
        console.spend()
        console.table()
    servers.client.revoke_token(console.token_id)
    expect(console.page.locator("#sign-in-problem")).to_contain_text("You were signed out")
    assert "Sales" not in console.page.content()
    assert console.page.evaluate("Object.keys(sessionStorage)") == ["ended"]


def test_a_hanging_server_is_reported_in_view_and_then_given_up(console):
    page = console.page
    page.set_viewport_size({"width": 375, "height": 500})
    page.clock.install()
    page.reload()
    console.sign_in()
    console.write(BY_JOB)
    console.review()
    held = held_requests(page, "**/v1/queries?wait=*")
    page.locator("#spend").click()
    assert eventually(lambda: page.title() and held)
    page.clock.fast_forward("00:06")
    expect(page.get_by_text("slow to reply")).to_be_in_viewport()
    page.clock.fast_forward("02:00")
    expect(page.locator("#running").get_by_text("has not replied")).to_be_in_viewport()
    expect(page.get_by_text("slow to reply")).to_be_hidden()
    page.unroute("**/v1/queries?wait=*")
    console.button("Try again").click()
    assert len(console.table()) == len(JOBS) + 1
    assert console.charges == 1
