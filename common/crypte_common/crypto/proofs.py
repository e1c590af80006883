"""A proof that an owner knows what its ciphertexts hold, bound to the key and the provenance.

Without one, an owner could upload a multiple of another's ciphertext, and read that owner's row
from an answer or from the upload check. It is Schnorr's protocol for the map (m, a) ->
(1 + mn) h^a, with a challenge for each ciphertext (Gennaro, Leigh, Sundaram and Yerazunis,
ASIACRYPT 2004), made non-interactive after Fiat and Shamir.
"""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from gmpy2 import mpz

from crypte_common.crypto.paillier import PublicKey, Slots, packed
from crypte_common.crypto.powers import product_of_powers
from crypte_common.crypto.provenance import Provenance
from crypte_common.errors import InvalidInput

_CHALLENGE_BYTES = 16
_SLACK_BYTES = 32  # an exponent's mask is longer by the challenge, the count and 2^-100


@dataclass(frozen=True)
class ProvenTotals:
    """An upload's ciphertexts and its proof, as they travel."""

    provenance: Provenance
    totals: bytes
    proof: bytes


def proof_bytes(key_bits: int) -> int:
    return key_bits // 4 + key_bits // 8 + key_bits // 16 + _SLACK_BYTES


def encrypt_with_proof(key: PublicKey, plaintexts: Slots, provenance: Provenance) -> ProvenTotals:
    comb, response_bytes = key.comb(len(plaintexts) + 1), key.bits // 16 + _SLACK_BYTES
    exponents = [secrets.randbits(key.bits // 2) for _ in plaintexts]
    totals = key.dump(key.encrypt(plaintexts, list(map(comb.power, exponents))))

    message, exponent = secrets.randbelow(int(key.n)), secrets.randbits(8 * response_bytes - 1)
    commitment = key.dump([(1 + message * key.n) * comb.power(exponent) % key.n_squared])
    challenges = _challenges(key, provenance, totals, commitment)
    for challenge, row, own in zip(challenges, plaintexts, exponents, strict=True):
        message, exponent = (message + challenge * packed(row)) % key.n, exponent + challenge * own
    responses = message.to_bytes(key.bits // 8) + exponent.to_bytes(response_bytes)
    return ProvenTotals(provenance, totals, commitment + responses)


def check_proof_form(key: PublicKey, proof: bytes) -> None:
    if len(proof) != proof_bytes(key.bits):
        raise InvalidInput(f"The proof must have {proof_bytes(key.bits)} bytes.")
    key.receive(proof[: key.width], 1)


def all_proofs_hold(key: PublicKey, claims: Sequence[ProvenTotals]) -> bool:
    """Checks a random combination of the proofs (Bellare, Garay and Rabin, EUROCRYPT 1998)."""
    bases: list[mpz] = []
    powers: list[int] = []
    message = exponent = 0
    for claim in claims:
        weight = secrets.randbits(64) + 1 if len(claims) > 1 else 1
        commitment, responses = claim.proof[: key.width], claim.proof[key.width :]
        challenges = _challenges(key, claim.provenance, claim.totals, commitment)
        bases += key.load(commitment + claim.totals)
        powers += [weight * each for each in (1, *challenges)]
        message += weight * int.from_bytes(responses[: key.bits // 8])
        exponent += weight * int.from_bytes(responses[key.bits // 8 :])
    stated = (1 + message * key.n) * key.comb(1).power(exponent) % key.n_squared
    return bool(stated == product_of_powers(bases, powers, key.n_squared))


def _challenges(
    key: PublicKey, provenance: Provenance, totals: bytes, commitment: bytes
) -> list[int]:
    seed = provenance.digest("proof", totals, commitment, before=(key.modulus, key.base))
    stream = hashlib.shake_256(seed.encode()).digest(len(totals) // key.width * _CHALLENGE_BYTES)
    starts = range(0, len(stream), _CHALLENGE_BYTES)
    return [int.from_bytes(stream[start : start + _CHALLENGE_BYTES]) for start in starts]
