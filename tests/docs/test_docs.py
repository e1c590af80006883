"""The code in the README and in docs/ runs, and their links lead somewhere."""

import codeop
import json
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import xlsxwriter

import crypte
from crypte_common import limits
from tests.support.cli import environment

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
STAFF = {
    "columns": {
        "sex": {"values": ["Female", "Male"]},
        "job": {"values": ["Care", "Sales", "Engineering"], "missing": []},
        "age": {"range": [18, 67]},
        "pay": {"bounds": [0, 200_000]},
    }
}
STAFF_ROWS = [
    {"sex": sex, "job": job, "age": age, "pay": 1000 * age}
    for sex in ("Female", "Male")
    for job in ("Care", "Sales", None)
    for age in range(20, 60)
]


def blocks(text, language):
    """Each is padded to its place on the page, so that a traceback names the right line."""
    found = (match for match in FENCED.finditer(text) if match[1] == language)
    return ["\n" * text.count("\n", 0, match.start(2)) + match[2] for match in found]


def statements(text):
    sql = re.sub(r"--.*", "", "".join(blocks(text, "sql")))
    return [" ".join(each.split()) for each in sql.split(";") if each.strip()]


@pytest.fixture(scope="module")
def staff(client):
    dataset = client.create_dataset("staff", STAFF, budget=1000, key_bits=2048)
    dataset.upload(STAFF_ROWS)
    return dataset


@pytest.fixture
def as_owner(client, staff, tmp_path, monkeypatch):
    client.profile.save(tmp_path / "owner.toml")
    monkeypatch.setenv("CRYPTE_PROFILE", str(tmp_path / "owner.toml"))
    with xlsxwriter.Workbook(tmp_path / "q1.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, STAFF_ROWS[0].keys())
        sheet.write_row(1, 0, STAFF_ROWS[0].values())


@pytest.fixture
def as_operator(client, tmp_path):
    (tmp_path / "crypte-profile").mkdir()
    client.profile.save(tmp_path / "crypte-profile" / "profile.toml")
    (tmp_path / "schema.toml").write_text("[columns.age]\nrange = [1, 100]\n")
    (tmp_path / "people.csv").write_text("age\n25\n40\n")


# What a page takes its reader to have already.
PREREQUISITES = {"owners.md": "as_owner", "deployment.md": "as_operator"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This file was uploaded before")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page.read_text(), "python")], ids=lambda p: p.name
)
def test_python_blocks_run_in_order(page, request, tmp_path, monkeypatch):
    if page.name in PREREQUISITES:
        request.getfixturevalue(PREREQUISITES[page.name])
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    try:
        for block in blocks(page.read_text(), "python"):
            exec(compile(block, page, "exec"), namespace)
    finally:
        for value in namespace.values():
            if isinstance(value, crypte.Client):
                value.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks_can_be_typed_at_the_prompt(page):
    typed = []
    for block in blocks(page.read_text(), "python"):
        for line in [*block.lstrip().splitlines(), ""]:
            typed.append(line)
            if codeop.compile_command("\n".join(typed), str(page)):
                typed = []
        assert not typed


def test_the_tutorial_quotes_the_examples_own_files():
    tutorial, example = (DOCS / "tutorial.md").read_text(), ROOT / "examples" / "pay_gap"
    [schema], [query] = blocks(tutorial, "toml"), blocks(tutorial, "sql")
    assert schema.strip() in re.sub(r"#.*\n", "", (example / "schema.toml").read_text())
    assert query.strip() in (example / "tables.toml").read_text()


SUPPORTED, REFUSED = map(statements, (DOCS / "sql.md").read_text().split("## Not supported"))


@pytest.mark.parametrize("query", SUPPORTED)
def test_supported_sql_is_answered(client, staff, query):
    answer = client.sql(query, epsilon=1)
    assert answer.epsilon == 1
    assert answer.rows or "HAVING" in query


@pytest.mark.parametrize("query", REFUSED)
def test_unsupported_sql_is_refused_for_free(client, staff, query):
    before = staff.budget()
    with pytest.raises(crypte.InvalidInput) as refusal:
        client.sql(query, epsilon=1)
    assert "syntax error" not in str(refusal.value)
    assert staff.budget() == before


def test_the_stated_limits_are_the_real_ones():
    stated = re.findall(r"\| ([\d,]+) \| `(\w+)` \|", (DOCS / "limits.md").read_text())
    real = [(f"{value:,}", name) for name, value in vars(limits).items() if name.isupper()]
    assert sorted(stated) == sorted(real)


def test_every_problem_type_is_listed():
    page = (DOCS / "http.md").read_text()
    public = [getattr(crypte, name) for name in crypte.__all__]
    for kind in public:
        if isinstance(kind, type) and "code" in vars(kind):
            assert f"| `{kind.code}` | {kind.status} | `{kind.__name__}` |" in page


def json_values(text):
    decoder = json.JSONDecoder()
    while text := text.lstrip():
        value, end = decoder.raw_decode(text)
        yield value
        text = text[end:]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_curl_commands(client, staff):
    page, before = (DOCS / "http.md").read_text(), staff.budget().spent
    token = client.create_token("reader", "analyst", ["staff"]).token
    with closing(crypte.connect(client.profile, token=token, csp_token=None)) as analyst:
        variables = environment(analyst.profile) | {"no_proxy": "127.0.0.1"}
    script = "".join(blocks(page, "sh"))
    done = subprocess.run(["sh", "-ec", script], env=variables, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    asked, explained, first, repeated, intervals, started, waited, tables, refused, openapi = (
        json_values(done.stdout.decode())
    )
    shown_answer, shown_problem = map(json.loads, blocks(page, "json"))

    assert asked.keys() == shown_answer.keys()
    assert asked["columns"] == shown_answer["columns"]
    assert explained["errors"][0]["error"] <= 50
    assert first == repeated
    assert intervals["columns"] == ["pay", "pay_low", "pay_high", "pay_swamped"]
    assert started["id"] == waited["id"]
    assert len(waited["rows"]) == 4
    assert list(tables["tables"]) == ["jobs", "sexes"]
    assert refused | {"detail": ""} == shown_problem | {"detail": ""}
    assert "/v1/queries" in openapi["paths"]
    assert str(staff.budget().spent - before).rstrip("0") == "2.1"


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
