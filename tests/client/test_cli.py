import csv
import io
import json
import subprocess
import sys

from tests.support.cli import run_cli
from tests.support.data import EXACT

SCHEMA = '[columns.team]\nvalues = ["=1+1", "[red]x", "a\\u001b[2Jb"]\nmissing = []\n'


def test_from_schema_to_answer(client, tmp_path):
    (schema := tmp_path / "schema.toml").write_text(SCHEMA)
    (table := tmp_path / "rows.csv").write_text("id,team\n1,=1+1\n2,\n3,=1+1\n")
    operator = client.profile
    run_cli(
        operator, "dataset", "create", "teams", schema, "--budget", 3 * EXACT, "--key-bits", 2048
    )

    def profile_of(role):
        token = run_cli(operator, "token", "create", role, "--role", role, "--dataset", "teams")
        return operator.model_copy(update={"token": token.stdout.strip(), "csp_token": None})

    owner, analyst = profile_of("owner"), profile_of("analyst")
    run_cli(owner, "terms", "teams", "--accept", "--epsilon", 3 * EXACT)
    assert json.loads(run_cli(owner, "upload", "teams", table, "-f", "json").stdout)[0]["rows"] == 3

    def ask(command, *more, status=0):
        query = "SELECT team, COUNT(*) FROM teams GROUP BY team"
        return run_cli(analyst, command, query, "--epsilon", EXACT, *more, status=status)

    assert "totals" in ask("explain").stdout
    assert json.loads(ask("query", "-f", "json").stdout)[0] == {"team": "=1+1", "count": 2}
    rows = list(csv.reader(io.StringIO(ask("query", "-f", "csv").stdout)))
    assert (rows[0], rows[1], rows[-1]) == (["team", "count"], ["'=1+1", "2"], ["", "1"])
    assert [line.split() for line in ask("query").stdout.splitlines()[2:]] == [
        ["=1+1", "2"],
        ["[red]x", "0"],
        ["a\\x1b[2Jb", "0"],
        ["NULL", "1"],
    ]
    assert ask("query", status=1).stderr.startswith("Error: The query costs epsilon")
    budget = json.loads(run_cli(analyst, "budget", "teams", "-f", "json").stdout)
    assert budget == [{"total": "30000000", "spent": "30000000", "remaining": "0"}]


def test_the_demo_shows_storage_answers_and_budget():
    printed = run_cli(None, "demo").stdout
    assert "Paillier totals" in printed
    assert "(from the scan" in printed
    assert "only 0.1 of 1.1 is left" in printed


def test_help_loads_no_heavy_library():
    code = (
        "import sys, crypte.cli; print(sorted({'numpy', 'pydantic', 'httpx'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
