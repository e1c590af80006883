"""An answer as it is shown: in the terminal, in files and in plots."""

import csv
import io
import json
import re
import subprocess
import sys
from decimal import Decimal
from html.parser import HTMLParser

import httpx
import openpyxl
import pytest

import crypte
from crypte import col
from crypte.answers.table_release import TableRelease
from crypte_common.presentation.presenter import Presenter
from crypte_common.presentation.rounding import number_cell
from crypte_common.presentation.scales import value_scale
from tests.support.cli import environment, run_cli
from tests.support.data import EXACT
from tests.support.programs import installed
from tests.support.waiting import PATIENCE

MARKUP = "</title><script src=//x>"
TRAPS = ["a;=2+2", "b;=2+2;", 'c;"=2+2";', "d\n=2+2;", "e\t=2+2;", "=2+2", "f; @SUM(2)"]
SCHEMA = {
    "description": MARKUP,
    "columns": {
        "job": {"values": ["Care", "Legal", MARKUP], "missing": []},
        "sex": {"values": ["F", "M"]},
        "age": {"range": [20, 39], "description": "Age in years"},
        "pay": {"bounds": [0, 100_000]},
        "trap": {"values": ["All", *TRAPS]},
    },
}
SIZES = {("Care", "F"): 900, ("Care", "M"): 600, ("Legal", "F"): 2, ("Legal", "M"): 400}
SIZES |= {(MARKUP, "F"): 300, (MARKUP, "M"): 300, (None, "F"): 200, (None, "M"): 200}
ROWS = [
    {
        "job": job,
        "sex": sex,
        "age": 20 + n % 19,
        "pay": 30_000 * (1 + (sex == "M")) + n,
        "trap": "All",
    }
    for (job, sex), size in SIZES.items()
    for n in range(size)
]
WOMEN, MEN = (f"AVG(pay) FILTER (WHERE sex = '{sex}')" for sex in "FM")
PAY = (
    f"SELECT job, {WOMEN} women, {MEN} men, 1 - {WOMEN} / {MEN} gap FROM {{}} GROUP BY ROLLUP(job)"
)
STAFF = "SELECT job, sex, COUNT(*) n FROM {} GROUP BY ROLLUP(job, sex)"


@pytest.fixture(scope="module")
def firm(new_dataset):
    return new_dataset(SCHEMA, ROWS)


@pytest.fixture(scope="module")
def release(client, firm):
    def ask(epsilon=EXACT, **tables):
        return client.release({n: q.format(firm.name) for n, q in tables.items()}, epsilon=epsilon)

    return ask


def download(client, path):
    headers = {"Authorization": f"Bearer {client.profile.token}"}
    url = f"{client.analytics_url}/v1/queries/{path}"
    return httpx.get(url, headers=headers, trust_env=False, timeout=PATIENCE).content


def lines_of(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))


def tables_file(folder, dataset, top="", **tables):
    entries = (
        f"[tables.{n}]\nsql = {json.dumps(q.format(dataset.name))}\n" for n, q in tables.items()
    )
    (file := folder / "tables.toml").write_text(f"epsilon = {EXACT}\n{top}\n{''.join(entries)}")
    return file


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.parametrize(
    ("value", "low", "high", "text", "interval"),
    [
        (41_237.6, 39_437.6, 43_037.6, "41,200", "39,400 to 43,100"),
        (0.123456, 0.1201, 0.1268, "0.1235", "0.1201 to 0.1268"),
        (-0.0004, -2.0, 2.0, "0.0", "-2.0 to 2.0"),
        (-197.43, None, None, "-197", "-∞ to ∞"),
        (12.345, 3.21, None, "12.3", "3.2 to ∞"),
        (None, 0.0, 1.0, "NULL", "0.00 to 1.00"),
        (7, 6, 8, "7", "6 to 8"),
        (0.5, 0.5, 0.5, "0.5", "0.5 to 0.5"),
        (2**60, 2**60, 2**60, f"{2**60:,}", f"{2**60:,} to {2**60:,}"),
    ],
)
def test_rounding_follows_the_width_of_the_interval(value, low, high, text, interval):
    cell = number_cell(value, (low, high, False), None)
    assert (cell.text, cell.interval) == (text, interval)


@pytest.mark.parametrize("value", [0, -5, 1e-320, 1e-9, 1.7e308, -1.7e308])
def test_any_number_has_a_scale(value):
    scale = value_scale([number_cell(value, (-abs(value), abs(value), False), None)], "")
    assert scale.low <= 0 <= scale.high
    assert scale.low < scale.high
    assert 2 <= len(scale.ticks) <= 7


def test_a_rollup_is_labelled_and_rounded_everywhere_but_in_raw_rows(client, release, tmp_path):
    count = "SELECT {0}, COUNT(*) n FROM {{}} GROUP BY {1}"
    released = release(
        0.5,
        jobs=count.format("job", "ROLLUP(job)"),
        a=count.format("job, age", "job, age"),
        b=count.format("age, sex", "age, sex"),
    )
    raw = released["jobs"].rows
    assert [row[0] for row in raw[-2:]] == [None, None]
    released.save(tmp_path / "out")
    released.save(tmp_path / "out.xlsx")
    printed = run_cli(client.profile, "answers", released.id).stdout
    shown = {
        "str": [line.rsplit(None, 1) for line in str(released["jobs"]).splitlines()[2:7]],
        "command": [line.rsplit(None, 1) for line in printed.splitlines()[4:9]],
        "folder": lines_of((tmp_path / "out" / "jobs.csv").read_bytes())[1:],
        "download": lines_of(download(client, f"{released.id}/csv?table=jobs"))[1:],
        "workbook": list(openpyxl.load_workbook(tmp_path / "out.xlsx")["jobs"].values)[1:],
    }
    for place, rows in shown.items():
        assert [row[0].strip() or "NULL" for row in rows[-2:]] == ["NULL", "All"], place
        counts = [int(str(row[1])) for row in rows]
        assert counts == pytest.approx([row[1] for row in raw], abs=0.5), place
    flagged = lines_of(download(client, f"{released.id}/csv?table=jobs&subtotals=true"))
    assert [row[-1] for row in flagged] == ["job_is_subtotal", *"00001"]
    as_json = json.loads(run_cli(client.profile, "answers", released.id, "-f", "json").stdout)
    assert as_json["jobs"] == released["jobs"].to_dicts()


def test_a_total_cannot_be_taken_for_a_group_named_all(release):
    table = release(t="SELECT trap, COUNT(*) FROM {} GROUP BY ROLLUP(trap)")["t"]
    assert ["(All)", str(len(ROWS))] in [line.split() for line in str(table).splitlines()]


def test_a_table_is_shown_alike_alone_and_in_its_set(release):
    released = release(1, first=STAFF, pay=PAY)
    assert Presenter(released.answer).table("pay") == Presenter(released.answer).whole().tables[1]


def test_like_units_share_a_scale_that_swamped_values_and_subtotals_do_not_set(release):
    released = release(20, pay=PAY, staff=STAFF)
    women, men, gap = released["pay"].plot().axes
    assert women.get_xlim() == men.get_xlim() != gap.get_xlim()
    for row in (0, 2, 3, 4):
        assert women.patches[row].get_width() < 0.6 * men.patches[row].get_width()
    [staff] = released["staff"].plot().axes
    assert staff.get_xlim() == (0, 1000)
    assert len(staff.patches) == len(SIZES)
    sound, wild = number_cell(9, (8, 10, False), None), number_cell(-197, (None, None, True), None)
    assert value_scale([sound, wild], "") == value_scale([sound], "")


def test_each_answer_is_plotted_as_what_it_is(client, firm):
    cdf = firm.cdf("age", epsilon=EXACT).plot()
    assert cdf.get_suptitle() == "Cumulative number of rows by age in years"
    assert cdf.axes[0].lines[0].get_ydata()[-1] == len(ROWS)
    top = firm.group_by_count("job").noisy_max(2, epsilon=EXACT).plot()
    assert [text.get_text() for text in top.axes[0].texts] == ["1.  Care", f"2.  {MARKUP}"]
    means = firm.group_by("age").agg(pay=col("pay").mean()).laplace(EXACT).plot()
    assert list(means.axes[0].lines[0].get_xdata()) == list(range(20, 39))  # nobody is 39
    empty = client.sql(f"SELECT COUNT(*) n FROM {firm.name} HAVING n < 0", epsilon=EXACT).plot()
    assert "The answer has no rows." in " ".join(empty.get_supxlabel().split())


def test_a_page_is_whole_in_itself_and_keeps_text_as_text(release, tmp_path):
    released = release(pay=PAY, staff=STAFF, ages="SELECT age, COUNT(*) FROM {} GROUP BY age")
    released.save(path := tmp_path / "out.html", titles={"staff": "<b>Staff"})
    page = Page(path)
    assert not page.tags & {"script", "link", "img", "iframe", "b", "a"}
    assert not page.attributes & {"src", "href"}
    assert not re.search(r"url\(|@import", path.read_text(encoding="utf-8"))
    assert {"rect", "polyline", "table"} <= page.tags
    for text in (MARKUP, "<b>Staff", "Mean pay by job", "All", f"{len(ROWS):,}", "Methods"):
        assert text in page.texts
    with pytest.raises(crypte.InvalidInput, match="No table 'stuff'"):
        released.save(path, titles={"stuff": "Staff"})


def test_hiding_a_small_group_hides_all_that_comes_from_it(release, tmp_path):
    sums = "SELECT sex, SUM(pay) FROM {} WHERE job = 'Legal' GROUP BY sex"
    released = release(staff=STAFF, pay=PAY, sums=sums)
    released.save(tmp_path / "out", hide_below=5)
    rows = {name: lines_of((tmp_path / "out" / f"{name}.csv").read_bytes()) for name in released}
    assert [row for row in rows["staff"] if "hidden" in row] == [
        ["Legal", "F", "hidden", "", "", ""]
    ]
    assert [row for row in rows["pay"] if "hidden" in row] == [
        ["Legal", "hidden", "", "", "", *["60199.5"] * 3, "False", "hidden", "", "", ""]
    ]
    assert [row[1] == "hidden" for row in rows["sums"][1:]] == [True, False]
    assert "is below 5." in (tmp_path / "out" / "methods.txt").read_text()

    for hide_below in (None, 5):  # the two women's mean is 30,000.5
        released.save(tmp_path / "out.html", hide_below=hide_below)
        released.save(tmp_path / "out.xlsx", hide_below=hide_below)
        book = openpyxl.load_workbook(tmp_path / "out.xlsx")
        cells = [cell for sheet in book for row in sheet.values for cell in row]
        bars = released["pay"].plot(hide_below=hide_below).axes[0].patches
        assert (30_000.5 in cells) == (hide_below is None)
        assert ("30,000.5" in Page(tmp_path / "out.html").texts) == (hide_below is None)
        assert bars[1].get_width() == (0 if hide_below else 30_000.5)
    assert [len(book[name]._charts) for name in released] == [1, 3, 1]


def test_hiding_reads_the_noisy_counts(release):
    released = release(0.01, ages="SELECT age, COUNT(*) FROM {} GROUP BY age")
    shown = Presenter(released.answer, hide_below=150).table("ages").rows
    assert [row[1].role == "hidden" for row in shown] == [n < 150 for _, n in released["ages"].rows]


def test_a_mean_is_hidden_by_its_own_count(release):
    shown = Presenter(release(pay=PAY).answer, hide_below=5).table("pay").rows
    assert [cell.role for cell in shown[1]] == ["value", "hidden", "value", "hidden"]


def test_a_median_is_hidden_by_the_count_of_another_table(client, firm, tmp_path):
    medians = "SELECT job, MEDIAN(pay) FROM {} WHERE sex = 'F' GROUP BY job"
    file = tables_file(tmp_path, firm, staff=STAFF, medians=medians)
    printed = run_cli(client.profile, "release", file, "--hide-below", 5, "-f", "csv")
    hidden = [line for line in printed.stdout.splitlines() if "hidden" in line]
    assert hidden == ["Legal,F,hidden,,,", "Legal,hidden,,,"]
    assert "The number of all rows is public" in printed.stderr


def test_a_tables_file_gives_titles_which_can_change_free(client, firm, tmp_path):
    spent = firm.budget().spent
    for title in ("First", "Second"):
        file = tables_file(tmp_path, firm, f'title = "{title}"\nhide_below = 5', staff=STAFF)
        file.write_text(file.read_text() + f'title = "{title} table"\n')
        run_cli(client.profile, "release", file, "--id", "titled", "--out", tmp_path / "out.html")
        assert {title, f"{title} table", "hidden"} <= set(Page(tmp_path / "out.html").texts)
    assert firm.budget().spent == spent + Decimal(EXACT)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("release --out {}/nodir/report.xlsx", "No such file"),
        ("release --out {}/report.pdf", "cannot be saved as .pdf"),
        ("release --out {}/taken.html", "Is a directory"),
        ("release --out {}/tables.toml/below", "File exists"),
        ("release --out {}/new/folder --hide-below 5", "Add a COUNT(*)"),
        ("release --hide-below 5 -f json", "JSON holds the raw values"),
        ("query --plot {}/nodir/plot.png", "No such file"),
        ("query --plot {}/plot.png --confidence 0.999", "lower confidence"),
    ],
)
def test_what_would_fail_after_the_charge_is_refused_before(client, firm, tmp_path, options, cause):
    file = tables_file(tmp_path, firm, sums="SELECT job, SUM(pay) FROM {} GROUP BY job")
    (tmp_path / "taken.html").mkdir()
    wide = f"SELECT job, sex, age, trap, AVG(pay) FROM {firm.name} GROUP BY 1, 2, 3, 4"
    command, *more = (each.format(tmp_path) for each in options.split())
    asked = [file] if command == "release" else [wide, "-e", 1]
    spent, status = firm.budget().spent, 2 if "json" in more else 1
    assert cause in run_cli(client.profile, command, *asked, *more, status=status).stderr
    assert firm.budget().spent == spent
    assert {path.name for path in tmp_path.iterdir()} - {"state"} == {"tables.toml", "taken.html"}


def test_a_plot_without_matplotlib_is_refused_before_the_charge(client, firm, tmp_path):
    script = "import sys; sys.modules['matplotlib'] = None; from crypte.cli import main; main()"
    arguments = ["query", STAFF.format(firm.name), "-e", "1", "--plot", tmp_path / "plot.png"]
    spent = firm.budget().spent
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=environment(client.profile), capture_output=True, text=True)
    assert "pip install matplotlib" in done.stderr
    assert firm.budget().spent == spent


def test_notes_are_shown_wherever_the_answer_is(release, tmp_path):
    note = "This count is public."
    answer = release(n="SELECT COUNT(*) FROM {}").answer.model_copy(update={"notes": (note,)})
    released = TableRelease(answer.model_dump_json().encode())
    released.save(tmp_path / "out.html")
    table = released["n"]
    for text in (
        *(each for shown in (released, table) for each in (str(shown), shown._repr_html_())),
        released.methods(),
        table.plot().get_supxlabel(),
        Page(tmp_path / "out.html").texts,
    ):
        assert note in text


def test_the_methods_note_of_a_public_answer_claims_no_noise(release):
    free = release(n="SELECT COUNT(*) FROM {}")
    assert free.epsilon == 0
    assert "no budget was spent" in free.methods()
    assert not re.search("noise|epsilon", free.methods())


@pytest.mark.slow
@pytest.mark.parametrize("separators", ["59", "44", "9/44/59"])
def test_a_download_runs_nothing_in_a_german_spreadsheet(client, release, tmp_path, separators):
    soffice = installed("soffice")
    released = release(
        first="SELECT trap, COUNT(*) FROM {} GROUP BY trap",
        second="SELECT 0 - COUNT(*) n, trap FROM {} GROUP BY trap",
    )
    for name in released:
        (tmp_path / f"{name}.csv").write_bytes(download(client, f"{released.id}/csv?table={name}"))
    (tmp_path / "control.csv").write_text("a;=2+2\n" if "59" in separators else "a,=2+2\n")
    # The separators, the quote, UTF-8, the first line, German, and last: evaluate formulas.
    reading = f"--infilter=CSV:{separators},34,76,1,,1031,false,true,,,,,true"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [soffice, profile, "--headless", reading, "--convert-to", "xlsx"]
    subprocess.run([*command, *tmp_path.glob("*.csv")], cwd=tmp_path, check=True, timeout=300)

    def cells(name):
        sheet = openpyxl.load_workbook(tmp_path / f"{name}.xlsx").active
        return [cell for row in sheet.iter_rows() for cell in row]

    assert [cell.value for cell in cells("control") if cell.data_type == "f"] == ["=2+2"]
    for name in released:
        assert not [cell.value for cell in cells(name) if cell.data_type == "f"]
        assert sum(str(cell.value).count("=2+2") for cell in cells(name)) == 6
