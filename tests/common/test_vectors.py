"""Fixed vectors for the upload format and the ledger. The keys among them protect nothing.

Stored uploads and witnessed ledgers depend on these values, so a change to one is a new version
of its format: add vectors for it, and keep these. The tests named `by_hand` use no product code.
"""

import hashlib
import hmac
import json
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from crypte.owner.encoding import encode
from crypte.owner.options import ReadOptions
from crypte.owner.readers.sources import TableReader
from crypte_common.accounting.chain import Event, Head, Kind, Ledger
from crypte_common.crypto.proofs import ProvenTotals, all_proofs_hold, check_proof_form
from crypte_common.crypto.provenance import Provenance, sender_tag
from crypte_common.encoding.masked_rows import RowLayout, id_pad, mask, pad
from crypte_common.encoding.totals import Layout
from crypte_common.errors import Conflict, NotSealed
from crypte_common.schema import Schema
from crypte_csp.keys import Keys
from tests.support.opened_keys import (
    SLOTS,
    WIDTH,
    PrivateKeys,
    from_base64,
    hash_of,
    split_ciphertexts,
)

VECTORS = Path(__file__).parent / "vectors"
UPLOAD = json.loads((VECTORS / "upload.json").read_bytes())
IDS = json.loads((VECTORS / "ids.json").read_bytes())  # of that upload, under version 2
LEDGER = json.loads((VECTORS / "ledger.json").read_bytes())
WITH_PERIODS = json.loads((VECTORS / "ledger_with_periods.json").read_bytes())

KEYS, BY_HAND = Keys.model_validate_json(json.dumps(UPLOAD["keys"])), PrivateKeys(UPLOAD["keys"])
SCHEMA = Schema.model_validate_json(UPLOAD["canonical_schema"])
ROWS, TOTALS = UPLOAD["rows"], from_base64(UPLOAD["totals"])
PLANES, SALT, SEED = (bytes.fromhex(UPLOAD[name]) for name in ("planes", "salt", "seed"))
EVENT_FIELDS = "time", "kind", "analyst", "query_id", "epsilon", "delta", "allowance", "order"


@pytest.fixture(params=UPLOAD["versions"])
def version(request):
    return request.param


@pytest.fixture
def vector(version):
    return UPLOAD["versions"][version]


@pytest.fixture
def provenance(vector):
    return Provenance(UPLOAD["dataset_id"], UPLOAD["upload_id"], vector["sender"])


@pytest.fixture
def place(vector):
    return [UPLOAD["dataset_id"], UPLOAD["upload_id"], *filter(None, [vector["sender"]])]


def elsewhere(provenance):
    """Another dataset, upload, sender, and version."""
    senders = {None, UPLOAD["versions"]["2"]["sender"], sender_tag("other", SALT)}
    return [
        replace(provenance, dataset_id="dataset-2"),
        replace(provenance, upload_id="upload-2"),
        *(replace(provenance, sender=sender) for sender in senders - {provenance.sender}),
    ]


def test_the_schemas_fingerprint():
    assert SCHEMA.canonical() == UPLOAD["canonical_schema"]
    assert SCHEMA.fingerprint == UPLOAD["schema_fingerprint"]
    assert SCHEMA.fingerprint == hash_of("crypte schema", UPLOAD["canonical_schema"])[:32]


def test_the_slots_of_the_totals():
    """A run of 13 ages does not fit in the 11 slots that the single columns leave."""
    layout = Layout(SCHEMA, KEYS.public.slots)
    assert (layout.slots, layout.ciphertexts) == (SLOTS, 2)
    assert {histogram: each.tolist() for histogram, each in layout.positions.items()} == {
        ("sex",): [0, 1],
        ("age",): list(range(2, 15)),
        ("member",): [15, 16, 17],
        ("hours",): [18, 19],
        ("sex", "age"): list(range(31, 57)),
    }


def test_the_order_of_the_planes():
    layout = RowLayout(SCHEMA)
    assert (layout.planes, layout.part_rows) == (25, 65_536)
    assert layout.columns == {
        "sex": slice(0, 2),
        "age": slice(2, 15),
        "member": slice(15, 18),
        "hours": slice(18, 20),
        "pay": slice(20, 24),
        "": slice(24, None),
    }


def runs_of(planes):
    bits = np.unpackbits(planes, axis=1, count=ROWS, bitorder="little")
    return bits.T.reshape(-1, SCHEMA.rows_per_person, len(planes)).tolist()


def test_a_table_becomes_its_totals_and_planes():
    """The vector's planes are in file order, as 0.4.0 sent them. Its last row is blank."""
    table = [dict(zip(UPLOAD["header"], map(str, row), strict=True)) for row in UPLOAD["table"]]
    options = ReadOptions.given({})
    report, encoded = encode(TableReader(table, options), SCHEMA, options, lambda _: None)
    with encoded:
        assert report.ok
        assert encoded.totals(Layout(SCHEMA, SLOTS)).tolist() == UPLOAD["slots"]
        [(planes, rows)] = encoded.parts()
    pinned = np.frombuffer(PLANES, np.uint8).reshape(planes.shape)
    assert rows == ROWS
    runs = dict(zip("abcde", runs_of(pinned), strict=True))
    assert runs_of(planes) == [runs[who] for who in IDS["people"]]
    assert [f"{each:016x}" for each in encoded.ids] == IDS["ids"] == sorted(IDS["ids"])


@pytest.mark.parametrize("case", IDS["hashes"], ids=lambda case: case["hash"])
def test_the_hash_of_an_id(case):
    person = {"id": "who", "max_rows": 1} | case["person"]
    schema = Schema.model_validate({"columns": {"x": {"boolean": True}}, "person": person})
    options = ReadOptions.given({})
    table = TableReader([{"who": case["written"], "x": True}], options)
    with encode(table, schema, options, lambda _: None)[1] as encoded:
        assert encoded.ids.tolist() == [int(case["hash"], 16)]


@pytest.mark.parametrize("case", IDS["hashes"], ids=lambda case: case["hash"])
def test_the_hash_of_an_id_by_hand(case):
    person = case["person"]
    matters = ("1" if person.get(key) else "0" for key in ("case_matters", "zeros_matter"))
    domain = hash_of("crypte id 1", person.get("register", "").lower(), *matters)
    assert hashlib.sha256((domain + case["normal"]).encode()).hexdigest()[:16] == case["hash"]


def test_masking_ids_under_the_fixed_seed(monkeypatch):
    monkeypatch.setattr("secrets.token_bytes", lambda size: SEED[:size])
    vector, ids = UPLOAD["versions"]["2"], np.array([int(x, 16) for x in IDS["ids"]], np.uint64)
    planes, label = np.frombuffer(PLANES, np.uint8).reshape(25, -1), vector["label"].encode()
    masked = mask(planes, ROWS, label, from_base64(UPLOAD["sealing_key"]), ids)
    assert id_pad(SEED, label, len(ids)).tobytes().hex() == IDS["pad"]
    assert (masked.planes.hex(), masked.ids.hex()) == (vector["masked"], IDS["masked"])


def test_the_pad_of_the_ids_by_hand():
    """The planes' pad under a longer label. Each id travels with its lowest byte first."""
    stream = pad_by_hand(UPLOAD["versions"]["2"]["label"] + " ids", 8 * len(IDS["ids"]))
    plain = b"".join(bytes.fromhex(each)[::-1] for each in IDS["ids"])
    assert stream.hex() == IDS["pad"]
    assert bytes(a ^ b for a, b in zip(plain, stream, strict=True)).hex() == IDS["masked"]


def test_the_totals_decrypt_to_their_slots():
    assert KEYS.decrypt(TOTALS, 2).tolist() == UPLOAD["slots"]
    fresh = KEYS.public.dump(KEYS.public.encrypt(np.array(UPLOAD["slots"], np.uint64)))
    for totals in (TOTALS, fresh):
        assert list(map(BY_HAND.slots, split_ciphertexts(totals))) == UPLOAD["slots"]


def test_the_senders_tag():
    tag = UPLOAD["versions"]["2"]["sender"]
    assert sender_tag(UPLOAD["owner"], SALT) == tag
    assert hash_of("crypte sender", UPLOAD["owner"], SALT) == tag


def test_a_parts_label(version, vector, provenance, place):
    assert provenance.part_label(0, ROWS) == vector["label"].encode()
    assert hash_of(f"crypte rows {version}", *place, "0", str(ROWS)) == vector["label"]


def test_the_pad(vector):
    assert pad(SEED, vector["label"].encode(), 25, ROWS).tobytes().hex() == vector["pad"]


def pad_by_hand(label, length):
    """HKDF-SHA256 without a salt, then AES-256 of a counter from zero."""
    extracted = hmac.digest(bytes(32), SEED, "sha256")
    key = hmac.digest(extracted, label.encode() + b"\x01", "sha256")
    counters = b"".join(number.to_bytes(16) for number in range(4))
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(counters)[:length]


def test_the_pad_by_hand(vector):
    stream = pad_by_hand(vector["label"], len(PLANES))
    assert stream.hex() == vector["pad"]
    assert bytes(a ^ b for a, b in zip(PLANES, stream, strict=True)).hex() == vector["masked"]


def test_masking_under_the_fixed_seed(vector, monkeypatch):
    monkeypatch.setattr("secrets.token_bytes", lambda size: SEED[:size])
    planes, label = np.frombuffer(PLANES, np.uint8).reshape(25, -1), vector["label"].encode()
    masked, sealed_seed, _ = mask(planes, ROWS, label, from_base64(UPLOAD["sealing_key"]))
    assert masked.hex() == vector["masked"]
    assert BY_HAND.unseal(sealed_seed, label) == SEED


def test_a_sealed_seed_opens_under_its_own_label_only(vector, provenance):
    sealed_seed, label = from_base64(vector["sealed_seed"]), vector["label"].encode()
    assert KEYS.unseal(sealed_seed, label) == BY_HAND.unseal(sealed_seed, label) == SEED
    others = [provenance.part_label(1, ROWS), provenance.part_label(0, ROWS + 1)]
    for other in others + [each.part_label(0, ROWS) for each in elsewhere(provenance)]:
        with pytest.raises(NotSealed):
            KEYS.unseal(sealed_seed, other)


def test_a_valid_and_an_invalid_proof(vector, provenance):
    valid, invalid = (
        ProvenTotals(provenance, TOTALS, from_base64(vector[name]))
        for name in ("proof", "invalid_proof")
    )
    for claim in (valid, invalid):
        check_proof_form(KEYS.public, claim.proof)
    assert all_proofs_hold(KEYS.public, [valid])
    assert not all_proofs_hold(KEYS.public, [invalid])
    assert not all_proofs_hold(KEYS.public, [valid, invalid])
    for other in elsewhere(provenance):
        assert not all_proofs_hold(KEYS.public, [replace(valid, provenance=other)])


@pytest.mark.parametrize("name", ["proof", "invalid_proof"])
def test_the_proofs_by_hand(version, vector, place, name):
    modulus, base = (from_base64(UPLOAD["keys"]["public"][each]) for each in ("modulus", "base"))
    n, proof = BY_HAND.n, from_base64(vector[name])
    commitment, responses = proof[:WIDTH], proof[WIDTH:]
    message, exponent = int.from_bytes(responses[:256]), int.from_bytes(responses[256:])
    seed = hash_of(f"crypte proof {version}", modulus, base, *place, TOTALS, commitment)
    challenges, product = hashlib.shake_256(seed.encode()).digest(32), int.from_bytes(commitment)
    for start, ciphertext in zip((0, 16), split_ciphertexts(TOTALS), strict=True):
        product *= pow(ciphertext, int.from_bytes(challenges[start : start + 16]), n**2)
    stated = (1 + message * n) * pow(int.from_bytes(base), exponent, n**2)
    assert ((stated - product) % n**2 == 0) == (name == "proof")


def ledger(**changes):
    return Ledger.model_validate_json(json.dumps(LEDGER | changes))


def test_a_chain_with_each_kind_of_entry():
    valid, head = ledger(), Head.start(LEDGER["dataset_id"])
    kinds = {entry["kind"] for entry in LEDGER["entries"] + WITH_PERIODS["entries"]}
    assert kinds == set(get_args(Kind))
    assert valid.model_dump(mode="json") == LEDGER
    for entry in LEDGER["entries"]:
        head = Event(**{name: entry[name] for name in EVENT_FIELDS}).chained_to(head).head
        assert (head.number, head.hash) == (entry["number"], entry["hash"])
        valid.verify(witnessed=head)


def test_the_chain_by_hand():
    head = hash_of("crypte ledger 1", LEDGER["dataset_id"])
    for number, entry in enumerate(LEDGER["entries"], 1):
        head = hash_of(head, str(number), *(entry[name] or "" for name in EVENT_FIELDS))
        assert head == entry["hash"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("time", "2026-01-02T12:00:01+00:00"),
        ("kind", "index"),
        ("analyst", "bob"),
        ("query_id", "q-2"),
        ("epsilon", "0.01"),
        ("delta", "0.1"),
        ("allowance", "0"),
        ("order", None),
        ("number", 3),
        ("hash", "0" * 64),
    ],
)
def test_a_changed_entry_breaks_the_chain(field, value):
    first, second, *rest = LEDGER["entries"]
    with pytest.raises(Conflict, match="broken at entry 2"):
        ledger(entries=[first, second | {field: value}, *rest]).verify()


@pytest.mark.parametrize(
    ("kept", "complaint"),
    [
        ([0, 2, 3, 4, 5], "broken at entry 2"),
        ([0, 1, 3, 2, 4, 5], "broken at entry 3"),
        ([0, 1, 2], "do not add up"),
        ([0, 1, 2, 3, 4], "lacks entry 6"),
    ],
)
def test_entries_cannot_be_dropped_or_reordered(kept, complaint):
    with pytest.raises(Conflict, match=complaint):
        ledger(entries=[LEDGER["entries"][i] for i in kept]).verify(ledger().entries[-1].head)


def test_a_chain_with_periods():
    valid = ledger(**WITH_PERIODS)
    assert valid.model_dump(mode="json") == WITH_PERIODS
    valid.verify(witnessed=valid.entries[-1].head)


def test_the_chain_with_periods_by_hand():
    head = hash_of("crypte ledger 1", WITH_PERIODS["dataset_id"])
    for number, entry in enumerate(WITH_PERIODS["entries"], 1):
        fields = [entry[name] or "" for name in EVENT_FIELDS]
        if "periods" in entry:
            fields += [entry.get("lifetime_epsilon", "0"), *entry["periods"]]
        head = hash_of(head, str(number), *fields)
        assert head == entry["hash"]


@pytest.mark.parametrize(
    "change",
    [
        {"periods": ["2026-Q2"]},
        {"lifetime_epsilon": "0.1"},
        {"periods": [], "lifetime_epsilon": "0"},
    ],
)
def test_a_charge_cannot_leave_its_period(change):
    first, *rest = WITH_PERIODS["entries"]
    with pytest.raises(Conflict, match="broken at entry 1"):
        ledger(**WITH_PERIODS | {"entries": [first | change, *rest]}).verify()


def test_a_chain_belongs_to_one_dataset():
    with pytest.raises(Conflict, match="broken at entry 1"):
        ledger(dataset_id="dataset-2").verify()
