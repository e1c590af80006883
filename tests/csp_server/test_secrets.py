"""Keys and shares are encrypted at rest, under a secret that can be rotated."""

from contextlib import closing

import pytest

import crypte
from crypte_common.server.row_store import RowStore
from crypte_csp import vault
from crypte_csp.row_shares import RowShares
from tests.support.csp_store import CspStore, command, order_for
from tests.support.opened_keys import decrypted
from tests.support.searching import places_of

BLOCK = b"the CSP's share of an index block"


class Crash(Exception):
    pass


@pytest.fixture
def released(store):
    """Puts a value in each encrypted column."""
    order = order_for(store.info)
    rows = RowStore(store.database, store.settings)
    RowShares(store.database, store.vault, rows).keep_index_block(order, order.dataset_id, 0, BLOCK)
    return order, store.release(order).share


def assert_opens_everything(store, released):
    order, share = released
    assert store.datasets.info("people").id == order.dataset_id
    assert store.ledger.admit(order).share == share
    [(block,)] = store.execute("SELECT share FROM index_blocks")
    assert store.vault.decrypt(block, "index_blocks", order.dataset_id, order.attempt, 0) == BLOCK


def reopened(store):
    url = store.settings.database_url
    return closing(CspStore(store.settings.state_dir, url and url.get_secret_value()))


def test_no_key_or_share_is_stored_in_the_clear(store, released):
    (order, share), keys = released, store.keys("people")
    stored = {}
    for name, table in store.database.tables.items():
        values = (value for row in store.execute(f"SELECT * FROM {table}") for value in row)
        stored[name] = b"".join(v if isinstance(v, bytes) else str(v).encode() for v in values)
    assert places_of(order.query_id.encode(), stored) == {"ledger"}
    for secret in (
        keys.prime,
        keys.unsealing,
        share,
        BLOCK,
        store.secret_file.read_bytes().strip(),
    ):
        assert not places_of(secret, stored)
    [(value,)] = store.execute("SELECT share FROM ledger")
    assert decrypted(store, value, "ledger", order.dataset_id, order.query_id) == share
    assert store.secret_file.stat().st_mode & 0o777 == 0o600


def test_a_value_opens_in_its_own_row_only(store):
    one, _ = store.create("one"), store.create("two")
    store.execute(f"UPDATE periods SET keys = (SELECT keys FROM periods WHERE id = '{one.id}')")
    assert store.keys("one")
    with pytest.raises(crypte.CrypteError, match="altered"):
        store.keys("two")


def test_a_lost_or_wrong_secret_is_refused_and_not_replaced(store):
    store.secret_file.unlink()
    with pytest.raises(crypte.InvalidInput, match="Put it back"):
        reopened(store)
    assert not store.secret_file.exists()
    for content, cause in (("x" * 32, "Put it back"), ("short", "32 or more")):
        store.secret_file.write_text(content)
        with pytest.raises(crypte.InvalidInput, match=cause):
            reopened(store)
        assert store.secret_file.read_text() == content


def test_a_running_server_follows_a_rotation(store, released):
    old = store.secret_file.read_text()
    command(store.settings, "rotate")
    assert old not in store.secret_file.read_text()
    store.create("later")
    assert_opens_everything(store, released)
    with reopened(store) as restarted:
        assert_opens_everything(restarted, released)
        assert restarted.keys("later")


@pytest.mark.parametrize("step", range(5))
def test_a_rotation_survives_a_crash_at_any_step(store, released, monkeypatch, step):
    steps = iter(range(5))  # the file grows, three tables change, the file shrinks

    def crashing_after(action):
        def run(*arguments):
            action(*arguments)
            if next(steps) == step:
                raise Crash

        return run

    def write_secrets(path, lines):
        if len(lines) == 1 and next(steps) == step:
            raise Crash
        grow(path, lines)

    grow = crashing_after(vault.write_secrets)
    with monkeypatch.context() as patch:
        patch.setattr(vault, "write_secrets", write_secrets)
        patch.setattr(vault.Vault, "_encrypt_anew", crashing_after(vault.Vault._encrypt_anew))
        with pytest.raises(Crash):
            store.vault.rotate(keep_file=False)
    with reopened(store) as restarted:
        assert_opens_everything(restarted, released)
        restarted.vault.rotate(keep_file=False)
    assert len(store.secret_file.read_text().split()) == 1
    assert_opens_everything(store, released)


def test_a_secret_from_the_operator_is_rotated_without_writing_its_file(store, released):
    with pytest.raises(crypte.InvalidInput, match="last line"):
        command(store.settings, "rotate", "--keep-file")
    store.secret_file.write_text(both := store.secret_file.read_text() + "y" * 32)
    command(store.settings, "rotate", "--keep-file")
    assert store.secret_file.read_text() == both
    store.secret_file.write_text("y" * 32)
    with reopened(store) as restarted:
        assert_opens_everything(restarted, released)
