import json

from tests.support.cli import run_cli

SCHEMA = '[columns]\nsex = { values = ["Female", "Male"] }\npay = { bounds = [0, 2000] }\n'


def test_check_lists_bad_cells_with_no_server(saved):
    table, schema = saved("sex;pay\nFemal;5\nmale;1,234\nMale;9000\n"), saved(SCHEMA, "s.toml")
    done = run_cli(
        None, "upload", "d", table, "--check", "--schema", schema, "-f", "json", status=1
    )
    typo, ambiguous = json.loads(done.stdout)
    assert (typo["row"], typo["column"], ambiguous["row"]) == (2, "sex", 3)
    assert "the nearest is 'Female'" in typo["problem"]
    assert "--decimal" in ambiguous["problem"]
    assert "Values of pay clamped to the bounds: 1." in done.stderr


def test_check_upload_repeat_and_replace(client, new_dataset, saved):
    dataset, table = new_dataset(saved(SCHEMA, "s.toml")), saved("male;1,234\n")
    command = [client.profile, "upload", dataset.name, table, "--names", "sex,pay", "-f", "json"]
    assert "Bad cells: 0" in run_cli(*command, "--decimal", ",", "--check").stderr
    assert dataset.uploads() == []
    [first] = json.loads(run_cli(*command, "--decimal", ",").stdout)
    assert "not counted twice" in run_cli(*command, "--decimal", ",").stderr
    run_cli(*command, "--decimal", ".", "--replace", first["id"])
    assert [each.withdrawn for each in dataset.uploads()] == [True, False]


def test_a_schema_with_people_counts_their_ids_and_hints_at_a_register(saved):
    def remarks(top="", keys=""):
        text = f'{top}person = {{ id = "who", max_rows = 1{keys} }}\n[columns]\nx.boolean = true\n'
        return run_cli(None, "schema", saved(text, "s.toml")).stderr

    own = remarks()
    assert "register" in own
    assert "A 1,000,000-person upload takes 8,37" in own  # 8 bytes and 3 bits each
    assert "register" not in remarks(keys=', register = "NHS"') + remarks("rows = false\n")


def test_a_drafted_schema_warns_states_its_cost_and_is_valid(saved):
    draft = run_cli(None, "schema", saved("sex,pay\nFemale,1200\nMale,800\n"))
    assert draft.stdout.startswith("# Draft a schema only from public or made-up rows.")
    assert 'values = ["Female", "Male"]' in draft.stdout
    assert "A 1,000-row upload takes" in draft.stderr
    assert "The schema is valid" in run_cli(None, "schema", saved(draft.stdout, "s.toml")).stderr
