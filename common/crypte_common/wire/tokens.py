"""Bearer tokens, and the pass that lets their holder read public facts at the CSP."""

import hashlib
import secrets


def new_token() -> str:
    return f"crypte_{secrets.token_hex(32)}"


def token_hash(token: str) -> str:
    """What a server stores. Tokens are random, so a fast hash suffices."""
    return hashlib.sha256(token.encode()).hexdigest()


def reader_pass(token: str) -> str:
    """Shown to the CSP in place of an AS token, which the CSP could otherwise use at the AS."""
    return token_hash(f"reader:{token}")
