"""A server's TLS identity: the operator's own, or one that it signs for itself."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from crypte_common.errors import InvalidInput
from crypte_common.server.settings import ServerSettings
from crypte_common.wire.transport import is_loopback

_LIFETIME = timedelta(days=825)


def identity(settings: ServerSettings, *, renew: bool = True) -> tuple[Path, Path] | None:
    """The certificate and key files, or None for plain HTTP, which only loopback allows.

    Only a starting server may `renew`: a running one would go on with the old certificate.
    """
    if settings.tls_certificate and settings.tls_key:
        check_pair(settings.tls_certificate, settings.tls_key)
        return settings.tls_certificate, settings.tls_key
    if settings.tls_certificate or settings.tls_key:
        raise InvalidInput("Set both TLS_CERTIFICATE and TLS_KEY, or neither.")
    if names := settings.tls_names.replace(",", " ").split():
        files = settings.state_dir / "tls.crt", settings.state_dir / "tls.key"
        self_signed(files, names, renew=renew)
        return files
    if not is_loopback(settings.host):
        raise InvalidInput(
            f"Listening on {settings.host} needs TLS. Set TLS_CERTIFICATE and TLS_KEY, "
            "or TLS_NAMES for a self-signed certificate."
        )
    return None


def self_signed(
    files: tuple[Path, Path], names: list[str], *, renew: bool, for_clients: bool = False
) -> None:
    subjects = list(map(_subject, names))
    if not all(map(Path.exists, files)) or (renew and not _is_current(files[0], subjects)):
        _sign(*files, subjects, for_clients)


def check_pair(certificate_file: Path, key_file: Path) -> None:
    if b"PRIVATE KEY" in certificate_file.read_bytes():
        raise InvalidInput(
            f"{certificate_file} holds a private key, but TLS_CERTIFICATE is handed to others. "
            "Keep the key in a file of its own."
        )
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate_file, key_file, password="")  # never prompt
    except OSError as error:
        raise InvalidInput(
            f"{certificate_file} and {key_file} must be a certificate and its unencrypted key, "
            f"in PEM: {error}"
        ) from None


def _subject(name: str) -> x509.GeneralName:
    if not name.isascii():
        raise InvalidInput(f"TLS_NAMES takes ASCII names: write {name!r} in its xn-- form.")
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _is_current(file: Path, names: list[x509.GeneralName]) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(file.read_bytes())
    except ValueError:  # a crash cut its writing short
        return False
    covered = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return list(covered) == names and certificate.not_valid_after_utc > datetime.now(UTC)


def _sign(
    certificate_file: Path, key_file: Path, names: list[x509.GeneralName], for_clients: bool
) -> None:
    uses = [x509.OID_SERVER_AUTH, *[x509.OID_CLIENT_AUTH] * for_clients]
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Crypte server")])
    start = datetime.now(UTC) - timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        # Trusting this certificate must not let its key vouch for any other.
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    key_file.touch(mode=0o600)
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    certificate_file.write_bytes(certificate.public_bytes(pem))
