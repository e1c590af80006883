"""The link to a database off loopback. `hostaddr` keeps each connection here on loopback."""

from contextlib import closing

import pytest

import crypte
from crypte_common.server.backends import store_url
from crypte_csp.app import open_database
from tests.support.csp_store import CspStore, command, settings_for
from tests.support.servers.postgres import Postgres, installed_programs

NAME = "db.invalid"


def as_if_remote(url, name=NAME):
    return url.replace("127.0.0.1", name) + "?hostaddr=127.0.0.1"


@pytest.mark.parametrize(
    ("place", "variables", "mode"),
    [
        ("127.0.0.1/csp", {}, None),
        ("[::1]/csp?sslmode=disable", {}, "disable"),
        ("/csp", {}, None),
        ("/csp?host=/socket", {}, None),
        ("localhost/csp", {"PGHOST": NAME}, None),
        (f"{NAME}/csp", {}, "verify-full"),
        (f"{NAME}/csp?sslmode=require", {}, "require"),
        (f"{NAME}/csp", {"PGSSLMODE": "verify-ca"}, "verify-ca"),
        (f"localhost/csp?host={NAME}", {}, "verify-full"),
        (f"/csp?host=localhost,{NAME}", {}, "verify-full"),
        (f"/csp?host=localhost&host={NAME}", {}, "verify-full"),
        ("localhost/csp?hostaddr=192.0.2.1", {}, "verify-full"),
        ("/csp", {"PGHOST": NAME}, "verify-full"),
        ("/csp?service=csp", {}, "verify-full"),
    ],
)
def test_whatever_names_another_host_asks_for_tls(tmp_path, monkeypatch, place, variables, mode):
    monkeypatch.setattr("os.environ", variables)
    url = store_url(settings_for(tmp_path, f"postgresql://csp@{place}"))
    assert url.query.get("sslmode") == mode


@pytest.mark.parametrize("mode", ["disable", "allow", "prefer"])
def test_a_mode_that_may_go_without_tls_is_refused(tmp_path, mode):
    with pytest.raises(crypte.InvalidInput, match=f"needs TLS, which sslmode={mode}"):
        store_url(settings_for(tmp_path, f"postgresql://csp@{NAME}/csp?sslmode={mode}"))


def test_neither_a_server_nor_a_backup_goes_on_without_tls(postgres, tmp_path):
    settings = settings_for(tmp_path, as_if_remote(postgres.new_database()))
    for use in (open_database, lambda _: command(settings, "backup", tmp_path / "backup")):
        with pytest.raises(crypte.InvalidInput, match="does not support SSL"):
            use(settings)


@pytest.mark.usefixtures("postgres")
def test_the_certificate_must_be_trusted_and_name_the_host(tmp_path):
    with Postgres(installed_programs(), tls_name=NAME) as server:
        url, trust = server.new_database(), f"&sslrootcert={server.certificate}"
        for wrong, cause in [
            (as_if_remote(url), "certificate"),
            (as_if_remote(url, "other.invalid") + trust, "does not match host name"),
        ]:
            with pytest.raises(crypte.InvalidInput, match=cause):
                open_database(settings_for(tmp_path, wrong))
        with closing(CspStore(tmp_path, as_if_remote(url) + trust)) as store:
            own_link = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
            assert store.execute(own_link) == [(True,)]
            command(store.settings, "backup", tmp_path / "backup")
        assert (tmp_path / "backup").stat().st_size
