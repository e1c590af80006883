"""Certificates to trust, and the fingerprints by which people compare them."""

import hashlib
import ssl
from pathlib import Path

from crypte_common.errors import InvalidInput

Roots = Path | str
"""A PEM file, or its text."""


def certificates_in(roots: Roots) -> list[bytes]:
    """In DER. Both trust and fingerprints come from here, so no root is trusted unseen."""
    from cryptography import x509  # slow to import, and plain HTTP needs none
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        pem = roots.read_bytes() if isinstance(roots, Path) else roots.encode()
        return [each.public_bytes(Encoding.DER) for each in x509.load_pem_x509_certificates(pem)]
    except (OSError, ValueError, x509.InvalidVersion) as error:
        place = roots if isinstance(roots, Path) else "that was given as text"
        cause = error.strerror if isinstance(error, OSError) else "it is not a PEM certificate"
        raise InvalidInput(f"Cannot read the certificate {place}: {cause}.") from None


def as_text(roots: Roots) -> str:
    """The certificates alone, without any key that shares their file."""
    return "".join(map(ssl.DER_cert_to_PEM_cert, certificates_in(roots)))


def fingerprints(roots: Roots) -> list[str]:
    """SHA-256, in the form that OpenSSL and browsers show."""
    return [hashlib.sha256(der).digest().hex(":").upper() for der in certificates_in(roots)]
