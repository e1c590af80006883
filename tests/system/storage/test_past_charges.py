"""Past queries are listed with their charge, whichever release and database stored them."""

import json

import pytest

from tests.support.cli import run_cli
from tests.support.servers.deployment import Deployment
from tests.system.storage.old_stores import load_dumps, moved_to_postgres


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_an_old_answer_is_listed_as_the_ledger_has_it(database, tmp_path, request):
    root = load_dumps("format_1", tmp_path)
    if database == "postgres":
        servers = moved_to_postgres(root, request.getfixturevalue("postgres"))
    else:
        servers = Deployment(root)
    with servers:
        entries = servers.client.dataset("people").ledger().entries
        charged = [(each.query_id, str(each.epsilon)) for each in entries if each.kind == "query"]
        listed = json.loads(run_cli(servers.client.profile, "answers", "-f", "json").stdout)
    assert [(row["id"], row["epsilon"]) for row in listed] == charged == [("stored", "0.01")]
