"""The proxy that the environment names for an address, read once for HTTP and WebSockets.

Left to themselves, httpx and websockets obey different variables, and httpx fails on common
entries of NO_PROXY.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import quote
from urllib.request import getproxies

import httpx

from crypte_common.errors import InvalidInput


@dataclass(frozen=True)
class Proxy:
    variable: str
    url: str = field(repr=False)  # it may hold a password


def proxy_for(server: httpx.URL) -> Proxy | None:
    given = getproxies()
    exceptions = given.get("no", "").lower().replace(",", " ").split()
    kind = next((kind for kind in ("https", "all") if kind in given), None)
    if kind is None or any(_covers(entry, server) for entry in exceptions):
        return None
    variable = f"{kind}_proxy"
    variable = variable if os.environ.get(variable) else variable.upper()
    if (url := _usable(given[kind])) is None:
        raise InvalidInput(
            f"{variable} must be an HTTP proxy, as in http://user:password@host:port, with any "
            "sign in the password percent-encoded. SOCKS is not supported. Name such a proxy in "
            f"HTTPS_PROXY, or add {server.host} to NO_PROXY."
        )
    return Proxy(variable, url)


def _covers(entry: str, server: httpx.URL) -> bool:
    with suppress(ValueError):
        network = ip_network(re.sub(r"^\[(.*)\](?!:)", r"\1", entry), strict=False)
        return ip_address(server.host) in network
    host = f"[{server.host}]" if ":" in server.host else server.host
    domain = "." + entry.removeprefix("https://").lstrip("*.")
    names = f".{host}", f".{host}:{server.port or 443}"
    return entry == "*" or any(name.endswith(domain) for name in names)


def _usable(text: str) -> str | None:
    """In a form that both libraries accept, since their complaints would quote the password."""
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL:
        return None
    is_bare = url.raw_path == b"/" and not url.fragment
    if not (url.scheme in ("http", "https") and url.host and is_bare and (url.port or 0) < 2**16):
        return None
    login = f"{quote(url.username, safe='')}:{quote(url.password, safe='')}@"
    return f"{url.scheme}://{login if url.userinfo else ''}{url.netloc.decode()}"
