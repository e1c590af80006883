"""How the console shows an answer, in Chromium. Screenshots land in a temporary folder."""

import itertools

import pytest
from playwright.sync_api import expect

import crypte
from crypte import col
from tests.support.data import AMPLE_BUDGET, EXACT
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.slow

UNITS = [f"Department of interdisciplinary studies {n}" for n in range(300)]
SCHEMA = {
    "columns": {
        "unit": {"values": UNITS},
        "month": {"range": [1, 12]},
        "grade": {"range": [1, 20]},
        "sex": {"values": ["F", "M"]},
        "pay": {"bounds": [0, 100_000]},
    }
}
ROWS = [
    {
        "unit": UNITS[unit],
        "month": 1 + n % 12,
        "grade": 1 + n % 19 + (n % 19 >= 9),  # nobody has grade 10
        "sex": "FM"[n % 2],
        "pay": (30_000, 60_000)[n % 2],
    }
    for unit in range(6)
    for n in range(100 * (unit + 1))
]


@pytest.fixture(scope="module")
def dataset(browser, client):
    dataset = client.create_dataset("shown", SCHEMA, budget=AMPLE_BUDGET, delta=1e-5, key_bits=2048)
    dataset.upload(ROWS)
    return dataset


@pytest.fixture
def show(browser, client, dataset, request, tmp_path):
    """Has a new analyst ask, and opens the newest answer."""
    name, faults = request.node.name, []
    token = client.create_token(name, "analyst", [dataset.name]).token
    with crypte.connect(client.profile, token=token) as analyst, browser.new_context() as context:
        context.set_default_timeout(1000 * PATIENCE)
        page = context.new_page()
        page.on("pageerror", faults.append)

        def opened(ask, width=1280):
            if isinstance(ask, str):
                analyst.sql(ask, epsilon=EXACT)
            else:
                ask(analyst.dataset(dataset.name))
            page.set_viewport_size({"width": width, "height": 700})
            page.goto(client.analytics_url)
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            page.locator("#past").get_by_role("button", name="Open").first.click()
            expect(page.locator("#tables article").first).to_be_visible()
            page.locator("#answer").screenshot(path=tmp_path / "answer.png")
            return page

        yield opened
    assert not faults


def texts(page, selector):
    return page.locator(f"#tables {selector}").all_text_contents()


def test_womens_and_mens_bars_share_a_scale(show):
    women, men = (col("pay").mean().where(col("sex") == sex) for sex in "FM")
    page = show(
        lambda rows: (
            rows.group_by("month", "sex", rollup=True).agg(women=women, men=men).laplace(EXACT)
        )
    )
    first, second = (
        each.locator("rect").last.bounding_box() for each in page.locator("figure").all()
    )
    assert second["width"] == pytest.approx(2 * first["width"], abs=1)


def test_an_answers_notes_are_shown(show):
    page = show("SELECT COUNT(*) FROM shown")
    expect(page.locator("#tables .notice")).to_contain_text("public")


def test_a_cdf_is_drawn_as_steps(show):
    page = show(lambda rows: rows.cdf("grade", epsilon=EXACT))
    assert texts(page, "h3") == ["Cumulative number of rows by grade"]
    assert "at or below" in texts(page, "figcaption")[0]
    points = [each.split(",") for each in page.locator("polyline").get_attribute("points").split()]
    assert all(a[0] == b[0] or a[1] == b[1] for a, b in itertools.pairwise(points))


def test_a_stable_histogram_has_bars(show):
    page = show(lambda rows: rows.group_by_count("unit").stable(epsilon=EXACT, delta=1e-9))
    assert "reach a threshold" in texts(page, "h3")[0]
    assert texts(page, ".bar data") == ["100", "200", "300", "400", "500", "600"]


def test_a_top_five_is_ranked(show):
    page = show(lambda rows: rows.group_by_count("unit").noisy_max(5, epsilon=EXACT))
    assert texts(page, "h3")[0].startswith("Top 5")
    assert texts(page, "ol li") == UNITS[5:0:-1]


def test_a_range_tree_shows_ranges(show):
    page = show(lambda rows: rows.range_tree("pay", epsilon=EXACT, leaves=256))
    expect(page.locator("#tables")).not_to_contain_text("digit")
    finest = page.locator("article").last
    finest.get_by_label("Search rows").fill("29,696")
    expect(finest.locator("td")).to_have_text(["29,696 to 30,207", "1,050", "1,050 to 1,050"])


def test_a_line_breaks_at_a_swamped_point(show):
    def ask(rows):
        # Noise lifts the empty grade's count out of its interval about one time in twenty.
        for _ in range(20):
            counts = rows.group_by_count("grade").laplace(1).to_dicts(0.95)
            if [row["grade"] for row in counts if row["count_swamped"]] == [10]:
                return

    page = show(ask)
    assert page.locator("polyline").count() == 2
    assert page.locator(".hole").count() == 1


def test_long_values_on_a_telephone(show):
    page = show("SELECT unit, COUNT(*) FROM shown GROUP BY unit", width=375)
    assert texts(page, ".bar data")[:3] == ["100", "200", "300"]
    page.get_by_role("button", name="Show all 300 bars").click()
    assert texts(page, ".bar > span") == UNITS
    broken = page.locator("#tables").evaluate(
        """tables => {
          const [walker, found] = [document.createTreeWalker(tables, NodeFilter.SHOW_TEXT), []];
          while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\w+/g)) {
            const range = new Range();
            range.setStart(walker.currentNode, word.index);
            range.setEnd(walker.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) found.push(word[0]);
          }
          return found;
        }"""
    )
    assert not broken
    assert page.locator("html").evaluate("root => root.scrollWidth") == 375


def test_a_long_rollup_can_be_sorted_and_searched_with_its_total_in_view(show):
    page = show("SELECT unit, month, COUNT(*) FROM shown GROUP BY ROLLUP(unit, month)")
    total, rows = page.locator("tbody.total td"), page.locator("#tables tbody:not(.total) tr")
    page.locator("#tables thead").scroll_into_view_if_needed()
    page.get_by_role("region", name="The numbers").scroll_into_view_if_needed()
    expect(total).to_have_text(["All", "All", "2,100", "2,100 to 2,100"])
    expect(total.first).to_be_in_viewport()
    page.locator("#tables").get_by_role("button", name="count", exact=True).dblclick()
    expect(rows.first.locator("td")).to_have_text([UNITS[5], "1", "50", "50 to 50"])
    page.get_by_label("Search rows").fill("STUDIES 299")
    expect(rows).to_have_count(13)
    page.get_by_label("Search rows").fill("")
    page.locator("#tables button", has_text="Show all 3,900 rows").click()
    expect(rows).to_have_count(3900)


def test_a_failure_shows_where_the_user_is_looking(show):
    page = show("SELECT unit, COUNT(*) FROM shown GROUP BY unit", width=375)
    page.route("**/v1/queries/*/*", lambda route: route.abort())
    problems = page.locator("#answer").get_by_text("cannot be reached")
    page.get_by_role("button", name="Download CSV").click()
    expect(problems).to_be_in_viewport()

    selector = page.locator("#confidence")
    selector.select_option("0.8")
    expect(page.locator("#answer-problem")).to_contain_text("cannot be reached")
    expect(page.locator("#answer-problem")).to_be_in_viewport()
    expect(selector).to_have_value("0.95")
    page.unroute_all()
    selector.select_option("0.8")
    expect(page.locator("#tables th").last).to_have_text("80% interval")
    expect(selector).to_have_value("0.8")
    expect(problems).to_have_count(0)
