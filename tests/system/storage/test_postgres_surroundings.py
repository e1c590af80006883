"""PostgreSQL as operators have it: behind PgBouncer, with a lesser role, or out of room."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import make_url

import crypte
from crypte_csp.app import open_database
from tests.support.csp_store import CspStore, command, order_for, settings_for
from tests.support.data import PEOPLE, people, private_count
from tests.support.servers.deployment import Deployment

pytestmark = pytest.mark.slow


def test_two_servers_behind_pgbouncer_spend_exactly_the_budget(postgres, tmp_path):
    with postgres.pooled(3) as new_database, Deployment(tmp_path, new_database) as servers:
        dataset = servers.new_dataset(PEOPLE, people(5), budget=100)

        def ask(_):
            return servers.ask(private_count(dataset), 1).status_code

        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(ask, range(120))) == [200] * 100 + [403] * 20
        assert len(servers.charges(dataset)) == 100


def test_a_transaction_neither_needs_nor_leaves_anything_in_a_pooled_session(postgres, tmp_path):
    def settings():
        names = "lock_timeout", "idle_in_transaction_session_timeout", "synchronous_commit"
        return "SELECT " + ", ".join(f"current_setting('{name}')" for name in names)

    with (
        postgres.pooled(1) as new_database,
        closing(CspStore(tmp_path, url := new_database())) as store,
        psycopg.connect(url, autocommit=True) as neighbour,
    ):
        store.release(order_for(store.info))
        command(store.settings, "backup", tmp_path / "backup")  # pg_dump empties search_path
        neighbour.execute("SET synchronous_commit = off")
        assert store.execute(settings()) == [("1min", "1min", "on")]
        assert neighbour.execute(settings()).fetchall() == [("0", "0", "off")]
        held = "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND objid > 0"
        assert store.execute(held) == [(1,)]
        assert neighbour.execute(held).fetchall() == [(0,)]
        with closing(CspStore(tmp_path, url)) as restarted:
            assert restarted.export().budget.spent == 1


def test_grant_all_is_not_enough_and_the_error_says_what_is(postgres, tmp_path):
    url = make_url(own := postgres.new_database())
    role = f"role_of_{url.database}"
    lesser = settings_for(tmp_path, url.set(username=role).render_as_string(hide_password=False))
    with psycopg.connect(own, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'")
        admin.execute(f"GRANT ALL ON DATABASE {url.database} TO {role}")
        with pytest.raises(crypte.InvalidInput, match="must own the database"):
            command(lesser, "restore", tmp_path / "any")
        with pytest.raises(crypte.InvalidInput, match="must own the database") as refusal:
            open_database(lesser)
        admin.execute(str(refusal.value).partition("Run: ")[2])
    open_database(lesser).close()


def test_a_database_that_says_it_is_full_is_not_ready_until_a_write_works(postgres, tmp_path):
    with closing(CspStore(tmp_path, postgres.new_database())) as store:
        store.execute(
            "CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql "
            "AS 'BEGIN RAISE disk_full; END'; "
            "CREATE EVENT TRIGGER no_room ON ddl_command_start EXECUTE FUNCTION refuse()"
        )
        for attempt in (lambda: store.execute("CREATE TABLE t ()"), store.database.probe):
            with pytest.raises(crypte.Unavailable, match="CSP's disk is full"):
                attempt()
        store.execute("DROP EVENT TRIGGER no_room")
        store.database.probe()
