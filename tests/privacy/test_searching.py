"""The search for secrets finds what is there, so that its silence means something."""

import base64
import secrets

import pytest

from tests.support.searching import places_of

ENCODERS = {
    "raw": bytes,
    "hex": lambda data: data.hex().encode(),
    "upper-case hex": base64.b16encode,
    "base64": base64.b64encode,
    "URL-safe base64": base64.urlsafe_b64encode,
}


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_bytes_are_found_at_every_alignment(encode):
    secret = secrets.token_bytes(16)
    places = {n: encode(secrets.token_bytes(n) + secret + secrets.token_bytes(5)) for n in range(6)}
    assert places_of(secret, places | {"other": encode(secrets.token_bytes(999))}) == set(range(6))


def test_a_number_is_found_as_a_word_and_in_binary():
    holding = {
        "json": b'{"count":70123}',
        "log": b"the count is 70123\n",
        "share": base64.b64encode(b"x" + (70123).to_bytes(8, "little")),
        "big-endian": (70123).to_bytes(8),
    }
    assert places_of(70123, holding | {"longer": b"170123 701234 a70123"}) == set(holding)
