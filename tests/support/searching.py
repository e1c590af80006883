"""Looks for a secret in recorded bytes, in each encoding that it might have been given."""

import base64
import re


def encodings(secret):
    forms = {secret, secret.hex().encode(), secret.hex().upper().encode()}
    for offset in range(3):
        # Inside a longer text, the characters at either end also depend on their neighbours.
        first, last = -(-offset * 4 // 3), (offset + len(secret)) * 4 // 3
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            forms.add(encode(bytes(offset) + secret)[first:last])
    return forms


def places_of(secret, places):
    """The names of those `places` that hold the bytes, or the number as text or in binary."""
    if isinstance(secret, bytes):
        forms = encodings(secret)
        return {name for name, data in places.items() if any(form in data for form in forms)}
    size = max(8, -(-secret.bit_length() // 8))
    binary = [places_of(secret.to_bytes(size, order), places) for order in ("big", "little")]
    return {name for name, data in places.items() if _spells(secret, data)}.union(*binary)


def _spells(number, data):
    """As a word of its own: a few digits turn up by chance in any long base64 text."""
    return any(
        data[found.start() - 1 : found.start()] in b" \n\"'[(,:="
        for found in re.finditer(rb"%d(?![\w-])" % number, data)
    )
