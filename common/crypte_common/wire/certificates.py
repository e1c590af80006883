"""Certificates to trust, and the fingerprints by which people compare them."""

import hashlib
import ssl
from pathlib import Path

from crypte_common.errors import InvalidInput

Roots = Path | str
"""A PEM file, or its text."""

# In OpenSSL's x509_vfy.h, from X509_V_ERR_PATHLEN_INVALID_FOR_NON_CA to ..._EC_KEY_EXPLICIT_PARAMS.
_STRICT_CODES = range(80, 95)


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


def fails_strict_checks(error: BaseException | None) -> bool:
    """Whether a connection failed on a rule that only `ssl.VERIFY_X509_STRICT` applies."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return isinstance(error, ssl.SSLCertVerificationError) and error.verify_code in _STRICT_CODES
