import math
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from gmpy2 import mpz
from phe import paillier

from crypte.files import load_schema
from crypte_analytics.masking import Randomisers, mask_totals
from crypte_common.crypto.powers import comb_for, product_of_powers
from crypte_common.crypto.proofs import all_proofs_hold, encrypt_with_proof
from crypte_common.crypto.provenance import Provenance
from crypte_common.encoding.totals import layout_of
from crypte_common.errors import InvalidInput
from crypte_common.mpc.protocols import query
from crypte_common.mpc.protocols.segment_cells import Routed
from crypte_common.planner.gathers import gathers_of
from crypte_common.wire.orders import SegmentRoutes
from crypte_csp.keys import Keys
from tests.support.engine import physical_plan, segment_plan

random = np.random.default_rng(4)


@pytest.fixture(scope="module")
def keys():
    return Keys.generate(2048)


def by_phe(keys):
    n, p = int(keys.public.n), int.from_bytes(keys.prime)
    return paillier.PaillierPrivateKey(paillier.PaillierPublicKey(n), p, n // p)


@pytest.mark.parametrize("bits", [2048, 3072, 4096])
def test_keys_suit_the_fixed_base_randomiser_and_full_slots_survive(bits):
    keys = Keys.generate(bits)
    private = by_phe(keys)
    assert keys.public.bits == bits
    assert private.p % 4 == private.q % 4 == 3
    assert math.gcd(private.p - 1, private.q - 1) == 2
    full = np.full((1, keys.public.slots), 2**64 - 1, np.uint64)
    assert (keys.decrypt(keys.public.dump(keys.public.encrypt(full)), 1) == full).all()


@pytest.mark.parametrize("expected", [1, 100, 1000, 10**6])
def test_phe_decrypts_what_every_table_size_encrypts(keys, expected):
    slots = random.integers(0, 2**64, keys.public.slots, np.uint64)
    keys.public.comb(expected)
    ciphertexts = keys.public.encrypt(np.array([slots] * 20))
    assert len(set(ciphertexts)) == 20
    packed = sum(int(slot) << 64 * index for index, slot in enumerate(slots))
    assert {by_phe(keys).raw_decrypt(int(c)) for c in ciphertexts} == {packed}


def test_ciphertexts_from_phe_add_and_subtract(keys):
    key, theirs = keys.public, by_phe(keys).public_key
    five, seven = key.receive(b"".join(theirs.raw_encrypt(m).to_bytes(512) for m in (5, 7)), 2)
    total = key.add([seven, seven, key.negate(five)])
    assert keys.decrypt(key.dump([total]), 1)[0, :2].tolist() == [9, 0]


def test_invalid_ciphertexts_are_refused(keys):
    n = int(keys.public.n)
    for bad in (0, n, n * n, 2**4096 - 1, by_phe(keys).p * 12345):
        with pytest.raises(InvalidInput, match="coprime"):
            keys.decrypt(bad.to_bytes(512), 1)
    with pytest.raises(InvalidInput, match="Expected 2 ciphertexts"):
        keys.decrypt((1).to_bytes(512), 2)


def test_keys_print_no_secret(keys):
    assert "prime" not in repr(keys)
    assert "unsealing" not in repr(keys)


@pytest.mark.parametrize("slot", [0, 15, 30])
def test_negative_noise_in_an_empty_cell_leaves_its_neighbours_alone(keys, slot, monkeypatch):
    schema, key = {"columns": {"x": {"range": [1, 31]}}}, keys.public
    counts = np.arange(1, 32, dtype=np.uint64)
    counts[slot] = 0
    noise = np.zeros(31, np.int64)
    noise[slot] = -3
    physical = physical_plan("SELECT x, COUNT(*) FROM t GROUP BY x", schema, 500, 1)
    gathers = gathers_of(layout_of(load_schema(schema), key.slots), segment_plan(physical))
    [gather] = gathers.values()
    totals = key.encrypt(counts[None])
    masked, shares = mask_totals(key, totals, gathers, Randomisers())
    monkeypatch.setattr(query, "draw_for", lambda *_: noise.view(np.uint64))
    routed = Routed(segment_plan(physical), SegmentRoutes(snapshot="any", rows=500))
    noisy = query.Program(physical, [routed]).with_own_noise([shares], first=True)
    slots = keys.decrypt(masked, 1)
    assert ((slots > 2**62 - 4) & (slots < 2**63 + 32)).all()
    assert ((gather.add_up(slots) + noisy.mine).view(np.int64) == counts.astype(int) + noise).all()


@pytest.mark.parametrize("count", [1, 3, 200])
def test_powers_agree_with_python(count):
    seeded, modulus = Random(count), 2**521 - 1
    bases = [seeded.randrange(modulus) for _ in range(count)]
    exponents = [seeded.getrandbits(seeded.choice([0, 5, 250, 400])) for _ in bases]
    powers = [pow(*each, modulus) for each in zip(bases, exponents, strict=True)]
    assert product_of_powers(bases, exponents, modulus) == math.prod(powers) % modulus
    comb = comb_for(mpz(3), mpz(modulus), 250, count)
    assert list(map(comb.power, exponents)) == [pow(3, each, modulus) for each in exponents]


def test_a_proof_holds_for_its_own_ciphertexts_dataset_id_and_sender_alone(keys):
    key, slots = keys.public, random.integers(0, 9, (3, 31), np.uint64)
    good = [
        encrypt_with_proof(key, slots, Provenance("dataset", f"upload{n}", "ann")) for n in range(3)
    ]
    assert (keys.decrypt(good[0].totals, 3) == slots).all()
    assert all_proofs_hold(key, good)
    altered = good[0].proof[:-1] + bytes([good[0].proof[-1] ^ 1])
    others = ({"dataset_id": "x"}, {"upload_id": "x"}, {"sender": "x"}, {"sender": None})
    moved = [{"provenance": replace(good[0].provenance, **other)} for other in others]
    for change in (*moved, {"totals": good[1].totals}, {"proof": altered}):
        assert not all_proofs_hold(key, [replace(good[0], **change)])
        assert not all_proofs_hold(key, [*good, replace(good[0], **change)])
