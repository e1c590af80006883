"""The rules for every link: TLS off loopback, no proxy on it, and errors as problem details."""

import ipaddress
import ssl
from typing import Any

import httpx

from crypte_common import limits
from crypte_common.errors import (
    CrypteError,
    InvalidInput,
    LimitExceeded,
    TooManyRequests,
    Unavailable,
)
from crypte_common.model import Model
from crypte_common.wire.certificates import Roots, certificates_in, fails_strict_checks
from crypte_common.wire.proxies import proxy_for

PROBLEM_MEDIA_TYPE = "application/problem+json"
PROTOCOL_HEADER = "crypte-protocol"
PROTOCOL = "4"
"""The version of all that passes between the two servers. Each refuses any other."""

_TIMEOUT = httpx.Timeout(120, connect=5)
_LARGEST_MIB = limits.CIPHERTEXT_REQUEST_BYTES // 2**20
_STRICT_CHECKS = (
    ". The certificate or its root fails the strict X.509 checks that Python makes. "
    'Its operator must issue it again, as under "A private authority" in docs/deployment.md.'
)
_FROM_A_PROXY: dict[int, type[CrypteError]] = {
    429: TooManyRequests,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_same_protocol(stated: str | None, peer: str) -> None:
    if stated != PROTOCOL:
        theirs = stated if stated and stated.isdecimal() else "1"  # which states no version
        raise Unavailable(
            f"The servers run different releases: the {peer} speaks protocol {theirs[:9]}, and the "
            f"other {PROTOCOL}. Nothing is lost; upgrade the older one."
        )


class Endpoint:
    """A server's address, the credential for it, and the certificate to trust there."""

    def __init__(self, title: str, url: str, token: str, roots: Roots | None) -> None:
        try:
            parsed = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InvalidInput(f"The address of the {title} is not a URL: {error}") from None
        self.title, self.url, self.loopback = title, url.rstrip("/"), is_loopback(parsed.host)
        if not (parsed.scheme == "https" or (parsed.scheme == "http" and self.loopback)):
            raise InvalidInput(
                f"The address of the {title} must start with https:// (http:// is for loopback)."
            )
        if not (token.isascii() and token.isprintable() and token.split() == [token]):
            raise InvalidInput(f"The token for the {title} is empty or has stray characters.")
        self.headers = {"Authorization": f"Bearer {token}"}
        self.proxy = None if self.loopback else proxy_for(parsed)
        self.tls = None
        if parsed.scheme == "https":
            trusted = b"".join(certificates_in(roots)) if roots else None
            try:
                self.tls = ssl.create_default_context(cadata=trusted)
            except ssl.SSLError as error:
                raise InvalidInput(f"Cannot trust the {title}'s certificate: {error}") from None
            # The given certificate may be the server's own, without the root that issued it.
            self.tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN

    def client_options(self) -> dict[str, Any]:
        """Arguments for either of httpx's clients."""
        return {
            "base_url": self.url,
            "headers": {**self.headers, "Content-Type": "application/json"},
            # Plain HTTP never uses the context, and an empty one skips loading the system's roots.
            "verify": self.tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            "proxy": self.proxy and self.proxy.url,
            "trust_env": False,
            "timeout": _TIMEOUT,
        }

    def unreachable(self, cause: Exception) -> Unavailable:
        reason = str(cause) or type(cause).__name__
        if fails_strict_checks(cause):
            reason += _STRICT_CHECKS
        route = f" through the proxy in {self.proxy.variable}" if self.proxy else ""
        return Unavailable(f"Cannot reach the {self.title} at {self.url}{route}: {reason}")

    def checked(self, response: httpx.Response) -> httpx.Response:
        """The response if it is a success; otherwise raise the error that it describes."""
        if response.is_success:
            return response
        if response.headers.get("content-type") == PROBLEM_MEDIA_TYPE:
            error = CrypteError.from_problem(response.json())
        elif response.status_code == LimitExceeded.status:
            error = LimitExceeded(
                f"A proxy before the {self.title} at {self.url} refused a request of "
                f"{len(response.request.content):,} bytes as too large (413). Its operator must "
                f"raise the limit: in nginx, `client_max_body_size {_LARGEST_MIB}m`."
            )
        else:
            error = _FROM_A_PROXY.get(response.status_code, CrypteError)(
                f"The {self.title} at {self.url} replied {response.status_code} "
                f"{response.reason_phrase}."
            )
        pause = response.headers.get("retry-after", "")
        if isinstance(error, TooManyRequests) and pause.isdecimal():
            error.retry_after = max(1, int(pause))
        raise error


def json_body(message: Model | None) -> bytes | None:
    return None if message is None else message.model_dump_json().encode()
