"""Owners see a dataset's terms, and nothing is uploaded under terms that they did not accept."""

import asyncio
import itertools
import json
import os
from contextlib import ExitStack, closing
from unittest import mock

import pytest

import crypte
from crypte.connection.modes import Blocking
from crypte.connection.session import Session
from crypte_common.wire.certificates import fingerprints
from crypte_common.wire.tokens import reader_pass
from tests.support.cli import run_cli
from tests.support.servers.server_process import ServerProcess
from tests.support.waiting import eventually

LETTERS = {"columns": {"x": {"values": ["A", "B"]}}}
ROWS = [{"x": "A"}]
_numbers = itertools.count()


def create(operator, name=None, schema=LETTERS, budget=1, delta=None):
    name = name or f"terms{next(_numbers)}"
    with as_the_operators_user():
        return operator.create_dataset(name, schema, budget=budget, delta=delta, key_bits=2048)


def as_the_operators_user():
    return mock.patch.dict(os.environ, XDG_STATE_HOME=os.environ["XDG_STATE_HOME"] + "-operator")


def invitation(operator, dataset):
    return operator.profile.invitation(operator.create_token("ada", "owner", [dataset.name]).token)


def refusal(action, *arguments, **options):
    with pytest.raises(crypte.InvalidInput) as caught:
        action(*arguments, **options)
    return str(caught.value)


def shown(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "crypte"]


@pytest.fixture
def invited():
    """The dataset as an invited owner sees it."""
    with ExitStack() as stack:

        def connect(operator, dataset, **overrides):
            owner = crypte.connect(invitation(operator, dataset), **overrides)
            return stack.enter_context(owner).dataset(dataset.name)

        yield connect


class Secured:
    """Two servers, of which the CSP speaks TLS."""

    def __init__(self, root, stack):
        self.csp, self.analytics = (
            stack.enter_context(closing(ServerProcess(name, root))) for name in ("csp", "analytics")
        )
        self.csp.settings["tls_names"] = "127.0.0.1"
        self.certificate, self._stack = self.csp.folder / "tls.crt", stack
        self._start()

    def renew(self):
        self.csp.kill()
        self.analytics.kill()
        self.certificate.unlink()
        self._start()

    def _start(self):
        servers, urls = (self.csp, self.analytics), []
        for server in servers:
            server.launch()
        for server in servers:
            server.send_settings()
            urls.append(server.process.stdout.readline().decode().strip())
            assert urls[-1], server.logged().decode()
            server.settings["port"] = int(urls[-1].rpartition(":")[2])
            self.analytics.settings["csp_url"] = urls[0]
        assert eventually(
            lambda: not self.analytics.select("SELECT 1 FROM tokens WHERE NOT published")
        )
        [self.fingerprint] = fingerprints(self.certificate)
        operator = crypte.connect(
            csp_url=urls[0],
            analytics_url=urls[1],
            token=self.analytics.token,
            csp_token=self.csp.token,
            csp_certificate=self.certificate.read_text(),
        )
        self.operator = self._stack.enter_context(operator)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with ExitStack() as stack:
        yield Secured(tmp_path_factory.mktemp("secured"), stack)


@pytest.fixture
def remote(secured, monkeypatch):
    """The same servers, with a CSP that this process takes to be off loopback."""
    monkeypatch.setenv("no_proxy", "*")
    csp = Session.csp.func

    def far_away(session):
        if "far_csp" not in vars(session):
            session.far_csp = csp(session)
            session.far_csp.loopback = False
        return session.far_csp

    monkeypatch.setattr(Session, "csp", property(far_away))
    return secured


def test_ordinary_terms_are_shown_once(client, invited, caplog):
    owner = invited(client, create(client, budget=10, delta=1e-4))
    owner.upload(ROWS)
    owner.upload(ROWS)
    [text] = shown(caplog)
    assert str(owner.terms()) in text
    for fact in ("epsilon 10 and delta 0.0001", "is one row", "'x'", client.csp_url):
        assert fact in text


def test_terms_name_the_cap_and_keep_text_as_text(client):
    schema = {"columns": {"a\u202eb": {"boolean": True}}, "person": {"id": "who", "max_rows": 3}}
    terms = create(client, schema=schema).terms()
    assert isinstance(terms, crypte.Terms)
    assert "all of one person's rows at one owner, of which at most 3 count." in str(terms)
    assert all(line.isprintable() for line in str(terms).split("\n"))


@pytest.mark.parametrize(
    ("keys", "rows", "said", "unsaid"),
    [
        ({}, False, ["within one upload, at most 2.", "Someone in k uploads"], ["hash", "link"]),
        ({}, True, ["Someone at k owners", "hash of each", "no other owner's"], ["joined"]),
        (
            {"register": "NHS"},
            True,
            ["at all owners", "hash of each", "'NHS'", "other owners' rows", "any other dataset"],
            ["k owners"],
        ),
    ],
)
def test_terms_say_how_far_people_are_linked(client, keys, rows, said, unsaid):
    schema = LETTERS | {"rows": rows, "person": {"id": "who", "max_rows": 2} | keys}
    text = str(create(client, schema=schema).terms())
    assert [each for each in said + unsaid if each in text] == said


def test_an_owner_who_agreed_before_ids_were_uploaded_agrees_once_more(client, invited, tmp_path):
    schema, rows = LETTERS | {"person": {"id": "who", "max_rows": 2}}, [{"who": 1, "x": "A"}]
    owner = invited(client, create(client, schema=schema))
    owner.accept_terms()
    for record in (tmp_path / "state" / "crypte" / "terms" / "v1").iterdir():
        stored = json.loads(record.read_text())
        del stored["terms"]["has_ids"]  # which leaves what 0.4.0 stored
        record.write_text(json.dumps(stored))
    message = refusal(owner.upload, rows)
    assert "A masked hash of each person's id is now uploaded too" in message
    assert "was one person's rows within one upload, at most 2, and is now all of" in message
    assert ("damaged" in message, owner.uploads()) == (False, [])
    owner.accept_terms()
    assert owner.upload(rows).rows == 2


def test_loose_terms_must_be_accepted_by_name(client, invited):
    owner = invited(client, create(client, budget=10**14, delta=0.99))
    message = refusal(owner.upload, "no such file.csv")
    assert f"terms {owner.name} --accept --epsilon {10**14} --delta 0.99" in message
    for named in ((), (1e14,), (None, 0.99), (1e15, 0.99), (1e14, 0.9), ("sNaN", "much")):
        assert "Nothing was accepted" in refusal(owner.accept_terms, *named)
    assert "plain HTTP" in refusal(owner.accept_terms, 1e14, 0.99, "")
    assert refusal(owner.upload, ROWS) == message
    assert owner.uploads() == []
    owner.accept_terms(epsilon=1e14, delta="0.99")
    owner.upload(ROWS)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({}, None),
        ({"budget": 2}, "epsilon was 1, and is now 2"),
        ({"delta": 1e-6}, "delta was 0, and is now 0.000001"),
        ({"schema": {"columns": {"x": {"values": ["A", "B", "C"]}}}}, "schema has changed"),
    ],
)
def test_a_dataset_made_anew_needs_the_same_terms(client, invited, tmp_path, change, told):
    invited(client, dataset := create(client)).upload(ROWS)
    dataset.delete()
    owner = invited(client, create(client, dataset.name, **change), receipts_dir=tmp_path / "new")
    if told:
        assert told in refusal(owner.upload, ROWS)
        owner.accept_terms()
    owner.upload(ROWS)


def test_swapping_one_address_is_no_first_upload(client, servers, invited):
    invited(client, dataset := create(client)).upload(ROWS)
    other = create(servers.client, dataset.name)
    swapped = invited(servers.client, other, analytics_url=client.analytics_url + "/")
    assert "The CSP has changed" in refusal(swapped.upload, ROWS)
    dataset.delete()
    dataset = create(client, dataset.name, budget=2)
    swapped = invited(client, dataset, analytics_url=servers.client.analytics_url)
    assert "epsilon was 1" in refusal(swapped.upload, ROWS)


def test_the_same_keys_at_another_address_are_the_same_csp(servers, invited):
    invited(servers.client, dataset := create(servers.client)).upload(ROWS)
    invited(servers.client, dataset, csp_url=f"http://127.0.0.1:{servers.csp.port}").upload(ROWS)


def test_an_invitation_cannot_bring_its_own_consent(client, invited, tmp_path, monkeypatch):
    dataset = create(client, budget=50)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("XDG_STATE_HOME", str(tmp_path / "sent"))
        invited(client, dataset).accept_terms(50)
    for folder in ("crypte", "crypte/receipts", "crypte/terms"):
        owner = invited(client, dataset, receipts_dir=tmp_path / "sent" / folder)
        assert "by name" in refusal(owner.upload, ROWS)


@pytest.mark.parametrize("damage", [b"", b"\xff{", b'{"version": 2}'])
def test_a_damaged_record_stops_the_upload(client, invited, tmp_path, damage):
    owner = invited(client, create(client))
    owner.accept_terms()
    record, _ = (tmp_path / "state" / "crypte" / "terms" / "v1").iterdir()
    record.write_bytes(damage)
    assert f"{record}, is damaged" in refusal(owner.upload, ROWS)
    owner.accept_terms()
    owner.upload(ROWS)


def test_the_keys_that_were_checked_are_not_fetched_again(client, invited, monkeypatch):
    owner, asked, send = invited(client, create(client)), [], Blocking.send

    async def recording(self, to, *request):
        asked.append(to.title)
        return await send(self, to, *request)

    monkeypatch.setattr(Blocking, "send", recording)
    owner.upload(ROWS)
    assert asked.count("CSP") == 1


def test_the_commands(client, saved):
    loose, ordinary, table = create(client, budget=50), create(client), saved("x\nA\n")
    profile, terms = invitation(client, loose), str(loose.terms())
    assert run_cli(profile, "terms", loose.name).stdout == terms + "\n"
    assert terms in run_cli(profile, "upload", loose.name, table, "--check").stderr
    run_cli(profile, "terms", loose.name, "--epsilon", "50", status=2)
    assert terms in run_cli(profile, "upload", loose.name, table, status=1).stderr
    run_cli(profile, "terms", loose.name, "--accept", "--epsilon", "50")
    assert terms not in run_cli(profile, "upload", loose.name, table).stderr
    first = run_cli(invitation(client, ordinary), "upload", ordinary.name, table)
    assert first.stderr.count(str(ordinary.terms())) == 1


def test_off_loopback_the_fingerprint_is_needed_until_the_keys_are_confirmed(remote, invited):
    first, second, third = (create(remote.operator) for _ in range(3))
    owner, old = invited(remote.operator, first), remote.fingerprint
    for message in (
        refusal(owner.upload, ROWS),
        refusal(owner.accept_terms),
        refusal(owner.accept_terms, fingerprint="00" * 32),
    ):
        assert "--accept --fingerprint FINGERPRINT" in message
        assert old.replace(":", "") not in message.replace(":", "").upper()
    owner.accept_terms(fingerprint=old.replace(":", "").lower())
    invited(remote.operator, second).upload(ROWS)

    bundle = remote.certificate.read_text()
    remote.renew()
    bundle += remote.certificate.read_text()
    for dataset in (first, second):
        invited(remote.operator, dataset).upload(ROWS)
    owner = invited(remote.operator, third, csp_certificate=bundle)
    assert "not confirmed" in refusal(owner.upload, ROWS)
    assert "not the fingerprint" in refusal(owner.accept_terms, fingerprint=old)
    remote.operator.dataset(first.name).delete()
    anew = invited(remote.operator, create(remote.operator, first.name))
    assert "not confirmed" in refusal(anew.upload, ROWS)
    owner.accept_terms(fingerprint=remote.fingerprint)
    owner.upload(ROWS)


def test_the_fingerprint_in_async_mode(remote):
    dataset = create(remote.operator)

    async def upload(profile):
        async with crypte.connect_async(profile) as client:
            owner = client.dataset(dataset.name)
            with pytest.raises(crypte.InvalidInput, match="not confirmed"):
                await owner.upload(ROWS)
            await owner.accept_terms(fingerprint=remote.fingerprint)
            return await owner.upload(ROWS)

    assert asyncio.run(upload(invitation(remote.operator, dataset))).rows == 1


def test_a_token_in_an_invitation_does_not_make_its_holder_the_operator(client, remote, invited):
    dataset = create(client, budget=50)
    token = client.create_token("posing", "owner", [dataset.name]).token
    with crypte.connect(client.profile, token=token, csp_token=reader_pass(token)) as owner:
        assert "by name" in refusal(owner.dataset(dataset.name).upload, ROWS)

    false_csps = create(remote.operator)
    assert "not confirmed" in refusal(false_csps.upload, ROWS)


def test_a_fresh_budget_under_an_old_name_is_shown_and_named_again(client, invited, caplog):
    owner = invited(client, dataset := create(client, budget=50))
    owner.accept_terms(epsilon=50)
    dataset.delete()
    assert "by name" in refusal(
        invited(client, create(client, dataset.name, budget=50)).upload, ROWS
    )

    invited(client, dataset := create(client)).upload(ROWS)
    dataset.delete()
    invited(client, create(client, dataset.name)).upload(ROWS)
    assert ["fresh budget" in text for text in shown(caplog)] == [False, True]


def test_the_csps_operator_is_not_asked(remote, invited, caplog):
    dataset = create(remote.operator, budget=50)
    with as_the_operators_user():
        dataset.upload(ROWS)
    assert not shown(caplog)
    assert "by name" in refusal(invited(remote.operator, dataset).upload, ROWS)
