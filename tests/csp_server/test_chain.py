"""The hash chain, and what recovery makes of a mirror."""

from contextlib import closing
from decimal import Decimal

import pytest

import crypte
from crypte_common.accounting.chain import Chain
from crypte_common.wire.datasets import Allowance
from crypte_common.wire.journal import Comparison
from crypte_csp.journal import Journal
from crypte_csp.recovery import Recovery
from tests.support.csp_store import CspStore, command, order_for, settings_for
from tests.support.opened_keys import hash_of

HASHED = ["number", "time", "kind", "analyst", "query_id", "epsilon", "delta", "allowance", "order"]


@pytest.fixture
def restored(store, new_database, tmp_path):
    """A copy of `store` from before its last three entries."""
    store.release(order_for(store.info, query_id="before"))
    command(store.settings, "backup", tmp_path / "backup")
    store.release(order_for(store.info, "2", query_id="after"))
    store.ledger.allow(store.info.id, Allowance(analyst="ann", epsilon="3.5"))
    store.release(order_for(store.info, "0.5", analyst="bob"))
    folder, url = tmp_path / "restored", new_database()
    command(settings_for(folder, url), "restore", tmp_path / "backup")
    with closing(CspStore(folder, url, secret_file=store.secret_file)) as restored:
        yield restored


def recover(store, ledger, entries=None):
    mirror = Chain(dataset_id=ledger.dataset_id, entries=entries or ledger.entries)
    return command(store.settings, "recover", "-", stdin=mirror.model_dump_json())


def test_an_export_follows_the_documented_format_and_shows_any_change(store):
    for epsilon in ("1", "0.5"):
        store.release(order_for(store.info, epsilon))
    store.ledger.allow(store.info.id, Allowance(analyst="ann", epsilon=0, ahead=True))
    ledger, last = store.export(), hash_of("crypte ledger 1", store.info.id)
    for entry in ledger.model_dump(mode="json")["entries"]:
        last = hash_of(last, *(str(entry[name] or "") for name in HASHED))
        assert entry == {name: entry[name] for name in HASHED} | {"hash": last}

    first, second, third = ledger.entries
    ledger.verify(second.head)
    renamed = second.model_copy(update={"analyst": "bob"})
    for entries, cause in (
        ((first, renamed, third), "broken at entry 2"),
        ((first, third), "broken at entry 2"),
        ((first,), "do not add up"),
        ((first, renamed.chained_to(first.head)), "lacks entry 2"),
    ):
        with pytest.raises(crypte.Conflict, match=cause):
            ledger.model_copy(update={"entries": entries}).verify(second.head)


def test_recovery_restores_budget_delta_allowances_and_ids(store, restored):
    info, ledger = store.info, store.export()
    head = ledger.entries[-1].head
    with pytest.raises(crypte.Conflict, match="crypte-csp recover"):
        restored.release(order_for(info, head=head))
    assert "people: 3 entries" in recover(restored, ledger)
    assert "people: 0 entries" in recover(restored, ledger)
    assert restored.export() == ledger
    assert restored.datasets.info("people") == store.datasets.info("people")
    with pytest.raises(crypte.Conflict, match="was charged"):
        restored.release(order_for(info, "2", query_id="after", head=head))
    with pytest.raises(crypte.BudgetExceeded, match="allowance"):
        restored.release(order_for(info, "0.6", head=head))
    assert [e.number for e in restored.release(order_for(info, "0.5", head=head)).entries] == [5]


def test_recovery_keeps_what_was_recorded_since_the_restore(store, restored):
    info, ledger = store.info, store.export()
    share = restored.release(since := order_for(info, "0.25")).share
    restored.release(again := order_for(info, "2", query_id="after"))
    restored.ledger.allow(info.id, Allowance(analyst="ann", epsilon=9, ahead=True))
    recover(restored, ledger)
    restored.export().verify(ledger.entries[-1].head)
    assert restored.export().budget.spent == Decimal("5.75")
    assert restored.datasets.info("people").allowances["ann"].total == 9
    comparison = Comparison(head=ledger.entries[-1].head, lacks_uploads=False)
    Journal(restored.database).conclude(info.id, comparison)
    assert restored.ledger.admit(since).share == share
    with pytest.raises(crypte.Conflict, match="was charged"):
        restored.ledger.admit(again)


def test_a_short_or_broken_mirror_changes_nothing(store):
    for _ in range(3):
        store.release(order_for(store.info))
    ledger = store.export()
    assert "0 entries" in recover(store, ledger, ledger.entries[:1])
    with pytest.raises(crypte.Conflict, match="broken"):
        recover(store, ledger, ledger.entries[1:])
    with pytest.raises(crypte.InvalidInput, match="mirror"):
        command(store.settings, "recover", "-", stdin="{")
    assert store.export() == ledger


def test_recovery_brings_back_the_opening_of_gaussian_noise(store, restored):
    store.changes.open_gaussian("people", None)
    recover(restored, store.export())
    restored.changes.open_gaussian("people", None)

    assert restored.datasets.info("people").gaussian.opened
    assert restored.export() == store.export()


def test_an_allowance_that_is_set_again_is_a_new_entry(store):
    for _ in range(2):
        store.ledger.allow(store.info.id, Allowance(analyst="ann", epsilon=1, ahead=True))
    assert [entry.allowance for entry in store.export().entries] == [1, 1]


def test_recovery_says_what_a_lost_dataset_has_spent(store, tmp_path):
    store.release(order_for(store.info, "2.5"))
    mirror = Chain(dataset_id=store.info.id, entries=store.export().entries)
    with closing(CspStore(tmp_path / "older", None)) as older:
        assert "spent epsilon 2.5 and delta 0.000001" in Recovery(older.database).take(mirror)
