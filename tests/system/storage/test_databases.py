"""What either database promises: consistent reads, one writer, and clear refusals."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import text

import crypte
import crypte_analytics.app
from crypte_csp.app import open_database
from tests.support.csp_store import CspStore, command, order_for, settings_for

SPENT = text("SELECT spent FROM periods")


def test_a_read_sees_one_state_throughout(store):
    order = order_for(store.info)
    with store.database.reading() as connection:
        assert connection.scalar(SPENT) == "0"
        store.release(order)
        assert connection.scalar(SPENT) == "0"
    assert store.export().budget.spent == 1


def test_stores_that_open_together_share_one_secret_and_one_budget(new_database, tmp_path):
    url, together = new_database(), threading.Barrier(4)
    migrating = threading.Lock()  # Alembic's own state is global to a process

    def spend(_):
        with migrating:
            store = CspStore(tmp_path, url)
        with closing(store):
            if together.wait() == 0:
                store.create("people")
            together.wait()
            info, granted = store.datasets.info("people"), 0
            while True:
                try:
                    store.release(order_for(info, "0.25"))
                except crypte.BudgetExceeded:
                    store.export().verify()
                    return granted
                granted += 1

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(spend, range(4))) == 40


def test_an_erasure_that_a_reader_delays_is_logged_and_made_up_for(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("crypte_common.server.backends._PATIENCE_SECONDS", 0)

    def is_on_disk():
        return any(b"forget me" in file.read_bytes() for file in tmp_path.glob("csp.db*"))

    with closing(CspStore(tmp_path, None)) as store:
        store.execute("CREATE TABLE notes AS SELECT 'forget' || ' me' AS note")
        with store.database.reading() as reader:
            assert reader.scalar(text("SELECT note FROM notes")) == "forget me"
            store.execute("DELETE FROM notes")
            store.database.erase_deleted()
            assert "keeps deleted rows" in caplog.text
            assert is_on_disk()
        store.database.erase_deleted()
        assert not is_on_disk()


def test_a_newer_store_is_refused_and_left_alone(store):
    store.execute("UPDATE alembic_version SET version_num = 'from_the_future'")
    with pytest.raises(crypte.InvalidInput, match="newer release"):
        open_database(store.settings)
    assert store.execute("SELECT * FROM alembic_version") == [("from_the_future",)]


def test_the_servers_cannot_share_a_database(postgres, tmp_path):
    settings = settings_for(tmp_path, postgres.new_database())
    open_database(settings).close()
    with pytest.raises(crypte.InvalidInput, match="other server"):
        crypte_analytics.app.open_database(settings)


def test_a_cut_connection_is_unavailable_once(postgres, tmp_path):
    url = postgres.new_database()
    with closing(CspStore(tmp_path, url)) as store, closing(CspStore(tmp_path, url)) as other:
        other.execute(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        with pytest.raises(crypte.Unavailable):
            store.datasets.all()
        assert store.datasets.all() == []


def test_no_refusal_shows_the_password(postgres, tmp_path):
    url = postgres.new_database()
    for wrong in (f"{url}_absent", url.replace("postgresql", "mysql"), url.replace("://", " ")):
        with pytest.raises(crypte.InvalidInput) as refusal:
            open_database(settings_for(tmp_path, wrong))
        assert postgres.password not in str(refusal.value)


def test_backup_and_restore_overwrite_nothing(store, tmp_path):
    command(store.settings, "backup", backup := tmp_path / "backup")
    store.release(order_for(store.info))
    for name in ("backup", "restore"):
        with pytest.raises(crypte.Conflict, match="already"):
            command(store.settings, name, backup)
    assert store.export().budget.spent == 1


@pytest.mark.parametrize("content", [b"", b"not a backup, " * 100], ids=["empty", "text"])
def test_a_file_that_is_no_backup_is_not_restored(new_database, tmp_path, content):
    (backup := tmp_path / "backup").write_bytes(content)
    with pytest.raises(crypte.InvalidInput):
        command(settings_for(tmp_path / "csp", new_database()), "restore", backup)
    assert not list(tmp_path.glob("csp/*"))


def test_a_backup_names_the_folder_that_is_missing(store, tmp_path):
    with pytest.raises(crypte.InvalidInput, match="absent does not exist"):
        command(store.settings, "backup", tmp_path / "absent" / "backup")


def test_a_move_that_fails_leaves_postgres_empty(postgres, tmp_path):
    with closing(CspStore(tmp_path / "old", None)) as store:
        store.create("people")
        store.execute("UPDATE periods SET spent = char(0)")  # only SQLite takes that
        command(store.settings, "backup", tmp_path / "backup")
    settings = settings_for(tmp_path / "new", postgres.new_database())
    for _ in range(2):  # it would otherwise be a conflict
        with pytest.raises(crypte.InvalidInput, match="NUL"):
            command(settings, "restore", tmp_path / "backup")
