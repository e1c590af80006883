"""Real servers: a restore of either, or of both, undoes no withdrawal and no charge unnoticed."""

import json

import pytest

import crypte
from crypte_common.wire.journal import PAGE_RECORDS
from tests.support.cli import run_cli
from tests.support.data import AMPLE_BUDGET, EVERYONE, EXACT, PEOPLE, people, private_count
from tests.support.problems import problem_of
from tests.support.servers.deployment import Deployment
from tests.support.servers.restoring import back_up, mirror_of, recover, restore
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def servers(new_database, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("going_back"), new_database) as deployment:
        yield deployment


@pytest.fixture
def snap(servers, new_database, tmp_path_factory):
    """Backs a server up, and gives the call that restores it."""

    def take(server):
        backup = back_up(server, tmp_path_factory.mktemp("backups"))
        return lambda: restore(server, backup, new_database)

    return take


def owner_of(servers, dataset, name):
    owner = servers.connect(servers.client.create_token(name, "owner", [dataset.name]).token)
    owner.dataset(dataset.name).accept_terms(epsilon=AMPLE_BUDGET)
    return owner


def count(dataset, epsilon=EXACT):
    return dataset.filter(EVERYONE).count().laplace(epsilon=epsilon).value


def ready(server):
    return server.request("GET", "/ready", token=None).status_code


def csv_of(path, rows):
    lines = [rows[0], *(row.values() for row in rows)]
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines).replace("None", ""))
    return path


def test_withdrawn_rows_stay_out_and_each_owner_learns_what_is_lost(servers, snap, tmp_path):
    dataset = servers.new_dataset(PEOPLE, people(1))
    olga = owner_of(servers, dataset, "olga").dataset(dataset.name)
    withdrawn, replaced = olga.upload(people(2)), olga.upload(people(4))
    assert count(dataset) == 7
    go_back = snap(servers.analytics)
    olga.withdraw(withdrawn)
    revised = olga.upload(revision := csv_of(tmp_path / "a.csv", people(8)), replace=replaced)
    file = csv_of(tmp_path / "b.csv", people(16))
    later = owner_of(servers, dataset, "piet").dataset(dataset.name).upload(file)
    dataset.upload(people(32))
    journal = str(servers.csp.select("SELECT * FROM journal"))
    assert later.id in journal
    assert "piet" not in journal

    go_back()
    servers.start()
    refusal = str(problem_of(servers.ask(private_count(dataset), 1), 409))
    assert "lacks 3 of the uploads" in refusal
    assert "olga" not in refusal
    assert ready(servers.analytics) == 503
    assert b"lacks 3 of the uploads" in servers.analytics.logged()
    assert not servers.analytics.select(
        "SELECT 1 FROM parts WHERE upload_id IN (?, ?)", withdrawn.id, replaced.id
    )
    piet = owner_of(servers, dataset, "piet")  # his token was lost too
    assert [upload.id for upload in olga.lost_uploads()] == [revised.id]
    assert later.id in (printed := run_cli(piet.profile, "lost", dataset.name).stdout)
    assert revised.id not in printed
    with pytest.raises(crypte.NotFound):
        olga.withdraw(later.id)

    dataset.set_collection(open=False)
    assert not olga.upload(revision, replace=replaced).duplicate
    assert piet.dataset(dataset.name).upload(file).id == later.id
    with pytest.raises(crypte.Conflict, match="lacks 1 of"):
        count(dataset)
    run_cli(servers.client.profile, "lost", dataset.name, "--accept")
    assert count(dataset) == 1 + 8 + 16
    assert ready(servers.analytics) == 200


def test_totals_and_erased_datasets_stay_out_even_if_the_csp_was_down_at_start(servers, snap):
    totals = servers.new_dataset({**PEOPLE, "rows": False}, people(3))
    upload, erased = totals.upload(people(5)), servers.new_dataset(PEOPLE, people(2))
    assert (count(totals), count(erased)) == (8, 2)
    go_back = snap(servers.analytics)
    totals.withdraw(upload)
    servers.connect(servers.analytics.token).dataset(erased.name).delete()
    go_back()
    servers.csp.kill()
    servers.analytics.launch()
    assert servers.analytics.configure()
    problem_of(servers.ask(private_count(totals), 1), 503)
    servers.start()
    assert (count(totals), count(erased)) == (3, 0)


def test_a_restored_csp_gets_its_journal_back_before_the_next_answer(servers, snap):
    dataset = servers.new_dataset(PEOPLE, people(3))
    upload = dataset.upload(people(5))
    assert count(dataset) == 8
    analytics_back, csp_back = snap(servers.analytics), snap(servers.csp)
    dataset.withdraw(upload)
    csp_back()
    servers.start()
    assert count(dataset) == 3
    analytics_back()
    servers.start()
    assert count(dataset) == 3


def test_a_withdrawal_that_the_csp_has_not_recorded_is_not_acknowledged(servers):
    dataset = servers.new_dataset(PEOPLE, people(3))
    upload = dataset.upload(people(5))
    path = f"/v1/datasets/{dataset.name}/uploads/{upload.id}"
    with servers.analytics_to_csp.dropping(lambda message: "POST /v1/journals" in message.line):
        reply = servers.analytics.request("DELETE", path, token=servers.analytics.token)
    assert "has taken effect" in str(problem_of(reply, 503))
    servers.analytics.kill()
    servers.start()
    assert count(dataset) == 3
    assert servers.csp.select("SELECT fate FROM journal WHERE id = ?", upload.id) == [
        ("withdrawn",)
    ]


def test_a_journal_of_several_pages_is_taken_in_whole(servers):
    dataset = servers.new_dataset(PEOPLE, people(3))
    path = f"/v1/journals/{dataset.name}?id={dataset.info().id}"
    facts = {"fate": "stored", "rows": 1, "owner_tag": None, "replaced_by": None}
    for page in range(5):
        records = [{"id": f"u{page}-{n}", **facts} for n in range(PAGE_RECORDS)]
        reply = servers.csp.request(
            "POST", path, token=servers.credential, json={"records": records}
        )
        assert reply.is_success
    servers.csp.kill()
    servers.start()
    with pytest.raises(crypte.Conflict, match=f"lacks {5 * PAGE_RECORDS:,} of"):
        count(dataset)
    dataset.accept_loss()
    assert count(dataset) == 3


def test_a_spent_budget_survives_restoring_one_server_after_the_other(servers, snap):
    dataset = servers.new_dataset(PEOPLE, people(3), budget=2)
    analytics_back, csp_back = snap(servers.analytics), snap(servers.csp)
    count(dataset, 2)
    analytics_back()
    servers.analytics.settings["watch_csp"] = True
    servers.start()
    assert eventually(lambda: servers.analytics.select("SELECT 1 FROM ledger"))
    export = dataset.ledger().model_dump(mode="json")
    csp_back()
    servers.start()
    assert eventually(lambda: ready(servers.csp) == 503)
    assert ready(servers.analytics) == 503
    problem_of(servers.ask(private_count(dataset), 1), 409)

    with pytest.raises(crypte.Conflict, match="add up"):
        recover(servers.csp, json.dumps(export | {"entries": []}))
    with pytest.raises(crypte.InvalidInput, match="not JSON"):
        recover(servers.csp, json.dumps(export)[:-9])
    assert "1 entries" in recover(servers.csp, json.dumps(export, indent=2).encode("utf-16"))
    assert (ready(servers.csp), ready(servers.analytics)) == (200, 200)
    with pytest.raises(crypte.BudgetExceeded):
        count(dataset, 1)


def test_clients_notice_two_restored_servers(servers, snap, caplog):
    dataset = servers.new_dataset(PEOPLE, people(3), budget=10)
    upload = dataset.upload(people(5))
    backs = snap(servers.analytics), snap(servers.csp)
    dataset.withdraw(upload)
    servers.client.sql(private_count(dataset), epsilon=1)
    export = servers.csp.request(
        "GET", f"/v1/datasets/{dataset.name}/ledger", token=servers.csp.token
    )
    for go_back in backs:
        go_back()
    servers.start()

    anew = servers.connect(servers.analytics.token)
    own = anew.dataset(dataset.name)
    for call in (
        lambda: anew.sql(private_count(dataset), epsilon=1),
        lambda: count(own, 1),
        own.budget,
        own.ledger,
    ):
        with pytest.raises(crypte.Conflict, match="seen entry 1 "):
            call()
    assert servers.charges(dataset) == []
    assert [each.withdrawn for each in own.uploads()] == [False, True]
    assert "withdrawn anew" in caplog.text

    assert servers.ask(private_count(dataset), 2).is_success  # that client's word stops no one else
    run_cli(anew.profile, "ledger", dataset.name, "--accept-restore")
    count(own, 3)
    forked = mirror_of(servers.analytics)
    for text in (export.text, forked, export.text):  # an export that turns up late still counts
        recover(servers.csp, text)
    count(own, 4)
    assert own.ledger().budget.spent == 10


def test_a_client_without_a_state_folder_still_asks_and_remembers(
    servers, snap, monkeypatch, tmp_path
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    dataset = servers.new_dataset(PEOPLE, people(3))
    backs = snap(servers.analytics), snap(servers.csp)
    assert count(dataset) == 3
    for go_back in backs:
        go_back()
    servers.start()
    with pytest.raises(crypte.Conflict, match="seen entry 1 "):
        count(dataset)
    dataset.accept_restore()
    assert count(dataset) == 3


def test_a_revoked_token_stays_revoked(servers, snap):
    dataset = servers.new_dataset(PEOPLE, people(1))
    gone, kept = (servers.client.create_token(n, "analyst", [dataset.name]) for n in ("ann", "bob"))
    go_back = snap(servers.analytics)
    servers.client.revoke_token(gone.id)
    go_back()
    servers.start()
    problem_of(servers.ask(private_count(dataset), EXACT, token=gone.token), 401)
    assert servers.ask(private_count(dataset), EXACT, token=kept.token).json()["rows"] == [[1]]
    assert [token.name for token in servers.client.tokens() if token.revoked] == ["ann"]
