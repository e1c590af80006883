"""The console in Chromium, against real servers. Screenshots land in a temporary folder."""

import csv
import re
from collections import Counter

import pytest
from playwright.sync_api import expect

from crypte import col, count, share
from tests.support.data import AMPLE_BUDGET, EXACT
from tests.support.problems import problem_of
from tests.support.wire import is_release, says

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
ODD_NAME = 'the "<b>kind'
KINDS = ["<script>", "=1+1", "it's \\ Müller", MARKUP]
SCHEMA = {
    "description": MARKUP,
    "columns": {
        ODD_NAME: {"values": KINDS, "missing": []},
        "age": {"range": [20, 39]},
        "insured": {"boolean": True},
        "stay": {"bins": [0, 7, "inf"]},
        "cost": {"bounds": [0, 2**40 - 1]},
    },
}
ROWS = [
    {
        ODD_NAME: [*KINDS, None][n * n % 11 % 5],
        "age": 20 + n % 20,
        "insured": n % 3 > 0,
        "stay": n % 13,
        "cost": 2**40 - 2,
    }
    for n in range(9001)
]
SCAN = "SELECT insured, stay, COUNT(*) FROM {} GROUP BY 1, 2"


@pytest.fixture(scope="module")
def dataset(browser, shared_servers):
    servers = shared_servers
    dataset = servers.new_dataset(SCHEMA)
    for owner, rows in ((MARKUP, ROWS[:9000]), ("north", ROWS[9000:])):
        token = servers.client.create_token(owner, "owner", [dataset.name]).token
        (own := servers.connect(token).dataset(dataset.name)).accept_terms(dataset.budget().total)
        own.upload(rows)
    dataset.clear_cache()
    return dataset


def test_from_sign_in_to_chart_and_download(console, dataset, tmp_path):
    page = console.page
    console.sign_in()
    about = page.locator("#about")
    for text in (*KINDS, ODD_NAME, "20 to 39", "[7, inf)", "9,001 rows from 2 contributors"):
        expect(about).to_contain_text(text)
    expect(about).not_to_contain_text("north")

    page.get_by_role("checkbox", name=ODD_NAME).check()
    console.button("Add a filter").click()
    console.field("Column").select_option(label="age")
    console.field("Comparison").select_option(label="is at least")
    console.field("Value").fill("30")
    # Half of a 95% interval of Laplace noise of scale 2/epsilon is about 6/epsilon.
    for epsilon, error in (("0.1", "± 60"), ("0.5", "± 12")):
        console.field("Epsilon").fill(epsilon)
        expect(page.locator("#preview")).to_contain_text(re.compile(f"Cost{epsilon}Left.*{error}"))
    console.field("Epsilon, from little to much").press("ArrowRight")
    expect(page.locator("#preview")).to_contain_text("Cost0.7Left")
    assert console.charges == 0

    console.field("Epsilon").fill(str(EXACT))
    console.spend()
    truth = Counter(row[ODD_NAME] for row in ROWS if row["age"] >= 30)
    counts = [(kind, truth[kind]) for kind in (*KINDS, None)]
    assert console.table() == [(k or "NULL", f"{n:,}", f"{n:,} to {n:,}") for k, n in counts]
    expect(about).to_contain_text(f"{dataset.budget().remaining} left")
    assert page.locator(".bar > span").all_text_contents() == [*KINDS, "NULL"]
    widths = [bar.bounding_box()["width"] for bar in page.locator(".bar rect").all()]
    assert [w / widths[0] for w in widths] == pytest.approx(
        [n / counts[0][1] for _, n in counts], abs=0.01
    )
    assert page.locator("main img, main script, main b, input[type=file]").count() == 0

    with page.expect_download() as download:
        console.button("Download CSV").click()
    assert re.fullmatch(rf"{dataset.name}-[\w-]+\.csv", download.value.suggested_filename)
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        header, *lines = csv.reader(file)
    assert header == [ODD_NAME, "count", "count_low", "count_high", "count_swamped"]
    assert [line[0] for line in lines] == ["<script>", "'=1+1", *KINDS[2:], ""]
    assert [int(line[1]) for line in lines] == [n for _, n in counts]

    page.screenshot(path=tmp_path / "wide.png", full_page=True)
    page.set_viewport_size({"width": 320, "height": 640})
    page.screenshot(path=tmp_path / "narrow.png", full_page=True)
    assert page.locator("body").evaluate("body => body.parentNode.scrollWidth") == 320
    assert console.charges == 1


def test_a_picked_value_stays_a_value_in_the_sql(console):
    console.sign_in()
    for index, (column, value) in enumerate([(ODD_NAME, KINDS[2]), ("stay", "[7, inf)")]):
        console.button("Add a filter").click()
        console.field("Column").nth(index).select_option(label=column)
        console.field("Value").nth(index).select_option(label=value)
    console.field("Epsilon").fill(str(EXACT))
    console.spend()
    assert console.table()[0][0] == str(
        sum(r[ODD_NAME] == KINDS[2] and r["stay"] >= 7 for r in ROWS)
    )


def test_by_keyboard_alone_and_then_reopened_free(console):
    page, keys = console.page, console.page.keyboard

    def tab_to(control):
        for _ in range(30):
            if control.evaluate("control => control === document.activeElement"):
                return
            keys.press("Tab")
        pytest.fail(f"Tab never reaches {control}")

    expect(page.get_by_label("Token")).to_be_focused()
    keys.insert_text(console.issue())
    keys.press("Enter")
    tab_to(page.get_by_role("checkbox", name="age"))
    keys.press("Space")
    tab_to(console.button("Review the spend"))
    for pressed in (
        ["Enter"],
        ["Tab", "Enter"],
    ):  # a key that bounces only goes back
        assert console.charges == 0
        keys.press("Enter")
        expect(console.button("Go back")).to_be_focused()
        for key in pressed:
            keys.press(key)
    first = console.table()
    expect(page.locator("#answer")).to_be_focused()
    assert page.locator("polygon").count() == page.locator("polyline").count() == 1

    page.reload()
    tab_to(console.button("Open"))
    keys.press("Enter")
    assert console.table() == first
    assert console.charges == 1
    tab_to(console.button("Sign out"))
    keys.press("Enter")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.locator("body").evaluate("() => sessionStorage.length") == 0


def test_a_double_click_charges_once(console):
    console.sign_in()
    console.page.get_by_role("checkbox", name="age").check()
    console.button("Review the spend").dblclick()
    assert console.charges == 0
    console.page.locator("#spend").dblclick()
    expect(console.button("Open")).to_have_count(1)
    console.button("Review the spend").click()
    expect(console.page.locator("#terms")).to_contain_text("That answer is free")
    console.page.locator("#spend").evaluate("button => [button.click(), button.click()]")
    expect(console.button("Open")).to_have_count(2)
    assert console.charges == 2


@pytest.mark.parametrize("way", ["Try again", "Review the spend", "Finish"])
def test_a_lost_reply_and_a_reload_charge_once(console, servers, way):
    young = "SELECT COUNT(*) FROM {} WHERE age < 30"
    console.sign_in()
    console.write(young)
    with servers.analytics_to_csp.dropping(is_release):
        console.spend()
    expect(console.page.locator("#running-problem")).to_contain_text("charged at most once")
    assert console.charges == 1
    console.page.reload()
    if way == "Try again":
        console.button(way).click()
    else:
        console.button("Dismiss").click()
        console.write(young)
        console.button(way).click()
        console.button("Finish it").click()
    assert len(console.table()) == 1
    assert console.charges == 1


def test_a_scan_shows_progress_and_can_be_cancelled(console, servers):
    console.sign_in()
    console.write(SCAN)
    with servers.analytics_to_csp.holding(says("end of rows")) as trap:
        console.spend()
        expect(console.page.get_by_role("progressbar")).to_have_attribute("value", "0.99")
        trap.wait()
        console.button("Cancel it").click()
        expect(console.page.locator("#running-problem")).to_contain_text("Nothing was charged")
    assert console.charges == 0


def test_no_line_is_drawn_across_values_that_were_not_released(console):
    console.sign_in()
    console.write("SELECT age, COUNT(*) FROM {} WHERE age <> 30 GROUP BY age")
    console.spend()
    assert len(console.table()) == console.page.locator(".bar").count() == 19


def test_a_refusal_names_its_cause_and_offers_no_spend(console):
    page = console.page
    page.get_by_label("Token").fill("crypte_wrong")
    console.button("Sign in").click()
    expect(page.locator("#sign-in-problem")).to_contain_text("unknown or has been revoked")
    console.sign_in()
    for sql, epsilon, cause in [
        ('SELECT COUNT("<script>") FROM {}', 1, "No column '<script>'"),
        (SCAN, "1,000", "Epsilon must be a number above 0, such as 0.5"),
        (SCAN, "0", "Epsilon must be a number above 0, such as 0.5"),
        (SCAN, 2 * AMPLE_BUDGET, "You do not have that much left"),
    ]:
        console.write(sql, epsilon)
        expect(page.locator("#preview")).to_contain_text(cause)
        console.field("Epsilon").press("Enter")
        expect(page.locator("#preview")).to_be_focused()
        expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_table_set_with_subtotals_and_a_sum_past_2_to_the_53(console, servers, dataset):
    tables = {
        MARKUP: dataset.group_by(ODD_NAME, rollup=True).agg(n=count().where(col("age") < 30)),
        "toString": f"SELECT SUM(cost) FROM {dataset.name}",
    }
    console.sign_in()
    release = servers.connect(console.token).release(tables, epsilon=EXACT)
    console.page.reload()
    console.button("Open").click()
    *counts, total = console.table()
    assert [row[0] for row in counts] == [*KINDS, "NULL", "All"]
    assert counts[-1][1] == "4,501"
    expect(console.page.locator("#tables")).to_contain_text('number of rows [where "age" < 30]')
    rounded = round(release["toString"].value, -4)  # its interval is about a million wide
    assert total[0] == f"{rounded:,}"
    assert release["toString"].value > 2**53
    with console.page.expect_download() as download:
        console.button("Download CSV").nth(1).click()
    assert str(rounded) in download.value.path().read_text()
    whole = servers.analytics.request("GET", f"/v1/queries/{release.id}/csv", token=console.token)
    assert "one of" in problem_of(whole, 422)["detail"]


def test_an_answer_from_the_sdk_says_what_it_is(console, servers, dataset):
    console.sign_in()
    own = servers.connect(console.token).dataset(dataset.name)
    young, older = col("age").is_in([20, 21]), ~col("age").is_null() & (col("age") > 30)
    own.filter(young | col(ODD_NAME).like("=%")).cdf("age", epsilon=1)
    own.range_tree("age", epsilon=1)
    own.group_by_count(col("age").bands(30)).noisy_max(epsilon=1)
    own.pick_quantile("age", epsilon=1)
    own.agg(x=round(abs(share(older) / col("age").count_distinct())), y=count().total()).laplace(1)
    console.page.reload()
    for index, words in enumerate(
        [
            'the share of rows where (NOT ("age" IS NULL) AND "age" > 30)',
            'near the 0.5 quantile of "age"',
            """'<30' if "age" < 30""",
            "Number of rows by range of age",
            'the running total of the number of rows\namong rows where ("age" IN (20, 21) OR',
        ]
    ):
        console.button("Open").nth(index).click()
        expect(console.page.locator("#tables")).to_contain_text(words)
        expect(console.page.locator("#tables")).not_to_contain_text("undefined")


def test_an_owner_sees_only_its_own_part_and_is_asked_for_nothing(console):
    console.sign_in("owner")
    expect(console.page.locator("#about")).to_contain_text("0 rows from you")
    expect(console.page.locator("#about")).not_to_contain_text("north")
    expect(console.page.locator("#for-owners")).to_be_visible()
    assert console.page.locator("input:visible, textarea:visible").count() == 0


def test_the_policy_stops_markup_that_got_into_the_page(browser, servers):
    with browser.new_page() as page:
        reply = page.goto(f"http://127.0.0.1:{servers.analytics.port}/")
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        assert "unsafe" not in reply.headers["content-security-policy"]
        with pytest.raises(Exception, match="TrustedHTML"):
            page.locator("main").evaluate("main => { main.innerHTML = '<b>'; }")
    for path in ("/console/absent.js", "/console/..%2Fapp.py"):
        assert servers.analytics.request("GET", path, token=None).status_code == 404


def test_an_operator_sees_who_contributed(console, servers, dataset):
    console.page.get_by_label("Token").fill(servers.analytics.token)
    console.button("Sign in").click()
    expect(console.page.locator("#dataset")).to_be_visible()
    console.page.locator("#dataset").select_option(dataset.name)
    expect(console.page.locator("#contributors li")).to_have_text(
        [f"{MARKUP}9,000 rows", "north1 row"]
    )
